"""What is skipped, and how the run looks from outside."""

import json

import pytest

ALL = {"test_apple.py", "test_pear.py", "test_crates.py"}


def test_file_without_tests_is_skipped_once_it_has_a_record(fruit):
    assert fruit.agree().imported == ALL

    result = fruit.agree()

    assert result.imported == {"test_apple.py", "test_pear.py"}
    assert result.summary.startswith("skim: imported 2 of 3 test files (1 has no test); ")


@pytest.mark.parametrize(
    ("arguments", "env", "ini"),
    [
        (["-k", "peel"], {}, ""),
        (["-m", "ripe"], {}, ""),
        (["--deselect", "test_pear.py::test_slice"], {}, ""),
        ([], {"PYTEST_ADDOPTS": "-k peel"}, ""),
        ([], {}, "addopts = -m ripe"),
    ],
)
def test_records_let_a_selection_skip_files(fruit, arguments, env, ini):
    fruit.configure("markers = ripe")
    fruit.write(test_apple="import pytest\n@pytest.mark.ripe\ndef test_peel(): pass")
    fruit.skim()
    fruit.configure("markers = ripe", ini)

    result = fruit.agree(*arguments, env=env)

    assert result.imported == {"test_apple.py"}
    assert result.counts == {"passed": 1, "deselected": 1}
    assert "collected 2 items / 1 deselected / 1 selected" in result.output
    assert result.summary.startswith("skim: imported 1 of 3 test files (")


def test_mark_arguments_are_left_to_pytest(project):
    if pytest.version_tuple < (8, 3):
        pytest.skip("this pytest has no arguments in -m")
    marked = "import pytest\n@pytest.mark.size(n={})\ndef test_it(): pass"
    project.configure("markers = size")
    project.write(test_one=marked.format(1), test_two=marked.format(2), test_none="def test_it(): pass")
    project.skim()

    assert project.agree("-m", "size(n=2)").imported == {"test_one.py", "test_two.py"}
    assert project.agree("-m", "not size(n=2)").counts == {"passed": 2, "deselected": 1}


def test_file_that_skipped_itself_is_imported_again(fruit):
    fruit.write(
        test_plum="import ctypes, pytest\nif ctypes.CDLL(None).getenv(b'RIPE') == 0:\n"
        "  pytest.skip(allow_module_level=True)\ndef test_x(): 1 / 0"
    )
    assert fruit.skim().exit_code == 0

    assert fruit.agree(env={"RIPE": "1"}).exit_code == 1


def test_skip_for_a_missing_module_is_reported_without_an_import(fruit):
    fruit.write(test_plum="import pytest\nprint('IMPORTED')\npytest.importorskip('absent')\ndef test_x(): 0")
    expected = fruit.plain("-srs", "-k", "peel")
    fruit.skim()

    result = fruit.skim("-srs", "-k", "peel")

    assert result.counts == expected.counts
    assert next(line for line in expected.output.splitlines() if line.startswith("SKIPPED")) in result.output
    assert ("IMPORTED" in expected.output, "IMPORTED" in result.output) == (True, False)


def test_error_seen_by_plain_pytest_is_reported(fruit):
    fruit.write(test_crates="SIZE = 1 / 0")
    assert fruit.pytest().exit_code == 2

    assert fruit.agree("-k", "peel").exit_code == 2


def test_last_failed_failed_first_and_stepwise(fruit):
    fruit.write(test_pear="def test_slice(): assert False\ndef test_core(): pass")
    fruit.agree()

    assert fruit.agree("-k", "peel").imported == {"test_apple.py"}
    assert fruit.agree("--lf").ran == ["test_pear.py::test_slice failed"]
    assert (
        fruit.agree("--lf", "-k", "peel").summary == "skim: nothing is skipped, as --lf does its own skipping"
    )
    assert fruit.agree("--ff", "-k", "peel or slice").ran[0] == "test_pear.py::test_slice failed"
    fruit.agree("--sw")
    assert fruit.agree("--sw").ran == ["test_pear.py::test_slice failed"]


def test_node_ids_files_and_repeated_arguments(fruit):
    fruit.write({"more/test_fig.py": "def test_dry(): pass"})
    fruit.skim()

    fruit.agree("test_pear.py::test_slice", "test_apple.py", "-k", "slice")
    fruit.agree("--keep-duplicates", "more", "more", "test_pear.py", "test_pear.py")
    fruit.agree("more/test_fig.py", ".")
    fruit.agree("test_pear.py::test_absent")


def test_ignored_files_stay_ignored(fruit):
    fruit.skim()
    assert fruit.agree("--ignore", "test_pear.py").counts == {"passed": 1}
    assert fruit.agree("--ignore-glob", "*pear*", "-k", "peel").counts == {"passed": 1}

    fruit.write(conftest="collect_ignore = ['test_apple.py']")
    assert fruit.agree().counts == {"passed": 1}


