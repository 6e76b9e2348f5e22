"""Where records are kept: one cache entry for each folder, within one context."""

from __future__ import annotations

import math
from typing import Any

from pytest_skim.cache.database import Store
from pytest_skim.cache.hashes import digest
from pytest_skim.records.model import Record, Tests

# Enough for a few branches, each with and without a parent folder's conftest.
_RECORDS_PER_FILE = 6
_INPUTS = Record._fields.index("inputs")


class RecordStore:
    def __init__(self, store: Store, context: str, as_of: float = math.inf) -> None:
        """Records stored after `as_of` are not seen, so that processes can agree on one view."""
        self._store = store
        self._context = context
        self._as_of = as_of
        self._folders: dict[str, dict[str, list[Any]]] = {}
        self._changed: dict[str, set[str]] = {}

    def _slot(self, file: str) -> list[Any]:
        folder, _, name = file.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._store.get_json(self._key(folder)) or {}
        return self._folders[folder].setdefault(name, [])

    def _key(self, folder: str) -> str:
        return f"records:{self._context}:{digest(folder.encode('utf-8', 'surrogateescape'))}"

    def records(self, file: str) -> list[Record]:
        """Newest first."""
        return [record for record in map(Record._make, self._slot(file)) if record.stored_at <= self._as_of]

    def newest_inputs(self, file: str) -> set[str]:
        """The roots of the newest record of each file in this one's folder."""
        self._slot(file)
        slots = self._folders[file.rpartition("/")[0]].values()
        return {root for slot in slots if slot for root in slot[0][_INPUTS]}

    def tests(self, key: str) -> Tests | None:
        encoded = self._store.get("tests:" + key)
        return None if encoded is None else Tests(encoded)

    def add_tests(self, tests: Tests) -> str:
        self._store.put("tests:" + tests.key, tests.encoded)
        self._store.put("lines:" + tests.key, tests.lines)
        return tests.key

    def lines(self, key: str) -> bytes | None:
        return self._store.get("lines:" + key)

    def add(self, file: str, record: Record, replacing: Record | None) -> None:
        slot = self._slot(file)
        kept = [
            other
            for other in (Record(*fields) for fields in slot)
            if other != replacing and other[:4] != record[:4]
        ]
        slot[:] = [record, *kept][:_RECORDS_PER_FILE]
        folder, _, name = file.rpartition("/")
        self._changed.setdefault(folder, set()).add(name)

    def save(self) -> None:
        for folder, names in self._changed.items():
            files = self._store.get_json(self._key(folder)) or {}  # another run may have added to it
            files.update({name: self._folders[folder][name] for name in names})
            self._store.put_json(self._key(folder), files)
        self._changed.clear()
