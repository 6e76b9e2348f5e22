"""`skim list` against `pytest --collect-only -q`."""

import json
import os
import shutil
import time

import pytest

MARKED = """
import pytest
@pytest.mark.slow
@pytest.mark.parametrize("x", [1, "ripe", pytest.param(3, marks=pytest.mark.rare(level=2))])
def test_press(x): pass
class TestCrate:
    def test_fill(self): pass
"""
SORTING = "def pytest_collection_modifyitems(items): items.sort(key=lambda item: 'late' in item.name)"
WIDE = "import pytest\n@pytest.fixture(scope='session', params=[1, 2])\ndef wide(): pass"


@pytest.fixture
def orchard(fruit):
    fruit.configure("markers =", "  slow", "  rare")
    fruit.write({"north/test_cider.py": MARKED, "north/deep/test_roots.py": "def test_dig(): pass"})
    return fruit


def test_one_listing_answers_every_selection_without_pytest(orchard):
    assert orchard.lists_alike().loaded_pytest

    for arguments in (
        [],
        ["-k", "RIPE or north and not fill"],
        ["-mslow", "-k=not 1", "-x"],
        ["--deselect", "north/test_cider.py::test_press[1", "--deselect=test_pear.py"],
        ["north/deep", "test_apple.py"],
        ["-k", "nothing"],
    ):
        assert not orchard.lists_alike(*arguments).loaded_pytest, arguments


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "rare(level=2)"] if pytest.version_tuple >= (8, 3) else ["-m", "rare"],
        ["north/test_cider.py::TestCrate", "test_apple.py::test_peel"],
        ["-xk", "peel"],
        ["north", "north/test_cider.py"],
        ["--ignore", "north", "--keep-duplicates", "test_apple.py", "test_apple.py"],
        ["-m", "unheard_of", "--strict-markers"],
        ["-k", "peel and"],
        ["--no-such-option"],
        ["absent.py"],
        ["--lf"],
    ],
)
@pytest.mark.sampled
def test_arguments_that_need_pytest(orchard, arguments):
    orchard.skim_list()

    first, second = orchard.lists_alike(*arguments), orchard.skim_list(*arguments)

    assert first.answer == second.answer
    assert bool(first.errors) == (first.exit_code == 4)


@pytest.mark.parametrize("first_run", [["-k", "peel", "--tb=short"], ["-n", "2"]])
def test_ordinary_run_leaves_a_listing(orchard, first_run):
    orchard.use("pytest-xdist")
    orchard.skim(*first_run)

    assert not orchard.lists_alike().loaded_pytest


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tox.ini", "[pytest]\naddopts = -m 'not slow'\ncache_dir = elsewhere"),
        ("setup.cfg", "[tool:pytest]\naddopts = -m 'not slow'\nskim_cache_dir = .elsewhere"),
        ("pyproject.toml", "[tool.pytest.ini_options]\naddopts = ['-m', 'not slow']\ncache_dir = '.c'"),
    ],
)
def test_configuration_forms(orchard, name, text):
    orchard.delete("pytest.ini")
    orchard.write({name: text})
    orchard.skim_list("-m", "slow"), orchard.skim_list("-m", "slow")

    assert not orchard.lists_alike().loaded_pytest
    orchard.write({"pytest.ini": "[pytest]\npython_functions = test_p"})
    assert len(orchard.lists_alike().ids) == 4


@pytest.mark.parametrize(
    ("change", "imported"),
    [
        ({"test_pear.py": "def test_core(): pass"}, {"test_pear.py"}),
        ({"north/deep/test_new.py": "def test_new(): pass"}, {"north/deep/test_new.py"}),
        ({"test_crates.py": "def test_stack(): pass"}, {"test_crates.py"}),
        ({"test_notes.txt": ">>> 1\n1\n"}, set()),
        ({"north/deep/conftest.py": "collect_ignore = ['test_roots.py']"}, set()),
    ],
)
@pytest.mark.sampled
def test_change_costs_only_its_files(orchard, change, imported):
    before = orchard.skim_list()
    time.sleep(0.1)  # the quickest check is only kept for files that have settled
    orchard.skim_list()
    orchard.write(change)

    after = orchard.lists_alike()

    assert (after.ids != before.ids, after.test_files) == (True, imported)
    assert not orchard.skim_list().loaded_pytest


