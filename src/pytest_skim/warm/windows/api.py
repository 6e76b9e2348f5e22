"""The calls of Windows that `_winapi` lacks. A handle has 32 bits that count, so it passes as an int."""

from __future__ import annotations

import _winapi
import ctypes
import msvcrt
import os
import sys

assert sys.platform == "win32"

# Not `ctypes.windll`, whose settings the project shares.
kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_TERMINATE, _QUERY = 1, 0x1000  # rights to a process
READ_WRITE = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
# The exit code of a standby that could not take over from its client. Bit 29 marks a program's own.
NOT_TAKEN = 0x2000_5C13
# Where processes wait, as nobody can rename or delete a working folder.
ELSEWHERE = os.environ.get("SYSTEMROOT", os.sep)


def checked(result: int) -> int:
    if result in (0, -1):
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def birth(pid: int) -> int:
    """When the process began, which tells it from a later one with that id. 0 if it has ended."""
    try:
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE | _QUERY, False, pid)
    except OSError:
        return 0
    times = [ctypes.c_uint64() for _ in range(4)]
    if not is_signalled(process):
        kernel.GetProcessTimes(process, *map(ctypes.byref, times))
    _winapi.CloseHandle(process)
    return times[0].value


def kill(pid: int) -> None:
    """Not `os.kill`, which takes some numbers for keys of the console."""
    process = _winapi.OpenProcess(_TERMINATE, False, pid)
    try:
        _winapi.TerminateProcess(process, 1)
    finally:
        _winapi.CloseHandle(process)


def is_console(descriptor: int) -> bool:
    """`isatty` says so of NUL too."""
    return bool(kernel.GetConsoleMode(msvcrt.get_osfhandle(descriptor), ctypes.byref(ctypes.c_ulong())))


def is_signalled(handle: int, seconds: float | None = 0) -> bool:
    milliseconds = _winapi.INFINITE if seconds is None else int(seconds * 1000)
    return _winapi.WaitForSingleObject(handle, milliseconds) == _winapi.WAIT_OBJECT_0