def test_pyargs(project):
    project.write({"lib/pkg/__init__.py": "", "lib/pkg/test_a.py": "def test_a(): pass"})
    project.write({"lib/pkg/test_b.py": "def test_b(): pass"})
    project.env["PYTHONPATH"] = "lib"
    project.agree("--pyargs", "pkg")

    assert "lib/pkg/test_b.py" not in project.agree("--pyargs", "pkg", "-k", "test_a").imported
    project.agree("--pyargs", "pkg", "-k", "lib")
    project.agree("lib/pkg", "-k", "lib")


@pytest.mark.parametrize("mode", ["prepend", "append", "importlib"])
@pytest.mark.parametrize("namespaces", ["true", "false"])
@pytest.mark.sampled
def test_import_modes_and_namespace_packages(project, mode, namespaces):
    project.configure(f"addopts = --import-mode={mode}", f"consider_namespace_packages = {namespaces}")
    project.write(
        {
            "space/base.py": "class Base:\n    def test_inherited(self): pass",
            "space/pkg/__init__.py": "",
            "space/pkg/test_a.py": "from space.base import Base\nclass TestA(Base): pass",
            "space/pkg/test_b.py": "from space import base\ndef test_other(): pass",
        }
    )

    assert "space/pkg/test_b.py" not in project.agree_by_name("inherited").imported
    project.agree()
    assert "space/pkg/test_a.py" not in project.agree("-k", "other").imported


def test_doctest_modules_are_skipped_by_their_records(fruit):
    fruit.write(scales='"""\n>>> 1\n1\n"""')
    fruit.agree("--doctest-modules")

    assert fruit.agree("--doctest-modules", "-k", "scales").imported == {"scales.py"}


def test_always(fruit):
    fruit.configure("skim_always = *_pear.py test_crates.py")
    fruit.skim()

    assert fruit.skim("-k", "peel").imported == ALL


def test_setting_switches_on_and_no_skim_switches_off(fruit):
    fruit.configure("skim = true")
    fruit.pytest()

    assert "test_crates.py" not in fruit.pytest().imported
    assert fruit.pytest("--no-skim").imported == ALL


def test_explain(fruit):
    fruit.skim()
    fruit.write(test_apple="SIZE = 1\ndef test_peel(): return")

    lines = fruit.pytest("--skim-explain", "-k", "peel").output.splitlines()

    assert "import test_apple.py: it changed" in lines
    assert "skip   test_crates.py: its record has no test" in lines
    assert "skip   test_pear.py: none of its recorded tests is selected (1)" in lines


def test_file_names_cannot_steer_the_terminal(project):
    project.write({"test_\x1b[31m.py": "SIZE = 1"})

    assert "import test_\\x1b[31m.py" in project.pytest("--skim-explain").output


def test_the_coverage_report_is_pytests_unless_skipping_is_asked_for(fruit):
    fruit.use("pytest-cov")
    arguments, reports = ["--cov=.", "--cov-report=json", "-k", "peel"], []
    fruit.skim()

    for run in (fruit.plain, fruit.skim):
        result = run(*arguments)
        reports.append(json.loads((fruit.root / "coverage.json").read_text())["files"])

    assert reports[0] == reports[1] and "see skim_with_coverage" in result.summary
    assert "test_crates.py" not in fruit.skim(*arguments, "-o", "skim_with_coverage=1").imported


def test_xdist_workers_skip_and_record(fruit):
    fruit.use("pytest-xdist")
    fruit.agree("-n", "2")

    assert fruit.agree("-n", "2", "-k", "peel").summary.startswith("skim: imported 1 of 3 ")
    assert fruit.agree("-k", "peel").imported == {"test_apple.py"}


def test_warnings_as_errors_find_nothing_of_skim(fruit):
    strict = ["-X", "dev", "-X", "warn_default_encoding", "-W", "error", "-m", "pytest", "-W", "error"]
    for _ in range(2):
        result = fruit.python(*strict, "-p", "skim", "--skim", "-k", "peel")

        assert result.exit_code == 0
        assert "Warning" not in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--skim-name", "a and"], "Wrong expression passed to '--skim-name': a and: expected a word"),
        (["--skim", "-o", "skim_cache_limit=lots"], "skim_cache_limit"),
        (["-o", "skim=maybe"], "the setting 'skim' must be true or false"),
    ],
)
def test_bad_input_is_a_usage_error(fruit, arguments, message):
    result = fruit.pytest(*arguments)

    assert result.exit_code == 4
    assert message in result.output
    assert "Traceback" not in result.output


def test_installed_but_off_loads_two_modules(fruit):
    fruit.write(test_pear="import sys\ndef test_it(): print('LOADED', sorted(sys.modules))")
    without, installed = (
        set(eval(run("-s", "test_pear.py").output.split("LOADED")[1].splitlines()[0]))
        for run in (fruit.plain, fruit.pytest)
    )

    assert installed - without <= {"pytest_skim", "pytest_skim.plugin", "csv", "_csv"}
