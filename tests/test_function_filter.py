"""In an imported file, functions without a selected test are not made into tests."""

import pytest

MIXED = """
import unittest, pytest
def named(value):
    print("NAMED", value)
    return value
@pytest.mark.parametrize("x", ["red", "green"], ids=named)
def test_colour(x): pass
@pytest.mark.parametrize("x", ["small", "large"], ids=named)
def test_size(x): pass
class TestOuter:
    def test_first(self): pass
    class TestInner:
        @pytest.mark.parametrize("x", ["red"])
        def test_second(self, x): pass
class Case(unittest.TestCase):
    def test_third(self): pass
    def test_fourth(self): pass
"""


@pytest.mark.parametrize("word", ["red", "Inner or third", "not size"])
def test_same_tests_and_counts(project, word):
    project.write(test_it=MIXED)
    project.skim()

    expected, result = project.plain("-s", "-k", word), project.skim("-s", "-k", word)

    assert (result.answer, result.counts) == (expected.answer, expected.counts)
    assert "NAMED small" in expected.output
    assert "NAMED small" not in result.output
    assert not result.restarted
    assert len(project.agree("-k", "size").ran) == 2


@pytest.mark.parametrize(
    "source",
    [
        """
        @pytest.fixture(scope="module", params="ab")
        def wide(request): pass
        def test_first(wide): pass
        def test_plain_kept(): pass
        def test_last_kept(wide): pass
        """,
        """
        left = iter(range(4))
        @pytest.mark.parametrize("x", itertools.islice(left, 2), ids="ab")
        def test_first(x): pass
        @pytest.mark.parametrize("x", itertools.islice(left, 2), ids="ab")
        def test_kept(x): assert x > 1
        """,
    ],
    ids=["order", "iterator"],
)
def test_functions_that_affect_each_other(project, source):
    project.write(test_it="\n        import itertools, pytest" + source)
    project.skim()

    assert not project.agree("-k", "kept").restarted


def test_ids_that_count_the_functions_before_them(project):
    project.write(
        test_it="""
        import itertools, pytest
        serial = itertools.count()
        def numbered(value): return str(next(serial))
        @pytest.mark.parametrize("x", [None], ids=numbered)
        def test_first(x): pass
        @pytest.mark.parametrize("x", [None], ids=numbered)
        def test_kept(x): pass
        """
    )
    project.skim()

    assert project.agree("-k", "kept").restarted
    assert not project.agree("-k", "kept").restarted


def test_a_later_conftest_that_puts_tests_back(project):
    project.write({"a/test_it.py": "def test_setup(): pass\ndef test_kept(): pass", "b/test_b.py": ""})
    project.skim()
    hook = """
        import pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_collection_modifyitems(items):
            everything = list(items)
            yield
            items[:] = everything
        """
    project.write({"b/conftest.py": hook})

    assert len(project.agree("-k", "kept").ran) == 2
    assert not project.agree("-k", "kept").restarted


def test_under_xdist(project):
    project.use("pytest-xdist")
    project.write(test_it=MIXED)
    project.skim()

    assert len(project.agree("-n", "2", "-k", "red").ran) == 2


def test_a_file_that_is_imported_for_its_effect(project):
    project.write(
        test_first=MIXED + "import os\nos.environ['FLAVOUR'] = 'mint'",
        test_second="""
        import os, pytest
        @pytest.mark.parametrize("x", [os.environ.get("FLAVOUR")])
        def test_taste(x): pass
        """,
    )
    project.skim()

    expected, result = project.plain("-s", "-k", "mint"), project.skim("-s", "-k", "mint")

    assert (result.answer, result.counts) == (expected.answer, expected.counts)
    assert result.ran == ["test_second.py::test_taste[mint] passed"]


@pytest.mark.parametrize(
    "effect", ["os.environ['FLAVOUR'] = 'mint'", "sys.path.append('mint')", "open('made', 'w').close()"]
)
def test_an_effect_of_parametrizing(project, effect):
    project.write(
        test_first=f"""
        import os, sys, pytest
        def named(value):
            {effect}
        @pytest.mark.parametrize("x", [1], ids=named)
        def test_first(x): pass
        """,
        test_second="""
        import os, sys
        was_made = os.path.exists("made")
        def test_taste():
            assert "FLAVOUR" in os.environ or "mint" in sys.path or was_made
            if was_made: os.remove("made")
        """,
    )
    project.skim()

    assert project.agree("-k", "taste").exit_code == 0


@pytest.mark.parametrize("home", ["conftest", "test_it"])
def test_values_that_a_hook_draws_for_each_function(project, home):
    hook = "import itertools\nserial = itertools.count()\ndef pytest_generate_tests(metafunc): metafunc.parametrize('x', [[next(serial)]])\n"
    files = {"conftest": "", "test_it": "def test_first(x): pass\ndef test_kept(x): assert x == [1]\n"}
    project.write(**files | {home: files[home] + hook})
    project.skim()

    assert project.agree("-k", "kept").exit_code == 0


@pytest.mark.parametrize(
    "hook",
    [
        "def pytest_itemcollected(item): SEEN.append(item)",
        "def pytest_collection_modifyitems(items): SEEN.extend(items)",
        "def pytest_collectreport(report): SEEN.extend(n for n in report.result if '::' in n.nodeid)",
    ],
)
def test_a_hook_sees_every_test_of_an_imported_file(project, hook):
    finish = "def pytest_sessionfinish(): print('SEEN', [item.name for item in SEEN])"
    project.write(conftest=f"SEEN = []\n{hook}\n{finish}", test_it="def test_one(): 0\ndef test_two(): 0")
    project.skim()

    assert "SEEN ['test_one', 'test_two']" in project.agree("-k", "one").output
