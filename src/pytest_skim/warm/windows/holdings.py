"""What a paused process has open. Windows lets nobody replace or delete that, or move its folder."""

from __future__ import annotations

import _socket
import _winapi
import ctypes
import gc
import os
import sys
from collections.abc import Iterator

assert sys.platform == "win32"

from pytest_skim.warm.windows.api import checked, kernel

_ON_DISK = 1
_MOST_LIBRARIES = 4096


def _open_files() -> Iterator[str]:
    """Handles are small multiples of four, and those that were closed are used again."""
    count, path = ctypes.c_ulong(), ctypes.create_unicode_buffer(1 << 15)
    kernel.GetProcessHandleCount(ctypes.c_void_p(-1), ctypes.byref(count))
    for handle in range(4, 8 * count.value + 4096, 4):
        if kernel.GetFileType(handle) == _ON_DISK and kernel.GetFinalPathNameByHandleW(
            handle, path, len(path), 0
        ):
            yield path.value.removeprefix("\\\\?\\")


def _libraries() -> Iterator[str]:
    modules, size = (ctypes.c_void_p * _MOST_LIBRARIES)(), ctypes.byref(ctypes.c_ulong())
    checked(kernel.K32EnumProcessModules(ctypes.c_void_p(-1), modules, ctypes.sizeof(modules), size))
    return (os.path.realpath(_winapi.GetModuleFileName(module)) for module in filter(None, modules))


def _is_below(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(os.path.join(folder, "")))


def held(project: str) -> str:
    """What must not stay open in the background, if anything. The environment's libraries may."""
    if any(issubclass(type(one), _socket.socket) and one.fileno() != -1 for one in gc.get_objects()):
        return "a socket"
    project, *prefixes = map(os.path.realpath, (project, sys.prefix, sys.base_prefix))
    libraries = (path for path in _libraries() if not any(_is_below(path, one) for one in prefixes))
    own = (path for path in (*_open_files(), *libraries) if _is_below(path, project))
    return next((os.path.relpath(path, project) for path in own), "")
