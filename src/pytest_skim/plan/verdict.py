"""Every verdict: whether a file is imported, and why. A pure function of a request and of facts."""

from __future__ import annotations

import enum
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from pytest_skim.plan.selection import Selection
from pytest_skim.records.model import Outcome, Record, Tests
from pytest_skim.records.validity import Staleness


class Reason(enum.Enum):
    """The value completes "N files ..." in the summary line."""

    __hash__ = object.__hash__  # Enum's is written in Python

    NO_TESTS = "have no test"
    NOT_SELECTED = "have no selected test"
    SKIPS_ITSELF = "skip themselves at import"
    OTHER_SHARD = "are in other shards"
    UNAFFECTED = "are not reached by the change"
    OTHER_WORKER = "are left to other workers"
    SELECTED = "have selected tests"
    NO_RECORD = "have no record yet"
    STALE = "have an outdated record"
    UNWATCHABLE = "depend on something that skim cannot watch"
    FAILED = "failed to collect before"
    SIDE_EFFECT = "affect other files"
    ALWAYS = "are in skim_always"
    HOOK = "are subject to a hook that needs every test"
    STOOD_DOWN = "are imported because skipping is off"


DIVIDING = frozenset({Reason.OTHER_SHARD, Reason.UNAFFECTED, Reason.OTHER_WORKER})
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


class Exclusion(NamedTuple):
    """Why none of a file's tests is this run's: it is in another shard, or no change reaches it."""

    reason: Reason
    detail: str


ANOTHER_PROCESS = Exclusion(Reason.OTHER_SHARD, "another process has it")


class Request(NamedTuple):
    """What a run asks for."""

    selection: Selection
    stand_down: str = ""  # why it must import every file
    hooks: Mapping[Reason, str] = {}  # why a hook needs the files that would be skipped for a reason
    needs_own: str = ""  # why it must import every file that is not left to others
    needed: Container[str] = ()  # keys of files whose place in the order of tests is asked for


class Scanned(NamedTuple):
    """All names that a file can have. Each test is its class names and then its function name."""

    tests: Sequence[Sequence[str]]
    may_skip: bool


class Facts(NamedTuple):
    """What is known of a file at the moment when pytest would import it."""

    key: str
    id: str
    basename: str
    record: Record | None = None  # a valid one
    staleness: Staleness | None = None  # what is wrong with the records that it has instead
    scanned: Scanned | str = ""  # or why its source does not show its names
    is_test_file: bool = True  # by its name. Any other module counts only if its source has a test
    is_plain: bool = True  # pytest's own collector makes its tests
    is_always_imported: bool = False
    has_failed: bool = False
    is_random: bool = False
    effect: str = ""  # what importing it does that other files may need
    exclusion: Exclusion | None = None


_NO_TEST_IN_SOURCE = Verdict(Reason.NO_TESTS, "it is no test file, and its source has no test")
_NEEDS_IMPORT = "only an import shows its parameters and marks"


def decide(request: Request, facts: Facts, load: Callable[[str], Tests | None]) -> Verdict:
    """`load` gives the tests that a record names."""
    if facts.exclusion and not request.stand_down:
        verdict = Verdict(*facts.exclusion)
    else:
        verdict = _by_its_tests(request, facts, load)
    if not verdict.skip:
        return verdict
    if facts.is_always_imported:
        return Verdict(Reason.ALWAYS, "it matches skim_always")
    if objection := request.hooks.get(verdict.reason):
        return Verdict(Reason.HOOK, objection)
    if facts.key in request.needed:
        return Verdict(Reason.HOOK, "a hook sorts its tests among those of a changed file")
    return Verdict(Reason.SIDE_EFFECT, facts.effect) if facts.effect else verdict


def _by_its_tests(request: Request, facts: Facts, load: Callable[[str], Tests | None]) -> Verdict:
    if not facts.is_plain:
        return Verdict(Reason.SELECTED, "only its own collector knows its tests")
    if why := request.stand_down or request.needs_own:
        return Verdict(Reason.STOOD_DOWN, why)
    if facts.is_always_imported:
        return Verdict(Reason.ALWAYS, "it matches skim_always")
    if facts.has_failed or (facts.record and facts.record.outcome == Outcome.FAILED):
        return Verdict(Reason.FAILED, "an earlier collection of it failed")
    if facts.is_random:
        return Verdict(Reason.UNWATCHABLE, "its tests differed between two like runs")
    if facts.record is not None:
        return _by_record(facts.record, load, request.selection)
    if verdict := _by_source(facts, request.selection):
        return verdict
    if facts.staleness is None:
        why = facts.scanned if isinstance(facts.scanned, str) else ""
        return Verdict(Reason.NO_RECORD, f"no record, and {why or _NEEDS_IMPORT}")
    return Verdict(Reason.UNWATCHABLE if facts.staleness.permanent else Reason.STALE, facts.staleness.why)


def _by_record(record: Record, load: Callable[[str], Tests | None], selection: Selection) -> Verdict:
    if record.outcome == Outcome.SKIPPED:
        if record.skip_report is None:
            return Verdict(Reason.UNWATCHABLE, "it skipped itself, for a reason that may have passed")
        return Verdict(Reason.SKIPS_ITSELF, "it skips itself, as a module is still missing")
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


def _by_source(facts: Facts, selection: Selection) -> Verdict | None:
    """Source settles only a module that is no test file, and a choice by name, which is like a path."""
    if not isinstance(facts.scanned, Scanned):
        return None
    tests, may_skip = facts.scanned
    if not facts.is_test_file and not tests and not may_skip:
        return _NO_TEST_IN_SOURCE
    if not selection.by_name:
        return None
    if any(selection.accepts_names((facts.basename, *names)) for names in tests):
        return Verdict(Reason.SELECTED, "a name in its source matches")
    return Verdict(Reason.NOT_SELECTED, "no name in its source matches")
