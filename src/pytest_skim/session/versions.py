"""The versions of the modules that a record saw."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence

from pytest_skim.cache.change_time import changed_ns
from pytest_skim.observe.observation import names_in
from pytest_skim.records import inputs
from pytest_skim.records.changes import OF_THE_STANDARD_LIBRARY
from pytest_skim.records.edits import CHANGED_DURING_RUN
from pytest_skim.records.model import EVERY_IMPORT, Import, Summary, Trace
from pytest_skim.records.validity import Versions
from pytest_skim.session.workspace import Workspace


class VersionWriter:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._validity = workspace.validity
        self._moved: dict[str, str] = {}
        self._sources: dict[str, str] = {}

    def source_of(self, path: str) -> str:
        """Its content hash. The code is kept too, so that a later edit can be compared with it."""
        if path not in self._sources:
            workspace = self._workspace
            try:
                local = workspace.places.local(path)
                has_changed = changed_ns(local, os.stat(local)) > workspace.started_ns
            except OSError:
                has_changed = False
            if has_changed and path not in workspace.observer.watcher.written:
                self._sources[path] = CHANGED_DURING_RUN
            else:
                self._sources[path] = workspace.inputs.value(inputs.MODULE + path)
                workspace.modules.keep_version(path)
        return self._sources[path]

    def of_this_run(self, records: Iterable[Import], holders: list[str]) -> str:
        """For the records that this run has made."""
        workspace, validity, summary = self._workspace, self._validity, self.summary(records)
        modules = {
            path: [
                self.source_of(path),
                validity.values_now(path) if path in workspace.modules.loaded else "",
            ]
            for path in {**workspace.observer.begun, **summary.ran}
        }
        return validity.parts.put(Versions(modules, validity.parts.put(summary), holders))

    def summary(self, records: Iterable[Import]) -> Summary:
        hooks = self._workspace.observer.start_up
        foreign = (f for f in hooks.functions if f.library not in sys.stdlib_module_names)
        of_hooks = names_in(foreign)
        parts, pending, seen = self._validity.parts, list(records), set[str]()
        ran: dict[str, set[str]] = {}
        names = set(of_hooks)
        enumerators: dict[str, list[str]] = {}
        for record in pending:
            pending += [self._validity.inherited(key) for key in record.inherits if key not in seen]
            seen.update(record.inherits)
            if not record.trace or record.trace in seen:
                continue
            trace = Trace(*parts.get(record.trace, keep=False))
            names.update(
                trace.names, () if trace.library_names in seen else parts.get(trace.library_names, False)
            )
            seen.update([record.trace, trace.library_names])
            for path, functions in trace.ran.items():
                ran.setdefault(path, set()).update(functions)
            for namespace in [*trace.enumerated, *([EVERY_IMPORT] if trace.reflects else [])]:
                enumerators.setdefault(namespace, []).append(record.trace)
        names = {name.removeprefix(OF_THE_STANDARD_LIBRARY) for name in names}
        listed = {path: sorted(ran[path]) for path in sorted(ran)}
        return Summary(listed, "\t".join(["", *sorted(names), ""]), sorted(of_hooks), enumerators)

    def moved_on(self, record: Import, holders: Sequence[str]) -> Import:
        """A valid record with today's versions, so that the next run compares with those."""
        validity, old = self._validity, record.versions
        if old not in self._moved:
            then = validity.versions(old)
            modules = {
                path: [
                    self.source_of(path) if validity.edits.since(path, source) else source,
                    values and validity.values_now(path),
                ]
                for path, (source, values) in then.modules.items()
            }
            self._moved[old] = validity.parts.put(then._replace(modules=modules, holders=list(holders)))
        return record._replace(versions=self._moved[old])
