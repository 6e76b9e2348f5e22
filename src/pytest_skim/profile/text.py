"""How figures and names are put into words."""

from __future__ import annotations

from collections.abc import Callable, Sequence

MEGABYTE = 2**20


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s"


def megabytes(size: float) -> str:
    return f"{size / MEGABYTE:,.0f} MB"


def change(before: float, after: float, unit: Callable[[float], str]) -> str:
    return f"{unit(before)} -> {unit(after)} ({after / before - 1:+z.0%})"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Sequence[str], limit: int = 3) -> str:
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
