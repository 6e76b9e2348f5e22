"""An inventory against today's tests: what is lost and why, and what has only moved."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from pytest_skim.guard.audit.checks import Audit
from pytest_skim.guard.audit.collection import function_of
from pytest_skim.guard.audit.inventory import RUNS, SKIP, XFAIL, Inventory, portable
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.text import counted, some_of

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
    explainer = _Explainer(audit, new)
    missing = {test_id: explainer.why_missing(test_id) for test_id in old.tests if test_id not in new.tests}
    # A test that is still on disk is hidden, however like it a new one is.
    gone = [test_id for test_id, reason in missing.items() if reason.is_gone]
    added = [test_id for test_id in new.tests if test_id not in old.tests]
    successors = _successors(gone, added, old, new)
    groups: dict[tuple[Code, str, Place, str], list[str]] = collections.defaultdict(list)
    for test_id, before in old.tests.items():
        now, file = successors.get(test_id, test_id), test_id.partition("::")[0]
        if now not in new.tests:
            groups[Code.TEST_LOST, file, missing[test_id].place, missing[test_id].text].append(test_id)
        elif (before, new.tests[now]) in ((RUNS, SKIP), (XFAIL, SKIP), (RUNS, XFAIL)):
            code = Code.NEWLY_SKIPPED if new.tests[now] == SKIP else Code.NEWLY_XFAILED
            groups[code, file, explainer.place_of(now), explainer.why_marked(now)].append(now)
    moved = {then: now for then, now in successors.items() if _file(then) != _file(now)}
    names = {**old.environment, **new.environment}
    environment = {name: (old.environment.get(name, ""), new.environment.get(name, "")) for name in names}
    return Comparison(
        findings=[
            Finding(
                code,
                place,
                f"{counted(len(ids), 'test')} {_VERBS[code]} ({some_of(ids)}): {text}",
                tuple(ids),
            )
            for (code, _, place, text), ids in groups.items()
        ],
        renamed={then: now for then, now in successors.items() if then not in moved},
        moved=moved,
        added=sorted(set(added) - set(successors.values())),
        environment={name: pair for name, pair in environment.items() if pair[0] != pair[1]},
    )


def _successors(gone: list[str], added: list[str], old: Inventory, new: Inventory) -> dict[str, str]:
    """Pairs each test that is gone with at most one new test, by the strongest likeness first."""
    files_now = set(map(_file, new.tests))

    def body(test_id: str, inventory: Inventory) -> str:
        return inventory.bodies.get(function_of(test_id), test_id)

    def parameters(test_id: str) -> str:
        return test_id.removeprefix(function_of(test_id))

    def name_if_file_went(test_id: str, inventory: Inventory) -> str:
        return _name(test_id) if inventory is new or _file(test_id) not in files_now else test_id

    likenesses: list[Callable[[str, Inventory], Hashable]] = [
        lambda test_id, inventory: (body(test_id, inventory), _name(test_id)),
        lambda test_id, inventory: (body(test_id, inventory), parameters(test_id), _file(test_id)),
        lambda test_id, inventory: (body(test_id, inventory), parameters(test_id)),
        lambda test_id, _: function_of(test_id),
        name_if_file_went,
    ]
    successors: dict[str, str] = {}
    for likeness in likenesses:
        taken = set(successors.values())
        candidates = collections.defaultdict(list)
        for test_id in reversed(added):
            if test_id not in taken:
                candidates[likeness(test_id, new)].append(test_id)
        for test_id in gone:
            if test_id not in successors and (alike := candidates.get(likeness(test_id, old))):
                successors[test_id] = alike.pop()
    return successors


def _file(test_id: str) -> str:
    return test_id.partition("::")[0]


def _name(test_id: str) -> str:
    return test_id.partition("::")[2]


class _Reason(NamedTuple):
    place: Place
    text: str
    is_gone: bool = False


class _Explainer:
    def __init__(self, audit: Audit, new: Inventory) -> None:
        self._project = project = audit.project
        self._functions = set(map(function_of, new.tests))
        self._marks = {
            portable(test_id, project.root): why for test_id, (_, why) in project.seen.marked.items()
        }
        self._hidden_by = {
            portable(hidden, project.root): finding
            for finding in (*audit.notes, *audit.accepted, *audit.findings)
            for hidden in finding.hides
        }

    @functools.cached_property
    def _out_of_sight(self) -> dict[str, tuple[str, Finding]]:
        """The tests in hidden files, by name: a test may have moved to one."""
        return {
            "::".join(path): (file, finding)
            for file, finding in self._hidden_by.items()
            if "::" not in file and not finding.is_note
            for path in self._project.tree.outline(file).by_path
        }

    def why_missing(self, test_id: str) -> _Reason:
        file, function = _file(test_id), function_of(test_id)
        for prefix in _prefixes(test_id):
            if finding := self._hidden_by.get(prefix):
                return _Reason(finding.place, f"{finding.cause} ({finding.code})")
        place = self.place_of(test_id)
        if function in self._functions:
            return _Reason(place, "the parameters have changed", is_gone=True)
        if place.line:
            return _Reason(place, "it is still defined, but pytest does not collect it")
        if _name(function) in self._out_of_sight:
            new_file, finding = self._out_of_sight[_name(function)]
            return _Reason(
                finding.place, f"{new_file} has it now; {finding.cause} ({finding.code})", is_gone=True
            )
        if not (self._project.root / file).exists():
            return _Reason(place, "the file is deleted", is_gone=True)
        return _Reason(place, "the file no longer defines it", is_gone=True)

    def why_marked(self, test_id: str) -> str:
        return self._marks.get(test_id, "its body says so") or "the mark gives no reason"

    def place_of(self, test_id: str) -> Place:
        file, *path = function_of(test_id).split("::")
        definition = self._project.tree.outline(file).by_path.get(tuple(path))
        return Place(file, definition.line if definition else 0)


def _prefixes(test_id: str) -> Iterator[str]:
    """The test, its function, its classes and its file."""
    yield test_id
    prefix = function_of(test_id)
    while prefix:
        yield prefix
        prefix = prefix.rpartition("::")[0]
