"""Listings and effects by path: remembered, or read now."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_skim.cache.database import Store
from pytest_skim.listing.static.memory import Memory
from pytest_skim.listing.static.model import Context, Effects, Listing
from pytest_skim.listing.static.workers import read_all

if TYPE_CHECKING:
    from pytest_skim.listing.static.reader import Reader


class Results:
    def __init__(self, context: Context, store: Store) -> None:
        self._context = context
        self._store = store
        self._memory = Memory(store, context)
        self._effects: dict[str, Effects] = {}

    @functools.cached_property
    def _reader(self) -> Reader:
        from pytest_skim.listing.static.reader import Reader

        return Reader(self._context, self._store, list(self._memory.meddlers))

    def effects(self, conftest: str) -> Effects:
        """With no path, those of the run's plugins."""
        if conftest not in self._effects:
            if (known := self._memory.get("effects", conftest)) is None:
                stamp, known = self._memory.stamp(conftest), self._reader.effects(conftest)
                self._memory.put("effects", conftest, stamp, known)
                self._memory.add_inputs(self._reader.finder.inputs)
            self._effects[conftest] = Effects(*known)
        return self._effects[conftest]

    def listings(self, paths: Sequence[str]) -> dict[str, Listing]:
        memory = self._memory
        known = {path: Listing.decode(found) for path in paths if (found := memory.get("tests", path))}
        stamps = {path: memory.stamp(path) for path in paths if path not in known}
        if not stamps:
            return known
        batches = read_all(list(stamps), self._reader, self._context, self._store, list(memory.meddlers))
        for batch in batches:
            memory.add_inputs(batch.inputs)
            for key, value in batch.cache_entries.items():
                self._store.put(key, value)
        if meddlers := [path for batch in batches for path in batch.meddlers if path not in memory.meddlers]:
            memory.add_meddlers(meddlers)
            del self._reader
            return self.listings(paths)
        for path, listing in (pair for batch in batches for pair in batch.listings.items()):
            memory.put("tests", path, stamps[path], listing)
            known[path] = listing
        return known

    def save(self) -> None:
        self._memory.save()
