"""Gives a run its client's standard handles and console, and keeps a standby out of the project's folder."""

from __future__ import annotations

import _winapi
import contextlib
import ctypes
import msvcrt
import os
import signal
import stat
import sys
from collections.abc import Container, Iterator, Sequence

assert sys.platform == "win32"

from pytest_skim.warm.project import project_folder
from pytest_skim.warm.windows.api import ELSEWHERE, NOT_TAKEN, checked, is_console, kernel
from pytest_skim.warm.windows.holdings import held

_is_same = ctypes.WinDLL("kernelbase").CompareObjectHandles
_MOST_DESCRIPTORS = 8192
_SIGNALS: dict[int, int] = {signal.CTRL_C_EVENT: signal.SIGINT, signal.CTRL_BREAK_EVENT: signal.SIGBREAK}


def _raise_signal(event: int) -> bool:
    """In place of the C library's handler, which Windows forgets when a process changes its console."""
    if event not in _SIGNALS or signal.getsignal(_SIGNALS[event]) == signal.SIG_DFL:
        return False
    signal.raise_signal(_SIGNALS[event])
    return True


_HANDLER = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(_raise_signal)


def _copy(process: int, handle: int) -> int:
    here = _winapi.GetCurrentProcess()
    return _winapi.DuplicateHandle(process, handle, here, 0, False, _winapi.DUPLICATE_SAME_ACCESS)


def _is_written_on(screen: int) -> bool:
    facts = (ctypes.c_short * 11)()
    return not kernel.GetConsoleScreenBufferInfo(screen, facts) or any(facts[2:4])  # the cursor


class Descriptors:
    """Make it before pytest starts: capture then moves the standard ones to other numbers."""

    def __init__(self, other_ends: Sequence[int]) -> None:
        self._standard = [_copy(_winapi.GetCurrentProcess(), msvcrt.get_osfhandle(n)) for n in range(3)]
        self._needs_console = any(map(is_console, range(3)))
        self._readers = other_ends[1:]  # 0 for a console
        self._output = [b"", b""]
        self._places: dict[int, int] = {}  # where each standard one is now
        self._project, self._folder = project_folder(), ""
        if other_ends[0]:
            _winapi.CloseHandle(other_ends[0])

    def survey(self, own: Container[int]) -> str:
        """Call at the pause. Returns what is open that a standby cannot keep, if anything."""
        self._folder = os.getcwd()
        os.chdir(ELSEWHERE)
        for index, reader in enumerate(self._readers):
            if not reader and _is_written_on(self._standard[index + 1]):
                return "the console has output"
            if reader and (size := _winapi.PeekNamedPipe(reader)[0]):
                self._output[index] = _winapi.ReadFile(reader, int(size))[0]
        for number in range(_MOST_DESCRIPTORS):
            with contextlib.suppress(OSError):
                handle = msvcrt.get_osfhandle(number)
                if same := [index for index, one in enumerate(self._standard) if _is_same(handle, one)]:
                    self._places[number] = same[0]
                elif stat.S_ISFIFO(os.fstat(number).st_mode):
                    return "a pipe is open"
        if what := held(self._project):
            return f"{what} is open"
        return "it prints to both stdout and stderr" if all(self._output) else ""

    @contextlib.contextmanager
    def in_folder(self) -> Iterator[None]:
        os.chdir(self._folder)
        try:
            yield
        finally:
            os.chdir(ELSEWHERE)

    def take(self, clients: Sequence[int]) -> None:
        try:
            os.chdir(self._folder)
            client = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, pid := clients[0] >> 32)
            self._join_console(pid)
            copies = [msvcrt.open_osfhandle(_copy(client, one & 0xFFFFFFFF), 0) for one in clients]
            for number, index in self._places.items():
                os.dup2(copies[index], number, os.get_inheritable(number))
        except OSError:
            os._exit(NOT_TAKEN)
        for descriptor, output in zip(copies[1:], self._output, strict=True):
            with contextlib.suppress(OSError):
                while output:
                    output = output[os.write(descriptor, output) :]
        for descriptor in copies:
            os.close(descriptor)
        for handle in filter(None, (client, *self._standard, *self._readers)):
            _winapi.CloseHandle(handle)

    def _join_console(self, pid: int) -> None:
        kernel.FreeConsole()
        checked(kernel.AttachConsole(pid) or not self._needs_console)  # a client may have none
        kernel.SetConsoleCtrlHandler(None, False)  # whatever the first client ignored, a run does not
        kernel.SetConsoleCtrlHandler(_HANDLER, True)
