"""What the supervisor needs of Windows."""

from __future__ import annotations

import _winapi
import contextlib
import ctypes
import msvcrt
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

assert sys.platform == "win32"

from pytest_skim.warm.request import Request
from pytest_skim.warm.windows import api
from pytest_skim.warm.windows.address import Sign
from pytest_skim.warm.windows.api import READ_WRITE, checked, is_signalled, kernel
from pytest_skim.warm.windows.launch import launch
from pytest_skim.warm.windows.line import Line, listen

_PIPE_BYTES = 1 << 16
_SHARED, _TEXT_MODE = 3, 1  # of a console's screen
_MOST_HANDLES = 60  # in one wait


def is_alive(pid: int) -> bool:
    return bool(api.birth(pid))


def kill(pid: int) -> None:
    with contextlib.suppress(OSError):
        api.kill(pid)


def _screen(columns: int, lines: int) -> int:
    """A blank one in the supervisor's hidden console, as near to that size as Windows allows."""
    screen = checked(kernel.CreateConsoleScreenBuffer(READ_WRITE, _SHARED, None, _TEXT_MODE, None))
    window = ctypes.c_short * 4
    kernel.SetConsoleWindowInfo(screen, True, window(0, 0, 0, 0))  # it must fit at each step
    kernel.SetConsoleScreenBufferSize(screen, lines << 16 | columns)
    kernel.SetConsoleWindowInfo(screen, True, window(0, 0, columns - 1, lines - 1))
    return screen


def _stand_in(descriptor: int, size: tuple[int, int] | None) -> tuple[int, int]:
    """For a standard descriptor until a client brings its own: the one to use, and a pipe's other handle."""
    if size is None:
        reader, writer = _winapi.CreatePipe(None, _PIPE_BYTES)
        own, other = (writer, reader) if descriptor else (reader, writer)
        return msvcrt.open_osfhandle(own, 0), other
    return msvcrt.open_osfhandle(_screen(*size), 0) if descriptor else os.open("CONIN$", os.O_RDWR), 0


def start(argv: list[str], request: Request, far: int) -> tuple[subprocess.Popen[bytes], Sequence[int]]:
    """The process gets `far`, and the other ends of its stand-ins, which are returned."""
    own, others = zip(*map(_stand_in, range(3), request.terminals), strict=True)
    handles = [far, *filter(None, others)]
    try:
        process = launch(
            argv, request.variables, handles, stdin=own[0], stdout=own[1], stderr=own[2], cwd=request.folder
        )
    finally:
        for descriptor in own:
            os.close(descriptor)
        for handle in handles:
            _winapi.CloseHandle(handle)
    return process, others


class Post:
    """Where the supervisor waits for clients, messages and the end of its children."""

    def __init__(self, listener: int, names: str) -> None:
        self.children: dict[int, subprocess.Popen[bytes]] = {}
        sign, self._pipe = names.split()
        self._sign, self._listener = Sign(sign), listener
        self._connecting: _winapi.Overlapped | None = None
        self._is_closed = False

    def _event(self, source: Line | None) -> int:
        if source is not None:
            return source.event()
        self._connecting = self._connecting or _winapi.ConnectNamedPipe(self._listener, overlapped=True)
        return self._connecting.event

    def wait(self, lines: list[Line], seconds: float) -> list[Line | None]:
        """The lines that have a message or have ended, and None for a new client."""
        events: dict[Line | None, int] = {}
        for source in [*lines, *([] if self._is_closed else [None])]:
            try:
                events[source] = self._event(source)
            except OSError:  # its other end has gone already
                return [source]
        handles = [*events.values(), *(int(vars(child)["_handle"]) for child in self.children.values())]
        if handles:
            _winapi.WaitForMultipleObjects(handles[:_MOST_HANDLES], False, int(seconds * 1000))
        else:
            time.sleep(seconds)
        return [source for source, event in events.items() if is_signalled(event)]

    def accept(self) -> Line:
        self._connecting = None
        taken, self._listener = self._listener, listen(self._pipe, is_first=False)
        return Line(taken)

    def ended(self) -> Iterator[tuple[int, int]]:
        """The pid and exit code of each child that has."""
        for pid, child in list(self.children.items()):
            if (exit_code := child.poll()) is not None:
                del self.children[pid]
                yield pid, exit_code

    def can_be_found(self) -> bool:
        return self._sign.read()[1] == self._pipe

    def close(self) -> None:
        self._is_closed = True
        if self.can_be_found():
            self._sign.write(0, "")
