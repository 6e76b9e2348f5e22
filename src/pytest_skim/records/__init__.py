"""What a real collection gave, what it depended on, and whether that still holds."""
