"""`skim list`: the ids that pytest would collect."""
