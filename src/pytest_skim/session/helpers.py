"""Forked copies of this process, which share the work of recording when many files are in doubt.

They only write records. This process then judges the files by those as usual, and imports the rest itself.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from typing import NoReturn

from pytest_skim.scan.helper import spare_cores

SAMPLE = 8  # files that show the pace
_WORTH_FORKING_SECONDS = 2.0
_NEIGHBOURS = 8  # stay together: they tend to import the same modules
_LOOK_AGAIN_SECONDS = 0.01


def can_fork() -> bool:
    """Only Linux's libraries are known to survive it. Threads, connections and tracers do not."""
    if (
        sys.platform != "linux"
        or not spare_cores()
        or threading.active_count() > 1
        or "coverage" in sys.modules
    ):
        return False
    return not any(stat.S_ISSOCK(mode) for number, mode in _descriptors().items() if number > 2)


def _descriptors() -> dict[int, int]:
    modes = {}
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # the listing's own is closed by now
            modes[number] = os.fstat(number).st_mode
    return modes


def _blank_file() -> int:
    """Not `os.memfd_create`, which conda's Python lacks."""
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Helpers:
    def __init__(self, expected_files: int) -> None:
        self.number: int | None = None  # in a helper
        self._count = spare_cores() + 1
        self._expected_files = expected_files
        self._seconds: list[float] = []
        self._is_done = False
        self._lock = -1

    def took(self, seconds: float) -> None:
        """To import a file that was in doubt, and that the run did not need after all."""
        self._seconds.append(seconds)

    def seconds_to_come(self, turn: int) -> float:
        """Of such imports. The slowest so far has probably loaded what all of them need."""
        if self._is_done or len(self._seconds) < SAMPLE:
            return 0
        seconds = (sum(self._seconds) - max(self._seconds)) * (self._expected_files - turn) / turn
        return seconds if seconds > _WORTH_FORKING_SECONDS else 0

    def is_own(self, turn: int) -> bool:
        return turn // _NEIGHBOURS % self._count == self.number

    def fork(self, patience: float) -> None:
        """Returns at once in each helper, and in this process when they have ended."""
        self._is_done = True
        if not can_fork():
            return
        self._lock, children = _blank_file(), list[int]()
        try:
            for number in range(self._count):
                # Python warns of the threads of C libraries. A helper that hangs on one is given up.
                with warnings.catch_warnings(action="ignore"):
                    child = os.fork()
                if not child:
                    self.number, children = number, []
                    self._detach()
                    return
                children.append(child)
            deadline = time.monotonic() + patience
            while children and time.monotonic() < deadline:
                time.sleep(_LOOK_AGAIN_SECONDS)
                children = [child for child in children if not os.waitpid(child, os.WNOHANG)[0]]
        except OSError:
            if self.number is not None:
                os._exit(1)
        finally:
            for child in children:
                with contextlib.suppress(OSError):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
            if self.number is None:
                os.close(self._lock)

    def _detach(self) -> None:
        """Nothing that a helper writes may reach the terminal, a report or a log."""
        for number in _descriptors().keys() - {self._lock}:
            os.dup2(blank := _blank_file(), number)
            os.close(blank)

    def finish(self, write_records: Callable[[], None]) -> NoReturn:
        """In a helper. One writes at a time: two may have files of one folder."""
        try:
            os.lockf(self._lock, os.F_LOCK, 0)
            write_records()
        finally:
            os._exit(0)
