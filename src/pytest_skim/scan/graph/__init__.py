"""The import graph of a repository, from text alone and whatever `sys.path` will be."""
