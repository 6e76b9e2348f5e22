"""What the edits to project modules mean for a record that was made before them.

A record holds a module as its content hash and the first lines of its functions that ran. The
source is kept in the cache, and is parsed only when the hash differs.
"""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pytest_skim.cache.database import Store
from pytest_skim.cache.files import MISSING
from pytest_skim.cache.hashes import digest
from pytest_skim.cache.source import MAX_SOURCE_BYTES, read_whole
from pytest_skim.records import inputs
from pytest_skim.records.inputs import Inputs

if TYPE_CHECKING:
    from pytest_skim.scan.changes import Change

_ALL_RAN = "*"
# In place of a hash that may not be that of the code that ran. No later hash equals it.
CHANGED_DURING_RUN = "changed-during-the-run"


class Impact(enum.IntEnum):
    NONE = 0
    DOCSTRINGS = 1
    NEW_FUNCTIONS = 2
    NEW_NAMES = 3
    IMPORT_TIME = 4
    UNKNOWN = 5  # it may change any file's tests


class Edit(NamedTuple):
    impact: Impact
    words: frozenset[str] = frozenset()  # new in the code that runs at import
    rebound: frozenset[str] = frozenset()


def module_value(content_hash: str, ran: Iterable[int] | None) -> str:
    return f"{content_hash} {_ALL_RAN if ran is None else ','.join(map(str, sorted(set(ran))))}"


def hash_in(value: str) -> str:
    return value.partition(" ")[0]


class Edits:
    def __init__(self, store: Store, values: Inputs) -> None:
        self._store = store
        self._inputs = values
        self._changes: dict[tuple[str, str], Change | None] = {}
        self._moves: dict[tuple[str, str], Sequence[tuple[str, int, int, int, int]]] = {}

    def keep_source(self, path: str, content_hash: str) -> None:
        if not self._store.has("source:" + content_hash):
            source = read_whole(path)
            if source is not None and len(source) <= MAX_SOURCE_BYTES and digest(source) == content_hash:
                self._store.put("source:" + content_hash, source)

    def keep_scanned(self, path: str, lines_read: Iterable[int]) -> tuple[str, str]:
        """The module as an input and its value. A function that the scan has read counts as having run."""
        key = inputs.MODULE + self._inputs.places.portable(path)
        self.keep_source(path, self._inputs.value(key))
        return key, module_value(self._inputs.value(key), lines_read)

    def since(self, name: str, recorded: str) -> Edit:
        """`name` is a portable path, and `recorded` its `module_value` then."""
        old_hash, _, ran = recorded.partition(" ")
        change = self._change(name, old_hash)
        if change is None or change.is_broken:
            return Edit(Impact.UNKNOWN)
        if any(self._inputs.value(inputs.TOP + module) == MISSING for module in change.needs):
            return Edit(Impact.UNKNOWN)
        lines = ran.split(",")
        bodies = [words for line, words in change.bodies if ran == _ALL_RAN or str(line) in lines]
        if change.top_level or bodies or (change.docstrings and ran == _ALL_RAN):
            impact = Impact.IMPORT_TIME
        elif change.adds_names:
            impact = Impact.NEW_NAMES
        else:
            impact = Impact.NEW_FUNCTIONS if change.adds_functions else Impact(change.docstrings)
        return Edit(impact, frozenset(change.words).union(*bodies), frozenset(change.rebound))

    def line_now(self, name: str, old_hash: str, line: int) -> int:
        """Where the function that began on this line is now."""
        if self._inputs.value(inputs.MODULE + name) == old_hash:
            return line
        if (name, old_hash) not in self._moves:
            import difflib

            sources = self._store.get("source:" + old_hash), read_whole(self._inputs.places.local(name))
            old, new = ((source or b"").splitlines() for source in sources)
            self._moves[name, old_hash] = difflib.SequenceMatcher(
                None, old, new, autojunk=False
            ).get_opcodes()
        for _, old_start, old_stop, new_start, new_stop in self._moves[name, old_hash]:
            if old_start < line <= old_stop:
                return min(line - old_start + new_start, max(new_stop, new_start + 1))
        return line

    def _change(self, name: str, old_hash: str) -> Change | None:
        if (name, old_hash) not in self._changes:
            self._changes[name, old_hash] = self._compare(name, old_hash)
        return self._changes[name, old_hash]

    def _compare(self, name: str, old_hash: str) -> Change | None:
        from pytest_skim.scan.changes import Change, compare

        new_hash = self._inputs.value(inputs.MODULE + name)
        key = f"change:{sys.implementation.cache_tag}:{old_hash}:{new_hash}"
        if (known := self._store.get_json(key)) is not None:
            return Change(*known)
        old, new = self._store.get("source:" + old_hash), read_whole(self._inputs.places.local(name))
        if old is None or new is None or len(new) > MAX_SOURCE_BYTES or digest(new) != new_hash:
            return None
        change = compare(old, new)
        self._store.put_json(key, change)
        return change
