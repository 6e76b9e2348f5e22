"""Spares the garbage collector its passes over the millions of objects that collection makes."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import io
import itertools
import types
from collections.abc import Iterator

# A high threshold and not `gc.disable`: it bounds the garbage, `gc.isenabled` stays the project's
# to set, and a threshold that the project sets meanwhile can be told from this one.
_PAUSED = 10_000_019

_ONLY_NEED_FLUSHING = (
    io.TextIOWrapper, io.BufferedWriter, io.BufferedReader, io.BufferedRandom,
    io.FileIO, io.BytesIO, io.StringIO,
)  # fmt: skip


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


@functools.cache
def hasten_exit() -> None:
    """Call early: exit handlers run last to first."""
    atexit.register(_abandon_objects)


def _abandon_objects() -> None:
    """Keep the interpreter from taking every object apart on its way out, unless one would notice."""
    objects = gc.get_objects()
    try:
        finalised = set(filter(_has_finaliser, set(map(type, objects))))
    except Exception:  # a metaclass can make its classes unhashable
        return
    for candidate in itertools.compress(objects, map(finalised.__contains__, map(type, objects))):
        if isinstance(candidate, _ONLY_NEED_FLUSHING):
            with contextlib.suppress(Exception):
                candidate.flush()
        elif not isinstance(candidate, types.GeneratorType) or candidate.gi_suspended:
            return
    gc.freeze()


def _has_finaliser(kind: type) -> bool:
    return any("__del__" in vars(base) for base in kind.__mro__)
