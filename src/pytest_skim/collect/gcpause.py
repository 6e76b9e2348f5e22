"""Pauses the garbage collector: collection allocates millions of objects and frees few."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

# A high threshold and not `gc.disable`: it bounds the garbage, `gc.isenabled` stays the project's
# to set, and a threshold that the project sets meanwhile can be told from this one.
_PAUSED = 10_000_019


@contextlib.contextmanager
def paused_gc() -> Iterator[None]:
    stock_get_threshold = gc.get_threshold
    threshold = stock_get_threshold()[0]
    frozen = gc.get_freeze_count()

    def get_threshold() -> tuple[int, int, int]:
        first, second, third = stock_get_threshold()
        return threshold if first == _PAUSED else first, second, third

    gc.set_threshold(_PAUSED)
    gc.get_threshold = get_threshold
    try:
        yield
    finally:
        if gc.get_threshold is get_threshold:
            gc.get_threshold = stock_get_threshold
        if gc.get_freeze_count() <= frozen < 1000:  # 3.12 starts with a few hundred of its own
            # Move everything to the oldest generation without the passes that would take it there.
            gc.freeze()
            gc.unfreeze()
        if stock_get_threshold()[0] == _PAUSED:
            gc.set_threshold(threshold)
