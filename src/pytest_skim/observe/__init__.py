"""Sees what an import runs, reads and changes."""
