"""`--skim-receipt`."""

import pytest
from guarding import THREE, commit_all, distributed, receipt

WRITE = "--skim-receipt=r.json"
MIXED = """
    import pytest
    @pytest.fixture
    def leaky():
        yield
        raise OSError
    def test_passes(): pass
    def test_fails(): assert 0
    def test_leaks(leaky): pass
    def test_skips(): pytest.skip()
    @pytest.mark.xfail
    def test_xfails(): assert 0
    @pytest.mark.xfail
    def test_xpasses(): pass
"""
ENDINGS = {
    "fixture error": ("fixture-error", 1, {"test_x": "def test_x(absent): pass"}),
    "import error": ("collection-error", 2, {"test_x": "import absent"}),
    "ctrl-c": ("interrupted", 2, {"test_x": "def test_x(): raise KeyboardInterrupt"}),
    "exit with 0": ("interrupted", 0, {"test_x": "import pytest\ndef test_x(): pytest.exit('', 0)"}),
    "no loop": ("interrupted", 0, {"conftest": "def pytest_runtestloop(): return True"}),
    "broken hook": ("internal-error", 3, {"conftest": "def pytest_collection_finish(): 1 / 0"}),
    "broken conftest": ("usage-error", 4, {"conftest": "import absent"}),
    "no test": ("nothing-collected", 5, {"test_three": ""}),
    "threshold": (
        "other-failure",
        1,
        {"conftest": "def pytest_sessionfinish(session): session.exitstatus = 1"},
    ),
    "masked failure": (
        "failed-assertion",
        0,
        {
            "test_x": "def test_x(): assert 0",
            "conftest": "def pytest_sessionfinish(session): session.exitstatus = 0",
        },
    ),
}


@pytest.fixture
def three(project):
    project.write(test_three=THREE)
    return project


def outcomes(document):
    return {test["id"].partition("::")[2]: test.get("outcome") for test in document["tests"]}


def test_a_pass_says_what_ran_where_and_when(three):
    commit = commit_all(three)

    three.pytest(WRITE, env={"SKIM_NONCE": "n1", "PYTEST_ADDOPTS": "-k 'not test_c and not secret'"})

    written = receipt(three)
    assert (written["ending"], written["exit_code"], written["nonce"]) == ("passed", 0, "n1")
    assert (written["commit"], written["dirty"]) == (commit, False)
    assert written["argv"][-1] == WRITE
    assert written["started"] <= written["ended"]
    assert outcomes(written) == {"test_a": "passed", "test_b": "passed"}
    assert written["narrowed_by"] == ["-k in PYTEST_ADDOPTS"]
    assert "secret" not in str(written)


def test_reports_lying_around_are_not_dirty_but_new_code_is(three):
    commit_all(three)
    three.write({"junit.xml": ""})
    three.pytest(WRITE)
    before = receipt(three)
    three.write(conftest="")
    three.pytest(WRITE)

    assert (before["dirty"], receipt(three)["dirty"]) == (False, True)
    assert before["nonce"] != receipt(three)["nonce"]


@pytest.mark.parametrize("options", [[], ["--skim"], ["-n", "2"]], ids=" ".join)
def test_outcomes_and_counts_are_pytests(project, options):
    project.write(test_mixed=MIXED, test_optional="import pytest; pytest.importorskip('absent')")

    result = project.pytest(WRITE, *distributed(project, options))

    written = receipt(project)
    assert (written["ending"], written["exit_code"], written["commit"]) == ("failed-assertion", 1, None)
    assert list(outcomes(written).values()) == ["passed", "failed", "error", "skipped", "xfailed", "xpassed"]
    assert written["counts"] == {**result.counts, "xpassed": 1, "selected": 6, "finished": 6}
    assert written["collection_skips"] == ["test_optional.py"]


@pytest.mark.parametrize(("ending", "exit_code", "modules"), ENDINGS.values(), ids=ENDINGS)
def test_endings_by_code(three, ending, exit_code, modules):
    three.write(**modules)

    result = three.pytest(WRITE)

    assert (receipt(three)["ending"], receipt(three)["exit_code"]) == (ending, exit_code)
    assert result.exit_code == exit_code


@pytest.mark.parametrize(
    ("option", "ending"),
    [("--collect-only", "not-run"), ("--setup-only", "not-run"), ("--absent", "usage-error")],
)
def test_endings_by_option(three, option, ending):
    result = three.pytest(WRITE, option)

    assert (receipt(three)["ending"], receipt(three)["exit_code"]) == (ending, result.exit_code)


