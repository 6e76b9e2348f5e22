"""Spares the end of a run the garbage collector's passes, where nobody could tell."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import io
import itertools
import opcode
import os
import sys
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

# All that `del self.name` and `pass` compile to.
_FORGETTING = ("RESUME", "NOP", "CACHE", "LOAD_FAST", "LOAD_CONST", "LOAD_COMMON", "DELETE_ATTR", "RETURN_")
_FILES = (
    io.TextIOWrapper, io.BufferedWriter, io.BufferedReader, io.BufferedRandom,
    io.FileIO, io.BytesIO, io.StringIO,
)  # fmt: skip
_frozen_files: list[Callable[[], Any]] = []  # weak references


@functools.cache
def hasten_exit() -> None:
    """Call early: exit handlers run last to first."""
    atexit.register(
        _abandon_objects, {number for number, is_inherited in _descriptors().items() if is_inherited}
    )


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


def _abandon_objects(inherited: set[int]) -> None:
    """Keep the interpreter from taking every object apart on its way out."""
    if _freeze_unless_noticed(is_exiting=True) and _knows_every_descriptor(inherited):
        for reference in _frozen_files:
            with contextlib.suppress(Exception):
                reference().flush()
    elif _frozen_files:
        gc.unfreeze()


def _knows_every_descriptor(inherited: set[int]) -> bool:
    """C code shows no finaliser, but a database or a stream that it has yet to close has a descriptor."""
    known = set(inherited)
    for reference in _frozen_files:
        with contextlib.suppress(Exception):
            known.add(reference().fileno())
    return bool(descriptors := _descriptors()) and known.issuperset(descriptors)


def _descriptors() -> dict[int, bool]:
    """Each open one, and whether a child would inherit it. None are found on Windows."""
    found = {}
    with contextlib.suppress(OSError, ValueError):
        for number in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):  # the listing's own is closed by now
                found[number] = os.get_inheritable(number)
    return found


def _freeze_unless_noticed(is_exiting: bool) -> bool:
    """Take all objects out of the collector's sight, unless one has a finaliser that must run."""
    objects = gc.get_objects()
    kinds = list(map(type, objects))  # visiting the objects is what takes the time
    try:
        notable = {kind for kind in set(kinds) if issubclass(kind, weakref.ref) or _has_finaliser(kind)}
    except Exception:  # a metaclass can make its classes unhashable
        return False
    files = []
    for candidate in itertools.compress(objects, map(notable.__contains__, kinds)):
        kind = type(candidate)
        if issubclass(kind, weakref.ref):
            if candidate.__callback__ is not None and _has_work(candidate.__callback__):
                return False
        elif _only_needs_flushing(kind):
            files.append(weakref.ref(candidate))
        elif kind is not types.GeneratorType or (
            _cleans_up(candidate) and (is_exiting or not _is_about_to_finish(candidate))
        ):
            return False
    _frozen_files.extend(files)
    gc.freeze()
    return True


def _has_work(callback: object) -> bool:
    """The callbacks of libraries' weak references tidy their own tables."""
    if type(callback) is weakref.finalize:
        pending = callback.peek()
        return pending is not None and not callback.atexit and _has_work(pending[1])
    function = callback.__func__ if type(callback) is types.MethodType else callback
    if type(function) is not types.FunctionType:
        return type(function) is not types.BuiltinFunctionType
    is_stock = str(function.__module__).partition(".")[0] in sys.stdlib_module_names
    return not is_stock and "-packages" not in function.__code__.co_filename


def _only_needs_flushing(kind: Any) -> bool:
    return any(
        kind.close is file.close and kind.__del__ is file.__del__ for file in _FILES if issubclass(kind, file)
    )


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
