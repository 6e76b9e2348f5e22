"""When a file last changed in any way. On Windows, `st_ctime` is when it was made."""

from __future__ import annotations

import os
import sys

if sys.platform != "win32":

    def changed_ns(path: str, status: os.stat_result) -> int:
        return status.st_ctime_ns

else:
    import _winapi
    import ctypes
    import stat
    from time import time_ns

    _READ_ATTRIBUTES, _SHARE_ALL, _FOLDERS_TOO = 0x80, 7, 0x02000000
    _BASIC_INFO, _CHANGE_TIME = 0, 3
    _TICKS_BEFORE_1970 = 116_444_736_000_000_000
    _Times = ctypes.c_int64 * 5
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateFileW.restype = ctypes.c_ssize_t

    def changed_ns(path: str, status: os.stat_result) -> int:
        """The present where the file system does not say, so that the file never counts as the same."""
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            return status.st_ctime_ns
        times = _Times()
        handle = _kernel.CreateFileW(
            path, _READ_ATTRIBUTES, _SHARE_ALL, None, _winapi.OPEN_EXISTING, _FOLDERS_TOO, None
        )
        if handle != -1:
            _kernel.GetFileInformationByHandleEx(handle, _BASIC_INFO, times, ctypes.sizeof(times))
            _winapi.CloseHandle(handle)
        ticks: int = times[_CHANGE_TIME]
        return (ticks - _TICKS_BEFORE_1970) * 100 if ticks else time_ns()
