"""Hashes of files, with `stat` as a shortcut."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Callable

from pytest_skim.cache.change_time import changed_ns
from pytest_skim.cache.database import Store
from pytest_skim.cache.hashes import digest_text

MISSING = "missing"
# A file changed this recently may change again without its times moving.
_SETTLED_NS = 2_000_000_000
_stat, _open = os.stat, open  # an import that is being observed may have patched them


def hash_file(path: str) -> str:
    with _open(path, "rb", buffering=0) as file:
        hasher = hashlib.sha256()
        while chunk := file.read(1 << 16):
            hasher.update(chunk)
    return hasher.hexdigest()[:32]


class FileHashes:
    """Derives a string from a file's content, and remembers it for as long as `stat` is the same."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folders: dict[str, dict[str, list[str]]] = {}
        self._changed: set[str] = set()

    @property
    def has_many_changes(self) -> bool:
        """Whether saving would pay for itself."""
        return len(self._changed) > 3

    def content(self, path: str) -> str:
        return self.derived(path, hash_file)

    def derived(self, path: str, derive: Callable[[str], str]) -> str:
        try:
            status = _stat(path)
            if not stat.S_ISREG(status.st_mode):
                return "not a file"
            folder, _, name = path.rpartition(os.sep)
            if folder not in self._folders:
                self._folders[folder] = self._store.get_json(_key(folder)) or {}
            slot = f"{derive.__name__} {name}"
            changed = changed_ns(path, status)
            stamp = f"{status.st_size} {status.st_mtime_ns} {changed} {status.st_ino}"
            known = self._folders[folder].get(slot)
            if known is not None and known[0] == stamp:
                return known[1]
            value = derive(path)
        except (OSError, ValueError):
            return MISSING
        if time.time_ns() - max(status.st_mtime_ns, changed) > _SETTLED_NS:
            self._folders[folder][slot] = [stamp, value]
            self._changed.add(folder)
        return value

    def forget(self) -> None:
        self._folders.clear()
        self._changed.clear()

    def save(self) -> None:
        for folder in self._changed:
            self._store.put_json(_key(folder), self._folders[folder])
        self._changed.clear()


def _key(folder: str) -> str:
    return "stat:" + digest_text(folder)
