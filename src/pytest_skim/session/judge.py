"""Gathers what is known about a file and gets its verdict."""

from __future__ import annotations

import re

from pytest_skim.cache.source import read_text
from pytest_skim.compat.config import files_that_failed_to_collect
from pytest_skim.plan.selection import Selection
from pytest_skim.plan.verdict import Reason, Verdict, from_record, from_source
from pytest_skim.records import history, inputs
from pytest_skim.records.edits import Impact
from pytest_skim.records.freshness import Staleness
from pytest_skim.records.model import Record
from pytest_skim.scan.naming import supports_tests
from pytest_skim.session.files import File
from pytest_skim.session.static import StaticScan
from pytest_skim.session.workspace import Workspace

# With these, code under test can make or skip tests, or affect the files after it.
_ALARMING = re.compile(
    r"Test|__test__|pytest|fixture|importorskip|environ|putenv|chdir|dotenv|meta_path|f_globals|f_locals|^exit$"
)


class Judge:
    def __init__(self, workspace: Workspace, static: StaticScan) -> None:
        self._workspace = workspace
        self._static = static
        self.tolerance = Impact.IMPORT_TIME
        self.selection: Selection | None = None  # without one, every id matters
        self._could_make_tests: dict[frozenset[str], bool] = {}
        self._generation = 0
        self._folders: set[object] = set()
        self._failed = files_that_failed_to_collect(workspace.config)

    def look_up(self, file: File, hooks: str | None = None) -> Staleness | None:
        """Set the file's valid record, or say what is wrong with those it has.

        Until the last conftest has loaded, `hooks` is unknown and a record under any hooks will do.
        """
        workspace = self._workspace
        if self._generation != workspace.locator.generation:
            self._generation = workspace.locator.generation
            workspace.freshness.forget()
        if file.parent not in self._folders:
            self._folders.add(file.parent)
            workspace.freshness.prefetch(workspace.records.newest_inputs(file.key))
        file.record, file.outdated, problems = None, None, []
        for record in workspace.records.records(file.key):
            problem = self._problem(file, record, hooks)
            if problem is None:
                file.record, file.outdated = record, None
                return None
            if file.record is None and self._is_out_of_reach(file, record, problem):
                file.record, file.outdated = record, problem
            problems.append(problem)
        return problems[0] if problems and file.record is None else None

    def _is_out_of_reach(self, file: File, record: Record, edits: Staleness) -> bool:
        """Whether the record's confirmed facts outlast these edits to the code under test."""
        if (
            record.definers is None
            or edits.impact > self.tolerance
            or (record.holds_objects and not self._keeps_objects(edits))
            or not edits.modules.isdisjoint(record.definers)
            or any(map(supports_tests, edits.modules))
        ):
            return False
        if edits.words not in self._could_make_tests:
            is_test_name = self._workspace.naming().is_either
            self._could_make_tests[edits.words] = any(
                is_test_name(w) or _ALARMING.search(w) for w in edits.words
            )
        if self._could_make_tests[edits.words]:
            return False
        return not edits.rebound or edits.rebound.isdisjoint(re.findall(r"\w+", read_text(file.path)))

    def _keeps_objects(self, edits: Staleness) -> bool:
        """A registry may hand out something new, whose name would then be in an id."""
        if edits.impact > Impact.NEW_NAMES or self.selection is None:
            return False
        return not self.selection.may_turn_on(edits.words)

    def _problem(self, file: File, record: Record, hooks: str | None) -> Staleness | None:
        if record.source != file.source_hash:
            return Staleness("it changed")
        if file.setting is None or record.import_state != file.setting.digest:
            return Staleness("it was recorded with other conftests, plugins or earlier files")
        if not record.holds_under(hooks):
            return Staleness("it was recorded with other pytest_collection_modifyitems hooks")
        return self._workspace.freshness.check(record.inputs)

    def verdict(self, file: File, staleness: Staleness | None, selection: Selection) -> Verdict:
        workspace = self._workspace
        if workspace.settings.is_always_imported(file.name):
            return Verdict(Reason.ALWAYS, "it matches skim_always")
        if file.key in workspace.failures.about(history.FAILED) or file.id in self._failed:
            return Verdict(Reason.FAILED, "an earlier collection of it failed")
        if workspace.history.about(history.RANDOM).get(file.key) == file.source_hash:
            return Verdict(Reason.UNWATCHABLE, "its tests differed between two like runs")
        if workspace.history.about(history.CLASH).get(file.key) == file.source_hash:
            return Verdict(Reason.SIDE_EFFECT, "it decides which of two modules of one name is loaded")
        if file.record is not None:
            self._claim(file, file.record.claims)
            verdict = from_record(file.record, workspace.records.tests, selection)
            if verdict.reason is Reason.STALE:
                file.record = None
            elif verdict.skip and file.outdated:
                return verdict._replace(
                    detail=f"{verdict.detail}; {file.outdated.why}, which cannot affect them"
                )
            return verdict
        return self._without_record(file, staleness, selection)

    def _without_record(self, file: File, staleness: Staleness | None, selection: Selection) -> Verdict:
        earlier = self._workspace.records.records(file.key)[:1]
        if earlier and earlier[0].must_import:
            return Verdict(Reason.SIDE_EFFECT, earlier[0].must_import)
        needs_names = selection.by_name or selection.rejects_file(file.id)
        survey = self._static.survey(file, needs_names)
        if not isinstance(survey, str):
            self._claim(file, sorted(survey.imports))
            verdict = from_source(file.id, file.basename, survey.tests, survey.may_skip, selection)
            if verdict is not None:
                file.survey = None if verdict.has_tests else survey
                return verdict
            survey = "only an import shows its parameters and marks"
        if staleness is None:
            return Verdict(Reason.NO_RECORD, f"no record, and {survey}")
        return Verdict(Reason.UNWATCHABLE if staleness.permanent else Reason.STALE, staleness.why)

    def _claim(self, file: File, names: list[str]) -> None:
        file.claims = {name: self._workspace.inputs.value(inputs.TOP + name) for name in names}
