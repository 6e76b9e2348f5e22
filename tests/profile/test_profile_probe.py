"""The measured pytest behaves as plain pytest does."""

import json
import subprocess

import pytest

from pytest_skim.session.launch import Python, was_started_as_module

TEST = "\ndef test_it(): pass\n"


def test_the_probe_loads_no_module_that_pytest_does_not(project, skim):
    project.write(
        conftest="import sys\nwith open('modules.txt', 'w') as file: print(*sorted(sys.modules), file=file)"
    )
    project.python("-m", "pytest", "--collect-only")
    plain = (project.root / "modules.txt").read_text().split()

    result = skim("profile")

    assert (project.root / "modules.txt").read_text().split() == plain
    assert result.exit_code == pytest.ExitCode.NO_TESTS_COLLECTED


WITNESS = """\
import builtins, os, socket, subprocess, sys, time, traceback, warnings
def note(*facts):
    with open("seen.txt", "a") as file: print(*facts, file=file)
def stack(): note([frame[:3] for frame in traceback.extract_stack()])
def failure(function, *arguments):
    try: function(*arguments)
    except Exception as error: note(repr(error), [frame[:3] for frame in traceback.extract_tb(error.__traceback__)])
def everything():
    note(sys.path, sys.argv, sys.orig_argv, sorted(sys.path_importer_cache), os.environ["PYTHONPATH"], sorted(os.environ))
    note([type(finder) for finder in sys.meta_path], type(builtins.__import__), type(__loader__), type(__spec__))
    note(sorted(vars(__spec__)), sys.modules["sitecustomize"].__file__, time.sleep, sys.gettrace(), sys.getprofile())
    for module in "missing", "missing.below", "raising", "unparsable": failure(__import__, module)
    failure(time.sleep, "long"), failure(subprocess.Popen, ["no-such-program"]), failure(socket.socket.connect, 1, 2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import warning
        child = os.fork() if hasattr(os, "fork") else None
        if child == 0: os._exit(0)
        if child: os.waitpid(child, 0)
    note([(one.filename, one.lineno, str(one.message)) for one in caught])
"""
HOOKS = """\
import pytest, witness
witness.stack()
def pytest_configure(): witness.stack()
def pytest_generate_tests(): witness.stack()
@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems():
    witness.stack()
    yield
    witness.stack()
@pytest.hookimpl(hookwrapper=True)
def pytest_sessionfinish():
    yield
    witness.stack()
"""


def test_the_project_sees_the_same_stacks_tracebacks_and_import_system(project, skim):
    project.configure("addopts = -p named -p installed -p no:cacheprovider")
    project.write(
        {
            "../plugins/sitecustomize.py": "",
            "../plugins/witness.py": WITNESS,
            "../plugins/named.py": HOOKS,
            "../plugins/by_entry_point.py": HOOKS,
            "../plugins/it-1.dist-info/METADATA": "Name: it\nVersion: 1\n",
            "../plugins/it-1.dist-info/entry_points.txt": "[pytest11]\ninstalled = by_entry_point\n",
        },
        conftest=HOOKS,
        raising="import missing",
        unparsable="def (",
        warning="import warnings, witness\nwitness.stack()\nfor up in range(1, 30): warnings.warn('w', stacklevel=up)",
        test_it="import witness\nwitness.stack()\nwitness.everything()\ndef test_it(): witness.stack()",
    )
    seen = project.root / "seen.txt"

    def facts():
        lines = seen.read_text().splitlines()
        seen.unlink()
        return lines

    command = Python(imports_from_here=was_started_as_module()).pytest()
    subprocess.run(command, cwd=project.root, env=project.environment(), check=True, capture_output=True)
    plain = facts()

    assert skim("profile", "--run").exit_code == 0
    assert facts() == plain


def test_tests_run_only_when_asked_and_meet_no_patch(project, skim):
    project.write(
        test_it="""\
        import builtins, gc, pickle, socket, time, types
        class Clock:
            wait = time.sleep
        Clock().wait(0)
        def test_clean():
            pickle.loads(pickle.dumps(Clock().wait))(0)
            assert isinstance(time.sleep, types.BuiltinFunctionType)
            assert isinstance(builtins.__import__, types.BuiltinFunctionType)
            assert "connect" not in vars(socket.socket)
            assert not gc.callbacks
        def test_failing(): assert False
        """
    )

    collected, ran = skim("profile"), skim("profile", "--run")

    assert collected.exit_code == 0
    assert ran.exit_code == 1
    assert "1 failed, 1 passed" in ran.err


