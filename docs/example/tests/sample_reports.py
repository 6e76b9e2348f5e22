"""Matches `python_files`, and has no test."""

from shop.reports import title


def march():
    return title("March")
