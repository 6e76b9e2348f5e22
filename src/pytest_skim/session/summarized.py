"""Skips the files of a folder in which nothing is selected, by its summary.

Each passes the checks that `Judge` would make, or is left to it. Those that depend only on the outline are
made once for the files that share it.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Container
from typing import NamedTuple

import pytest

from pytest_skim.plan.verdict import Facts, Verdict
from pytest_skim.records import inputs
from pytest_skim.records.changes import Changes
from pytest_skim.records.model import Import, Record
from pytest_skim.records.summary import FolderSummary
from pytest_skim.session.files import File
from pytest_skim.session.judge import Judge
from pytest_skim.session.workspace import Workspace


class SummarizedFile(File):
    """Its record is decoded only when something asks for it."""

    is_skipped_unrecorded = False
    shared: Record

    def __init__(self, folder: SummarizedFolder, path: str, basename: str) -> None:
        self.parent, self.path, self.basename, self._folder = folder.node, path, basename, folder
        self.name = self.id = self.key = folder.prefix + basename

    @functools.cached_property
    def facts(self) -> Facts:  # type: ignore[override]
        return Facts(self.key, self.id, self.basename, self._folder.records.records(self.key)[0])

    @functools.cached_property
    def latest(self) -> Record | None:  # type: ignore[override]
        return self.record

    @functools.cached_property
    def module_name(self) -> str:  # type: ignore[override]
        return self._folder.workspace.import_state.module_name(self.path)

    @property
    def outline(self) -> Record | None:
        return self.record if "facts" in self.__dict__ else self.shared


class _Checked(NamedTuple):
    outline: Record
    verdict: Verdict
    changes: Changes


class SummarizedFolder:
    def __init__(
        self,
        workspace: Workspace,
        judge: Judge,
        node: pytest.Directory,
        summary: FolderSummary,
        decide: Callable[[Facts], Verdict],
    ) -> None:
        self.workspace, self.node, self.records = workspace, node, workspace.records
        self.prefix = workspace.places.portable(os.path.join(node.path, "_"))[:-1]
        self._judge, self._summary, self._decide = judge, summary, decide
        self._start = len(os.path.join(node.path, ""))
        self._horizon = max((row[3] for row in summary.rows.values()), default=0)
        self._in_doubt = judge.in_doubt()
        self._state: object = None
        self._checked: dict[int, _Checked | None] = {}
        self._clear_names: Container[str] = ()

    def skipped(self, path: str, state: object) -> tuple[File, Import | None] | None:
        """The file with its verdict, and what its import would have added to those of the files before it.

        `state` differs from the last one if code may have run since, or another effect has become known.
        """
        if state != self._state:
            self._state, self._checked, self._clear_names = state, {}, ()
        workspace, basename = self.workspace, path[self._start :]
        if (row := self._summary.rows.get(basename)) is None:
            return None
        number, source, trace, horizon, effects = row
        file = SummarizedFile(self, path, basename)
        if file.key in self._in_doubt or workspace.settings.is_always_imported(file.name):
            return None
        if workspace.inputs.value(inputs.MODULE + file.name) != source:
            return None
        file.source_hash = source
        if is_first := number not in self._checked:
            self._checked[number] = self._check(file, self._summary.outline(number))
        checked = self._checked[number]
        if checked is None or checked.changes.may_reach(trace, horizon):
            return None
        if basename not in self._clear_names:
            if self._judge.clash(file):
                return None
            self._clear_names = self._clear_names or self._judge.clear_names(file)
        file.shared, file.verdict, file.setting = checked.outline, checked.verdict, self._setting
        imported = checked.outline.imported
        return file, imported._replace(effects=effects) if effects else imported if is_first else None

    def _check(self, file: SummarizedFile, outline: Record) -> _Checked | None:
        workspace, judge = self.workspace, self._judge
        if not self._checked:
            workspace.import_state.prepare_import(file.path)
            workspace.modules.follow_sys_path()
            workspace.modules.settle()
            self._setting = workspace.import_state.setting(self.node)
        file.setting = self._setting
        own = outline._replace(
            imported=outline.imported._replace(source=file.source_hash, horizon=self._horizon)
        )
        if judge.problem(file, own, None) or judge.has_unknown_effects(outline):
            return None
        judge.claim(file, outline.claims)
        verdict = self._decide(Facts(file.key, file.id, file.basename, outline))
        changes = workspace.validity.changes(outline.imported.versions)
        return _Checked(outline, verdict, changes) if verdict.skip else None
