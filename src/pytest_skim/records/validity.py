"""Whether a record still holds.

Each record names the versions of the modules that it saw, so it can be checked on its own, whichever
runs came in between. A module's record stands for its values until a real import gives new ones.
"""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_skim.cache.files import MISSING
from pytest_skim.records import inputs
from pytest_skim.records.changes import EFFECTS, IMPORTS, Change, Changes, Usage, differences
from pytest_skim.records.edits import TOP_LEVEL, Edits
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.model import ITS_USERS, Holder, Import, Summary, Trace, Values
from pytest_skim.records.store import Evicted, ModuleRecords, Parts

_NO_VALUES = Values({}, {})


class Staleness(NamedTuple):
    why: str  # a sentence without its subject, which is the file or the module that it is about
    permanent: bool = False  # recording again will not help
    is_about_order: bool = False  # the files before it are the cause


class Versions(NamedTuple):
    """The project as one run saw it."""

    modules: dict[str, list[str]]  # in the order of loading: each one's content hash and values
    summary: str  # its key
    holders: list[str]  # the effects that were known


_EVICTED = Staleness("has lost part of its record to the cache's limit")


class Validity:
    def __init__(self, stored: ModuleRecords, parts: Parts, values: Inputs, edits: Edits) -> None:
        self.parts = parts
        self.inputs = values
        self.edits = edits
        self.generation = 0  # grows whenever a module's values turn out to differ
        self.observed: dict[str, Import] = {}  # the modules that this run has imported and seen anew
        self.loaded: dict[
            str, str
        ] = {}  # the names of all whose values are known, in the order in which they ended
        self._stored = stored
        self._chosen: dict[str, Import | None] = {}
        self._sound: set[str] = set()  # with all that they import
        self._unchanged: set[str] = set()
        self._alone: dict[str, Staleness | None] = {}
        self._users: dict[str, bool] = {}
        self._changes: dict[str, Changes] = {}
        self._inherited: dict[tuple[str, str], int] = {}  # the horizon up to which each is sound
        self._library_names: dict[str, frozenset[str]] = {}

    def stored(self, path: str) -> Import | None:
        """The module's record from earlier runs, for today's source if there is one."""
        if path not in self._chosen:
            records = self._stored.records(path)
            source = self.inputs.value(inputs.MODULE + path) if len(records) > 1 else ""
            self._chosen[path] = next(iter([r for r in records if r.source == source] or records), None)
        return self._chosen[path]

    def module(self, path: str) -> Import | None:
        return self.observed.get(path) or self.stored(path)

    def module_name(self, path: str) -> str:
        record = self.module(path)
        return record.name if record else path

    def renew(self, path: str, record: Import) -> None:
        earlier, self.observed[path] = self.module(path), record
        if earlier is not None and earlier.values != record.values:
            self.generation += 1
            self._changes.clear()
            self.forget()

    def forget(self, stored: bool = False) -> None:
        """Call when an import may resolve differently than before, or the stored records have changed."""
        if stored:
            # Another run may have stored a record of a loaded module that had other inputs.
            used = self.loaded.keys() - self.observed.keys()
            self._chosen = {path: record for path, record in self._chosen.items() if path in used}
            self._changes.clear()
        self._sound.clear()
        self._unchanged.clear()
        self._alone.clear()
        self._users.clear()
        self._inherited.clear()

    def sound_modules(self) -> Iterable[str]:
        return self._sound | self._unchanged

    def check(self, path: str, record: Import) -> Staleness | None:
        return self.check_alone(path, record) or self.check_modules(record.imports)

    def check_modules(self, paths: Sequence[str]) -> Staleness | None:
        """Whether the values of these modules, and of all that they import, are known."""
        if self._sound.issuperset(paths):
            return None
        pending = [path for path in paths if path not in self._sound]
        seen = set(pending)
        for path in pending:
            record = self.module(path)
            if record is None:
                return Staleness(f"imports {path}, which has no record")
            is_unknown = record.unwatchable and path not in self.observed
            if (
                problem := Staleness(record.unwatchable, True)
                if is_unknown
                else self._problem_of(path, record)
            ):
                return problem._replace(why=f"imports {path}, which {problem.why}")
            new = [other for other in record.imports if other not in seen and other not in self._sound]
            seen.update(new)
            pending += new
        self._sound |= seen
        return None

    def _problem_of(self, path: str, record: Import) -> Staleness | None:
        if path in self.loaded or path in self.observed:
            return None
        if path not in self._alone:
            self._alone[path] = None  # a module may inherit from one that imports it
            self._alone[path] = self.check_alone(path, record._replace(unwatchable=""))
        return self._alone[path]

    def may_have_changed(self, path: str, in_progress: Container[str]) -> bool:
        """Whether anything may differ in the module or in those that it imports.

        One that is unwatchable is traced on every run, and so are those whose import is about to load it.
        In a cycle, a module that is still being imported counts without those that it has yet to import.
        """
        record = self.module(path)
        if record is None or record.unwatchable:
            return True
        pending, seen = [path], {path}
        for other in pending:
            if (one := self.module(other)) is None:
                return True
            if other != path and other in in_progress:
                if self.uses_a_change(other, one):
                    return True
            elif self._problem_of(other, one) or (one.unwatchable and other not in self.loaded):
                return True
            else:
                new = [p for p in one.imports if p not in seen and p not in self._unchanged]
                seen.update(new)
                pending += new
        self._unchanged.update(other for other in seen if other not in in_progress)
        return False

    def uses_a_change(self, path: str, record: Import) -> bool:
        """Other than by listing names, as a package does that passes on those of its modules."""
        if path not in self._users:
            is_stale = self._problem_of(path, record) is not None
            self._users[path] = is_stale and self.check_alone(path, record, by_listing=False) is not None
        return self._users[path]

    def may_get_a_change_from(self, path: str, others: Iterable[str]) -> bool:
        """Whether it would use a changed name, should one of these unfinished modules pass that on."""
        record = self.module(path)
        assert record is not None
        listers = [other for other in others if (one := self.module(other)) and self._problem_of(other, one)]
        try:
            usage = functools.partial(self.usage, record)
            return bool(listers) and self.changes(record.versions).used_through(listers, record.trace, usage)
        except Evicted:
            return True

    def check_alone(self, path: str, record: Import, by_listing: bool = True) -> Staleness | None:
        """Leaves aside whether the modules that it imports are as their records say."""
        try:
            if (edit := self.edits.since(path, record.source)) is not None:
                ran = [TOP_LEVEL, *self.usage(record).trace.ran.get(path, ())] if record.trace else []
                if not ran or edit.touches(ran):
                    return Staleness("changed")
            return self._check_use(record, record.versions, by_listing) or self.check_inherited(record)
        except Evicted:
            return _EVICTED

    def _check_use(self, record: Import, versions: str, by_listing: bool = True) -> Staleness | None:
        if record.unwatchable:
            return Staleness(record.unwatchable, permanent=True)
        for key, value in record.inputs.items():
            if self.inputs.value(key) != value:
                return Staleness(inputs.describe(key))
        if record.trace and (changes := self.changes(versions)).may_reach(record.trace, record.horizon):
            usage = self.usage(record)
            use = changes.used_by(usage if by_listing else usage.without_listing(), record.horizon)
            return Staleness(use) if use else None
        return None

    def check_inherited(self, record: Import) -> Staleness | None:
        """Without recursion: each filler of a cache inherits from the one before it."""
        versions, sound = record.versions, self._inherited
        pending = [(key, record.horizon) for key in record.inherits]
        seen: dict[tuple[str, str], int] = {}
        for key, horizon in pending:
            if max(sound.get((key, versions), -1), seen.get((key, versions), -1)) >= horizon:
                continue
            other = self.inherited(key)
            # A cache was filled before its user ended, so not from a module that began later.
            other = other._replace(horizon=horizon) if other.horizon == ITS_USERS else other
            if problem := self._check_use(other, versions) or self.check_modules(other.imports):
                return problem._replace(why=f"depends on {other.name}, which {problem.why}")
            has_changes = other.trace and self.changes(versions).may_reach(other.trace, ITS_USERS)
            is_settled = not has_changes or self.inherited(key).horizon != ITS_USERS
            seen[key, versions] = ITS_USERS if is_settled else horizon
            pending += [(inner, other.horizon) for inner in other.inherits]
        sound.update(seen)
        return None

    def inherited(self, key: str) -> Import:
        return Import(*self.parts.get(key))

    def usage(self, record: Import) -> Usage:
        trace = Trace(*self.parts.get(record.trace, keep=False))
        return Usage(trace, functools.partial(self._names, trace.library_names))

    def _names(self, key: str) -> frozenset[str]:
        if key not in self._library_names:
            self._library_names[key] = frozenset(self.parts.get(key, keep=False))
        return self._library_names[key]

    def versions(self, key: str) -> Versions:
        return Versions(*self.parts.get(key))

    def values(self, key: str) -> Values:
        return Values(*self.parts.get(key)) if key else _NO_VALUES

    def values_now(self, path: str) -> str:
        record = self.module(path)
        is_gone = self.inputs.value(inputs.MODULE + path) == MISSING
        return "" if record is None or is_gone else record.values

    def changes(self, key: str) -> Changes:
        """Since these versions, as far as any import that saw them can tell."""
        if key not in self._changes:
            then, edits = self.versions(key), {}
            summary = functools.partial(self._summary, then)
            values, holders = list[tuple[int, Change]](), list[tuple[int, Holder]]()
            for number, (path, (source, old)) in enumerate(then.modules.items()):
                edit = self.edits.since(path, source)
                if edit and edit.touches(summary().ran.get(path, ())):
                    edits[path] = edit
                now = old and self.values_now(path)
                for change in differences(self.values(old), self.values(now)) if now != old else ():
                    if change.namespace == EFFECTS:
                        holders.append((number, Holder.parse(change.name)))
                    elif change.namespace == IMPORTS:
                        loaded = set(itertools.islice(then.modules, number + 1))
                        holders += ((number, holder) for holder in self._effects_behind(change.name, loaded))
                    else:
                        values.append((number, change))
            aliases = functools.partial(self._aliases, then)
            self._changes[key] = Changes(edits, values, holders, aliases, self.module_name, summary)
        return self._changes[key]

    def _summary(self, then: Versions) -> Summary:
        return Summary(*self.parts.get(then.summary))

    def _effects_behind(self, path: str, loaded: set[str]) -> Iterator[Holder]:
        """Of a module that another has begun or ceased to import."""
        for _, record in self.closure([path], leaving_out=loaded):
            yield from map(Holder.parse, record.effects)

    def _aliases(self, then: Versions) -> dict[str, list[str]]:
        found: dict[str, list[str]] = collections.defaultdict(list)
        for _, key in then.modules.values():
            for namespace, entries in self.values(key).aliases.items():
                found[namespace] += entries
        return found

    def behind(self, records: Iterable[tuple[str, Import]]) -> list[tuple[str, Import]]:
        """These, and all that they import or inherit. What is inherited has no path."""
        found, seen = list(records), set[str]()
        for _, record in found:
            found += [(p, one) for p in record.imports if p not in seen and (one := self.module(p))]
            found += [("", self.inherited(key)) for key in record.inherits if key not in seen]
            seen.update(record.imports, record.inherits)
        return found

    def closure(self, paths: Iterable[str], leaving_out: Container[str] = ()) -> Iterator[tuple[str, Import]]:
        """These modules and those that they import, in the order in which their imports begin."""
        seen: set[str] = set()
        pending = [*paths][::-1]
        while pending:
            path = pending.pop()
            if path not in seen and path not in leaving_out and (record := self.module(path)):
                seen.add(path)
                yield path, record
                pending += reversed(record.imports)
