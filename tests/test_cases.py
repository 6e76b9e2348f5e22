"""The example projects of tests/cases, each a trap for tools that skip files.

A case.json lists "runs" that share one cache. A run has "args", and may have "env", "write" and
"delete" (applied first), "not_imported", and "limit": the number of a stated limit of the promise.
Under a limit the answers may differ, but then `--skim-verify` must fail.
"""

import json
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
NAMES = sorted(path.parent.name for path in CASES.glob("*/case.json"))
ALWAYS_UNDER_XDIST = {
    "form_same_basename",
    "selection_overridden",
    "stale_optional_import",
    "stale_environment",
}


def runs_of(name, project):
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
        yield run


@pytest.mark.parametrize("name", NAMES)
def test_case(project, name):
    for run in runs_of(name, project):
        env = run.get("env")
        expected, result = project.plain(*run["args"], env=env), project.skim(*run["args"], env=env)

        if "limit" in run and result.answer != expected.answer:
            assert project.skim("--skim-verify", *run["args"], env=env).exit_code == 1, run
        else:
            assert result.answer == expected.answer, (run, result.output)
        assert result.imported.isdisjoint(run.get("not_imported", ())), run


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.thorough] * bool(n % 3)) for n, name in enumerate(NAMES)]
)
def test_case_listed(project, name):
    for run in runs_of(name, project):
        if "limit" not in run:
            project.lists_alike(*run["args"], env=run.get("env"))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.thorough] * (name not in ALWAYS_UNDER_XDIST)) for name in NAMES],
)
def test_case_under_xdist(project, name):
    project.use("pytest-xdist")
    for run in runs_of(name, project):
        if "limit" not in run:
            project.agree("-n", "2", *run["args"], env=run.get("env"))


def in_ci(*always):
    return [pytest.param(name, marks=[pytest.mark.thorough] * (name not in always)) for name in NAMES]


@pytest.mark.parametrize("name", in_ci("hidden_collect_file_hook", "side_effect_sys_path"))
def test_case_under_skim_dist(project, name):
    project.use("pytest-xdist")
    for run in runs_of(name, project):
        if "limit" not in run:
            arguments, env = ["-n", "2", *run["args"]], run.get("env")
            expected, result = (
                project.plain(*arguments, env=env),
                project.skim("--skim-dist", *arguments, env=env),
            )

            assert result.answer == expected.answer, (run, result.output)


@pytest.mark.parametrize("name", in_ci("form_same_basename", "hidden_doctests", "side_effect_pytest_plugins"))
def test_case_in_shards(project, name):
    for run in runs_of(name, project):
        if "limit" not in run:
            expected = project.plain(*run["args"], env=run.get("env"))
            shards = [project.skim(f"--skim-shard={n}/2", *run["args"], env=run.get("env")) for n in (1, 2)]
            worst, ran = max(s.exit_code for s in shards), sorted(test for s in shards for test in s.ran)

            if expected.exit_code in (0, 1):
                assert (worst, ran) == (expected.exit_code, sorted(expected.ran)), run
            else:  # no shard can tell that the others have selected nothing either
                assert worst == (0 if expected.exit_code == 5 else expected.exit_code), run
