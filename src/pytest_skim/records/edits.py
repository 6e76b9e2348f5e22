"""Which compiled code of a module differs from an earlier version's."""

from __future__ import annotations

import marshal
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import NamedTuple

from pytest_skim.cache.database import Store
from pytest_skim.cache.hashes import digest
from pytest_skim.cache.source import read_whole
from pytest_skim.records import inputs
from pytest_skim.records.inputs import Inputs

TOP_LEVEL = "<module>"
# In place of a hash that may not be that of the code that ran. No later hash equals it.
CHANGED_DURING_RUN = "changed-during-the-run"


class Edit(NamedTuple):
    """Functions go by their qualified names. The code outside them counts as one more."""

    changed: Sequence[str] | None  # None if the versions cannot be compared
    lines: dict[str, int] = {}  # noqa: RUF012 - the first line of each function, then and now

    def touches(self, functions: Sequence[str]) -> str:
        """One of these that has changed, if any."""
        return next((name for name in functions if self.changed is None or name in self.changed), "")


class Edits:
    """The earlier version comes from the cache: as code, or as source where pytest rewrites it."""

    def __init__(self, store: Store, values: Inputs) -> None:
        self._store = store
        self._inputs = values
        self._edits: dict[tuple[str, str], Edit] = {}

    def forget(self) -> None:
        self._edits.clear()

    def keep(self, name: str, content_hash: str, plain_code: CodeType | None = None) -> None:
        """`name` is a portable path."""
        if self._store.has(_key(content_hash)):
            return
        if plain_code is not None:
            self._store.put(_key(content_hash), b"c" + marshal.dumps(plain_code))
        elif (source := read_whole(self._inputs.places.local(name))) and digest(source) == content_hash:
            self._store.put(_key(content_hash), b"s" + source)

    def keep_source(self, source: bytes) -> None:
        if not self._store.has(key := _key(digest(source))):
            self._store.put(key, b"s" + source)

    def since(self, name: str, old_hash: str) -> Edit | None:
        """None if the file is as it was."""
        new_hash = self._inputs.value(inputs.MODULE + name)
        if new_hash == old_hash or self._inputs.is_ignored(name):
            return None
        if (name, old_hash) not in self._edits:
            key = f"edit:{_key(old_hash)}:{new_hash}"
            known = self._store.get_json(key)
            edit = Edit(*known) if known else self._compare(name, old_hash, new_hash)
            if not known and edit.changed is not None:
                self._store.put_json(key, edit)
            self._edits[name, old_hash] = edit
        return self._edits[name, old_hash]

    def line_now(self, name: str, old_hash: str, line: int) -> int:
        """Where the function that began on this line is now."""
        edit = self.since(name, old_hash)
        return edit.lines.get(str(line), line) if edit else line

    def _compare(self, name: str, old_hash: str, new_hash: str) -> Edit:
        from pytest_skim.records.outline import compare

        path, kept = self._inputs.places.local(name), self._store.get(_key(old_hash))
        source = read_whole(path)
        if kept is None or source is None or digest(source) != new_hash:
            return Edit(None)
        try:
            # A warning of the compiler's may be an error under pytest's filters.
            with warnings.catch_warnings(action="error"):
                new = SourceFileLoader("", path).source_to_code(source, path)
            with warnings.catch_warnings(action="ignore"):
                is_code = kept.startswith(b"c")
                old = (
                    marshal.loads(kept[1:]) if is_code else compile(kept[1:], path, "exec", dont_inherit=True)
                )
        except (SyntaxError, ValueError, RecursionError, MemoryError, Warning):
            return Edit(None)
        return Edit(*compare(old, new))


def _key(content_hash: str) -> str:
    return f"version:{sys.implementation.cache_tag}.{sys.flags.optimize}:{content_hash}"
