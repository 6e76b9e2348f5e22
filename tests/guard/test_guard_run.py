"""`skim run`."""

import json
import os
import sys
import venv

import pytest
from guarding import THREE, commit_all, git, receipt

from pytest_skim.cli import main


@pytest.fixture
def three(project):
    project.write({"tests/test_three.py": THREE})
    return project


@pytest.fixture
def dry_run(three, monkeypatch, capsys):
    """Gives the description, or the message of a refusal."""
    monkeypatch.chdir(three.root)
    for name in ("SKIM_NONCE", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        monkeypatch.delenv(name, raising=False)

    def dry_run(*arguments):
        exit_code = main(["run", "--dry-run", "--json", *arguments])
        printed = capsys.readouterr()
        assert exit_code == (4 if printed.err else 0)
        return printed.err or json.loads(printed.out)

    return dry_run


def skim(project, *arguments, **keywords):
    """In a process of its own, since it hands its streams to pytest and takes over a signal."""
    return project.python("-m", "pytest_skim", *arguments, **keywords)


def declare(project, runner):
    project.write({"pyproject.toml": f"[tool.skim]\nrunner = {json.dumps(runner)}\n".encode("utf-8-sig")})


def test_the_suite_runs_from_the_root_with_a_receipt_named_by_the_nonce(three):
    commit_all(three)

    result = skim(three, "run", env={"SKIM_NONCE": "n1"}, cwd="tests")

    written = receipt(three, ".skim/receipts/n1.json")
    assert (result.exit_code, written["nonce"], written["counts"]["passed"]) == (0, "n1", 3)
    assert result.summary.startswith("skim: passed: 3 passed")
    assert git(three, "status", "--porcelain") == ""


def test_one_test_runs_below_the_floor_and_its_exit_code_is_passed_on(three):
    three.configure("skim_floor = 3")
    three.write(
        {
            "tests/test_odd.py": "import pytest\n@pytest.mark.parametrize('x', ['$HOME; a b'])\ndef test_x(x): assert 0"
        }
    )

    result = skim(three, "run", "--scope", "test", "test_odd.py::test_x[$HOME; a b]", "--json", cwd="tests")

    report = json.loads(result.output[result.output.index('{\n  "version"') :])
    assert (result.exit_code, report["exit_code"], report["result"]["ending"]) == (1, 1, "failed-assertion")


def test_exit_code_0_without_a_pass_becomes_1(three):
    three.write({"tests/test_z.py": "import os\ndef test_z(): os._exit(0)"})
    died = skim(three, "run", "--nonce", "n1")
    declare(three, [sys.executable, "-c", "pass"])
    never_started = skim(three, "run", "--nonce", "n1")

    assert (died.exit_code, never_started.exit_code) == (1, 1)
    assert "skim: unfinished" in died.output
    assert "wrote no receipt" in never_started.output


def test_smoke_imports_the_files_that_skim_would_skip(three):
    three.configure("skim = true")
    assert skim(three, "run", "--scope", "smoke").exit_code == 0
    three.write({"tests/test_constants.py": "RATIO = 1 / 0"})

    assert skim(three, "run", "--scope", "smoke").exit_code == 2


def test_a_dry_run_describes_the_command_and_writes_nothing(three, dry_run):
    before = set(three.root.rglob("*"))

    suite = dry_run("--nonce", "n1", "--", "-x")
    changed = dry_run("--scope", "changed", "tests/test_three.py")

    path = three.root / ".skim" / "receipts" / "n1.json"
    assert suite["argv"] == [sys.executable, "-m", "pytest", f"--skim-receipt={path}", "-x"]
    assert (suite["cost"], changed["cost"]) == ("end-of-task", "every-attempt")
    assert changed["argv"][-1] == os.path.join("tests", "test_three.py")
    assert set(three.root.rglob("*")) == before


def test_a_declared_runner_goes_before_the_venv_and_that_before_this_interpreter(three, dry_run):
    venv.create(three.root / ".venv", symlinks=os.name == "posix")
    from_venv = dry_run()
    without_packages = skim(three, "run", env={"PYTHONPATH": ""})
    declare(three, "python -X dev -m pytest")

    assert from_venv["argv"][0].startswith(str(three.root / ".venv"))
    assert without_packages.exit_code == 4
    assert "lacks pytest" in without_packages.output
    assert dry_run()["argv"][:3] == [from_venv["argv"][0], "-X", "dev"]


@pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")
def test_mutation_is_mutmut_run(three):
    venv.create(three.root / ".venv", symlinks=True)
    three.write({".venv/bin/mutmut": '#!/bin/sh\necho "mutmut got $*"\nexit 7\n'})
    (three.root / ".venv/bin/mutmut").chmod(0o755)

    result = skim(three, "run", "--scope", "mutation", "shop.prices*")

    assert (result.exit_code, result.output) == (7, "mutmut got run shop.prices*\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--scope", "file"], "needs one or more test files"),
        (["--scope", "file", "absent.py"], "no file 'absent.py'"),
        (["--scope", "test", "tests/test_three.py"], "FILE::NAME"),
        (["tests"], "takes no target"),
        (["--nonce", "../x"], "names the receipt"),
    ],
)
def test_a_wrong_request_is_refused(dry_run, arguments, words):
    assert words in dry_run(*arguments)


@pytest.mark.parametrize(
    ("runner", "words"),
    [("pytest || true", "not run by a shell"), (["absent-program"], "no program"), (7, "a list of words")],
)
def test_a_wrong_declaration_is_refused(three, dry_run, runner, words):
    declare(three, runner)

    assert words in dry_run()
