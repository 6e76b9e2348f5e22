"""`skim doctor`: the collections that it compares, and its report."""
