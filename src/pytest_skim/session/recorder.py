"""Turns what a run has observed into records, and brings up to date those that it found valid."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Iterable, Sequence

from pytest_skim.cache.files import MISSING
from pytest_skim.plan.verdict import Reason
from pytest_skim.records import history, inputs
from pytest_skim.records.locate import location_of
from pytest_skim.records.model import Import, Outcome, Record, Tests
from pytest_skim.records.places import Owner
from pytest_skim.session.earlier import EarlierImports
from pytest_skim.session.files import File
from pytest_skim.session.static import StaticScan
from pytest_skim.session.versions import VersionWriter
from pytest_skim.session.workspace import Workspace


def outcome_of(file: File) -> Outcome:
    if not file.reports:
        return Outcome.PASSED
    return Outcome.FAILED if any(report.failed for report in file.reports) else Outcome.SKIPPED


class Recorder:
    def __init__(self, workspace: Workspace, static: StaticScan) -> None:
        self._workspace = workspace
        self._validity = workspace.validity
        self._static = static
        self._start_up: list[Import] = []
        self.has_news = False
        self.versions = VersionWriter(workspace)

    def note_errors(self, files: Sequence[File]) -> None:
        for file in files:
            if file.is_imported and outcome_of(file) is Outcome.FAILED:
                self._workspace.failures.learn(history.FAILED, file.key)
            elif file.is_imported:
                self._workspace.failures.forget(history.FAILED, file.key)

    def discard(self, files: Iterable[File]) -> None:
        """Their records have proved wrong."""
        for file in files:
            self._workspace.records.remove(file.key, file.record)
        self._workspace.records.save()

    def record(self, files: Sequence[File], earlier: EarlierImports, hooks: str) -> None:
        workspace, validity = self._workspace, self._validity
        new = [file for file in files if file.observed and file.tests is not None and self._is_news(file)]
        surveyed = [
            f for f in files if f.survey and not f.is_imported and f.verdict.reason is Reason.NO_TESTS
        ]
        is_behind = functools.cache(functools.partial(self._is_behind, earlier))
        known = ((file, file.outline) for file in files if not file.observed)
        behind = [file for file, outline in known if outline and is_behind(outline.imported.versions)]
        if not (new or surveyed or behind or any(map(self._has_new_record, validity.observed))):
            return
        self.has_news = True
        imports = {file: self._observed(file) for file in new}
        if surveyed:
            from pytest_skim.session.surveyed import as_imports

            imports.update(as_imports(workspace, surveyed, self._static.consulted))
        if imports:
            start_up = [workspace.modules.traces.as_inherited(part.name, part) for part in self.start_up()]
            imports = {
                file: one._replace(inherits=[*start_up, *one.inherits]) for file, one in imports.items()
            }
        for record in (*imports.values(), *list(validity.observed.values())):
            workspace.modules.add_missing(record.imports)
        versions = self.versions.of_this_run(
            [*imports.values(), *validity.observed.values()], earlier.holders
        )
        for file, imported in imports.items():
            first = filter(None, map(validity.module, file.modules))
            reads = earlier.reads(file.turn, imported, first)
            self._add(
                file, self._record(file, imported._replace(versions=versions), hooks)._replace(reads=reads)
            )
        for file in behind:
            assert file.record is not None
            imported = self.versions.moved_on(file.record.imported, earlier.holders)
            reads = earlier.reads(file.turn, imported, (), also=file.record.reads)
            self._add(file, file.record._replace(imported=imported, reads=reads, stored_at=time.time()))
        self._save_modules(versions, earlier.holders)
        workspace.records.save()
        workspace.context.save()

    def record_start_up(self) -> None:
        """In a run that records no file: the modules so far, so that the next need not trace them."""
        validity = self._validity
        stored = {path: validity.stored(path) or Import() for path in validity.observed}
        if any(
            self._has_new_record(p) or stored[p].values != one.values for p, one in validity.observed.items()
        ):
            for record in list(validity.observed.values()):
                self._workspace.modules.add_missing(record.imports)
            self._save_modules(self.versions.of_this_run(validity.observed.values(), []), [])

    def _add(self, file: File, record: Record) -> None:
        self._workspace.records.remove(file.key, file.record)
        self._workspace.records.add(file.key, record)
        file.facts, file.latest = file.facts._replace(record=record), record

    def _is_news(self, file: File) -> bool:
        assert file.observed is not None
        is_as_before = (
            file.latest and file.latest.imported._replace(versions="", inherits=())[:3] == file.observed[:3]
        )
        return not (file.observed.unwatchable and is_as_before)

    def _has_new_record(self, path: str) -> bool:
        """A module that is traced on every run is no reason to write."""
        stored, observed = self._validity.stored(path), self._validity.observed[path]
        if stored is None or stored.source != observed.source:
            return True
        return stored.unwatchable != observed.unwatchable or (
            not observed.unwatchable and (stored.values, stored.inputs) != (observed.values, observed.inputs)
        )

    @functools.cached_property
    def _differs_on_every_run(self) -> bool:
        """Then moving on would gain nothing."""
        observed = self._validity.observed
        return any(
            observed[path].unwatchable for path in observed if not self._has_new_record(path)
        ) and bool(self._validity.generation)

    def _is_behind(self, earlier: EarlierImports, versions: str) -> bool:
        """Whether it took a look at their traces to find the records with these versions valid."""
        is_costly = self._validity.changes(versions).are_costly and not self._differs_on_every_run
        return is_costly or bool(earlier.unknown_to(versions))

    def _observed(self, file: File) -> Import:
        from pytest_skim.observe.effects import digests

        assert file.observed is not None and file.tests is not None
        workspace, imported = self._workspace, file.observed
        if workspace.places.root.encode("utf-8", "surrogatepass") in file.tests.encoded:
            imported.inputs[inputs.ROOT] = workspace.inputs.value(inputs.ROOT)
        return imported._replace(
            source=self.versions.source_of(file.name), effects=digests(file.late_effects)
        )

    def start_up(self) -> list[Import]:
        """What every file depends on: the hooks, and compiled or unlisted modules, which cannot be traced."""
        if not self._start_up:
            workspace, seen = self._workspace, self._workspace.observer.start_up
            places, plugins, modules = workspace.places, workspace.plugins, workspace.modules
            own = [plugin.label for plugin in plugins.relevant if plugin.path and plugin.sees_all_items]
            relevant = {plugin.path for plugin in plugins.relevant}
            files = []
            for path in modules.loaded_before:
                local = places.local(path)
                if local in relevant or (places.in_tree(local) and local not in plugins.reporters):
                    own.append(path)
            for module in list(sys.modules.values()):
                file = location_of(module).file
                owner = places.owner(file)[0] if file else None
                is_compiled = owner is Owner.PROJECT and not file.endswith(".py")
                if is_compiled or (
                    owner is Owner.LIBRARY and not places.installed.lists(os.path.abspath(file))
                ):
                    files.append(inputs.FILE + places.portable(os.path.abspath(file)))
            seen.inputs.update({key: workspace.inputs.value(key) for key in files})
            seen.horizon = workspace.observer.horizon
            *early, late = map(modules.traces.record, dict.fromkeys([workspace.observer.before_files, seen]))
            self._start_up = [*early, late._replace(imports=[*dict.fromkeys([*late.imports, *own])])]
            modules.add_missing(path for part in self._start_up for path in part.imports)
        return self._start_up

    def _save_modules(self, versions: str, holders: list[str]) -> None:
        validity, new = self._validity, {}
        for path in list(validity.sound_modules()):
            record = validity.stored(path)
            if record and path not in validity.observed and validity.changes(record.versions).are_costly:
                new[path] = self.versions.moved_on(record, holders)
        for path, record in validity.observed.items():
            new[path] = record._replace(source=self.versions.source_of(path), versions=versions)
        self._workspace.module_records.save(new)

    def _record(self, file: File, imported: Import, hooks: str) -> Record:
        assert file.setting is not None
        records = self._workspace.records
        tests = file.tests or Tests.of([])
        return Record(
            imported=imported,
            import_state=file.setting.digest,
            hooks=hooks,
            outcome=outcome_of(file),
            tests=records.add_tests(tests),
            claims=sorted(file.survey.imports) if file.survey and not file.is_imported else file.loaded_first,
            stored_at=time.time(),
            vocabulary=tests.vocabulary(),
            names=file.names_digest(),
            collected=file.collected,
            present=file.present,
            deselected=file.deselected,
            skip_report=self._skip_report(file, imported),
            interleaves=file.interleaves,
            predecessors=file.predecessors,
            is_divisible=file.is_divisible,
            affects_only_by_import=file.affects_only_by_import,
            is_remade=file.is_remade,
            is_surveyed=not file.is_imported,
        )

    def _skip_report(self, file: File, imported: Import) -> list[str | int] | None:
        """Only for `importorskip` of a module that is not there: any other reason may lie out of sight."""
        if outcome_of(file) is not Outcome.SKIPPED:
            return None
        report, *others = file.reports
        if others or report.nodeid != file.node.nodeid or not isinstance(report.longrepr, tuple):
            return None
        path, line, message = report.longrepr
        absent = (key[len(inputs.TOP) :] for key, now in imported.inputs.items() if now == MISSING)
        if not any(f"No module named {name!r}" in message for name in absent):
            return None
        return [self._workspace.places.portable(path), line, message]
