"""The verdict, as a pure function. No test here starts a process."""

import pytest

from pytest_skim.plan.selection import Deferred, Selection
from pytest_skim.plan.verdict import Exclusion, Facts, Reason, Request, Scanned, decide
from pytest_skim.records import model
from pytest_skim.records.model import Group, Import, Outcome, Record
from pytest_skim.records.validity import Staleness

TESTS = model.Tests.of(
    [Group("test_a.py::", ["test_a.py", "test_peel"], ["test_a.py"], ["ripe"], ["test_peel"])]
)
RECORD = Record(
    Import(), "", "", Outcome.PASSED, TESTS.key, [], 0, vocabulary=TESTS.vocabulary(), collected=1
)
ELSEWHERE = Exclusion(Reason.OTHER_SHARD, "it is in shard 2")
OTHER = Selection("slice")


def reason(request, **facts):
    return decide(
        request, Facts("test_a.py", "test_a.py", "test_a.py", **facts), {TESTS.key: TESTS}.get
    ).reason


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(), Reason.SELECTED),
        (Selection("PEEL"), Reason.SELECTED),
        (Selection(marks="ripe"), Reason.SELECTED),
        (Selection("not peel"), Reason.NOT_SELECTED),
        (Selection(marks="not ripe"), Reason.NOT_SELECTED),
        (Selection(deselect=["test_a.py"]), Reason.NOT_SELECTED),
        (Deferred(Selection("peel"), takes_all=False), Reason.NOT_SELECTED),
    ],
)
def test_a_valid_record_answers_a_selection(selection, expected):
    assert reason(Request(selection), record=RECORD) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"record": None}, Reason.NO_RECORD),
        ({"record": None, "staleness": Staleness("it changed")}, Reason.STALE),
        ({"record": None, "staleness": Staleness("it reads the clock", True)}, Reason.UNWATCHABLE),
        ({"record": RECORD._replace(tests="evicted", vocabulary="slice")}, Reason.STALE),
        ({"record": RECORD._replace(outcome=Outcome.FAILED)}, Reason.FAILED),
        ({"record": RECORD._replace(outcome=Outcome.SKIPPED)}, Reason.UNWATCHABLE),
        ({"has_failed": True}, Reason.FAILED),
        ({"is_random": True}, Reason.UNWATCHABLE),
        ({"is_always_imported": True}, Reason.ALWAYS),
        ({"effect": "it sets a variable"}, Reason.SIDE_EFFECT),
        ({"is_plain": False}, Reason.SELECTED),
    ],
)
def test_what_keeps_an_unselected_file_from_being_skipped(facts, expected):
    assert reason(Request(OTHER), **{"record": RECORD, **facts}) is expected


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (Request(OTHER, stand_down="--no-skim is given"), Reason.STOOD_DOWN),
        (Request(OTHER, hooks={Reason.NOT_SELECTED: "a hook counts"}), Reason.HOOK),
        (Request(OTHER, hooks={Reason.OTHER_SHARD: "a hook counts"}), Reason.NOT_SELECTED),
        (Request(OTHER, needed={"test_a.py"}), Reason.HOOK),
        (Request(OTHER, needs_own="coverage is measured"), Reason.STOOD_DOWN),
    ],
)
def test_requests(request_, expected):
    assert reason(request_, record=RECORD) is expected


def test_a_skip_for_a_missing_module_is_repeated():
    record = RECORD._replace(outcome=Outcome.SKIPPED, skip_report=["test_a.py", 1, "no module"])

    assert reason(Request(Selection()), record=record) is Reason.SKIPS_ITSELF


def test_source_settles_only_modules_that_are_no_test_files_and_names():
    empty, named = Scanned([], may_skip=False), Scanned([["test_peel"]], may_skip=False)

    assert reason(Request(OTHER), scanned=empty) is Reason.NO_RECORD
    assert reason(Request(OTHER), scanned=empty, is_test_file=False) is Reason.NO_TESTS
    assert reason(Request(OTHER), scanned=named, is_test_file=False) is Reason.NO_RECORD
    assert reason(Request(Selection(name="slice")), scanned=named) is Reason.NOT_SELECTED
    assert reason(Request(Selection(name="peel")), scanned=named) is Reason.SELECTED


def test_another_shards_file_needs_no_record_but_may_be_needed():
    everything = Request(Selection())

    assert reason(everything, exclusion=ELSEWHERE) is Reason.OTHER_SHARD
    assert reason(everything, exclusion=ELSEWHERE, effect="it sets a variable") is Reason.SIDE_EFFECT
    assert reason(everything, exclusion=ELSEWHERE, is_always_imported=True) is Reason.ALWAYS
    assert reason(everything._replace(stand_down="--no-skim"), exclusion=ELSEWHERE) is Reason.STOOD_DOWN