def test_repeated_call_notices_each_kind_of_input(fruit):
    fruit.write({"data/a": "", "word": "old"})
    values = "[os.getenv('KIND', ''), open('word').read(), *os.listdir('data'), os.path.exists('flag')]"
    fruit.write(
        test_reader=f"import os, pytest\n@pytest.mark.parametrize('x', {values})\ndef test_it(x): pass"
    )

    for change in (
        lambda: fruit.write({"word": "new"}),
        lambda: fruit.delete("data/a"),
        lambda: fruit.write({"flag": ""}),
        lambda: fruit.env.update(KIND="new"),
        lambda: fruit.delete("test_pear.py"),
    ):
        fruit.skim_list()
        time.sleep(0.1)
        before = fruit.skim_list()
        assert any(fruit.cache.glob("answer-*"))
        change()
        assert fruit.lists_alike().ids != before.ids


@pytest.mark.skipif(os.name == "nt", reason="the command is a shell script")
def test_repeated_call_notices_a_commands_output(fruit):
    tools = fruit.home / "tools"
    tools.mkdir()
    (tools / "nproc").write_text(f"#!/bin/sh\ncat '{tools}/cores'")
    (tools / "nproc").chmod(0o755)
    (tools / "cores").write_text("2")
    fruit.env["PATH"] = os.pathsep.join([str(tools), os.environ["PATH"]])
    values = "range(int(subprocess.check_output(['nproc'])))"
    fruit.write(
        test_cores=f"import subprocess, pytest\n@pytest.mark.parametrize('x', {values})\ndef test_it(x): pass"
    )
    fruit.skim_list()
    time.sleep(0.1)
    before = fruit.skim_list()
    assert any(fruit.cache.glob("answer-*"))

    (tools / "cores").write_text("3")

    assert len(fruit.lists_alike().ids) == len(before.ids) + 1


def test_damaged_answer_is_not_used(fruit):
    expected = fruit.skim_list()
    time.sleep(0.1)
    fruit.skim_list()
    (answer,) = fruit.cache.glob("answer-*")
    answer.write_bytes(answer.read_bytes()[:-9])

    assert fruit.skim_list().answer == expected.answer


def test_restored_checkout_and_other_branch(orchard):
    orchard.skim_list()
    orchard.write(test_pear="def test_core(): pass")
    orchard.skim_list()
    orchard.root = shutil.copytree(orchard.root, orchard.home / "other", copy_function=shutil.copy)
    orchard.env["CI_JOB_ID"] = "2"

    assert not orchard.lists_alike().loaded_pytest
    orchard.write(test_pear="def test_slice(): pass")
    assert not orchard.lists_alike().loaded_pytest


@pytest.mark.parametrize(
    ("conftest", "spares_files"),
    [
        (SORTING, True),
        (WIDE, True),
        ("def pytest_collection_modifyitems(items): items.reverse()", True),
        (f"import pytest\n@pytest.hookimpl(trylast=True)\n{SORTING}", False),
        ("def pytest_collection_modifyitems(items):\n  for i in items: i.name += '@x'", True),
        ("def pytest_collection_modifyitems(items): del items[::3]", False),
    ],
)
@pytest.mark.sampled
def test_order_after_an_edit(project, conftest, spares_files):
    fixture = "wide" if conftest == WIDE else ""
    project.write(conftest=conftest)
    for n in range(8):
        project.write({f"test_{n}.py": f"def test_late({fixture * (n % 3 == 0)}): pass\ndef test_b(): pass"})
    project.lists_alike()
    project.write(test_4="def test_c(): pass\ndef test_late_too(): pass\ndef test_a(): pass")

    assert ("test_1.py" not in project.lists_alike().imported) == spares_files
    project.write(test_55=f"def test_late({fixture}): pass")
    project.lists_alike("-k", "late")
    project.lists_alike()


def test_a_new_file_under_a_sorting_hook_spares_most_others(project):
    tests = "def test_early(): pass\ndef test_late(): pass"
    project.write(conftest=SORTING, **{f"test_{letter}": tests for letter in "abcdefhijkl"})
    project.lists_alike()
    project.write(test_g=tests)

    assert project.lists_alike().test_files == {f"test_{letter}.py" for letter in "afghl"}


