"""A scratch folder through which the processes of one run share code, so that each piece is made once."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pytest_skim.cache.source import read_whole
from pytest_skim.speedups.bytecode.compiler import Compiler, Form

_DONE = ".code"


class Spool:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def finished(self, key: str) -> bytes | None:
        return read_whole(os.path.join(self.folder, key + _DONE))

    def obtain(self, key: str, make: Callable[[], bytes], wait: bool = True) -> bytes | None:
        """What some process made, or else `make()`. None if one is at it and `wait` is off."""
        path = os.path.join(self.folder, key)
        with open(path + ".lock", "wb") as lock:
            if not _acquire(lock.fileno(), wait):
                return None
            if (made := self.finished(key)) is None:
                made = make()
                with contextlib.suppress(OSError):
                    with open(f"{path}.{os.getpid()}", "wb") as file:
                        file.write(made)
                    os.replace(file.name, path + _DONE)
            return made

    def contents(self) -> Iterator[tuple[str, bytes]]:
        for name in os.listdir(self.folder):
            key = name.removesuffix(_DONE)
            if key != name and (made := self.finished(key)) is not None:
                yield key, made


def _acquire(descriptor: int, wait: bool) -> bool:
    """The lock goes with its holder's death. Windows has none such, so there work may be doubled."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
    return True


def compile_ahead(folder: str, compiler_arguments: Sequence[Any], form: str, paths: Sequence[str]) -> None:
    """A helper's job."""
    spool, compiler = Spool(folder), Compiler(*compiler_arguments)
    for path in paths:
        if (source := read_whole(path)) is not None:
            spool.obtain(
                compiler.key(Form(form), source), lambda: compiler.compile(Form(form), source), False
            )
