"""Where records are kept: those of files by folder and context, and those of modules in one entry."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from pytest_skim.cache.database import Store, to_json
from pytest_skim.cache.hashes import digest
from pytest_skim.records.model import Import, Record, Tests
from pytest_skim.records.summary import FolderSummary

# Enough for a few branches, each with and without a parent folder's conftest.
_RECORDS_PER_FILE = 6
_RECORDS_PER_MODULE = 3


class Evicted(Exception):
    """A part of a record has left the cache."""


class Parts:
    """What records refer to, stored under the hash of its content and so shared among them."""

    def __init__(self, store: Store, is_empty: bool = False) -> None:
        """`is_empty`: the store is about to be cleared."""
        self._store = store
        self._is_empty = is_empty
        self._loaded: dict[str, Any] = {}

    def put(self, value: object) -> str:
        encoded = to_json(value)
        key = digest(encoded)[:20]
        if self._is_empty or not self._store.has("part:" + key):  # most runs then have nothing to write
            self._store.put("part:" + key, encoded)
        return key

    def get(self, key: str, keep: bool = True) -> Any:
        if key in self._loaded:
            return self._loaded[key]
        encoded = self._store.get("part:" + key)
        if encoded is None:
            raise Evicted
        return self._loaded.setdefault(key, json.loads(encoded)) if keep else json.loads(encoded)


class ModuleRecords:
    """They are needed before the options are known, so no option is part of their context."""

    def __init__(self, store: Store, context: str, is_empty: bool = False) -> None:
        self._store = store
        self._key = "modules:" + context
        self._modules: dict[str, list[Any]] = {} if is_empty else store.get_json(self._key) or {}

    def __bool__(self) -> bool:
        return bool(self._modules)

    def records(self, path: str) -> list[Import]:
        """Newest first."""
        return [Import(*fields) for fields in self._modules.get(path, ())]

    def reload(self) -> None:
        self._modules = self._store.get_json(self._key) or {}

    def save(self, new: Mapping[str, Import]) -> None:
        def add(entry: bytes | None) -> bytes:
            self._modules = json.loads(entry or b"{}")
            for path, record in new.items():
                others = (other for other in self.records(path) if other.source != record.source)
                self._modules[path] = [record, *others][:_RECORDS_PER_MODULE]
            return to_json(self._modules)

        if new:
            self._store.update(self._key, add)


class RecordStore:
    def __init__(self, store: Store, context: str, as_of: float = math.inf) -> None:
        """Records stored after `as_of` are not seen, so that processes can agree on one view."""
        self._store = store
        self._context = context
        self._as_of = as_of
        self._entries: dict[str, bytes | None] = {}  # read once, so that a summary fits its records
        self._folders: dict[str, dict[str, list[Any]]] = {}
        self._changed: dict[str, set[str]] = {}

    def _entry(self, folder: str) -> bytes | None:
        if folder not in self._entries:
            self._entries[folder] = self._store.get(self._key(folder))
        return self._entries[folder]

    def _slot(self, file: str) -> list[Any]:
        folder, _, name = file.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = _files_in(self._entry(folder))
        return self._folders[folder].setdefault(name, [])

    def summary(self, folder: str) -> FolderSummary | None:
        entry = None if folder in self._changed else self._entry(folder)
        summary = FolderSummary(*json.loads(entry[: entry.index(b"\n")])) if entry else None
        return summary if summary and summary.stored_at <= self._as_of else None

    def _key(self, folder: str) -> str:
        return f"records:{self._context}:{digest(folder.encode('utf-8', 'surrogateescape'))}"

    def records(self, file: str) -> list[Record]:
        """Newest first."""
        return [record for record in map(Record.decode, self._slot(file)) if record.stored_at <= self._as_of]

    def tests(self, key: str) -> Tests | None:
        encoded = self._store.get("tests:" + key)
        return None if encoded is None else Tests(encoded)

    def add_tests(self, tests: Tests) -> str:
        self._store.put("tests:" + tests.key, tests.encoded)
        self._store.put("lines:" + tests.key, tests.lines)
        return tests.key

    def lines(self, key: str) -> bytes | None:
        return self._store.get("lines:" + key)

    def add(self, file: str, record: Record) -> None:
        self.remove(file, record)
        self._slot(file)[:] = [record, *self._slot(file)][:_RECORDS_PER_FILE]

    def remove(self, file: str, record: Record | None) -> None:
        """And any that was made under the same conditions."""
        slot, gone = self._slot(file), record and _conditions(record)
        slot[:] = [fields for fields in slot if _conditions(Record.decode(fields)) != gone]
        folder, _, name = file.rpartition("/")
        self._changed.setdefault(folder, set()).add(name)

    def save(self) -> None:
        for folder, names in self._changed.items():
            files = {name: self._folders[folder][name] for name in names}
            self._store.update(self._key(folder), functools.partial(_with_files, files))
        self._changed.clear()


def _with_files(files: dict[str, list[Any]], entry: bytes | None) -> bytes:
    return _entry_of(_files_in(entry) | files)


def _entry_of(files: dict[str, list[Any]]) -> bytes:
    """A line for the summary, and one for the records."""
    newest = {name: Record.decode(slot[0]) for name, slot in files.items() if slot}
    return to_json(FolderSummary.of(newest)) + b"\n" + to_json(files)


def _files_in(entry: bytes | None) -> dict[str, list[Any]]:
    return json.loads(entry.partition(b"\n")[2]) if entry else {}


def _conditions(record: Record) -> str:
    imported = record.imported
    parts = imported.source, imported.versions, imported.inputs, imported.inherits, record.reads
    return json.dumps([record.import_state, record.hooks, parts])


def merged_modules(own: dict[str, list[Any]], other: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """The same entry of two caches."""
    return _merged(own, other, lambda fields: Import(*fields).source, _RECORDS_PER_MODULE)


def merged_files(own: bytes, other: bytes) -> bytes:
    def conditions(fields: Any) -> str:
        return _conditions(Record.decode(fields))

    return _entry_of(_merged(_files_in(own), _files_in(other), conditions, _RECORDS_PER_FILE))


def _merged(
    own: dict[str, list[Any]], other: dict[str, list[Any]], key: Callable[[Any], str], most: int
) -> dict[str, list[Any]]:
    both = {name: [*new, *own.get(name, ())] for name, new in other.items()}
    return own | {name: list({key(one): one for one in all_}.values())[:most] for name, all_ in both.items()}
