"""What the supervisor needs of a POSIX system."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_skim.warm.line import Line
from pytest_skim.warm.request import Request

_PR_SET_CHILD_SUBREAPER = 36


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def kill(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def _stand_in(descriptor: int, size: tuple[int, int] | None) -> tuple[int, int]:
    """For a standard descriptor until a client brings its own: the end to use, and the other."""
    if size is None:
        reader, writer = os.pipe()
        return (writer, reader) if descriptor else (reader, writer)
    master, terminal = os.openpty()
    tty.setraw(terminal)
    termios.tcsetwinsize(terminal, size[::-1])
    return terminal, master


def start(argv: list[str], request: Request, far: int) -> tuple[subprocess.Popen[bytes], Sequence[int]]:
    """The process gets `far`, and the other ends of its stand-ins, which are returned."""
    own, others = zip(*map(_stand_in, range(3), request.terminals), strict=True)
    try:
        process = subprocess.Popen(
            argv,
            stdin=own[0],
            stdout=own[1],
            stderr=own[2],
            pass_fds=(far, *others),
            cwd=request.folder,
            env=request.variables,
            umask=request.umask,
            start_new_session=True,
        )
    finally:
        for descriptor in (far, *own, *others):
            os.close(descriptor)
    return process, others


class Post:
    """Where the supervisor waits for clients, messages and the end of its children."""

    def __init__(self, listener: int, path: str) -> None:
        self.children: dict[int, subprocess.Popen[bytes]] = {}
        self._listener, self._path = socket.socket(fileno=listener), path
        os.chdir("/")
        if sys.platform == "linux":  # a standby outlives the process that it was forked from
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._is_closed = False
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        # Whatever the first client's shell ignored, a run does not.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    def wait(self, lines: list[Line], seconds: float) -> list[Line | None]:
        """The lines that have a message or have ended, and None for a new client."""
        sources: list[Any] = [self._woken, *lines, *([] if self._is_closed else [self._listener])]
        ready = select.select(sources, [], [], seconds)[0]
        if self._woken in ready:
            self._woken.recv(4096)
        return [None if one is self._listener else one for one in ready if one is not self._woken]

    def accept(self) -> Line:
        return Line(self._listener.accept()[0].detach())

    def ended(self) -> Iterator[tuple[int, int]]:
        """The pid and exit code of each child that has."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, exit_code = ended[0], os.waitstatus_to_exitcode(ended[1])
                if child := self.children.pop(pid, None):
                    child.returncode = exit_code
                yield pid, exit_code

    def can_be_found(self) -> bool:
        return os.path.exists(self._path)

    def close(self) -> None:
        self._is_closed = True
        for path in (self._path, self._path + ".lock"):
            with contextlib.suppress(OSError):
                os.unlink(path)
