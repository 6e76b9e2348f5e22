"""Spares the end of a run the garbage collector's passes, where nobody could tell."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import io
import itertools
import opcode
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

# All that `del self.name` and `pass` compile to.
_FORGETTING = ("RESUME", "NOP", "CACHE", "LOAD_FAST", "LOAD_CONST", "LOAD_COMMON", "DELETE_ATTR", "RETURN_")
_ONLY_NEED_FLUSHING = (
    io.TextIOWrapper, io.BufferedWriter, io.BufferedReader, io.BufferedRandom,
    io.FileIO, io.BytesIO, io.StringIO,
)  # fmt: skip
_frozen_files: list[Callable[[], Any]] = []  # weak references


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
            _cleans_up(candidate) and (is_exiting or not _is_about_to_finish(candidate))
        ):
            return False
    _frozen_files.extend(files)
    gc.freeze()
    return True


def _cleans_up(generator: types.GeneratorType[Any, Any, Any]) -> bool:
    """Whether closing it may run code. Parsing `-k` leaves one behind that does not."""
    return generator.gi_suspended and (
        generator.gi_yieldfrom is not None or "PUSH_EXC_INFO" in _operations(generator.gi_code)
    )


def _is_about_to_finish(generator: types.GeneratorType[Any, Any, Any]) -> bool:
    """These are the context managers and hook wrappers around the whole run."""
    frame = generator.gi_frame
    return frame is not None and str(frame.f_globals.get("__name__")).startswith(("_pytest.", "pytest_skim."))


def _has_finaliser(kind: type) -> bool:
    """One that does more than let go of the object's attributes."""
    finaliser = next((vars(base)["__del__"] for base in kind.__mro__ if "__del__" in vars(base)), None)
    if type(finaliser) is not types.FunctionType:
        return finaliser is not None
    code = finaliser.__code__
    only_forgets = all(name.startswith(_FORGETTING) for name in _operations(code))
    own = (vars(base).keys() for base in kind.__mro__ if base is not object)
    return not only_forgets or any(names & {"__delattr__", *code.co_names} for names in own)


def _operations(code: types.CodeType) -> set[str]:
    return {opcode.opname[number] for number in code.co_code[::2]}