@pytest.mark.parametrize(
    ("files", "is_bounded"),
    [
        ({}, True),
        ({"conftest": SORTING}, True),
        ({"test_c": "broken("}, True),
        ({"conftest": "def pytest_collection_modifyitems(items): items.reverse()"}, False),
        ({"conftest": "def pytest_collection_modifyitems(items): del items[5:]"}, False),
    ],
)
def test_many_files_are_imported_by_one_process_after_another(project, files, is_bounded):
    tests = "def test_early(): pass\ndef test_late(): pass"
    project.write(**{f"test_{letter}": tests for letter in "abcdefghijklmn"} | files)
    seen = project.home / "reports" / "processes"
    call = "import os, sys, pytest_skim.cli as cli, pytest_skim.listing.child as child\n"
    call += f"child.MOST_FILES, os.environ['SKIM_TEST_PROBE'] = 4, {str(seen)!r}\nsys.exit(cli.main())"

    listed = project.python("-c", call, "list", "-p", "probe")

    expected = project.lists_alike()
    assert listed.exit_code == expected.exit_code
    assert [line for line in listed.output.splitlines() if "::test_" in line] == expected.ids
    loaded = [json.loads(line)["files"] for line in seen.read_text().splitlines()]
    most = max(sum(file.startswith(str(project.root / "test_")) for file in files) for files in loaded)
    assert (most < 8) == is_bounded


def test_conftest_that_selects_or_sets_the_exit_code(orchard):
    orchard.write(
        conftest="""
        def pytest_configure(config):
            config.option.markexpr = config.option.markexpr or "not slow"
        def pytest_sessionfinish(session, exitstatus):
            session.exitstatus = 0 if exitstatus == 5 else exitstatus
        """
    )
    for arguments in (["-m", "slow"], [], ["-k", "nothing"]):
        assert orchard.lists_alike(*arguments).exit_code == 0


def test_path_is_not_answered_from_a_listing_that_other_conftests_shaped(orchard):
    orchard.write(
        {
            "north/conftest.py": "def pytest_collection_modifyitems(items):\n  for i in items: i.add_marker('rare')"
        }
    )
    orchard.skim_list()

    assert orchard.lists_alike("test_apple.py", "-m", "rare").ids == []


def test_errors_go_to_standard_error(fruit):
    fruit.skim_list()
    fruit.write(test_broken="raise ValueError('\\x1b[2Jbruised')")

    listed = fruit.lists_alike()

    assert (listed.exit_code, listed.test_files) == (2, set())
    assert "bruised" in listed.errors
    assert "\x1b" not in listed.errors
    fruit.lists_alike("-x")


def test_json_follows_edits_without_pytest(fruit):
    fruit.write(
        contracts="class Contract:\n    def test_kept(self):\n        pass",
        test_apple="import pytest, contracts\n\n@pytest.mark.skip\nclass TestApple(contracts.Contract): pass",
    )
    fruit.skim_list()
    fruit.write(
        contracts="# Three\n# more\n# lines.\nclass Contract:\n    def test_kept(self):\n        return"
    )

    listed = fruit.skim_list("--json")

    assert not listed.loaded_pytest
    assert json.loads("".join(listed.ids)) == {
        "version": 1,
        "exit_code": 0,
        "errors": [],
        "tests": [
            {
                "id": "test_apple.py::TestApple::test_kept",
                "file": "contracts.py",
                "line": 5,
                "marks": ["skip"],
            },
            {"id": "test_pear.py::test_slice", "file": "test_pear.py", "line": 1, "marks": []},
        ],
    }


@pytest.mark.skipif(os.name == "nt", reason="needs a terminal")
def test_progress_bar(project):
    import pty

    project.write({f"test_{n}.py": "import time\ntime.sleep(0.2)\ndef test_it(): pass" for n in range(4)})
    screen, terminal = pty.openpty()

    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        listed = project.skim_list(stderr=stderr, env={"TERM": "xterm"})
        assert b"/4 files" in shown.read(4096)

    assert listed.ids == [f"test_{n}.py::test_it" for n in range(4)]


def test_text_file_that_gains_its_first_doctest(fruit):
    fruit.write({"test_notes.txt": "Prose."})
    fruit.skim_list()
    fruit.write({"test_notes.txt": ">>> 1\n1\n"})

    assert len(fruit.lists_alike().ids) == 3


def test_hook_that_drops_namesakes_sees_every_file(fruit):
    fruit.write(
        conftest="""
        def pytest_collection_modifyitems(items):
            seen = set()
            items[:] = [item for item in items if item.name not in seen and not seen.add(item.name)]
        """
    )
    fruit.skim_list()
    fruit.write(test_pear="def test_peel(): pass")

    assert fruit.lists_alike().ids == ["test_apple.py::test_peel"]
    assert fruit.lists_alike("test_pear.py").ids == ["test_pear.py::test_peel"]


