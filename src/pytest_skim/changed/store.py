"""Where traces are kept: one entry for each test file, and an index."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pytest_skim.cache.database import Store
from pytest_skim.cache.hashes import digest_text
from pytest_skim.changed.model import Traces, newest

TRACES, INDEX = "traces", "trace index"


class Index(NamedTuple):
    read: list[str]  # the files that Python code has read in any traced run
    project: str = ""  # as the last run with --skim-trace saw it


class TraceStore:
    def __init__(self, store: Store, context: str) -> None:
        self._store, self._context = store, context

    def _key(self, file: str) -> str:
        return f"{TRACES}:{self._context}:{digest_text(file)}"

    def index(self) -> Index | None:
        fields = self._store.get_json(f"{INDEX}:{self._context}")
        return fields and Index(*fields)

    def add_to_index(self, new: Index) -> None:
        self._store.put_json(f"{INDEX}:{self._context}", merged_index(self.index() or new, new))

    def has(self, file: str) -> bool:
        return self._store.has(self._key(file))

    def of(self, file: str) -> list[Traces]:
        return [Traces(*fields) for fields in self._store.get_json(self._key(file)) or ()]

    def add(self, file: str, new: Iterable[Traces], failed: Iterable[str]) -> None:
        """A test that failed gets a trace without a run, which holds nowhere."""
        failures = Traces("", time.time(), [], ["0"], dict.fromkeys(failed, 0))
        self._store.put_json(self._key(file), newest([failures, *new, *self.of(file)]))


def merged_index(own: Sequence[Any], other: Sequence[Any]) -> Index:
    old, new = Index(*own), Index(*other)
    return Index(sorted({*old.read, *new.read}), new.project or old.project)


def merged_traces(own: list[Any], other: list[Any]) -> list[Traces]:
    return newest(Traces(*fields) for fields in (*own, *other))
