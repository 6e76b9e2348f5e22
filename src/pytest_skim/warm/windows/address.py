"""Where the supervisor of a project and an environment listens."""

from __future__ import annotations

import _winapi
import ctypes
import mmap
import os
import sys
import time
import zlib

assert sys.platform == "win32"

from pytest_skim.warm.project import project_folder
from pytest_skim.warm.windows.api import birth, checked, kernel, kill
from pytest_skim.warm.windows.line import Line, dial
from pytest_skim.warm.windows.security import identity, private, require_own

_SIGN_BYTES = 128
_FOLDERS_TOO = 0x02000000


class Sign:
    """Shared memory that names the supervisor and its pipe, and goes with the last process that has it.

    The pipe cannot have a fixed name: that would stay taken while a stopped supervisor's runs go on.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.handle = _winapi.CreateFileMapping(
            _winapi.INVALID_HANDLE_VALUE, private(), _winapi.PAGE_READWRITE, 0, _SIGN_BYTES, name
        )
        require_own(self.handle, name)
        self._memory = mmap.mmap(-1, _SIGN_BYTES, name)

    def read(self) -> tuple[int, str]:
        """The pid and the pipe, unless that process has ended."""
        text = self._memory[:]
        pid, born, pipe = int.from_bytes(text[:4]), int.from_bytes(text[4:12]), text[12:].rstrip(b"\0")
        return (pid, pipe.decode()) if born and birth(pid) == born else (0, "")

    def write(self, pid: int, pipe: str) -> None:
        self._memory[:] = (pid.to_bytes(4) + birth(pid).to_bytes(8) + pipe.encode()).ljust(_SIGN_BYTES, b"\0")


def _shows_every_change(folder: str) -> bool:
    """FAT keeps no change time, and a network drive may answer from its cache."""
    handle = checked(kernel.CreateFileW(folder, 0, 0, None, _winapi.OPEN_EXISTING, _FOLDERS_TOO, None))
    system = ctypes.create_unicode_buffer(32)
    kernel.GetVolumeInformationByHandleW(handle, None, 0, None, None, None, system, len(system))
    _winapi.CloseHandle(handle)
    return system.value in ("NTFS", "ReFS") and not os.path.realpath(folder).startswith("\\\\")


class Address:
    """Raises OSError unless the address is this user's alone, and edits to the project can be seen."""

    def __init__(self) -> None:
        self.project = project_folder()
        if not _shows_every_change(self.project):
            raise OSError(f"{self.project} is not on a local NTFS or ReFS drive")
        inheritance = identity(), kernel.GetPriorityClass(ctypes.c_void_p(-1))
        facts = ascii([self.project, sys.executable, os.stat(__file__).st_mtime_ns, inheritance]).encode()
        self.sign = Sign(rf"Local\skim-{zlib.crc32(facts):08x}{zlib.adler32(facts):08x}")
        self._pid = 0

    def connect(self, seconds: float) -> Line:
        self._pid, pipe = self.sign.read()
        deadline = time.monotonic() + seconds
        while pipe:
            try:
                return Line(dial(pipe))
            except OSError as error:
                if error.winerror != _winapi.ERROR_PIPE_BUSY:
                    raise
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.005)
        raise FileNotFoundError

    def kill_supervisor(self) -> None:
        """For one that does not answer. Its paused processes end when they find it gone."""
        if self._pid and self.sign.read()[0] == self._pid:
            kill(self._pid)
