"""Observes tests as they run."""
