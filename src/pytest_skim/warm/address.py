"""Where the supervisor of a project and an environment listens."""

from __future__ import annotations

import _socket
import os
import resource
import stat
import sys
import zlib

from pytest_skim.warm.line import Line
from pytest_skim.warm.project import project_folder

_LIMITS = (resource.RLIMIT_NOFILE, resource.RLIMIT_AS, resource.RLIMIT_STACK, resource.RLIMIT_CORE)


def _inheritance() -> list[object]:
    """What a run gets from the supervisor, and not from its client."""
    facts: list[object] = [os.getgid(), os.getgroups(), os.nice(0), *map(resource.getrlimit, _LIMITS)]
    if sys.platform == "linux":
        namespaces = filter(os.path.exists, ("/proc/self/ns/mnt", "/proc/self/ns/net", "/proc/self/ns/pid"))
        facts += sorted(os.sched_getaffinity(0)), *map(os.readlink, namespaces)
    return facts


class Address:
    """Raises OSError unless the folder of the sockets is this user's alone."""

    def __init__(self) -> None:
        base = os.environ.get("XDG_RUNTIME_DIR") or os.environ.get("TMPDIR") or "/tmp"
        folder = os.path.join(os.path.abspath(base), f"skim-{os.getuid()}")
        if not os.path.lexists(folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{folder} is not a folder that only you can use")
        self.project = project_folder()
        facts = repr([self.project, sys.executable, os.stat(__file__).st_mtime_ns, _inheritance()]).encode()
        self.socket = os.path.join(folder, f"{zlib.crc32(facts):08x}{zlib.adler32(facts):08x}")
        self.lock = self.socket + ".lock"  # the supervisor holds it, and its pid is in it

    def connect(self, seconds: float) -> Line:
        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.settimeout(seconds)
            connection.connect(self.socket)
            return Line(connection.detach())
        finally:
            connection.close()

    def take_lock(self) -> int | None:
        """Its descriptor, unless a supervisor has it."""
        import fcntl

        lock = os.open(self.lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        os.ftruncate(lock, 0)
        return lock

    def kill_supervisor(self) -> None:
        """For one that does not answer. Its paused processes end when they find it gone."""
        if (lock := self.take_lock()) is not None:
            os.close(lock)
            return
        with open(self.lock) as file:
            if pid := file.read():
                os.kill(int(pid), 9)
