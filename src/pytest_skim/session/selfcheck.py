"""Compares what was really collected with what skipping took for granted."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pytest_skim.records import history, inputs
from pytest_skim.records.model import Outcome
from pytest_skim.session.files import File
from pytest_skim.session.recorder import outcome_of
from pytest_skim.session.workspace import Workspace


def name_clash(workspace: Workspace, files: Sequence[File]) -> str:
    """A module name that a skipped file would have bound, and that now leads elsewhere.

    Of two modules with one name, the first to be imported wins.
    """
    workspace.locator.follow_sys_path()
    problem = ""
    for file in files:
        for name, expected in () if file.is_imported else file.claims.items():
            if workspace.inputs.value(inputs.TOP + name) != expected:
                workspace.history.learn(history.CLASH, file.key, file.source_hash)
                problem = f"{file.name} loads a module {name!r}, and another has the same name"
    return problem


def is_shadowed(workspace: Workspace, file: File) -> bool:
    """Whether the file's module name leads to some other file, which pytest reports as an error."""
    top, *rest = file.module_name.split(".")
    found = workspace.locator.top(top)
    if found is None:
        return "." in file.basename[:-3]
    if not rest and file.basename != "__init__.py":
        return found.file != file.path
    folder = file.path[: -len(file.basename) - 1]
    if len(workspace.locator.listing(folder).get(file.basename[:-3], ())) > 1:
        beside = workspace.locator.search(file.basename[:-3], [folder])
        if beside is None or beside.file != file.path:
            return True
    return not file.path.startswith(tuple([package + os.sep for package in found.folders]))


def differences(workspace: Workspace, files: Sequence[File]) -> list[File]:
    """The imported files that gave something else than their valid record. Their cause is remembered."""
    return [file for file in files if file.is_imported and _differs(workspace, file)]


def loss(workspace: Workspace, file: File) -> str:
    """Whether a file without a valid record seems to miss a file that would have come before it."""
    if outcome_of(file) is Outcome.FAILED and not file.facts.has_failed:
        from pytest_skim.session.preloading import missing_submodules

        if missing := [
            name for report in file.reports for name in missing_submodules(workspace, report.longreprtext)
        ]:
            known = workspace.history.about(history.SUBMODULES).get(file.key, ())
            workspace.history.learn(history.SUBMODULES, file.key, sorted({*known, *missing}))
            return f"{file.name} uses a submodule that it does not import"
    return ""


def _differs(workspace: Workspace, file: File) -> bool:
    known, record = workspace.history, file.record
    if record is None or file.tests is None or known.about(history.RANDOM).get(file.key) == file.source_hash:
        return False
    recorded = (
        file.function_filter.expected() if file.function_filter else workspace.records.tests(record.tests)
    )
    if recorded is None or Outcome.FAILED in (record.outcome, outcome_of(file)):
        return recorded is not None and record.outcome != Outcome.FAILED
    if record.outcome == outcome_of(file) and (
        recorded.encoded == file.tests.encoded or recorded.signature() == file.tests.signature()
    ):
        return False
    if file.function_filter:
        return True
    if record.predecessors == file.predecessors:
        known.learn(history.RANDOM, file.key, file.source_hash)
        known.forget(history.ORDER, file.key)
    else:
        _, seen = known.about(history.ORDER).get(file.key, ("", []))
        seen = sorted({*seen[:8], record.tests, workspace.records.add_tests(file.tests)})
        known.learn(history.ORDER, file.key, [file.source_hash, seen])
    return True
