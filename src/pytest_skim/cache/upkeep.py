"""Looking after the cache. Unlike a test run, these report a fault by raising it."""

from __future__ import annotations

import contextlib
import sqlite3
from typing import NamedTuple

from pytest_skim.cache import writer
from pytest_skim.cache.database import DATABASE, Store, build_id, open_for_reading


class Locked(Exception):
    pass


class Contents(NamedTuple):
    folder: str
    bytes: int
    limit_bytes: int
    entries: int
    foreign_entries: int


def contents(store: Store) -> Contents:
    entries = own = 0
    if store.exists:
        with contextlib.closing(open_for_reading(store.folder)) as connection:
            query = "SELECT count(*), total(key GLOB ?) FROM Cache"
            entries, own = connection.execute(query, (build_id() + ":*",)).fetchone()
    size = sum(path.stat().st_size for path in store.folder.glob(DATABASE + "*"))
    with contextlib.closing(store):
        return Contents(str(store.folder), size, store.limit_bytes, entries, entries - int(own))


def keys(store: Store) -> list[str]:
    """Of this build's entries."""
    with contextlib.closing(open_for_reading(store.folder)) as connection:
        rows = connection.execute("SELECT key FROM Cache WHERE key GLOB ?", (build_id() + ":*",))
        return [key.partition(":")[2] for (key,) in rows]


def prune(store: Store) -> int:
    try:
        return writer.prune(store.folder, store.limit_bytes) if store.exists else 0
    except writer.diskcache.Timeout:
        raise Locked("another process has it locked") from None


def clear(store: Store) -> int:
    try:
        entries = contents(store).entries
    except sqlite3.Error:
        entries = 0
    store.clear()
    return entries
