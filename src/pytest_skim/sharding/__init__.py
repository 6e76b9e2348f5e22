"""Divides a suite among shards and workers, and narrows it to what a change reaches."""
