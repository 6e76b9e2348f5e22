"""Gives a run its client's standard descriptors, and its own copy of each other one."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import tempfile
from collections.abc import Container, Sequence


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _put(source: int, place: int) -> None:
    os.dup2(source, place, os.get_inheritable(place))


class Descriptors:
    """Make it before pytest starts: capture then moves the standard ones to other numbers."""

    def __init__(self, other_ends: Sequence[int]) -> None:
        self._standard = [_identity(number) for number in range(3)]
        self._other_ends = other_ends
        self._output = [b"", b""]
        self._places: dict[int, int] = {}  # where each standard one is now
        self._files: dict[tuple[int, int], list[int]] = {}
        for end in other_ends:
            os.set_inheritable(end, False)
        if not os.isatty(0):
            _put(blank := os.open(os.devnull, os.O_RDONLY), other_ends[0])
            os.close(blank)

    def survey(self, own: Container[int]) -> str:
        """Call at the pause. Returns what is open that runs cannot share, if anything."""
        for index, end in enumerate(self._other_ends[1:]):
            os.set_blocking(end, False)
            with contextlib.suppress(BlockingIOError):
                while more := os.read(end, 1 << 16):
                    self._output[index] += more
        for number in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):  # the listing's own is closed by now
                mode, identity = os.fstat(number).st_mode, _identity(number)
                if number in own or number in self._other_ends:
                    continue
                if identity in self._standard:
                    self._places[number] = self._standard.index(identity)
                elif stat.S_ISREG(mode):
                    self._files.setdefault(identity, []).append(number)
                elif not stat.S_ISCHR(mode):
                    return "a socket is open" if stat.S_ISSOCK(mode) else "a pipe or an event loop is open"
        return "it prints to both stdout and stderr" if all(self._output) else ""

    def in_folder(self) -> contextlib.AbstractContextManager[None]:
        """Only on Windows does a standby wait elsewhere."""
        return contextlib.nullcontext()

    def unshare(self) -> None:
        """Call after a fork. Copies share their position, and capture's files their content."""
        for numbers in self._files.values():
            status, flags = os.fstat(numbers[0]), fcntl.fcntl(numbers[0], fcntl.F_GETFL)
            if status.st_nlink:
                copies = [os.open(f"/proc/self/fd/{number}", flags) for number in numbers]
            else:
                with tempfile.TemporaryFile(buffering=0) as file:
                    file.write(os.pread(numbers[0], status.st_size, 0))
                    copies = [os.dup(file.fileno()) for _ in numbers]
            for copy, number in zip(copies, numbers, strict=True):
                os.lseek(copy, os.lseek(number, 0, os.SEEK_CUR), os.SEEK_SET)
                _put(copy, number)
                os.close(copy)

    def take(self, clients: Sequence[int]) -> None:
        for number, index in self._places.items():
            _put(clients[index], number)
        for descriptor, output in zip(clients[1:], self._output, strict=True):
            with contextlib.suppress(OSError):
                while output:
                    output = output[os.write(descriptor, output) :]
        for descriptor in (*clients, *self._other_ends):
            os.close(descriptor)
