"""The example projects of tests/cases, each a trap for tools that skip files.

A case.json lists "runs" that share one cache. A run has "args", and may have "env", "write" and
"delete" (applied first), and "not_imported". A case or a run with "modes" counts only in those.
"""

import json
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
NAMES = sorted(path.parent.name for path in CASES.glob("*/case.json"))
SLOW = {"m_plugin_marks", "params_shared_resolver", "hidden_hypothesis_stateful", "k_node_names"}


def cases(mode, *always):
    """Those of a mode. Unless they are named, they run only with --thorough."""
    counted = (
        name
        for name in NAMES
        if mode in json.loads((CASES / name / "case.json").read_bytes()).get("modes", [mode])
    )
    return [pytest.param(name, marks=[] if name in always else [pytest.mark.thorough]) for name in counted]


def runs_of(name, project, mode):
    case = json.loads((CASES / name / "case.json").read_text(encoding="utf-8"))
    project.delete("pytest.ini")
    shutil.copytree(
        CASES / name, project.root, ignore=shutil.ignore_patterns("case.json"), dirs_exist_ok=True
    )
    project.use(*case["requires"])
    for run in case["runs"]:
        project.write({name: text.encode() for name, text in run.get("write", {}).items()})
        for path in run.get("delete", []):
            project.delete(path)
        if mode in run.get("modes", [mode]):
            yield run


@pytest.mark.parametrize("name", cases("run", *sorted(set(NAMES) - SLOW)))
@pytest.mark.sampled
def test_case(project, name):
    for run in runs_of(name, project, "run"):
        result = project.agree(*run["args"], env=run.get("env"))

        assert result.imported.isdisjoint(run.get("not_imported", ())), run


@pytest.mark.parametrize("name", cases("run", "stale_same_size", "stale_data_file", "order_registries"))
def test_case_warm(project, warm, name):
    for run in runs_of(name, project, "run"):
        for _ in range(2):  # the first meets the edit, and the second a process that has seen it
            warm.agree(*run["args"], env=run.get("env"))


@pytest.mark.parametrize("name", cases("list", *NAMES[1::8]))
def test_case_listed(project, name):
    for run in runs_of(name, project, "list"):
        project.lists_alike(*run["args"], env=run.get("env"))


@pytest.mark.parametrize("name", cases("xdist", "selection_overridden"))
def test_case_under_xdist(project, name):
    project.use("pytest-xdist")
    for run in runs_of(name, project, "xdist"):
        project.agree("-n", "2", *run["args"], env=run.get("env"))


@pytest.mark.parametrize("name", cases("dist", "side_effect_sys_path"))
def test_case_under_skim_dist(project, name):
    project.use("pytest-xdist")
    for run in runs_of(name, project, "dist"):
        arguments, env = ["-n", "2", *run["args"]], run.get("env")

        result = project.skim("--skim-dist", *arguments, env=env)

        assert result.answer == project.plain(*arguments, env=env).answer, (run, result.output)


@pytest.mark.parametrize("name", cases("shard", "side_effect_pytest_plugins"))
def test_case_in_shards(project, name):
    for run in runs_of(name, project, "shard"):
        expected = project.plain(*run["args"], env=run.get("env"))
        shards = [project.skim(f"--skim-shard={n}/2", *run["args"], env=run.get("env")) for n in (1, 2)]
        worst, ran = max(s.exit_code for s in shards), sorted(test for s in shards for test in s.ran)

        if expected.exit_code in (0, 1):
            assert (worst, ran) == (expected.exit_code, sorted(expected.ran)), run
        else:  # no shard can tell that the others have selected nothing either
            assert worst == (0 if expected.exit_code == 5 else expected.exit_code), run
