"""Runs every check, and sets aside the findings that the project accepts."""

from __future__ import annotations

import concurrent.futures
import fnmatch
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_skim.guard.audit import configuration, hidden, scripts, unreached
from pytest_skim.guard.audit.collection import ACCEPT, collect
from pytest_skim.guard.audit.patterns import enclosing
from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.audit.tree import Tree
from pytest_skim.guard.findings import Code, Finding
from pytest_skim.userfiles import Problem, plain_glob, uncommented

_CHECKS = (
    configuration.standing_options,
    configuration.testpaths,
    configuration.subfolder,
    configuration.unread_settings,
    configuration.nested_settings,
    configuration.optimization,
    hidden.nothing_collected,
    hidden.dropped_tests,
    hidden.stopped_files,
    hidden.duplicate_names,
    hidden.barred_classes,
    hidden.misnamed_classes,
    hidden.untracked_files,
    unreached.unopened_files,
    scripts.scripts,
)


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
        return not self.glob or fnmatch.fnmatchcase(file, self.glob) or bool(enclosing(file, [self.glob]))


class Audit(NamedTuple):
    project: Project
    findings: list[Finding]
    accepted: list[Finding]
    notes: list[Finding]
    idle: list[Acceptance]  # they accept nothing any more


def audit(arguments: Sequence[str], with_marks: bool) -> Audit:
    with concurrent.futures.ThreadPoolExecutor(1) as while_pytest_collects:
        tree = while_pytest_collects.submit(_read_ahead)
        project = Project(collect(arguments, with_marks), tree.result())
    acceptances = _acceptances(project)
    result = Audit(project, [], [], [], [])
    findings = [finding for check in _CHECKS for finding in check(project)]
    findings += hidden.uncollected(project, [test for finding in findings for test in finding.hides])
    for finding in findings:
        if finding.is_note:
            result.notes.append(finding)
        elif any(acceptance.covers(finding) for acceptance in acceptances):
            result.accepted.append(finding)
        else:
            result.findings.append(finding)
    result.idle.extend(entry for entry in acceptances if not any(map(entry.covers, result.accepted)))
    return result


def _read_ahead() -> Tree:
    tree = Tree(Path.cwd())
    tree.outline_likely_tests()
    return tree


def _acceptances(project: Project) -> list[Acceptance]:
    codes = [str(code) for code in Code]
    codes = codes[: codes.index(str(Code.TEST_LOST))]
    acceptances = []
    for line in uncommented(project.seen.settings[ACCEPT]):
        code, *glob = line.split(maxsplit=1)
        if code not in codes:
            place = project.setting(ACCEPT, code)
            raise Problem(f"{place}: {ACCEPT}: {code!r} is none of these codes: {', '.join(codes)}")
        acceptances.append(Acceptance(code, plain_glob("".join(glob))))
    return acceptances
