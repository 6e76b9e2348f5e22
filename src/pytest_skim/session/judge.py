"""Gathers the facts about a file, from which `plan` makes its verdict."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable

from pytest_skim.compat.config import files_that_failed_to_collect
from pytest_skim.plan.selection import Selection
from pytest_skim.plan.verdict import Scanned
from pytest_skim.records import history, inputs
from pytest_skim.records.model import Record
from pytest_skim.records.store import Evicted
from pytest_skim.records.validity import Staleness
from pytest_skim.scan.naming import is_named_like_a_test
from pytest_skim.session import selfcheck
from pytest_skim.session.effects import Effects
from pytest_skim.session.files import File
from pytest_skim.session.static import StaticScan
from pytest_skim.session.workspace import Workspace


class Judge:
    def __init__(self, workspace: Workspace, static: StaticScan, effects: Effects) -> None:
        self._workspace = workspace
        self._static = static
        self._effects = effects
        self._failed = files_that_failed_to_collect(workspace.config)
        self._names_can_clash = workspace.config.getoption("importmode") != "importlib"

    def glance(self, file: File) -> None:
        """The facts that hold whatever its tests are. Enough for a file that is another run's."""
        workspace = self._workspace
        records = workspace.records.records(file.key) if file.is_plain else []
        file.latest = file.record or next((one for one in records if one.source == file.source_hash), None)
        file.facts = file.facts._replace(
            is_always_imported=workspace.settings.is_always_imported(file.name), effect=self._effect(file)
        )

    def examine(self, file: File, selection: Selection, hooks: str | None = None) -> None:
        """Until the last conftest has loaded, `hooks` is unknown and a record under any hooks will do."""
        workspace = self._workspace
        record, staleness = self._valid_record(file, hooks) if file.is_plain else (None, None)
        file.facts = file.facts._replace(
            record=record,
            staleness=staleness,
            is_always_imported=workspace.settings.is_always_imported(file.name),
            has_failed=file.key in workspace.failures.about(history.FAILED) or file.id in self._failed,
            is_random=workspace.history.about(history.RANDOM).get(file.key) == file.source_hash,
            effect=self._effect(file),
        )
        if record is not None:
            self.claim(file, record.claims)
        elif file.is_plain and not file.is_imported:
            self._scan(file, selection)

    def _valid_record(self, file: File, hooks: str | None) -> tuple[Record | None, Staleness | None]:
        workspace, problems = self._workspace, []
        workspace.modules.follow_sys_path()
        workspace.modules.settle()
        if workspace.unrecorded_because:
            return None, Staleness(workspace.unrecorded_because, permanent=True)
        records = workspace.records.records(file.key)
        for record in records:
            if (problem := self.problem(file, record, hooks)) is None:
                file.latest = record
                return record, None
            problems.append(problem)
        file.latest = records[0] if records else None
        if problems:
            return None, problems[0]._replace(why=f"it {problems[0].why}")
        return None, Staleness(f"{self._other_context} changed") if self._other_context else None

    @functools.cached_property
    def _other_context(self) -> str:
        return self._workspace.context.what_changed()

    def problem(self, file: File, record: Record, hooks: str | None) -> Staleness | None:
        if record.source != file.source_hash and (record.is_surveyed or file.is_doctest):
            return Staleness("changed")
        if file.setting is None or record.import_state != file.setting.digest:
            return Staleness("was recorded with other conftests or plugins")
        if not record.holds_under(hooks):
            return Staleness("was recorded with other pytest_collection_modifyitems hooks")
        try:
            problem = self._workspace.validity.check(file.name, record.imported)
            return problem or self._effects.earlier.check(file.turn, record)
        except Evicted:
            return Staleness("has lost part of its record to the cache's limit")

    def in_doubt(self) -> set[str]:
        """The files that earlier runs have found something out about."""
        known = (self._workspace.history.about(topic) for topic in (history.RANDOM, history.CLASH))
        return {*self._failed, *self._workspace.failures.about(history.FAILED)}.union(*known)

    def has_unknown_effects(self, record: Record) -> bool:
        """Whether the files so far have any that the record has not been checked against."""
        return bool(self._effects.earlier.unknown_to(record.imported.versions))

    def _effect(self, file: File) -> str:
        if self._workspace.history.about(history.CLASH).get(file.key) == file.source_hash:
            return "it decides which of two modules of one name is loaded"
        return self.clash(file) or (self._effects.needed_now(file.latest) if file.latest else "")

    def clash(self, file: File) -> str:
        if file.module_name and self._names_can_clash:
            top = file.module_name.partition(".")[0]
            file.claims = {**file.claims, top: self._workspace.inputs.value(inputs.TOP + top)}
            if selfcheck.is_shadowed(self._workspace, file):
                return f"another module is also named {top}"
        return ""

    def clear_names(self, file: File) -> set[str]:
        """The files beside this one that have no `clash` if it has none: in a package, all but twins."""
        entries = self._workspace.locator.listing(os.path.dirname(file.path)).values()
        is_in_package = "." in file.module_name.removesuffix(file.basename[:-3])
        return {name for name, *twins in entries if not twins} if is_in_package else set()

    def _scan(self, file: File, selection: Selection) -> None:
        is_test_file = is_named_like_a_test(file.basename, self._workspace.config.getini("python_files"))
        if is_test_file and not selection.by_name:
            return
        survey = self._static.survey(file, selection.by_name)
        if not isinstance(survey, str):
            file.survey = survey
            self.claim(file, sorted(survey.imports))
        scanned = survey if isinstance(survey, str) else Scanned(survey.tests, survey.may_skip)
        file.facts = file.facts._replace(scanned=scanned, is_test_file=is_test_file)

    def claim(self, file: File, names: Iterable[str]) -> None:
        for name in names:
            file.claims = {name: self._workspace.inputs.value(inputs.TOP + name), **file.claims}
