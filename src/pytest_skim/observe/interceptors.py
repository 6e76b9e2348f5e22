"""Intercepts audit events, path probes and the environment. Each interceptor is removed again."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

AuditHandler = Callable[[FrameType, tuple[Any, ...]], None]

# An audit hook cannot be removed, so there is one for the process and it is emptied instead.
_handlers: dict[str, AuditHandler] = {}
_hook_is_added = False


def _audit(event: str, arguments: tuple[Any, ...], handlers: dict[str, AuditHandler] = _handlers) -> None:
    """It uses no global, since finalisers raise events after the exit has cleared those."""
    # Each look at a frame's code raises that event too.
    if event in handlers and (event != "object.__getattr__" or arguments[1] == "__code__"):
        try:  # noqa: SIM105 - `suppress` would double the cost
            handlers[event](sys._getframe(1), arguments)
        except (ValueError, KeyError):  # no calling frame, or just taken down
            pass


@contextlib.contextmanager
def audit_events(handlers: Mapping[str, AuditHandler]) -> Iterator[None]:
    global _hook_is_added
    if not _hook_is_added:
        sys.addaudithook(_audit)
        _hook_is_added = True
    outer = dict(_handlers)
    _handlers.update(handlers)
    try:
        yield
    finally:
        _handlers.clear()
        _handlers.update(outer)


class _Probe:
    """Stands in for `os.stat` and its like, which raise no audit event.

    An object, as a function would bind when stored on a class. It compares equal to the original
    for the sake of `os.supports_fd` and the other sets.
    """

    def __init__(self, original: Callable[..., Any], report: Callable[[FrameType, object], None]) -> None:
        self.__wrapped__ = original
        self.__name__ = self.__qualname__ = original.__name__
        self.report: Callable[[FrameType, object], None] | None = report

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if self.report is not None and options.get("dir_fd") is None:
            self.report(sys._getframe(1), arguments[0] if arguments else options.get("path"))
        return self.__wrapped__(*arguments, **options)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        import functools

        return functools.partial, (self.__wrapped__,)


@contextlib.contextmanager
def path_probes(report: Callable[[FrameType, object], None]) -> Iterator[None]:
    places: list[tuple[Any, str]] = [(os, "stat"), (os, "lstat"), (os, "access"), (os, "readlink")]
    if os.name == "nt":  # there these are written in C, and bypass os.stat
        places += [(os.path, name) for name in ("exists", "lexists", "isfile", "isdir")]
    globber = getattr(sys.modules.get("glob"), "_StringGlobber", None)
    if hasattr(globber, "lstat"):  # `Path.glob` of Python 3.13 keeps a reference of its own
        places.append((globber, "lstat"))
    probes = [(home, name, _Probe(getattr(home, name), report)) for home, name in places]
    for home, name, probe in probes:
        setattr(home, name, probe)
    try:
        yield
    finally:
        for home, name, probe in probes:
            probe.report = None
            if getattr(home, name) is probe:
                setattr(home, name, probe.__wrapped__)


@contextlib.contextmanager
def environment_access(
    read: Callable[[FrameType, str | None], None], write: Callable[[FrameType, str], None]
) -> Iterator[None]:
    """`read` gets a variable's name, or None when all are listed."""
    stock: Any = type(os.environ)
    # A copy lists the names and then gets each in turn. Those are no requests by name.
    being_copied: list[object] = []

    class Watched(stock):  # type: ignore[misc]
        def __getitem__(self, name: Any) -> Any:
            __tracebackhide__ = True
            if being_copied and being_copied[-1] == name:
                being_copied.pop()
            elif isinstance(name, str | bytes):
                being_copied.clear()
                read(sys._getframe(1), os.fsdecode(name))
            return stock.__getitem__(self, name)

        def __iter__(self) -> Iterator[Any]:
            names = list(stock.__iter__(self))
            read(sys._getframe(1), None)
            being_copied[:] = names[::-1]
            return iter(names)

        def __reduce_ex__(self, protocol: Any) -> Any:
            return object.__new__, (stock,), vars(self)  # a copy is of the stock class

        def __setitem__(self, name: Any, value: Any) -> None:
            if isinstance(name, str | bytes):
                write(sys._getframe(1), os.fsdecode(name))
            stock.__setitem__(self, name, value)

        def __delitem__(self, name: Any) -> None:
            if isinstance(name, str | bytes):
                write(sys._getframe(1), os.fsdecode(name))
            stock.__delitem__(self, name)

    Watched.__name__ = Watched.__qualname__ = stock.__name__
    mappings = [mapping for mapping in (os.environ, getattr(os, "environb", None)) if type(mapping) is stock]
    for mapping in mappings:
        mapping.__class__ = Watched
    try:
        yield
    finally:
        for mapping in mappings:
            mapping.__class__ = stock
