"""Baselines, gates and `skim compare`. Timing gates are tested on made-up rounds."""

import dataclasses
import json
from xml.etree import ElementTree

import pytest

from pytest_skim.profile import baselines, report
from pytest_skim.profile.model import Cost, Round, Summary

MB = 2**20


def rounds(*times, waiting=0.0, pace=30.0):
    return [Round(seconds, waiting, pace) for seconds in times]


BASE = Summary(
    created="2026-01-02T03:04:05+00:00",
    machine={"cpu": "fast"},
    commit="",
    dirty=False,
    arguments=[],
    runs_tests=False,
    exit_code=0,
    tests=3,
    warm=True,
    rounds=rounds(2.0, 2.1, 2.2),
    memory=100 * MB,
    memory_by_file={},
    phases={"pytest": 1.0, "imports": 1.1},
    costs=[Cost("test_a.py:1", "import heavy", 1.0)],
    modules={"test_a.py:1": ["heavy", "heavy.core"]},
)


@pytest.fixture
def save(project):
    storage = baselines.Storage(project.root / baselines.DEFAULT_STORAGE)
    return lambda name, **changes: storage.save(name, dataclasses.replace(BASE, **changes))


def test_one_new_import_fails_and_names_its_line(fruit, skim):
    gate = ["profile", "--rounds", "1", "--compare", "main", "--compare-fail", "modules:0"]
    skim("profile", "--rounds", "1", "--save", "main")

    fruit.write(test_plum="def test_stone(): pass")
    with_new_test = skim(*gate)
    fruit.write(test_plum="import os\nimport colorsys\ndef test_stone(): pass")
    with_new_import = skim(*gate, "--forbid", "colorsys", "--forbid", "color")

    assert with_new_test.exit_code == 0
    assert with_new_import.exit_code == 1
    assert (
        "FAILED modules:0: 1 new module\n         test_plum.py:2 brought in colorsys" in with_new_import.out
    )
    assert "FAILED forbid colorsys" in with_new_import.out
    assert "passed forbid color:" in with_new_import.out
    saved = (fruit.root / ".skim-profiles" / "0001_main.json").read_text()
    assert str(fruit.home) not in saved


def test_a_failing_timing_gate_is_measured_again(fruit, skim, save):
    save("impossible", rounds=rounds(0.001))

    result = skim("profile", "--json", "--rounds", "1", "--compare-fail", "median:10%", "--autosave")

    assert result.exit_code == 1
    assert len(result.json["rounds"]) == 2
    assert "The machines differ" in result.json["comparison"]["warnings"][0]
    assert "not saved, as a gate failed" in result.err
    assert len(list((fruit.root / ".skim-profiles").iterdir())) == 1


def test_autosave_outside_git(fruit, skim):
    assert skim("profile", "--rounds", "1", "--autosave", "--forbid", "colorsys").exit_code == 0
    assert (fruit.root / ".skim-profiles" / "0001_unversioned.json").exists()


def test_a_gate_that_cannot_see_the_workers_is_no_pass(fruit, skim):
    fruit.write(test_plum="import colorsys\ndef test_stone(): pass")

    result = skim("profile", "--run", "--forbid", "colorsys", "--", "-p", "xdist", "-n1")

    assert result.exit_code == 4
    assert "add -n0" in result.err


def test_a_run_that_broke_off_passes_no_gate(skim, save):
    save("old"), save("new", exit_code=2, modules={}, rounds=rounds(0.5))

    result = skim("compare", "--compare-fail", "median:10%")

    assert result.exit_code == 1
    assert "FAILED exit code: pytest ended with 2" in result.out
    assert skim("compare").exit_code == 0


