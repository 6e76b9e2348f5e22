"""Runs `skim list --static` on a project, and holds it to what plain pytest collects."""

import json
import subprocess
import sys
from dataclasses import dataclass

CALL = "import sys; from pytest_skim.cli import main; sys.exit(main())"
USAGE_ERROR = 4
ORACLE = """
import json, os

def pytest_collection_finish(session):
    with open(os.environ["ORACLE"], "w") as file:
        json.dump({item.nodeid: [mark.name for mark in item.iter_markers()] for item in session.items}, file)
"""


@dataclass
class Listed:
    exit_code: int
    tests: list
    errors: str

    @property
    def complete(self):
        return [test["id"] for test in self.tests if test["complete"]]

    @property
    def marked(self):
        return {test["id"]: test["reason"] for test in self.tests if not test["complete"]}


def run(project, *arguments, env=None, cwd=".", prelude=""):
    command = [sys.executable, "-P", "-c", prelude + CALL, "list", "--static", *project.options, *arguments]
    return subprocess.run(
        command,
        cwd=project.root / cwd,
        env=project.environment(env),
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )


def listed(project, *arguments, **keywords):
    done = run(project, "--json", *arguments, **keywords)
    assert "Traceback" not in done.stderr, done.stderr
    assert "internal fault" not in done.stdout, done.stdout
    document = json.loads(done.stdout)
    assert (document["version"], document["exit_code"]) == (1, done.returncode)
    return Listed(done.returncode, document["tests"], done.stderr)


def collected(project, *arguments, env=None, cwd="."):
    """Plain pytest's exit code, and the marks of each id."""
    (project.home / "plugins" / "oracle.py").write_text(ORACLE)
    answer = project.home / "oracle.json"
    answer.write_text("{}")
    result = project.plain(
        "--co", "-p", "oracle", *arguments, env={**(env or {}), "ORACLE": str(answer)}, cwd=cwd
    )
    return result.exit_code, json.loads(answer.read_text())


def function_of(node_id):
    return node_id.partition("[")[0]


def sound(project, *arguments, **keywords):
    """What is called complete is right, and each of pytest's ids is listed or has a marked entry above it."""
    result, (exit_code, expected) = (
        listed(project, *arguments, **keywords),
        collected(project, *arguments, **keywords),
    )
    if result.exit_code == exit_code == USAGE_ERROR:
        return result
    assert not (wrong := set(result.complete) - set(expected)), (wrong, arguments)
    for test in result.tests:
        assert not test["complete"] or set(test["marks"]) <= set(expected[test["id"]])
    covering = {function_of(node_id) for node_id in result.marked}
    folders = tuple(name.removesuffix("conftest.py") for name in covering if name.endswith("conftest.py"))
    for node_id in expected.keys() - set(result.complete):
        is_covered = {function_of(node_id), node_id.partition("::")[0], "."} & covering
        assert is_covered or node_id.startswith(folders), (node_id, arguments)
    return result


def exact(project, *arguments, **keywords):
    """Every entry is complete, and they are pytest's, in its order and with its marks."""
    result, (code, expected) = (
        listed(project, *arguments, **keywords),
        collected(project, *arguments, **keywords),
    )
    assert result.marked == {}, result.marked
    assert (result.exit_code, result.complete) == (code, list(expected)), (result, code, expected)
    assert {test["id"]: test["marks"] for test in result.tests} == {
        k: sorted(set(v)) for k, v in expected.items()
    }
    return result
