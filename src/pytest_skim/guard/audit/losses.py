"""An inventory against today's tests: what is lost and why, and what has only moved."""

from __future__ import annotations

import collections
from typing import NamedTuple

from pytest_skim.guard.audit.checks import Audit
from pytest_skim.guard.audit.inventory import RUNS, SKIP, XFAIL, Inventory
from pytest_skim.guard.audit.reasons import Explainer
from pytest_skim.guard.audit.renames import find_successors
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.sharding.names import file_of
from pytest_skim.userfiles import counted, some_of

_VERBS = {Code.TEST_LOST: "lost", Code.NEWLY_SKIPPED: "newly skipped", Code.NEWLY_XFAILED: "newly xfailed"}


class Comparison(NamedTuple):
    findings: list[Finding]  # each hides the ids that it is about
    renamed: dict[str, str]
    moved: dict[str, str]
    added: list[str]
    environment: dict[str, tuple[str, str]]  # what differs: then and now

    @property
    def losses(self) -> int:
        return sum(len(finding.hides) for finding in self.findings)


def compare(old: Inventory, new: Inventory, audit: Audit) -> Comparison:
    explainer = Explainer(audit, new)
    missing = {test_id: explainer.why_missing(test_id) for test_id in old.tests if test_id not in new.tests}
    # A test that is still on disk is hidden, however like it a new one is.
    gone = [test_id for test_id, reason in missing.items() if reason.is_gone]
    added = [test_id for test_id in new.tests if test_id not in old.tests]
    successors = find_successors(gone, added, old, new)
    groups: dict[tuple[Code, str, Place, str], list[str]] = collections.defaultdict(list)
    for test_id, before in old.tests.items():
        now, file = successors.get(test_id, test_id), file_of(test_id)
        if now not in new.tests:
            groups[Code.TEST_LOST, file, missing[test_id].place, missing[test_id].text].append(test_id)
        elif (before, new.tests[now]) in ((RUNS, SKIP), (XFAIL, SKIP), (RUNS, XFAIL)):
            code = Code.NEWLY_SKIPPED if new.tests[now] == SKIP else Code.NEWLY_XFAILED
            groups[code, file, explainer.place_of(now), explainer.why_marked(now)].append(now)
    moved = {then: now for then, now in successors.items() if file_of(then) != file_of(now)}
    names = {**old.environment, **new.environment}
    environment = {name: (old.environment.get(name, ""), new.environment.get(name, "")) for name in names}
    return Comparison(
        findings=[_finding(code, place, why, ids) for (code, _, place, why), ids in groups.items()],
        renamed={then: now for then, now in successors.items() if then not in moved},
        moved=moved,
        added=sorted(set(added) - set(successors.values())),
        environment={name: pair for name, pair in environment.items() if pair[0] != pair[1]},
    )


def _finding(code: Code, place: Place, why: str, ids: list[str]) -> Finding:
    cause = f"{counted(len(ids), 'test')} {_VERBS[code]} ({some_of(ids)}): {why}"
    return Finding(code, place, cause, tuple(ids))
