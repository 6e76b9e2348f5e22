"""A module that is no test file, and whose source shows no test gets a record, which holds only while that is so."""

import pytest

BASES = """
import unittest
class Base(unittest.TestCase):
    def helper(self): return 1
def make(cls):
    return cls
def unused():
    return 1
"""
HELPERS = "from lib import bases\n@bases.make\nclass Checks(bases.Base): pass"
ADD_TEST = "    cls.test_made = lambda self: None\n    return cls"


@pytest.fixture(autouse=True)
def every_module(project):
    project.configure("python_files = *.py", "norecursedirs = lib")


@pytest.fixture
def surveyed(fruit):
    fruit.write({"lib/__init__.py": "", "lib/bases.py": BASES}, helpers=HELPERS)
    assert "helpers.py" not in fruit.skim().imported
    return fruit


def test_it_is_not_scanned_again(surveyed):
    surveyed.write(
        {"lib/bases.py": BASES.replace("def unused():\n    return 1", "def unused():\n    return 2")}
    )
    spy = "import sys\ndef pytest_sessionfinish(): print('SCANNED', 'pytest_skim.scan.survey' in sys.modules)"
    (surveyed.home / "plugins" / "spy.py").write_text(spy)

    result = surveyed.skim("-p", "spy", "--skim-explain", "-k", "peel")

    assert "skip   helpers.py: it is no test file, and its source has no test" in result.output
    assert "SCANNED False" in result.output


@pytest.mark.parametrize("is_loaded", [False, pytest.param(True, marks=pytest.mark.thorough)])
@pytest.mark.parametrize(
    "files",
    [
        {"lib/bases.py": BASES.replace("def helper", "def test_inherited")},
        {"lib/bases.py": BASES.replace("    return cls", ADD_TEST)},
        {"lib/bases/__init__.py": BASES.replace("def helper", "def test_inherited")},
        {"lib/bases.py": BASES + "def broken(:"},
        {"lib/bases.py": BASES + "def waits():\n    await unused()"},
        {"lib/bases.py": BASES + "assert not unused()"},
        {"lib/bases.py": "import nowhere" + BASES},
        {"lib/__init__.py": "import nowhere"},
        {"helpers.py": HELPERS + "\ndef test_new(): pass"},
    ],
    ids=["method", "decorator", "shadowed", "syntax", "compiler", "assert", "missing", "package", "itself"],
)
@pytest.mark.sampled
def test_an_edit_that_changes_its_answer(fruit, files, is_loaded):
    conftest = "try: import lib.bases\nexcept Exception: pass" * is_loaded
    fruit.write({"lib/__init__.py": "", "lib/bases.py": BASES}, helpers=HELPERS, conftest=conftest)
    before = fruit.skim()
    assert "helpers.py" not in before.imported
    fruit.write(files)

    assert fruit.agree().answer != before.answer


def test_a_loaded_object_that_follows_the_environment(fruit):
    choice = """
        import os, unittest
        class Real(unittest.TestCase):
            def test_real(self): pass
        Chosen = Real if os.environ.get("REAL") else dict
        """
    fruit.write(choice=choice, conftest="import choice", helpers="from choice import Chosen")
    before = fruit.agree()

    assert fruit.agree(env={"REAL": "1"}).answer != before.answer


def test_list_sees_a_test_that_it_gains(surveyed):
    before = surveyed.lists_alike()
    surveyed.lists_alike(env={"OTHER": "1"})
    surveyed.write({"lib/bases.py": BASES.replace("def helper", "def test_inherited")})

    assert len(surveyed.lists_alike().ids) == len(before.ids) + 1
