"""Guards: a green run must mean that the whole suite ran."""
