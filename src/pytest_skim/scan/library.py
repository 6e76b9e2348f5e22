"""Facts by path: from the cache, from helper processes, or scanned on the spot."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable

from pytest_skim.cache.database import Store
from pytest_skim.cache.hashes import digest
from pytest_skim.scan.extract import extract
from pytest_skim.scan.facts import Facts
from pytest_skim.scan.pool import Pool, facts_key, syntax_key
from pytest_skim.scan.syntax import compiles_cleanly, has_bytecode

# Starting helpers costs about as much as scanning this many files.
_SCANS_BEFORE_HELPERS = 25
_PLAIN_SUFFIX = f".{sys.implementation.cache_tag}.pyc"


class Library:
    def __init__(self, store: Store, bytecode_suffix: str, upcoming: Callable[[], Iterable[str]]) -> None:
        """`upcoming` names files that are likely to be asked for, in the order of asking."""
        self._store = store
        self._bytecode_suffix = bytecode_suffix
        self._upcoming = upcoming
        self._pool: Pool | None = None
        self._scans = 0
        # The files that answers rest on, each with the lines read within definitions.
        self.consulted: dict[str, set[int]] = {}

    def facts(self, source: bytes) -> Facts:
        key = facts_key(digest(source))
        encoded = self._known(key)
        if encoded is not None:
            return Facts.decode(encoded)
        facts = extract(source)
        self._store.put(key, facts.encode())
        return facts

    def compiles(self, path: str, source: bytes, is_rewritten: bool = True) -> bool:
        if has_bytecode(path, source, self._bytecode_suffix if is_rewritten else _PLAIN_SUFFIX):
            return True
        key = syntax_key(digest(source))
        answer = self._known(key)
        if answer is None:
            answer = bytes([compiles_cleanly(source)])
            self._store.put(key, answer)
        return answer == b"\1"

    def start_helpers(self) -> None:
        if self._pool is None:
            self._pool = Pool(self._upcoming(), self._bytecode_suffix)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def _known(self, key: str) -> bytes | None:
        value = self._store.get(key)
        if value is None and self._pool is not None:
            for finished_key, finished in self._pool.finished():
                self._store.put(finished_key, finished)
            value = self._store.get(key)
        if value is None:
            self._scans += 1
            if self._scans == _SCANS_BEFORE_HELPERS:
                self.start_helpers()
        return value
