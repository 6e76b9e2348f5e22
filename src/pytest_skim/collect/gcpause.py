"""Spares the garbage collector its passes over the millions of objects that collection makes."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import functools
import gc
import io
import itertools
import sys
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from pytest_skim.compat.patching import replaced
from pytest_skim.scan.locate import location_of

# A high threshold and not `gc.disable`: it bounds the garbage, `gc.isenabled` stays the project's
# to set, and a threshold that the project sets meanwhile can be told from this one.
_PAUSED = 10_000_019
_REMAKING_CLASSES = frozenset({"attr", "attrs", "add_metaclass"})

_ONLY_NEED_FLUSHING = (
    io.TextIOWrapper, io.BufferedWriter, io.BufferedReader, io.BufferedRandom,
    io.FileIO, io.BytesIO, io.StringIO,
)  # fmt: skip
_frozen_files: list[Callable[[], Any]] = []  # weak references


class Pause:
    """The collector rests, except while project code leaves classes behind as garbage.

    `dataclass(slots=True)` and its like make each class twice, and until a pass takes the first away,
    `__subclasses__()` has both.
    """

    def __init__(self) -> None:
        self._stock_get_threshold = gc.get_threshold
        self._threshold = self._middle_threshold = 0
        self._is_interrupted = False

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        frozen = gc.get_freeze_count()
        self._pause()
        try:
            with (
                replaced(gc, "get_threshold", lambda _: self._get_threshold),
                replaced(dataclasses, "_add_slots", self._noticing),
            ):
                yield
        finally:
            self.resume()
            if gc.get_freeze_count() <= frozen < 1000:  # 3.12 starts with a few hundred of its own
                # Move everything to the oldest generation without the passes that would take it there.
                gc.freeze()
                gc.unfreeze()
            self._unpause()

    def before_module(self, code: types.CodeType) -> None:
        if not _REMAKING_CLASSES.isdisjoint(code.co_names):
            self._interrupt()

    def resume(self) -> None:
        """Call between files."""
        if self._is_interrupted:
            self._is_interrupted = False
            first, second, _ = self._stock_get_threshold()
            if second == _PAUSED:
                gc.set_threshold(first, self._middle_threshold)
            if gc.isenabled():
                gc.collect(1)
            self._pause()

    def _noticing(self, add_slots: Callable[..., type]) -> Callable[..., type]:
        def notice(cls: type, *arguments: object, **options: object) -> type:
            __tracebackhide__ = True
            file = location_of(sys.modules.get(cls.__module__)).file
            if cls.__bases__ != (object,) and "-packages" not in file:
                self._interrupt()
            return add_slots(cls, *arguments, **options)

        return notice

    def _interrupt(self) -> None:
        if self._unpause():
            self._is_interrupted = True
            # Young passes only: another could move a twin to the oldest generation just before it dies.
            self._middle_threshold = self._stock_get_threshold()[1]
            gc.set_threshold(self._threshold, _PAUSED)

    def _pause(self) -> None:
        self._threshold = self._stock_get_threshold()[0]
        gc.set_threshold(_PAUSED)

    def _unpause(self) -> bool:
        is_paused = self._stock_get_threshold()[0] == _PAUSED
        if is_paused:
            gc.set_threshold(self._threshold)
        return is_paused

    def _get_threshold(self) -> tuple[int, int, int]:
        first, second, third = self._stock_get_threshold()
        return (
            self._threshold if first == _PAUSED else first,
            self._middle_threshold if second == _PAUSED else second,
            third,
        )


@functools.cache
def hasten_exit() -> None:
    """Call early: exit handlers run last to first."""
    atexit.register(_abandon_objects)


def last_passes_matter(failure: type[Warning]) -> bool:
    """pytest ends with full passes, to warn of unclosed resources and of finalisers that fail.

    Where the filters neither show the first nor make the second an error, finalisers can wait for the exit.
    """
    return any(
        (action != "ignore" and issubclass(ResourceWarning, kind))
        or (action == "error" and issubclass(failure, kind))
        for action, _, kind, *_ in warnings.filters
    )


def spare_second_pass() -> None:
    """pytest has just made the first."""
    _freeze_unless_noticed(is_exiting=False)


def _abandon_objects() -> None:
    """Keep the interpreter from taking every object apart on its way out."""
    if not _freeze_unless_noticed(is_exiting=True):
        if _frozen_files:
            gc.unfreeze()
        return
    for reference in _frozen_files:
        with contextlib.suppress(Exception):
            reference().flush()


def _freeze_unless_noticed(is_exiting: bool) -> bool:
    """Take all objects out of the collector's sight, unless one has a finaliser that must run."""
    objects = gc.get_objects()
    kinds = list(map(type, objects))  # visiting the objects is what takes the time
    try:
        finalised = set(filter(_has_finaliser, set(kinds)))
    except Exception:  # a metaclass can make its classes unhashable
        return False
    files = []
    for candidate in itertools.compress(objects, map(finalised.__contains__, kinds)):
        if issubclass(type(candidate), _ONLY_NEED_FLUSHING):
            files.append(weakref.ref(candidate))
        elif not isinstance(candidate, types.GeneratorType) or (
            candidate.gi_suspended and (is_exiting or not _is_about_to_finish(candidate))
        ):
            return False
    _frozen_files.extend(files)
    gc.freeze()
    return True


def _is_about_to_finish(generator: types.GeneratorType[Any, Any, Any]) -> bool:
    """These are the context managers and hook wrappers around the whole run."""
    frame = generator.gi_frame
    return frame is not None and str(frame.f_globals.get("__name__")).startswith(("_pytest.", "pytest_skim."))


def _has_finaliser(kind: type) -> bool:
    return any("__del__" in vars(base) for base in kind.__mro__)
