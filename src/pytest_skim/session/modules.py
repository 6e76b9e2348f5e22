"""The project's modules in this run: which need tracing, and the values that their imports give."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from typing import TYPE_CHECKING

from pytest_skim.compat.collection import fixture_of
from pytest_skim.observe.observation import Observation
from pytest_skim.observe.observer import Observer
from pytest_skim.records import inputs
from pytest_skim.records.changes import EFFECTS, IMPORTS, differences, mentions
from pytest_skim.records.locate import attributes
from pytest_skim.records.model import EVERY_IMPORT, REBOUND, SUBCLASSED, Holder, Import, Values
from pytest_skim.records.validity import Validity

if TYPE_CHECKING:
    from pytest_skim.observe.traces import Traces

_BEFORE_SKIM = "was loaded before skim could watch it"


class Modules:
    """A module whose record is in doubt is traced as it is imported, and its values are compared with the
    recorded ones. Where they are the same, the change stops there.
    """

    def __init__(self, observer: Observer, validity: Validity) -> None:
        self.loaded = validity.loaded
        self.test_modules: dict[str, Import] = {}  # the files that pytest has collected
        self.distrusts_records = False
        self.records_nothing = False
        self.holders: list[str] = []  # of the effects of those that were traced
        self._observer = observer
        self._validity = validity
        self.fillers: dict[str, set[str]] = {}
        self._values: dict[str, Values] = {}
        self._locator_generation = self._test_modules_seen = 0
        self.loaded_before = {
            path: name
            for name, module in list(sys.modules.items())
            if (path := observer.names.of_module(module))
        }
        observer.begun.update(dict.fromkeys(self.loaded_before))

    @functools.cached_property
    def traces(self) -> Traces:
        from pytest_skim.observe.traces import Traces

        return Traces(self._observer, self._validity, self.fillers)

    def follow_sys_path(self) -> None:
        locator = self._validity.inputs.locator
        locator.follow_sys_path()
        if self._locator_generation != locator.generation:
            self._locator_generation = locator.generation
            self._validity.forget()

    def needs_tracing(self, path: str) -> bool:
        self.follow_sys_path()
        is_again = path in self._validity.observed  # as under a second name
        if is_again or (self.records_nothing and not self.distrusts_records):
            return False
        outer = [one.path for one in self._observer.in_progress]
        return (
            self.distrusts_records
            or self._validity.may_have_changed(path, outer)
            or self._validity.may_get_a_change_from(path, outer)
        )

    def ended(self, seen: Observation) -> None:
        validity, path = self._validity, seen.path
        earlier = validity.module(path)
        self.loaded.setdefault(path, seen.name)
        self.holders += seen.effects
        for unfinished in self._observer.in_progress:
            unfinished.bound[path] = len(unfinished.namespace or ())
        if not seen.is_traced or self.records_nothing:
            self.note_fills(earlier or Import())
            return
        record = self.traces.record(seen)
        outer = {one.path for one in self._observer.in_progress}
        record = record._replace(within=[other for other in record.imports if other in outer])
        self.note_fills(record)
        self.add_missing([other for other in record.imports if other in self._observer.unwatched])
        if (
            earlier is not None
            and not self.distrusts_records
            and (list(earlier.imports), earlier.effects) == (record.imports, record.effects)
            and validity.check_alone(path, earlier) is None
            and not self._imports_a_changed_importer(seen)
            and not validity.may_get_a_change_from(path, outer)
        ):
            validity.renew(path, record._replace(values=earlier.values))
        else:
            generation = validity.generation
            self._renew(path, record, seen)
            if validity.generation != generation:
                self._check_cycle(seen, earlier)

    def _check_cycle(self, seen: Observation, earlier: Import | None) -> None:
        """Its values differ. The modules that ended during its import have taken them for unchanged."""
        validity, path = self._validity, seen.path
        for other in list(itertools.takewhile(path.__ne__, reversed(self._observer.begun))):
            record = validity.module(other) if other in self.loaded else None
            if record is None or other in self._values or other in self.test_modules:
                continue
            if not (stored := validity.stored(other)) or not validity.check_alone(other, stored):
                continue
            if earlier and self._is_only_changed_by(other, seen, earlier):
                continue
            if earlier is None or earlier.source != seen.source or self._could_see(other, seen, earlier):
                if other in validity.observed:
                    self._renew(other, record)
                else:
                    self.add_unwatched(other, record.name)

    def _is_only_changed_by(self, other: str, seen: Observation, earlier: Import) -> bool:
        """As a registry is by the first module to import it. It had ended before that could happen."""
        validity = self._validity
        if any(path == seen.path for path, _ in validity.closure([other])):
            return False
        changes = differences(validity.values(earlier.values), self._values_of(seen.path))
        holders = (Holder.parse(change.name) for change in changes if change.namespace == EFFECTS)
        return all(holder.owner == other or holder.kind == SUBCLASSED for holder in holders)

    def _could_see(self, other: str, seen: Observation, earlier: Import) -> bool:
        """Whether any of what differs in the unfinished module was there when the other one ended."""
        validity, names = self._validity, list(seen.namespace or ())
        later = set(names[seen.bound.get(other, len(names)) :])
        for change in differences(validity.values(earlier.values), self._values_of(seen.path)):
            if change.namespace == EFFECTS:
                record = validity.stored(other)
                if (
                    not record
                    or not record.trace
                    or mentions(validity.usage(record), Holder.parse(change.name))
                ):
                    return True
            elif change.namespace == IMPORTS:
                if change.name not in itertools.takewhile(seen.path.__ne__, self._observer.begun):
                    return True
            elif (change.namespace.partition("::")[2].partition(".")[0] or change.name) not in later:
                return True
        return False

    def _imports_a_changed_importer(self, seen: Observation) -> bool:
        """In a cycle. The values of a module that is still being imported cannot be compared yet."""
        named = {part for name in seen.imports for part in (name, name.partition(".")[0])}
        for outer in self._observer.in_progress:
            record = (
                self._validity.stored(outer.path) if outer.name in named and outer.is_traced else Import()
            )
            if record is None or (
                record.source and (record.unwatchable or self._validity.uses_a_change(outer.path, record))
            ):
                return True
        return False

    def note_fills(self, record: Import) -> None:
        for name, key in record.fills.items():
            self.fillers.setdefault(name, set()).add(key)

    def add_missing(self, paths: Iterable[str]) -> None:
        """Give a record to those of these loaded modules that have none from an import of their own."""
        names = {**self.loaded_before, **self._observer.unwatched}
        for path in paths:
            if path in self.loaded:
                continue
            if path in self.test_modules:
                self._add_test_module(path)
            elif path in names:
                self.add_unwatched(path, names[path])

    def _add_test_module(self, path: str) -> None:
        """Another file imports this test file, which pytest has collected already."""
        record, earlier = self.test_modules[path], self._validity.stored(path)
        self.loaded[path] = record.name
        if earlier is None or self._validity.check_alone(path, earlier) is not None:
            self._renew(path, record._replace(imports=[other for other in record.imports if other != path]))

    def add_unwatched(self, path: str, name: str) -> None:
        """Nobody saw its import, so its values are taken on every run."""
        source = self._validity.inputs.value(inputs.MODULE + path)
        effects = {Holder(REBOUND, path, EVERY_IMPORT).key: source}
        self.loaded[path] = name
        self._renew(path, Import(source, name, unwatchable=_BEFORE_SKIM, effects=effects))

    def settle(self) -> None:
        """Take the values of the loaded modules that have no import of their own, and that records need."""
        loaded = (*self.loaded_before, *self._observer.unwatched, *self._new_test_modules())
        if loaded:
            self.add_missing([p for p in loaded if p not in self.loaded and self._validity.stored(p)])

    def _new_test_modules(self) -> list[str]:
        count, self._test_modules_seen = (
            len(self.test_modules) - self._test_modules_seen,
            len(self.test_modules),
        )
        return list(itertools.islice(reversed(self.test_modules), count)) if count else []

    def _renew(self, path: str, record: Import, seen: Observation | None = None) -> None:
        from pytest_skim.observe.values import module_values

        validity, observer = self._validity, self._observer
        module = sys.modules.get(record.name)
        if seen is not None and seen.namespace is not attributes(module):  # it has replaced itself
            module = type(sys)(record.name)
            vars(module).update(seen.namespace or {}, __getattr__=sys.modules.get(record.name))
        known = (
            (other, attributes(sys.modules.get(self.loaded[other])), self._values_of(other))
            for other in record.imports
            if other in self.loaded and not validity.module(other).unwatchable  # type: ignore[union-attr]
        )
        tops = (key.removeprefix(inputs.TOP) for key in record.inputs if key.startswith(inputs.TOP))
        modules = map(sys.modules.get, [*tops, *record.submodules])
        libraries = [attributes(one) for one in modules if not observer.names.of_module(one)]
        stored = validity.stored(path)
        earlier = validity.values(stored.values if stored and stored.source == record.source else "")

        def may_vary() -> bool:
            return any(one.unwatchable for _, one in validity.closure([path]))

        values = module_values(
            path,
            module,
            observer.fingerprint,
            observer.names,
            fixture_of,
            known,
            libraries,
            earlier,
            may_vary,
        )
        values.namespaces.update({EFFECTS: record.effects, IMPORTS: dict.fromkeys(record.imports, "+")})
        for namespace, holder in sorted(seen.aliases) if seen else ():
            values.aliases.setdefault(namespace, []).append(f"{EFFECTS}::{holder}")
        self._values[path] = values
        validity.renew(path, record._replace(values=validity.parts.put(values)))

    def _values_of(self, path: str) -> Values:
        return self._values.get(path) or self._validity.values(self._validity.values_now(path))

    def keep_version(self, path: str) -> None:
        """So that a later edit can be compared with it."""
        source = self._validity.inputs.value(inputs.MODULE + path)
        loader = attributes(sys.modules.get(self.loaded.get(path, ""))).get("__loader__")
        is_plain = type(loader) is SourceFileLoader and os.path.splitext(path)[1] == ".py"
        self._validity.edits.keep(path, source, self._observer.code.get(path) if is_plain else None)
