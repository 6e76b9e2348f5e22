"""What the client needs of Windows."""

from __future__ import annotations

import _winapi
import ctypes
import msvcrt
import os
import signal
import sys

assert sys.platform == "win32"

from pytest_skim.warm.windows.address import Address
from pytest_skim.warm.windows.api import ELSEWHERE, NOT_TAKEN, is_console
from pytest_skim.warm.windows.api import kill as kill
from pytest_skim.warm.windows.line import listen, new_name


def terminal_size(descriptor: int) -> tuple[int, ...] | None:
    if not is_console(descriptor):
        return None
    return tuple(os.get_terminal_size(descriptor)) if descriptor else (0, 0)  # input has no size


def standard_descriptors() -> list[int]:
    """Each has this process's id above the handle, so that the standby can fetch it."""
    return [os.getpid() << 32 | msvcrt.get_osfhandle(descriptor) for descriptor in range(3)]


def start_supervisor(address: Address, words: list[str]) -> None:
    """The pipe is made here, so that this run need not wait for it. Of two at once, the later stays."""
    from subprocess import CREATE_NO_WINDOW, DEVNULL

    from pytest_skim.warm.windows.launch import launch

    listener = listen(pipe := new_name())
    argv = [sys.executable, *words, str(listener), f"{address.sign.name} {pipe}", address.project]
    handles, streams = [listener, address.sign.handle], dict.fromkeys(["stdin", "stdout", "stderr"], DEVNULL)
    try:
        process = launch(argv, os.environ, handles, cwd=ELSEWHERE, creationflags=CREATE_NO_WINDOW, **streams)
    finally:
        _winapi.CloseHandle(listener)
    process.returncode = 0  # or Python would warn that it is left running
    address.sign.write(process.pid, pipe)


def pass_signals_to(pid: int) -> None:
    """The run joins this console, and so gets Ctrl-C by itself."""
    _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)  # while this is open, `kill` cannot hit another
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def end_with(exit_code: int) -> int | None:
    """None if the run has not begun. `sys.exit` takes no code as large as a crash's."""
    return None if exit_code == NOT_TAKEN else ctypes.c_int32(exit_code).value


def run_cold(argv: list[str]) -> int:
    import subprocess

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # pytest gets it too, and will report
    return ctypes.c_int32(subprocess.call(argv)).value
