"""Replaces an attribute for a while."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def replaced(
    home: object, name: str, make: Callable[[Any], object], default: object = None
) -> Iterator[None]:
    """Put `make(stock)` in the place of an attribute, if there is one. A later patch over it stays."""
    stock = getattr(home, name, default)
    if stock is None:
        yield
        return
    was_own, stand_in = name in vars(home), make(stock)
    setattr(home, name, stand_in)
    try:
        yield
    finally:
        if vars(home).get(name) is stand_in:
            setattr(home, name, stock) if was_own else delattr(home, name)
