"""Whole-run benchmarks: `python -m benchmarks --help`."""
