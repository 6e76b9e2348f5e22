"""The shard plan, as a pure function."""

import json
import random

import pytest

from pytest_skim.sharding.durations import Durations
from pytest_skim.sharding.plan import make_plan
from pytest_skim.sharding.shard import parse_shard
from pytest_skim.sharding.weights import weigh
from pytest_skim.userfiles import Problem


def plan_for(total, sizes, tests=None, imports=None, unsplit=()):
    return make_plan(total, weigh(sizes, Durations(tests or {}, imports or {})), unsplit.__contains__)


@pytest.mark.parametrize("seed", range(20))
def test_any_suite_is_balanced_whatever_the_order_of_its_inputs(seed):
    dice = random.Random(seed)
    total, files = dice.randint(2, 8), [f"test_{n}.py" for n in range(dice.randint(60, 120))]
    tests = {f"{file}::test_{n}": dice.random() for file in files for n in range(dice.randint(1, 20))}
    tests |= {f"test_0.py::test_wide[{n}]": dice.random() for n in range(dice.choice([0, 2000]))}
    sizes = dict.fromkeys(files, 100)

    plan = plan_for(total, sizes, tests)
    shuffled = plan_for(
        total, dict(reversed(sizes.items())), dict(dice.sample(list(tests.items()), len(tests)))
    )

    loads = dict.fromkeys(range(1, total + 1), 0)
    for file in files:
        ids = [test for test in tests if test.startswith(f"{file}::")]
        division = plan.divide(file, ids)
        assert division == shuffled.divide(file, ids[::-1])
        for test in ids:
            loads[division[test]] += tests[test]
    assert plan.fingerprint == shuffled.fingerprint
    assert max(loads.values()) < 1.1 * sum(loads.values()) / total


def test_import_time_weighs_too():
    sizes = dict.fromkeys("abc", 10)

    plan = plan_for(2, sizes, {f"{file}::t": 1 for file in sizes}, imports={"b": 5})

    assert plan.shards["a"] == plan.shards["c"] != plan.shards["b"]


def test_a_split_file_keeps_small_classes_whole_and_skim_unsplit_keeps_the_file():
    ids = [f"big::Test{group}::test_{n}" for group in "ABCDEFGH" for n in range(3)]

    division = plan_for(2, {"big": 9000, "small": 10}).divide("big", ids)

    assert sorted(division.values()) == [1] * 12 + [2] * 12
    assert len({(test.split("::")[1], shard) for test, shard in division.items()}) == 8
    assert len(plan_for(2, {"big": 9000, "small": 10}, unsplit=["big"]).shards["big"]) == 1


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"CI_NODE_INDEX": "2", "CI_NODE_TOTAL": "3"}, "2/3"),
        ({"CI_NODE_TOTAL": "1"}, "1/1"),
        ({"CIRCLE_NODE_INDEX": "0", "CIRCLE_NODE_TOTAL": "3"}, "1/3"),
        ({"BUILDKITE_PARALLEL_JOB": "2", "BUILDKITE_PARALLEL_JOB_COUNT": "3"}, "3/3"),
        ({"SYSTEM_JOBPOSITIONINPHASE": "1", "SYSTEM_TOTALJOBSINPHASE": "4"}, "1/4"),
        ({"BITBUCKET_PARALLEL_STEP": "0", "BITBUCKET_PARALLEL_STEP_COUNT": "2"}, "1/2"),
        ({"SEMAPHORE_JOB_INDEX": "2", "SEMAPHORE_JOB_COUNT": "2"}, "2/2"),
        ({"CI_NODE_INDEX": "2", "CI_NODE_TOTAL": "3", "CI_JOB_NAME": "test 2/3"}, "2/3"),
    ],
)
def test_auto_reads_each_ci_system(environment, expected):
    assert str(parse_shard("auto", environment)) == expected


@pytest.mark.parametrize("value", ["0/2", "3/2", "1", "", "1/0", "-1/2", "1/99999999", "a/b", "auto"])
def test_a_wrong_shard_is_refused(value):
    with pytest.raises(Problem, match="--skim-shard"):
        parse_shard(value, {"CI_NODE_TOTAL": "2"})


@pytest.mark.parametrize("text", ["", "[1]", '{"a::t": "1"}', '{"a::t": true}', '{"format": "x"}', "7"])
def test_damaged_durations_are_refused(tmp_path, text):
    (tmp_path / "d").write_text(text)

    with pytest.raises(Problem, match=r"is no durations|is damaged"):
        Durations.load(tmp_path / "d")


@pytest.mark.parametrize("document", [{"a::t": 2}, [["a::t", 2]]])
def test_both_formats_of_pytest_split_are_read(tmp_path, document):
    (tmp_path / "d").write_text(json.dumps(document))

    assert Durations.load(tmp_path / "d").tests == {"a::t": 2}


def test_auto_refuses_the_legs_of_a_gitlab_matrix():
    with pytest.raises(Problem, match="parallel: matrix"):
        parse_shard("auto", {"CI_NODE_INDEX": "1", "CI_NODE_TOTAL": "2", "CI_JOB_NAME": "test: [3.12, pg]"})


@pytest.mark.parametrize("seconds", ["1577835715.34", "31536000", "-1577835715.34", "NaN", "Infinity"])
def test_a_time_from_a_frozen_clock_counts_as_unknown(tmp_path, seconds):
    (tmp_path / "d").write_text(f'{{"a::t": {seconds}, "b::t": 0.1}}')

    assert Durations.load(tmp_path / "d").tests == {"b::t": 0.1}


def test_tests_with_hex_ids_all_weigh(tmp_path):
    (tmp_path / "d").write_text('{"a::t[0xdeadbeef]": 1, "a::t[0xcafebabe]": 1, "b::t[1]": 1, "b::t[2]": 1}')

    weights = weigh({"a": 1, "b": 1}, Durations.load(tmp_path / "d"))

    assert weights["a"].total == weights["b"].total