@pytest.mark.parametrize(
    ("gate", "changes", "passes"),
    [
        ("median:10%", {"rounds": rounds(2.1, 2.3, 2.4)}, True),
        ("median:10%", {"rounds": rounds(2.5, 2.6, 2.7)}, False),
        ("median:10%", {"rounds": rounds(2.05, 3.0, 3.1)}, True),
        ("median:10%", {"rounds": rounds(3.0, 3.1, 3.2, pace=45.0)}, True),
        ("median:10%", {"rounds": rounds(2.0, 2.1, 2.2, pace=20.0)}, False),
        ("median:10%", {"rounds": rounds(3.0, 3.1, 3.2, pace=45.0, waiting=2.0)}, False),
        ("mean:2.5%", {"rounds": rounds(2.1, 2.2, 2.3)}, False),
        ("min:0.5", {"rounds": rounds(2.4)}, True),
        ("min:0.5", {"rounds": rounds(2.6)}, False),
        ("modules:1", {"modules": {"x.py:1": ["one"]}}, True),
        ("modules:1", {"modules": {"x.py:1": ["one", "two"]}}, False),
        ("modules:50%", {"modules": {"x.py:1": ["heavy", "one"]}}, True),
        ("memory:10%", {"memory": 109 * MB}, True),
        ("memory:10%", {"memory": 111 * MB}, False),
        ("memory:20", {"memory": 121 * MB}, False),
    ],
)
def test_gate(skim, save, gate, changes, passes):
    save("old"), save("new", **changes)

    result = skim("compare", "old", "new", "--compare-fail", gate, "--json")

    assert result.exit_code == (0 if passes else 1)
    assert [check["passed"] for check in result.json["checks"]] == [passes]


def test_a_failure_names_what_grew_though_its_line_has_moved(skim, save):
    save("old")
    grown = {"costs": [Cost("test_a.py:9", "import heavy", 1.6)], "phases": {"pytest": 1.0, "imports": 1.7}}
    save("new", rounds=rounds(2.7), memory=150 * MB, memory_by_file={"test_a.py": 50 * MB}, **grown)

    result = skim("compare", "--compare-fail", "median:10%", "--compare-fail", "memory:10%")

    assert "test_a.py:9 grew by 0.60 s: import heavy" in result.out
    assert "the phase 'imports' grew by 0.60 s" in result.out
    assert "test_a.py grew by 50 MB" in result.out


def test_runs_are_found_by_name_number_and_path(skim, save):
    first, _, _ = save("main"), save("other"), save("main")

    result = skim("compare", first, "2", "main", "--json")

    assert list(result.json["runs"]) == ["0001_main", "0002_other", "0003_main"]


def test_the_trend_is_plotted_and_names_stay_text(project, skim, save):
    save("old", rounds=rounds(1.0)).rename(project.root / "[red]a&b.json")
    save("new")

    result = skim("compare", "[red]a&b.json", "new", "--plot", "trend.svg")

    assert "1.00 s  [red]a&b" in result.out
    assert "[red]a&b" in ElementTree.parse(project.root / "trend.svg").getroot().itertext()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (baselines.to_json(BASE)[:200], "not whole JSON"),
        ("[]", "is no profile"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
        ({"rounds": []}, "'rounds' must hold times"),
        ({"rounds": ["1"]}, "'rounds' is missing or of the wrong type"),
        ({"rounds": [{"seconds": float("nan")}]}, "'seconds' is missing"),
        ({"modules": None}, "'modules' is missing"),
        ({"version": 2}, "upgrade skim"),
    ],
    ids=range(9),
)
def test_a_damaged_baseline_gets_a_clear_error(skim, save, content, message):
    path = save("main")
    path.write_text(
        content if isinstance(content, str) else json.dumps(json.loads(path.read_text()) | content)
    )

    for result in (skim("profile", "--compare", "main"), skim("compare")):
        assert result.exit_code == 4
        assert message in result.err
        assert result.err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("profile --compare main", "no baseline 'main'"),
        ("profile --compare-fail modules:0", "no baseline in"),
        ("profile --compare-fail speed:1", "fields: min, max"),
        ("profile --save ../up", "a baseline's name"),
        ("profile --rounds 0", "1 or more"),
        ("profile --forbid a,b", "one module name"),
        ("profile --html .", "it is a folder"),
        ("profile --html pytest.ini/page.html", "is not a folder"),
        ("profile --json test_a.py", "will not write a report to test_a.py"),
        ("profile -k word", "skim profile -- -k word"),
        ("compare", "no baseline in"),
    ],
)
def test_wrong_usage_is_refused_before_measuring(skim, monkeypatch, arguments, message):
    monkeypatch.delattr(report, "measure")

    result = skim(*arguments.split())

    assert result.exit_code == 4
    assert message in result.err


def test_a_gate_on_one_run_is_no_pass(skim, save):
    save("main")

    assert skim("compare", "main", "--compare-fail", "modules:0").exit_code == 4
