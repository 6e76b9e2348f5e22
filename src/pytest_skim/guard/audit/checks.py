"""Runs every check, and sets aside the findings that the project accepts."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_skim.guard.audit import configuration, hidden, scripts, unreached
from pytest_skim.guard.audit.collection import collect, is_within
from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.audit.tree import Tree
from pytest_skim.guard.findings import Code, Finding
from pytest_skim.guard.text import Problem

_CHECKS = (
    configuration.standing_options,
    configuration.testpaths,
    configuration.subfolder,
    configuration.config_files,
    configuration.optimization,
    hidden.nothing_collected,
    hidden.dropped_tests,
    hidden.stopped_files,
    hidden.duplicate_names,  # this outlines every test file, which `Tree.is_used` builds on
    hidden.barred_classes,
    hidden.misnamed_classes,
    hidden.untracked_files,
    unreached.unopened_files,
    scripts.scripts,
)
_ACCEPT = "skim_audit_accept"


class Acceptance(NamedTuple):
    code: str
    glob: str

    def covers(self, finding: Finding) -> bool:
        """The glob must match the finding's place, or every file that it hides."""
        if self.code != str(finding.code):
            return False
        place = finding.place.file or finding.place.variable
        return self._matches(place) or (bool(finding.hides) and all(map(self._matches, finding.files)))

    def _matches(self, file: str) -> bool:
        return not self.glob or fnmatch.fnmatchcase(file, self.glob) or is_within(file, self.glob)


class Audit(NamedTuple):
    project: Project
    findings: list[Finding]
    accepted: list[Finding]
    notes: list[Finding]
    idle: list[Acceptance]  # they accept nothing any more


def audit(arguments: Sequence[str], with_marks: bool) -> Audit:
    trees: list[Tree] = []

    def read_ahead() -> None:
        trees.append(Tree(Path.cwd()))
        trees[0].read_ahead()

    project = Project(collect(arguments, with_marks, meanwhile=read_ahead), trees[0])
    acceptances = _acceptances(project)
    result = Audit(project, [], [], [], [])
    for finding in (finding for check in _CHECKS for finding in check(project)):
        if finding.is_note:
            result.notes.append(finding)
        elif any(acceptance.covers(finding) for acceptance in acceptances):
            result.accepted.append(finding)
        else:
            result.findings.append(finding)
    result.idle.extend(entry for entry in acceptances if not any(map(entry.covers, result.accepted)))
    return result


def _acceptances(project: Project) -> list[Acceptance]:
    codes = [str(code) for code in Code]
    codes = codes[: codes.index(str(Code.TEST_LOST))]
    acceptances = []
    for line in project.seen.settings[_ACCEPT]:
        code, *glob = line.partition(" #")[0].split(maxsplit=1) or [""]
        if code not in codes:
            place = project.setting(_ACCEPT, code)
            raise Problem(f"{place}: {_ACCEPT}: {code!r} is none of these codes: {', '.join(codes)}")
        acceptances.append(Acceptance(code, "".join(glob).strip().removeprefix("./").rstrip("/")))
    return acceptances
