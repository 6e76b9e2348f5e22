"""Spares the garbage collector its passes over the millions of objects that collection makes."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import sys
import types
from collections.abc import Callable, Iterator

from pytest_skim.compat.patching import replaced
from pytest_skim.records.locate import location_of

# A high threshold and not `gc.disable`: it bounds the garbage, `gc.isenabled` stays the project's
# to set, and a threshold that the project sets meanwhile can be told from this one.
_PAUSED = 10_000_019
_REMAKING_CLASSES = frozenset({"attr", "attrs", "add_metaclass"})


def _is_uninstalled(file: str) -> bool:
    """Many libraries remake classes, and tests rarely look at the subclasses of theirs."""
    return "-packages" not in file


class Pause:
    """The collector rests, except while project code leaves classes behind as garbage.

    `dataclass(slots=True)` and its like make each class twice, and until a pass takes the first away,
    `__subclasses__()` has both.
    """

    def __init__(self) -> None:
        self._stock_get_threshold = gc.get_threshold
        self._threshold = self._middle_threshold = 0
        self._is_interrupted = False
        self.runs_tests = False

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
            if self.runs_tests and gc.isenabled() and self._get_threshold()[0]:
                gc.collect()  # a test could see the garbage, through a weak reference or a warning
            elif gc.get_freeze_count() <= frozen < 1000:  # 3.12 starts with a few hundred of its own
                # Move everything to the oldest generation without the passes that would take it there.
                gc.freeze()
                gc.unfreeze()
            self._unpause()

    def before_code(self, code: types.CodeType) -> None:
        if not _REMAKING_CLASSES.isdisjoint(getattr(code, "co_names", ())) and _is_uninstalled(
            code.co_filename
        ):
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
            if cls.__bases__ != (object,) and _is_uninstalled(file):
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
