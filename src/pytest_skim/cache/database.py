"""The cache: string keys, byte values, and no failure that reaches the caller."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sqlite3
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pytest_skim.cache.hashes import digest

DATABASE = "cache.db"
DEFAULT_LIMIT_MB = 256
_FILES, _BYTES_PER_FILE = "files", 8000  # the default limit grows with a very large project
LOCK_WAIT_SECONDS = 2.0
_WORTH_COMPRESSING = 1000  # bytes
_LAYERS_THAT_CACHE = (
    "cache",
    "changed",
    "compat",
    "listing",
    "observe",
    "plan",
    "records",
    "scan",
    "session",
    "speedups",
)
_RAW_ROW = "SELECT value FROM Cache WHERE key = ? AND raw = 1 AND mode = 1"
_HAS_ROW = "SELECT 1 FROM Cache WHERE key = ? AND raw = 1"


@functools.cache
def build_id() -> str:
    """Names this exact build of skim. Two installs from git can share a version number."""
    package = os.path.dirname(os.path.dirname(__file__))
    pending, sources = [os.path.join(package, layer) for layer in _LAYERS_THAT_CACHE], []
    for folder in pending:
        for name in sorted(os.listdir(folder)):
            if name.endswith(".py"):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    sources.append(file.read())
            elif "." not in name and name != "__pycache__":
                pending.append(os.path.join(folder, name))
    return digest(b"".join(sources))[:8]


class _Update(NamedTuple):
    base: bytes | None
    changes: list[Callable[[bytes | None], bytes]]

    def again(self, key: str, sealed: object) -> bytes | None:
        """The row to write in place of the pending one, if today's is not the base."""
        value = _unseal(key, sealed)
        if value is None or value == self.base:
            return None
        for change in self.changes:
            value = change(value)
        return _seal(key, value)


