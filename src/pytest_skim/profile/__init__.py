"""The start-up profiler: measure -> Profile (data) -> renderers; baselines; defer."""
