"""What source code says without being run."""
