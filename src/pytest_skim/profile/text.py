"""How figures are put into words."""

from __future__ import annotations

from collections.abc import Callable

MEGABYTE = 2**20


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s"


def megabytes(size: float) -> str:
    return f"{size / MEGABYTE:,.0f} MB"


def change(before: float, after: float, unit: Callable[[float], str]) -> str:
    return f"{unit(before)} -> {unit(after)} ({after / before - 1:+z.0%})"
