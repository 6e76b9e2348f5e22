"""One file's verdict, from what is known about it and the selection."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_skim.plan.selection import Selection
from pytest_skim.records.model import Outcome, Record, Tests


class Reason(enum.Enum):
    """The value completes "N files ..." in the summary line."""

    __hash__ = object.__hash__  # Enum's is written in Python

    NO_TESTS = "have no test"
    NOT_SELECTED = "have no selected test"
    SKIPS_ITSELF = "skip themselves at import"
    OTHER_SHARD = "are in other shards"
    UNAFFECTED = "are not reached by the change"
    QUEUED = "are left to the worker that runs them"
    SELECTED = "have selected tests"
    NO_RECORD = "have no record yet"
    STALE = "have an outdated record"
    UNWATCHABLE = "depend on something that skim cannot watch"
    FAILED = "failed to collect before"
    SIDE_EFFECT = "affect other files"
    ALWAYS = "are in skim_always"
    HOOK = "are subject to a hook that needs every test"
    STOOD_DOWN = "are imported because skipping is off"


DIVIDING = frozenset({Reason.OTHER_SHARD, Reason.UNAFFECTED, Reason.QUEUED})
SKIPPING = frozenset({Reason.NO_TESTS, Reason.NOT_SELECTED, Reason.SKIPS_ITSELF, *DIVIDING})


class Verdict(NamedTuple):
    reason: Reason
    detail: str

    @property
    def skip(self) -> bool:
        return self.reason in SKIPPING

    @property
    def has_tests(self) -> bool:
        return self.reason not in (Reason.NO_TESTS, Reason.SKIPS_ITSELF)


_NO_TEST_IN_SOURCE = Verdict(Reason.NO_TESTS, "its source has no test")


def from_record(record: Record, load: Callable[[str], Tests | None], selection: Selection) -> Verdict:
    """The verdict on a file whose record is valid."""
    if record.outcome == Outcome.FAILED:
        return Verdict(Reason.FAILED, "an earlier collection of it failed")
    if record.must_import:
        return Verdict(Reason.SIDE_EFFECT, record.must_import)
    if record.outcome == Outcome.SKIPPED:
        return Verdict(Reason.UNWATCHABLE, "it skipped itself, for a reason that may have passed")
    if not record.collected:
        return (
            _NO_TEST_IN_SOURCE if record.is_surveyed else Verdict(Reason.NO_TESTS, "its record has no test")
        )
    if selection.is_everything:
        return Verdict(Reason.SELECTED, "all its tests are selected")
    if not selection.rules_out(record):
        tests = load(record.tests)
        if tests is None:
            return Verdict(Reason.STALE, "part of its record has left the cache")
        if selection.may_select(tests):
            return Verdict(Reason.SELECTED, "its record has a selected test")
    return Verdict(Reason.NOT_SELECTED, f"none of its recorded tests is selected ({record.collected})")


def from_source(
    file_id: str, file_name: str, tests: Sequence[Sequence[str]], may_skip: bool, selection: Selection
) -> Verdict | None:
    """The verdict on a file whose source shows every name that it can have, if those settle it.

    Each test is its class names and then its function name. Parameters and marks are not known.
    """
    if not tests and not may_skip:
        return _NO_TEST_IN_SOURCE
    if selection.rejects_file(file_id):
        return Verdict(Reason.NOT_SELECTED, "--deselect covers the whole file")
    if not selection.by_name:
        return None
    if any(selection.accepts_names((file_name, *names)) for names in tests):
        return Verdict(Reason.SELECTED, "a name in its source matches")
    return Verdict(Reason.NOT_SELECTED, "no name in its source matches")
