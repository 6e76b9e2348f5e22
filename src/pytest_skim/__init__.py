"""Import only the test files that a pytest run needs. PYTEST_DONT_REWRITE

The public surface is the pytest options and the `skim` command. Every module here is private.
"""

__version__ = "0.1.0"
