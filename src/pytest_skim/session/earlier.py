"""What the files so far would have loaded and changed, had pytest imported them all."""

from __future__ import annotations

import bisect
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_skim.cache.hashes import digest_text
from pytest_skim.records.changes import describe_holder, mentions
from pytest_skim.records.model import Holder, Import, Record
from pytest_skim.records.validity import Staleness, Validity
from pytest_skim.session.files import File


class Step(NamedTuple):
    """An import that a file's collection leads to."""

    turn: int  # the file's number in the walk
    path: str
    record: Import


class EarlierImports:
    def __init__(self, validity: Validity, loaded_at_start: Iterable[str], files: Sequence[File]) -> None:
        self._files = files
        self.modules: dict[str, Step] = {}  # in the order in which their imports begin
        self.with_effects: list[Step] = []  # those and the files themselves, in the order in which they end
        self.submodules: dict[str, int] = {}  # of libraries, each with its first turn
        self._validity = validity
        self._seen = set(loaded_at_start)
        self._names: set[str] = set()  # of `modules`
        self._changes: dict[str, set[str]] = {}
        self._history: dict[str, list[tuple[int, str]]] = {}  # for each holder, its digest after each turn
        self._by_name: dict[str, list[Holder]] = {}
        self._holders: list[str] = []
        self._unknown: dict[str, tuple[int, Container[str], list[Holder]]] = {}

    @property
    def holders(self) -> list[str]:
        return sorted(self._holders)

    @property
    def holder_count(self) -> int:
        return len(self._holders)

    def add(self, turn: int, path: str, record: Import) -> None:
        if self._seen.issuperset(record.imports):
            self._add_effects(Step(turn, path, record))
            return
        pending: list[tuple[Step, Iterator[str]]] = [(Step(turn, path, record), iter(record.imports))]
        while pending:
            step, imports = pending[-1]
            for other in imports:
                if other not in self._seen and (found := self._validity.module(other)):
                    self._seen.add(other)
                    self._names.add(found.name)
                    self.modules[other] = Step(turn, other, found)
                    pending.append((self.modules[other], iter(found.imports)))
                    break
            else:
                pending.pop()
                self._add_effects(step)

    def _add_effects(self, step: Step) -> None:
        for name in step.record.submodules:
            self.submodules.setdefault(name, step.turn)
        if step.record.effects:
            self.with_effects.append(step)
        for key, change in step.record.effects.items():
            if key not in self._changes:
                self._changes[key], self._history[key] = set(), [(-1, "")]
                self._holders.append(key)
                self._by_name.setdefault((holder := Holder.parse(key)).name, []).append(holder)
            if change not in self._changes[key]:
                self._changes[key].add(change)
                self._history[key].append((step.turn, digest_text(self._history[key][-1][1], change)[:12]))

    def _digest(self, key: str, turn: int) -> str:
        """As the files before this turn have left it."""
        history = self._history.get(key)
        return history[bisect.bisect_left(history, (turn, "")) - 1][1] if history else ""

    def check(self, turn: int, record: Record) -> Staleness | None:
        """Whether the effects that the file used are the same as when it was recorded."""
        is_first = not self._seen.issuperset(record.imported.imports)
        if is_first and (cycle := self._entered_elsewhere(record.imported)):
            return Staleness(
                f"enters a circular import at {cycle}, which was not observed", is_about_order=True
            )
        if (is_first or record.imported.borrowed) and (missing := self._not_lent(record.imported)):
            return Staleness(f"uses {missing}, which no file before it imports now", is_about_order=True)
        changed = [key for key, old in record.reads.items() if self._digest(key, turn) != old]
        holder = Holder.parse(changed[0]) if changed else None
        if (
            holder is None
            and (unknown := self.unknown_to(record.imported.versions))
            and record.imported.trace
        ):
            usage = self._validity.usage(record.imported)
            used = (one for one in unknown if self._digest(one.key, turn) and mentions(usage, one))
            holder = next(self._in_reach(used, record.imported), None)
        if holder is None:
            return None
        what = describe_holder(holder, self._validity.module_name)
        return Staleness(f"uses {what}, which the files before it now leave otherwise", is_about_order=True)

    def _entered_elsewhere(self, record: Import) -> str:
        """A module that would begin to load before one that it has only been seen to load within."""
        begun: set[str] = set()
        for path, module in self._validity.closure(record.imports, leaving_out=self._seen):
            if not all(outer in begun or outer in self._seen for outer in module.within):
                return path
            begun.add(path)
        return ""

    def _not_lent(self, record: Import) -> str:
        own = [record, *(one for _, one in self._validity.closure(record.imports, leaving_out=self._seen))]
        for name in (name for one in own for name in one.borrowed):
            is_loaded = name in sys.modules or name in self._names or name in self.submodules
            is_loaded = is_loaded or any(name == one.name or name in one.submodules for one in own)
            if not is_loaded and all(file.module_name != name for file in reversed(self._files)):
                return name
        return ""

    def unknown_to(self, versions: str) -> list[Holder]:
        """The holders that no record made with these versions has been checked against."""
        if versions not in self._unknown:
            self._unknown[versions] = 0, set(self._validity.versions(versions).holders), []
        count, known, unknown = self._unknown[versions]
        if count < len(self._holders):
            unknown += [Holder.parse(key) for key in self._holders[count:] if key not in known]
            self._unknown[versions] = len(self._holders), known, unknown
        return unknown

    def reads(
        self, turn: int, record: Import, others: Iterable[Import], also: Iterable[str] = ()
    ) -> dict[str, str]:
        """Call after the walk. `others` are the modules that the file was the first to import."""
        usages = [self._validity.usage(one) for one in (record, *others) if one.trace and self._holders]
        names = (name for name, (one, *_) in self._by_name.items() if any(mentions(u, one) for u in usages))
        used = self._in_reach((holder for name in names for holder in self._by_name[name]), record)
        return {key: self._digest(key, turn) for key in sorted({*(one.key for one in used), *also})}

    def _in_reach(self, holders: Iterable[Holder], record: Import) -> Iterator[Holder]:
        reach = None
        for holder in holders:
            if holder.owner in self.modules and reach is None:
                reach = {path for path, _ in self._validity.closure(record.imports)}
            if holder.owner not in self.modules or holder.owner in (reach or ()):
                yield holder