@pytest.mark.skipif(pytest.version_tuple < (9, 1), reason="--max-warnings is new in pytest 9.1")
def test_too_many_warnings(project):
    project.write(test_x="import warnings\ndef test_x(): warnings.warn('x')")

    project.pytest(WRITE, "--max-warnings=0")

    assert (receipt(project)["ending"], receipt(project)["exit_code"]) == ("too-many-warnings", 6)


@pytest.mark.parametrize("module", ["conftest", "test_z"])
def test_a_death_leaves_no_earlier_pass_behind(three, module):
    three.pytest(WRITE)
    three.write(**{module: "import os\ndef test_z(): os._exit(0)\n" + "test_z()" * (module == "conftest")})

    result = three.pytest(WRITE)

    assert result.exit_code == 0
    assert (receipt(three)["ending"], receipt(three)["exit_code"]) == ("unfinished", None)


def test_a_dead_worker_is_no_failed_assertion(three):
    three.use("pytest-xdist")
    three.write(test_dies="import os\ndef test_dies(): os._exit(0)")

    three.pytest(WRITE, "-n", "1", "--max-worker-restart=0")

    assert receipt(three)["ending"] == "worker-crashed"
    assert outcomes(receipt(three)) == {"test_dies": "failed", "test_a": None, "test_b": None, "test_c": None}


def test_a_test_that_is_selected_twice_is_listed_twice(three):
    three.pytest(WRITE, "--keep-duplicates", "test_three.py", "test_three.py")

    assert (receipt(three)["ending"], receipt(three)["counts"]["finished"]) == ("passed", 6)


@pytest.mark.parametrize("path", ["test_three.py", "test_three.py/r.json"])
def test_a_path_that_cannot_take_a_receipt_is_refused(three, path):
    result = three.pytest("--skim-receipt", path)

    assert result.answer == (4, [])
    assert "skim: --skim-receipt:" in result.output
    assert (three.root / "test_three.py").read_text() == THREE


@pytest.mark.parametrize("options", [[], ["-n", "1"]], ids=" ".join)
def test_the_guards_follow_a_restart_without_skipping(project, options):
    project.write(
        # What a call does inside C code is not observed, so only the run's own check notices it.
        test_a="import csv\nDONE = csv.register_dialect('a')\ndef test_adds(): pass",
        test_b="import csv, pytest\nNAMES = sorted({'a', 'unix'} & {*csv.list_dialects()})\n"
        "@pytest.mark.parametrize('n', NAMES)\ndef test_reads(n): pass",
    )
    options = distributed(project, options)
    project.skim()

    variables = {"SKIM_NONCE": "n1", "PYTEST_COLLECT_FLOOR": "2"}
    result = project.skim("-k", "reads", WRITE, *options, env=variables)

    written = receipt(project)
    assert result.restarted, result.output
    assert (written["ending"], written["nonce"], written["counts"]["passed"]) == ("passed", "n1", 2)


@pytest.mark.parametrize("way", ["variables", "configuration", "xdist"])
def test_a_pytest_that_a_test_starts_inherits_no_guard(project, way):
    project.write(
        inner="def test_inner(): pass",
        test_outer="""
        import json, os, pathlib, subprocess, sys, pytest
        ENVIRONMENT = dict(os.environ)
        def read(name): return json.loads(pathlib.Path(name).read_text())
        def test_in_a_process():
            assert subprocess.call([sys.executable, "-m", "pytest", "-p", "skim", "inner.py"], env=ENVIRONMENT) == 0
            assert read("r.json")["ending"] == "unfinished"
        def test_with_guards_of_its_own():
            assert pytest.main(["-p", "skim", "inner.py", "--skim-receipt=own.json", "--skim-floor=7"]) == 1
            assert read("own.json")["nonce"] != "n1"
        """,
    )
    variables = {"SKIM_NONCE": "n1"}
    if way == "configuration":
        project.configure(f"addopts = {WRITE} --skim-floor=2", "skim_floor = 2")
    else:
        variables |= {"PYTEST_ADDOPTS": f"{WRITE} --skim-floor=2", "PYTEST_COLLECT_FLOOR": "2"}

    result = project.pytest(*distributed(project, ["-n", "1"] * (way == "xdist")), env=variables)

    assert result.counts == {"passed": 2}, result.output
    assert (receipt(project)["ending"], receipt(project)["nonce"]) == ("passed", "n1")
