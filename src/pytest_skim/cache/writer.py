"""Everything that changes the cache, through diskcache."""

from __future__ import annotations

import contextlib
import importlib
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_skim.cache.database import DATABASE, LOCK_WAIT_SECONDS, build_id


def _import_diskcache() -> Any:
    """Import diskcache without a trace: it imports Django, which plugins then find loaded."""
    if "diskcache" in sys.modules:
        return sys.modules["diskcache"]
    sys.modules["diskcache.djangocache"] = None  # type: ignore[assignment]
    # A lazy import would be resolved only after the package has left `sys.modules`.
    laziness = getattr(sys, "get_lazy_imports", str)()
    set_laziness = getattr(sys, "set_lazy_imports", str)
    set_laziness("normal")
    try:
        return importlib.import_module("diskcache")
    finally:
        set_laziness(laziness)
        for name in [name for name in sys.modules if name.partition(".")[0] == "diskcache"]:
            del sys.modules[name]


diskcache = _import_diskcache()
_PRAGMAS = {
    # A write-ahead log needs memory that all processes share, which machines on NFS or SMB do not.
    # There a mapped file that another machine replaces also kills the process with SIGBUS.
    "sqlite_journal_mode": "delete",
    "sqlite_mmap_size": 0,
    "sqlite_cache_spill": 0,  # so readers wait only for the commit
    "sqlite_synchronous": 0,  # what a power cut damages is rebuilt
}


class RawDisk(diskcache.Disk):  # type: ignore[misc,name-defined]
    """Keeps bytes in their rows. Stock diskcache unpickles whatever a row asks it to."""

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def get(self, key: object, raw: bool) -> object:
        return key

    def store(self, value: bytes, read: bool, key: object = None) -> tuple[int, int, None, bytes]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: object, value: object, read: bool) -> object:
        if mode != diskcache.core.MODE_RAW:
            raise OSError("not a raw entry")
        return value

    def remove(self, file_path: str) -> None:
        """There are no side files, and a row's file name cannot be trusted."""


class _Cache(diskcache.Cache):  # type: ignore[misc,name-defined]
    """Takes the folder's name literally, where stock diskcache expands `~` and `$NAME`."""

    def __init__(self, folder: Path, **settings: object) -> None:
        self._folder = str(folder)
        try:
            super().__init__(folder, LOCK_WAIT_SECONDS, RawDisk, **settings)
        except BaseException:
            self.close()
            raise

    _directory = property(lambda self: self._folder, lambda self, value: None)

    def __del__(self) -> None:
        self.close()

    @property
    def _sql_retry(self) -> Any:
        """Stock diskcache retries a locked database for a minute."""

        def execute(*arguments: object) -> Any:
            deadline = time.monotonic() + LOCK_WAIT_SECONDS
            while True:
                try:
                    return self._sql(*arguments)
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.002)

        return execute


def make_ignored_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_bytes(b"*\n")


@contextlib.contextmanager
def _opened(folder: Path, limit_bytes: int) -> Iterator[Any]:
    make_ignored_folder(folder)
    # diskcache's pragmas would also wait a minute for a lock, so try it first.
    with contextlib.closing(sqlite3.connect(folder / DATABASE, timeout=LOCK_WAIT_SECONDS)) as probe:
        if probe.execute("PRAGMA journal_mode").fetchone() == ("wal",):
            probe.execute("PRAGMA journal_mode = delete")
            probe.execute("DROP TABLE IF EXISTS Settings")  # diskcache would switch back
        probe.execute("BEGIN IMMEDIATE")
        probe.rollback()
    cache = _Cache(folder, size_limit=limit_bytes, cull_limit=0, **_PRAGMAS)
    try:
        yield cache
    finally:
        cache.close()


def write(
    folder: Path,
    rows: Mapping[str, bytes],
    limit_bytes: int,
    to_drop: Iterable[str],
    merging: Mapping[str, Callable[[object], bytes | None]],
) -> None:
    """Store all rows or none, then drop the oldest entries that exceed the limit.

    `merging` gets a row as it is under the lock, and may give another value for it.
    """
    with _opened(folder, limit_bytes) as cache:
        with cache.transact():
            for key in to_drop:
                cache.delete(key)
            for key, value in rows.items():
                cache.set(key, (key in merging and merging[key](cache.get(key))) or value)
        cache.cull()


def prune(folder: Path, limit_bytes: int) -> int:
    """Drop other builds' entries, and the oldest ones over the limit. Returns how many went."""
    with _opened(folder, limit_bytes) as cache:
        foreign = [key for key in cache if not str(key).startswith(build_id() + ":")]
        with cache.transact():
            removed = sum(cache.delete(key) for key in foreign)
        return int(removed + cache.cull())
