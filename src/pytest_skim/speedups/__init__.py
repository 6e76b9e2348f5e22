"""Makes collection faster, whichever files it imports."""
