"""`skim list --static`: arguments, output, and the cache."""

import sys

import pytest
from static_listing import exact, listed, run, sound

WITHOUT_LIBCST = "import sys; sys.modules['libcst'] = None; "


@pytest.fixture
def shop(project):
    project.write(
        {
            "tests/test_cart.py": """
                import pytest
                @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.slow)])
                def test_add(n): pass
                class TestTotal:
                    pytestmark = pytest.mark.money
                    def test_sum(self): pass
                    def test_summary(self): pass
            """,
            "tests/deep/check_tax.py": "def should_round(): pass\ndef test_rate(): pass",
            "tests/deep/test_stock.py": "def test_count(): pass",
            "tests/conftest.py": "collect_ignore_glob = ['*_draft.py']",
            "tests/test_draft.py": "def test_never(): pass",
            "build/test_built.py": "def test_never(): pass",
            "env/pyvenv.cfg": "",
            "env/test_installed.py": "def test_never(): pass",
            "test_top.py": "def test_top(): pass",
        }
    )
    return project


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "test_top.py -q tests/deep/check_tax.py",
        "tests/test_cart.py::TestTotal::test_sum tests/test_cart.py::test_add[2]",
        "tests/test_cart.py::test_absent",
        "absent.py",
        "-k deep",
        "-k project",
        "-k mark",
        "-m slow",
        "--deselect tests/test_cart.py::test_add[1] --ignore tests/deep --ignore-glob *top.py",
        "--noconftest tests",
        "--pyargs test_top -o pythonpath=.",
    ],
)
def test_arguments(shop, arguments):
    exact(shop, *arguments.split())


def test_a_wrong_expression(shop):
    result = listed(shop, "-k", "(")

    assert (result.exit_code, result.tests) == (4, [])
    assert "'-k'" in result.errors


def test_overlapping_arguments_and_another_folder(shop):
    assert sound(shop, "..", "test_stock.py", cwd="tests/deep").tests


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tox.ini", "[pytest]\npython_files = check_*.py\npython_functions = should"),
        ("setup.cfg", "[tool:pytest]\ntestpaths = tests\nnorecursedirs = deep"),
        ("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-m \"not money\" --import-mode=importlib'"),
        ("pytest.toml", "[pytest]\npython_classes = ['None']"),
    ],
)
def test_configuration_files(shop, name, text):
    shop.delete("pytest.ini")
    shop.write({name: text})

    exact(shop)


def test_options_of_absent_plugins(shop):
    shop.configure(
        "addopts = -n 4 --cov tests --reruns=2 --strict-config", "required_plugins = absent", "timeout = 5"
    )
    shop.write(conftest="def pytest_addoption(parser): parser.addoption('--data')")

    result = listed(shop, "--data", "tests/deep", "-p", "absent", "--flag", "test_top.py")

    assert (result.exit_code, result.complete, result.marked) == (0, ["test_top.py::test_top"], {})


def test_no_project_code_runs_and_no_dependency_is_needed(project):
    trap = "open('ran', 'w').close()\n"
    project.configure(
        "addopts = -p plugin -W error::plugin.Custom",
        "pythonpath = .",
        "filterwarnings = error::plugin.Custom",
    )
    project.write(
        conftest=trap,
        plugin=trap,
        test_needy=f"""
        {trap}
        import os, absent, pytest
        from absent.testing import TestCase
        list(map(os.mkdir, ["ran"])), sorted(["ran"], key=os.mkdir), list(map(exec, [{trap!r}][:0]))
        @pytest.mark.parametrize("n", [1])
        def test_plain(n): pass
        def test_served(absent_client): pass
        class Views(TestCase):
            def test_home(self): pass
        """,
    )

    result = listed(project, env={"PYTEST_PLUGINS": "plugin"})

    assert not (project.root / "ran").exists()
    assert result.complete == ["test_needy.py::test_plain[1]"]
    assert "absent_client" in result.marked["test_needy.py::test_served"]
    assert "absent.testing cannot be found" in result.marked["test_needy.py::Views::test_home"]


def test_output(project):
    project.write(
        base="import pytest\nclass Base:\n    @pytest.mark.b\n    @pytest.mark.a\n    def test_it(self): pass",
        test_out="from base import Base\nclass TestIt(Base): pass\ndef test_open(db): pass",
    )
    reason = "the fixture db cannot be found"

    assert run(project).stdout.splitlines() == [
        "test_out.py::TestIt::test_it",
        f"test_out.py::test_open  # may be incomplete: {reason}",
    ]
    assert listed(project).tests == [
        {"id": "test_out.py::TestIt::test_it", "file": "base.py", "line": 3, "marks": ["a", "b"], "complete": True, "reason": None},
        {"id": "test_out.py::test_open", "file": "test_out.py", "line": 3, "marks": [], "complete": False, "reason": reason},
    ]  # fmt: skip


@pytest.mark.parametrize("text", [b"def test_it():\n    x = = 1\n", b"return\n", b"\xff\xfe\0"])
def test_a_syntax_error_is_reported_beside_the_other_tests(fruit, text):
    fruit.write(test_broken=text)

    result = listed(fruit)

    assert (result.exit_code, len(result.complete), list(result.marked)) == (2, 2, ["test_broken.py"])
    assert result.errors.startswith("skim: test_broken.py: ")


def test_newer_syntax(project):
    project.write(
        test_new="""\
        import pytest
        type Pair[T = int] = tuple[
            T, T]
        lazy import json
        @pytest.mark.parametrize("n", [1])
        def test_generic[T](n):
            try: print(t"é{n}", f"{"n"}", [*row for row in n])
            except KeyError, OSError: pass
        def test_last(): pass
        """
    )

    result, without = listed(project), listed(project, prelude=WITHOUT_LIBCST)

    assert [(test["id"], test["line"], test["complete"]) for test in result.tests] == [
        ("test_new.py::test_generic[1]", 5, True),
        ("test_new.py::test_last", 9, True),
    ]
    if sys.version_info >= (3, 15):  # it reads all of this itself
        assert without.tests == result.tests
    else:
        assert "pytest-skim[profile]" in without.marked["test_new.py"]


def test_the_cache_follows_every_edit(project):
    test = "import pytest\nfrom rows import ROWS\n@pytest.mark.parametrize('n', ROWS)\ndef test_it(n, tmp_path): pass"
    project.configure("pythonpath = lib")
    project.write({"lib/rows.py": "ROWS = (1,)", "tests/test_it.py": test})
    edits = [
        ({}, "test_it[1]"),
        ({}, "test_it[1]"),
        ({"lib/rows.py": "ROWS = (2,)"}, "test_it[2]"),
        ({"tests/rows.py": "ROWS = (3,)"}, "test_it[3]"),
        ({"conftest.py": "import pytest\n@pytest.fixture(params='a')\ndef tmp_path(): pass"}, "test_it[a-3]"),
        ({"tests/test_it.py": test.replace("test_it", "test_is")}, "test_is[a-3]"),
    ]

    for files, name in edits:
        project.write(files)
        assert listed(project).complete == [f"tests/test_it.py::{name}"]


def test_a_second_listing_reads_no_source(fruit):
    first = listed(fruit)

    assert (
        listed(fruit, prelude="import sys; sys.modules['pytest_skim.listing.static.reader'] = None; ")
        == first
    )
