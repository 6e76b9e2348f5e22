"""The cache on disk, and content hashes."""
