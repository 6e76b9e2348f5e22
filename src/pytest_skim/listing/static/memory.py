"""Earlier results. A file's holds while it, and every other file that any reading needed, is unchanged."""

from __future__ import annotations

import json
import sys
from typing import Any

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cache.files import FileHashes
from pytest_skim.cache.hashes import digest_text
from pytest_skim.listing.static.finder import Finder, home_of
from pytest_skim.listing.static.model import Context
from pytest_skim.scan.reading import newer_syntax


class Memory:
    def __init__(self, store: Store, context: Context) -> None:
        self._store = store
        self._hashes = FileHashes(store)
        tools = [sys.version, sys.platform, pytest.__version__, newer_syntax.is_available()]
        self._key = "static:" + digest_text(json.dumps([tools, context], default=str))
        self._has_changes = False
        self._inputs: dict[str, Any]
        self._results: dict[str, Any]
        self.meddlers: dict[str, str]
        self._inputs, self._results, self.meddlers = store.get_json(self._key) or ({}, {}, {})
        finder = Finder(context)
        is_valid = all(self._observe(key, finder) == value for key, value in self._inputs.items())
        unchanged = {path: stamp for path, stamp in self.meddlers.items() if self.stamp(path) == stamp}
        if not is_valid or unchanged != self.meddlers:
            self._inputs, self._results, self.meddlers = {}, {}, unchanged

    def _observe(self, key: str, finder: Finder) -> object:
        kind, subject, *rest = key.split("\0")
        return self._hashes.content(subject) if kind == "file" else finder.observe(kind, subject, *rest)

    def stamp(self, path: str) -> str:
        return f"{self._hashes.content(path)} {home_of(path)}"

    def get(self, kind: str, path: str) -> Any:
        stamp, result = self._results.get(f"{kind} {path}", ("", None))
        return result if stamp == self.stamp(path) else None

    def put(self, kind: str, path: str, stamp: str, result: object) -> None:
        """`stamp` is from before the file was read."""
        self._results[f"{kind} {path}"] = stamp, result
        self._has_changes = True

    def add_inputs(self, inputs: dict[str, Any]) -> None:
        self._inputs = inputs | self._inputs

    def add_meddlers(self, paths: list[str]) -> None:
        """What was read without them may be wrong."""
        self.meddlers |= {path: self.stamp(path) for path in paths}
        self._results = {}

    def save(self) -> None:
        self._hashes.save()
        if self._has_changes:
            self._store.put_json(self._key, [self._inputs, self._results, self.meddlers])