class Store:
    """A diskcache folder. Writes are held back until `flush`, which makes them one transaction.

    Reads use sqlite directly: diskcache takes the write lock just to open, so it cannot read a
    locked or read-only cache. Only raw rows are read, so nothing is ever unpickled.
    Any fault turns into a miss, and the first one is kept in `problem`.
    """

    def __init__(self, folder: Path, limit_mb: int = DEFAULT_LIMIT_MB) -> None:
        self.folder = folder
        self._limit_mb = limit_mb
        self.problem: str | None = None
        self._prefix = build_id() + ":"
        self._pending: dict[str, bytes] = {}
        self._updates: dict[str, _Update] = {}
        self._to_drop: set[str] = set()
        self._reader: sqlite3.Connection | None = None
        self._tried_to_open = False
        self._damaged = False

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.folder / DATABASE)

    @property
    def limit_bytes(self) -> int:
        files = int(self.get(_FILES) or 0) if self._limit_mb == DEFAULT_LIMIT_MB else 0
        return max(self._limit_mb * 2**20, files * _BYTES_PER_FILE)

    def make_room_for(self, files: int) -> None:
        if self._limit_mb == DEFAULT_LIMIT_MB and files * _BYTES_PER_FILE > self.limit_bytes:
            self.put(_FILES, b"%d" % files)

    @property
    def has_changes(self) -> bool:
        return bool(self._pending)

    def get(self, key: str) -> bytes | None:
        if key in self._pending:
            return self._pending[key]
        if (row := self._row(key)) is None:
            return None
        value = _unseal(key, row[0])
        if value is None:
            self._note("an entry is damaged")
            self._to_drop.add(self._prefix + key)
        return value

    def _row(self, key: str, query: str = _RAW_ROW) -> Any:
        if not self._tried_to_open:
            self._open()
        try:
            return self._reader and self._reader.execute(query, (self._prefix + key,)).fetchone()
        except (sqlite3.Error, UnicodeError) as error:
            self._give_up_reading(error)
            return None

    def has(self, key: str) -> bool:
        return key in self._pending or self._row(key, _HAS_ROW) is not None

    def get_json(self, key: str) -> Any:
        value = self.get(key)
        return None if value is None else json.loads(value)

    def put(self, key: str, value: bytes) -> None:
        self._pending[key] = value

    def update(self, key: str, change: Callable[[bytes | None], bytes]) -> None:
        """For an entry that runs share. The change is made again if another has written it by `flush`."""
        old = self.get(key)
        self._updates.setdefault(key, _Update(old, [])).changes.append(change)
        self._pending[key] = change(old)

    def put_json(self, key: str, value: object) -> None:
        self.put(key, to_json(value))

    def flush(self) -> None:
        limit = self.limit_bytes if self._pending or self._to_drop else 0
        if limit > self._limit_mb * 2**20:
            self.put(_FILES, self.get(_FILES) or b"")  # or it would be the oldest entry
        self.close()
        pending, self._pending = self._pending, {}
        to_drop, self._to_drop = self._to_drop, set()
        updates, self._updates = self._updates, {}
        if not pending and not to_drop:
            return
        from pytest_skim.cache import writer

        rows = {self._prefix + key: _seal(key, value) for key, value in pending.items()}
        again = {self._prefix + key: functools.partial(one.again, key) for key, one in updates.items()}
        try:
            if self._damaged:
                self.clear()
            try:
                writer.write(self.folder, rows, limit, to_drop, again)
            except Exception as error:
                if not _is_damage(error):
                    raise
                self._note(f"it was damaged and is rebuilt: {error}")
                self.clear()
                writer.write(self.folder, rows, limit, (), {})
        except Exception as error:
            self._note(f"cannot write to it: {error or 'it is locked'}")

    def clear(self) -> None:
        """Delete our files and nothing else: the folder may be shared with other tools."""
        self.close()
        self._damaged = False
        database = [self.folder / (DATABASE + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
        for path in (*self.folder.glob("answer-[0-9]"), *database):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                os.unlink(path)

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
        self._tried_to_open = False

    def _open(self) -> None:
        self._tried_to_open = True
        if self.exists:
            try:
                self._reader = open_for_reading(self.folder)
            except sqlite3.Error as error:
                self._give_up_reading(error)

    def _give_up_reading(self, error: Exception) -> None:
        self.close()
        self._tried_to_open = True
        self._damaged = _is_damage(error)
        if "no such table" not in str(error):  # another run is creating it at this moment
            self._note(f"cannot read it: {error}")

    def _note(self, problem: str) -> None:
        self.problem = self.problem or f"cache at {self.folder}: {problem}"


def open_for_reading(folder: Path) -> sqlite3.Connection:
    # Not `as_uri`: from Python 3.14 on it imports urllib.request, and with that ssl and email.
    path = (folder / DATABASE).absolute().as_posix().removeprefix("/")
    address = "file:///" + path.replace("%", "%25").replace("?", "%3F").replace("#", "%23")
    try:
        return _connect(address + "?mode=rw")
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise
        # A read-only folder has no room for sqlite's side files.
        return _connect(address + "?immutable=1")


def _connect(address: str) -> sqlite3.Connection:
    connection = sqlite3.connect(address, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None)
    try:
        connection.execute("SELECT 1 FROM Cache LIMIT 1").fetchall()
    except BaseException:
        connection.close()
        raise
    return connection


def to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _is_damage(error: Exception) -> bool:
    """Whether the file itself is at fault, as opposed to a lock, a permission or the disk."""
    if isinstance(error, sqlite3.OperationalError):
        return any(words in str(error) for words in ("no such column", "no column", "syntax error"))
    return isinstance(error, sqlite3.DatabaseError | TypeError | KeyError | ValueError)


def _seal(key: str, value: bytes) -> bytes:
    packed = b"z" + zlib.compress(value, 1) if len(value) > _WORTH_COMPRESSING else b" " + value
    return _checksum(key, packed) + packed


def _is_intact(key: str, sealed: object) -> bool:
    return isinstance(sealed, bytes) and sealed[:4] == _checksum(key, sealed[4:])


def _unseal(key: str, sealed: Any) -> bytes | None:
    if not _is_intact(key, sealed):
        return None
    return zlib.decompress(sealed[5:]) if sealed[4:5] == b"z" else bytes(sealed[5:])


def _checksum(key: str, packed: bytes) -> bytes:
    return zlib.crc32(packed, zlib.crc32(key.encode())).to_bytes(4)
