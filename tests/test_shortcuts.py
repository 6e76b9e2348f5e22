"""The quicker ways through pytest's collection give pytest's own answers."""

import random

import pytest

FIXTURES = """
import pytest
@pytest.fixture(scope="session", params="ab")
def wide(request): pass
@pytest.fixture(scope="module", params="ab")
def middle(request): pass
@pytest.fixture(scope="class", params="ab")
def narrow(request): pass
@pytest.fixture(params="ab")
def own(request): pass
"""
SIGNATURES = """
import functools, unittest, pytest
from unittest import mock
@pytest.fixture(params="ab")
def one(request): return request.param
@pytest.fixture(params="cd")
def two(request): return request.param
def wrapped(function): return functools.wraps(function)(lambda *a, **k: function(*a, **k))
def test_both(one, two): pass
def test_default(one, two=1): pass
def test_keyword(one, *, two): pass
def test_keyword_default(one, *, two=1): pass
def test_positional(one=1, /, two=2): pass
@wrapped
def test_wrapped(one, two): pass
@mock.patch("os.getlogin")
def test_patched(one, two): pass
class Base:
    @pytest.fixture(autouse=True, params="xy")
    def inherited(self): pass
    @pytest.fixture(autouse=True, params="vw")
    def switched_off(self): pass
class TestMethods(Base):
    switched_off = None
    def test_method(one, two): pass
    @staticmethod
    def test_static(one, two): pass
    @classmethod
    def test_class(one, two): pass
class Case(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def prepare(self): self.ready = True
    def test_ready(self): assert self.ready
"""


def test_arguments_and_fixtures(project):
    project.write(test_it=SIGNATURES)

    result = project.agree()

    assert result.exit_code == 0
    assert len(result.ran) > 30


@pytest.mark.parametrize("seed", range(3))
def test_order_under_wide_parameters(project, seed):
    dice = random.Random(seed)
    project.write(conftest=FIXTURES)
    for file in range(6):
        lines = []
        for number in range(20):
            names = [name for name in ("wide", "middle", "narrow", "own") if dice.random() < 0.12]
            lines += [f"class Test{number}:"] * (number % 7 == 0)
            lines.append(f"    def test_{number}({', '.join(['self', *names])}): pass")
        project.write({f"test_{file}.py": "\n".join(lines)})

    assert len(project.agree().ran) > 120


def test_nothing_stays_patched(project):
    project.write(
        test_it="""
        import marshal
        from _pytest import fixtures, pathlib
        from _pytest.assertion import rewrite
        def test_it(request):
            assert "dir" not in vars(fixtures) and "gethookproxy" not in vars(request.session)
            assert rewrite.marshal is marshal
            for function in (fixtures.getfuncargnames, fixtures.reorder_items, pathlib.resolve_package_path):
                assert function.__module__.startswith("_pytest.")
        """
    )

    assert project.agree().exit_code == 0


def test_a_package_beside_a_recorded_file_takes_its_name(project):
    project.write({"pkg/__init__.py": "", "pkg/test_a.py": "def test_a(): pass"}, test_b="def test_b(): pass")
    project.skim()
    project.write({"pkg/test_a/__init__.py": ""})

    assert project.agree("-k", "test_b").exit_code == 2
