"""Keeps the collector off the start-up's objects, for as long as nothing could tell.

Its passes over them, at the end of pytest and of Python, would be most of a warm run. All that those can
show is a finaliser's work. So they are made in full whenever an object with such work to do is alive.
"""

from __future__ import annotations

import atexit
import gc
import io
import itertools
import opcode
import os
import stat
import sys
import weakref
from collections.abc import Callable, Iterator
from gc import get_threshold  # a collection replaces the module's
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any

from pytest_skim.compat.bytecode import Instructions, operations
from pytest_skim.compat.identity import address
from pytest_skim.observe.objects import class_attribute

_OF_THE_RUN = ("_pytest.", "pluggy.", "pytest_skim.")
_FRAMES = {GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame"}
_OLDEST = 2
_CLOSING = ("__del__", "close", "closed", "flush")  # all that the finaliser of a stream uses
_HANDLERS = operations("PUSH_EXC_INFO")
_DEEDS = operations(
    *(name for name in opcode.opmap if name.startswith(("CALL", "STORE", "RAISE", "DELETE_SUB")))
)


def _with_finalisers(objects: list[Any]) -> Iterator[Any]:
    kinds = list(map(type, objects))
    keys = list(map(address, kinds))
    each = dict(zip(keys, kinds, strict=True)).items()
    wanted = {key for key, kind in each if any("__del__" in vars(base) for base in type.mro(kind))}
    return itertools.compress(objects, map(wanted.__contains__, keys))


def _has_work(value: Any) -> bool:
    kind = type(value)
    if kind in (GeneratorType, CoroutineType, AsyncGeneratorType):
        frame = getattr(value, _FRAMES[kind])
        if frame is None or str(frame.f_globals.get("__name__")).startswith(_OF_THE_RUN):
            return False
        return kind is not GeneratorType or Instructions(frame.f_code).has(_HANDLERS)
    if type(finaliser := class_attribute(kind, "__del__")) is FunctionType:
        is_idle = not Instructions(finaliser.__code__).has(_DEEDS)  # as `del self.connection` is
        return not is_idle and not kind.__module__.startswith(_OF_THE_RUN)
    if kind.__module__.startswith(_OF_THE_RUN) or kind in (io.StringIO, io.BytesIO):
        return False
    if all(class_attribute(kind, name) is class_attribute(io.IOBase, name) for name in _CLOSING):
        return False
    if kind not in (io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper):
        return True
    try:
        number = value.fileno()
        status = os.fstat(number)
    except (OSError, ValueError):  # closed, or in memory
        return False
    # Python flushes the standard streams itself, and capture's files have no name.
    return number > 2 and status.st_nlink > 0 and stat.S_ISREG(status.st_mode)


def _is_asked_for(caller: FrameType | None) -> bool:
    """Nothing can count on a pass that Python starts on its own."""
    is_due = gc.isenabled() and 0 < get_threshold()[0] < gc.get_count()[0]
    return not is_due or caller is None or "collect" in caller.f_code.co_names


class Heap:
    def __init__(self) -> None:
        self._known: list[Callable[[], object]] = []
        self._count = 0
        atexit.register(self._before_exit)  # the first, so it runs last

    def freeze(self) -> None:
        if gc.get_freeze_count() > 1000:  # the project has done so itself
            return
        try:
            self._known = list(map(weakref.ref, _with_finalisers(gc.get_objects())))
        except TypeError:  # one that takes no weak reference
            return
        gc.freeze()
        self._count = gc.get_freeze_count()
        gc.callbacks.append(self._before_pass)

    def looked_at(self, frame: FrameType, _: object) -> None:
        """Somebody asks the collector for its objects."""
        if not str(frame.f_globals.get("__name__")).startswith("pytest_skim."):
            self._thaw()

    def _before_pass(self, phase: str, details: dict[str, int]) -> None:
        if phase == "start" and details["generation"] == _OLDEST:
            caller = sys._getframe().f_back
            name = str(caller and caller.f_globals.get("__name__"))
            if name == "_pytest.unraisableexception":
                self._thaw_for_finalisers()
            elif not name.startswith("pytest_skim.speedups") and _is_asked_for(caller):
                self._thaw()

    def _before_exit(self) -> None:
        self._thaw_for_finalisers()
        if self._count:
            gc.callbacks.remove(self._before_pass)

    def _thaw_for_finalisers(self) -> None:
        if self._count:
            alive = [*filter(lambda one: one is not None, (known() for known in self._known))]
            alive += _with_finalisers(gc.get_objects())
            if any(map(_has_work, alive)) or gc.get_freeze_count() > self._count:
                self._thaw()

    def _thaw(self) -> None:
        if self._count:
            self._count = 0
            gc.unfreeze()
            gc.callbacks.remove(self._before_pass)