def test_a_file_in_a_folder_that_had_none_is_found(project):
    project.write({"app/test_a.py": "def test_a(): pass", "app/locale/de/messages.po": ""})
    project.lists_alike()

    project.write({"app/locale/de/test_b.py": "def test_b(): pass"})
    assert len(project.lists_alike().ids) == 2
    project.write({"app/static/css/conftest.py": "raise RuntimeError"})
    assert project.agree("-k", "test_a").exit_code == 2


@pytest.mark.parametrize(
    ("statement", "text"),
    [
        ("items[:] = {item.name: item for item in items}.values()", "def test_peel(): pass"),
        ("items.sort(key=lambda item: item.location[1])", "def test_slice(): pass"),
    ],
)
def test_a_hook_that_compares_tests_of_different_files(fruit, statement, text):
    fruit.write(conftest=f"def pytest_collection_modifyitems(items): {statement}")
    fruit.write(test_pear="\ndef test_slice(): pass", test_fig="def test_dry(): pass")
    fruit.write(test_apple="\ndef test_peel(): pass")
    fruit.skim_list()
    fruit.write(test_pear=text)

    fruit.lists_alike()


SORT = "def pytest_collection_modifyitems(items): items.sort(key=lambda item: item.name)"


def test_under_a_sorting_hook_neighbours_are_imported_in_their_turn(project):
    project.write(conftest=SORT, **{f"test_{name}": f"def test_{name}(): pass" for name in "abcde"})
    project.write(test_f="import os\nos.environ['COLOUR'] = 'red'\ndef test_f(): pass")
    project.skim_list()
    project.write(test_b="def test_b(): pass\ndef test_bb(): pass")

    assert "test_e.py" not in project.lists_alike().test_files


def test_a_file_that_reads_the_clock_does_not_cost_the_order_of_the_others(project):
    project.write(conftest=SORT, **{f"test_{name}": f"def test_{name}(): pass" for name in "abcde"})
    project.write(test_b="import time\nNOW = time.time()\ndef test_b(): pass")
    project.skim_list()

    assert project.lists_alike().test_files == {"test_a.py", "test_b.py", "test_c.py"}


def test_a_file_that_is_stale_in_every_run_costs_its_neighbours_once(project):
    project.write(conftest=SORT, **{f"test_{name}": f"def test_{name}(): pass" for name in "abcdefgh"})
    project.write(
        stamp="import time\nNOW = time.time()",
        test_a="import stamp\ndef test_a(): pass",
        test_e="import stamp\nTHEN = stamp.NOW\ndef test_e(): pass",
        test_h="import os\nos.environ['COLOUR'] = 'red'\ndef test_h(): pass",
    )
    project.skim_list()
    project.lists_alike()

    assert {"test_c.py", "test_g.py"}.isdisjoint(project.lists_alike().test_files)


MARKS_LATE = """
import pytest
@pytest.hookimpl(trylast={})
def pytest_collection_modifyitems(items):
    for item in items: item.add_marker("anyio")
"""


@pytest.mark.parametrize(
    ("conftest", "is_spared"),
    [("", True), (MARKS_LATE.format(False), False), (MARKS_LATE.format(True), False)],
    ids=["marked as usual", "by a hook", "after selection"],
)
def test_anyio_costs_other_files_only_where_it_remakes_tests(project, conftest, is_spared):
    project.configure("addopts = -p anyio.pytest_plugin")
    project.write(
        conftest=conftest,
        test_a="def test_a(): pass",
        test_b="import pytest\n@pytest.mark.anyio\nasync def test_b(): pass\nasync def test_bare(): pass",
    )
    project.lists_alike("-k", "test_a")
    project.lists_alike()
    project.write(test_a="def test_a(): pass\ndef test_added(): pass")

    assert ("test_b.py" not in project.lists_alike().test_files) == is_spared
    project.lists_alike("-k", "bare")


def test_a_new_test_that_sorts_apart_from_its_file_spares_most_others(project):
    tests = "def test_early(): pass\ndef test_late(): pass"
    project.write(conftest=SORTING, **{f"test_{letter}": tests for letter in "abcdefghijkl"})
    project.write(**dict.fromkeys(["test_f", "test_g", "test_h"], "def test_early(): pass"))
    project.lists_alike()
    project.write(test_g=tests)

    assert project.lists_alike().test_files == {f"test_{letter}.py" for letter in "aefghil"}


def test_a_run_prepares_no_list_where_a_hook_sets_the_exit_code(fruit):
    hook = (
        "def pytest_sessionfinish(session):\n    if session.config.option.collectonly: session.exitstatus = 1"
    )
    fruit.write(conftest=hook)
    fruit.skim()

    assert fruit.lists_alike().exit_code == 1
