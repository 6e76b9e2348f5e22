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
