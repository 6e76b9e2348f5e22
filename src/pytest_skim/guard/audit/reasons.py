"""Why a test of the inventory is missing, or no longer runs."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from pytest_skim.guard.audit.checks import Audit
from pytest_skim.guard.audit.collection import function_of, name_of
from pytest_skim.guard.audit.inventory import Inventory, portable, portable_ids
from pytest_skim.guard.findings import Finding, Place
from pytest_skim.sharding.names import file_of


class Reason(NamedTuple):
    place: Place
    text: str
    is_gone: bool = False  # from the source, so that it may have been renamed


class Explainer:
    def __init__(self, audit: Audit, new: Inventory) -> None:
        self._project = project = audit.project
        self._functions = set(map(function_of, new.tests))
        names = portable_ids(project)
        self._marks = {names[test_id]: why for test_id, (_, why) in project.seen.marked.items()}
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

    def why_missing(self, test_id: str) -> Reason:
        file, function = file_of(test_id), function_of(test_id)
        for prefix in _prefixes(test_id):
            if finding := self._hidden_by.get(prefix):
                return Reason(finding.place, f"{finding.cause} ({finding.code})")
        place = self.place_of(test_id)
        if function in self._functions:
            return Reason(place, "the parameters have changed", is_gone=True)
        if place.line:
            return Reason(place, "it is still defined, but pytest does not collect it")
        if name_of(function) in self._out_of_sight:
            new_file, finding = self._out_of_sight[name_of(function)]
            return Reason(
                finding.place, f"{new_file} has it now; {finding.cause} ({finding.code})", is_gone=True
            )
        if not (self._project.root / file).exists():
            return Reason(place, "the file is deleted", is_gone=True)
        return Reason(place, "the file no longer defines it", is_gone=True)

    def why_marked(self, test_id: str) -> str:
        return self._marks.get(test_id, "its body says so") or "the mark gives no reason"

    def place_of(self, test_id: str) -> Place:
        definition = self._project.definition(function_of(test_id))
        return Place(file_of(test_id), definition.line if definition else 0)


def _prefixes(test_id: str) -> Iterator[str]:
    """The test, its function, its classes and its file."""
    yield test_id
    prefix = function_of(test_id)
    while prefix:
        yield prefix
        prefix = prefix.rpartition("::")[0]
