"""Moves module-level imports into the functions that use them. `ast` decides, and libcst rewrites."""
