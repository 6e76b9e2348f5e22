"""Spares a checkout without `__pycache__` most of its compiling and assertion rewriting."""
