"""The Windows counterparts of the modules of the same names in `warm`."""
