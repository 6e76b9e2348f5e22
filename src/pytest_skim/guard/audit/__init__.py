"""`skim audit`: the tests on disk against those that plain pytest collects. Start at `checks.py`."""
