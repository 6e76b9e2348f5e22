"""Messages between one user's processes, through a named pipe."""

from __future__ import annotations

import _winapi
import marshal
import os
import sys

assert sys.platform == "win32"

from pytest_skim.warm.windows.api import READ_WRITE, is_signalled
from pytest_skim.warm.windows.security import private, require_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_HEADER, _BUFFER = 8, 1 << 20  # bytes
_REJECT_REMOTE_CLIENTS = 8
_NO_IMPERSONATION = 0x00100000
_SEND_SECONDS = 5


def new_name() -> str:
    return rf"\\.\pipe\skim-{os.urandom(16).hex()}"


def listen(name: str, is_first: bool = True) -> int:
    """An instance of the pipe, for one client."""
    mode = _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED
    mode |= _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE if is_first else 0
    most = _winapi.PIPE_UNLIMITED_INSTANCES
    return _winapi.CreateNamedPipe(name, mode, _REJECT_REMOTE_CLIENTS, most, _BUFFER, _BUFFER, 0, private())


def dial(name: str) -> int:
    flags = _winapi.FILE_FLAG_OVERLAPPED | _NO_IMPERSONATION
    handle = _winapi.CreateFile(name, READ_WRITE, 0, 0, _winapi.OPEN_EXISTING, flags, 0)
    require_own(handle, name)
    return handle


class Line:
    """`receive` raises EOFError once the other end has gone, and TimeoutError if it is silent.

    A descriptor is only a number here, with which the last receiver fetches a handle from the first sender.
    """

    def __init__(self, handle: int) -> None:
        os.set_handle_inheritable(handle, False)
        self._handle = handle
        self._reading: _winapi.Overlapped | None = None
        self.descriptors: list[int] = []  # that came with the last message

    @classmethod
    def pair(cls) -> tuple[Line, int]:
        """With the other end's handle."""
        return cls(listen(name := new_name())), dial(name)

    def fileno(self) -> int:
        return self._handle

    def close(self) -> None:
        self._reading = None  # this cancels it
        if self._handle:
            _winapi.CloseHandle(self._handle)
        self._handle = 0

    def close_descriptors(self) -> None:
        """They stay their sender's."""

    def send(self, *message: Any, descriptors: Sequence[int] = ()) -> None:
        body = marshal.dumps((message, list(descriptors)))
        writing, _ = _winapi.WriteFile(self._handle, len(body).to_bytes(_HEADER) + body, overlapped=True)
        if not is_signalled(writing.event, _SEND_SECONDS):
            raise TimeoutError
        writing.GetOverlappedResult(True)

    def event(self, size: int = _HEADER) -> int:
        """It is signalled when there is something to receive. Raises OSError if the other end has gone."""
        if self._reading is None:
            self._reading, _ = _winapi.ReadFile(self._handle, size, overlapped=True)
        return self._reading.event

    def receive(self, seconds: float | None = None) -> Any:
        size = int.from_bytes(self._read(_HEADER, seconds))
        message, self.descriptors = marshal.loads(self._read(size, seconds))
        return message

    def _read(self, size: int, seconds: float | None) -> bytes:
        data = b""
        while len(data) < size:
            try:
                if not is_signalled(self.event(size - len(data)), seconds):
                    raise TimeoutError
                reading, self._reading = self._reading, None
                assert reading is not None
                reading.GetOverlappedResult(True)
            except BrokenPipeError:
                raise EOFError from None
            data += reading.getbuffer() or b""
        return data