def test_a_warning_still_points_at_the_importer(project, skim):
    project.configure("filterwarnings = error::DeprecationWarning:test_old")
    project.write(
        old="import warnings\nwarnings.warn('gone', DeprecationWarning, stacklevel=2)",
        test_old="import old" + TEST,
    )

    result = skim("profile", "--json")

    assert result.exit_code == project.plain("--collect-only").exit_code == 2
    assert result.json["errors"] == {"test_old.py": "DeprecationWarning: gone"}


def test_collection_errors_get_a_report_and_pytests_code(fruit, skim):
    fruit.write(test_missing="import no_such_module", test_syntax="def (")

    result = skim("profile")

    assert result.exit_code == 2
    assert "2 tests from 5 files" in result.out
    assert "test_missing.py: ModuleNotFoundError: No module named 'no_such_module'" in result.out
    assert "test_syntax.py: SyntaxError" in result.out
    assert "Where the time goes" in result.out


def test_a_broken_conftest_gets_a_report(fruit, skim):
    fruit.write(conftest="raise ValueError('no')")

    result = skim("profile", "--json")

    assert (result.exit_code, result.json["errors"]) == (4, {"conftest.py": "ValueError: no"})


@pytest.mark.parametrize(
    ("conftest", "arguments", "exit_code", "message"),
    [
        ("", ["--no-such-option"], 4, "unrecognized arguments: --no-such-option"),
        ("", ["nowhere"], 4, "not found: nowhere"),
        ("import os; os._exit(7)", [], 7, "ended with code 7"),
    ],
)
def test_with_nothing_to_report_pytest_speaks(project, skim, conftest, arguments, exit_code, message):
    project.write(conftest=conftest)

    result = skim("profile", "--", *arguments)

    assert (result.exit_code, result.out) == (exit_code, "")
    assert message in result.err


def test_only_the_module_form_imports_from_the_current_folder(project, skim):
    project.write({"shop.py": "", "tests/test_shop.py": "import shop" + TEST})

    as_command, as_module = skim("profile"), project.python("-m", "pytest_skim", "profile", "--json")

    assert as_command.exit_code == 2
    assert "use `python -m pytest_skim profile`" in as_command.out
    assert json.loads(as_module.output)["tests"] == 1


def test_a_run_under_skim_is_measured(fruit, skim):
    profile = skim("profile", "--json", "--", "-p", "skim", "--skim-name", "peel").json

    assert [file["path"] for file in profile["files"]] == ["test_apple.py"]
    assert (profile["exit_code"], profile["tests"]) == (0, 1)
    assert "skim" not in [advice["kind"] for advice in profile["advice"]]


def test_skim_records_the_same_inputs_under_the_probe(fruit, skim):
    fruit.write(
        {"colour.txt": "red"},
        test_paint="""\
        import pytest, subprocess, sys
        colour = subprocess.check_output([sys.executable, "-S", "-c", "print(open('colour.txt').read())"], text=True)
        @pytest.mark.parametrize("x", [colour.strip()])
        def test_it(x): pass
        """,
    )
    skim("profile", "--", "-p", "skim", "--skim")
    fruit.write({"colour.txt": "blue"})

    assert fruit.agree("-k", "blue").counts["passed"] == 1


def test_a_python_without_pytest_is_named(project, skim):
    project.write({"../plugins/pytest.py": "raise ImportError('broken')"})

    result = skim("profile")

    assert (result.exit_code, result.out) == (4, "")
    assert "cannot import pytest" in result.err


def test_cold_caches_are_reported_and_kept_out_of_rounds(project, skim):
    project.write(test_many="def test_it():\n" + "    assert [1, 2] == [1, int('2')]\n" * 400)

    cold = skim("profile", "--json").json
    project.env["PYTHONDONTWRITEBYTECODE"] = ""
    warm = skim("profile", "--json", "--rounds", "2").json

    assert cold["caches"].startswith("caches were cold: 1 file rewritten")
    assert "unset PYTHONDONTWRITEBYTECODE" in [advice["change"] for advice in cold["advice"]]
    assert (warm["warm"], warm["phases"]["rewriting"], len(warm["rounds"])) == (True, 0, 2)
