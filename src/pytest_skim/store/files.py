"""Hashes of files, with `stat` as a shortcut."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Callable

from pytest_skim.store.database import Store
from pytest_skim.store.hashes import digest_text

MISSING = "missing"
# Reading a file this small costs about as much as looking it up.
_SMALL_BYTES = 32_768
# A file changed this recently may change again without its times moving.
_SETTLED_NS = 2_000_000_000


def hash_file(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        hasher = hashlib.sha256()
        while chunk := file.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()[:32]


class FileHashes:
    """Derives a string from a file's content, and remembers it for as long as `stat` is the same."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def content(self, path: str) -> str:
        return self.derived(path, hash_file, small_bytes=_SMALL_BYTES)

    def derived(self, path: str, derive: Callable[[str], str], small_bytes: int = 0) -> str:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return "not a file"
            if status.st_size < small_bytes:
                return derive(path)
            key = "stat:" + digest_text(derive.__name__, path)
            stamp = f"{status.st_size},{status.st_mtime_ns},{status.st_ctime_ns},{status.st_ino}:".encode()
            known = self._store.get(key)
            if known is not None and known.startswith(stamp):
                return known[len(stamp) :].decode("utf-8", "surrogateescape")
            value = derive(path)
        except (OSError, ValueError):
            return MISSING
        if time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _SETTLED_NS:
            self._store.put(key, stamp + value.encode("utf-8", "surrogateescape"))
        return value
