"""`--skim-name` with an empty cache, where the source alone decides."""

import pytest

# The test file, and the module beside it. Each project has a test with "needle" in its name.
HIDDEN = {
    "inherited": (
        "from kit import Base\nclass TestIt(Base): pass",
        "class Base:\n  def test_needle(self): pass",
    ),
    "imported": ("from kit import test_needle", "def test_needle(): pass"),
    "star with __all__": ("from kit import *", "__all__ = ['test_needle']\ndef test_needle(): pass"),
    "star with a growing __all__": (
        "from kit import *",
        "__all__ = []\ndef export(f):\n  __all__.append(f.__name__)\n  return f\n@export\ndef test_needle(): pass",
    ),
    "descriptor": (
        "import kit\nclass TestIt:\n  field = kit.Field()",
        "class Field:\n  def __set_name__(self, owner, name): setattr(owner, 'test_needle', lambda s: None)",
    ),
    "star of generated": ("from kit import *", "globals()['test_' + 'needle'] = lambda: None"),
    "lazy attribute": (
        "from kit import Case",
        "import unittest\ndef __getattr__(name):\n"
        "  if name != 'Case': raise AttributeError\n"
        "  return type('C', (unittest.TestCase,), {'test_needle': lambda s: 0})",
    ),
    "factory": (
        "import kit\ncase = kit.make()",
        "import unittest\ndef make():\n  class C(unittest.TestCase):\n    def test_needle(self): pass\n  return C",
    ),
    "element of a list": (
        "import kit\ncase = kit.CASES[0]",
        "import unittest\nclass C(unittest.TestCase):\n  def test_needle(self): pass\nCASES = [C]",
    ),
    "metaclass": (
        "import kit\nclass TestIt(metaclass=kit.Meta): pass",
        "class Meta(type):\n  def __new__(m, n, b, d):\n    d['test_needle'] = lambda s: None\n"
        "    return super().__new__(m, n, b, d)",
    ),
    "__init_subclass__": (
        "import kit\nclass TestIt(kit.Base): pass",
        "class Base:\n  def __init_subclass__(cls):\n    cls.test_needle = lambda s: None",
    ),
    "class passed to a call": (
        "import kit\nclass TestIt: pass\nkit.extend(TestIt)",
        "def extend(cls):\n  setattr(cls, 'test_needle', lambda s: None)",
    ),
    "class changed by a local helper": (
        "class TestIt: pass\ndef add(n):\n  setattr(TestIt, n, lambda s: None)\nadd('test_needle')",
        "",
    ),
    "class changed in a loop": (
        "import kit\nclass TestIt: pass\nfor cls in [TestIt]:\n  kit.extend(cls)",
        "def extend(cls):\n  setattr(cls, 'test_needle', lambda s: None)",
    ),
    "class body": ("class TestIt:\n  for n in ['needle']:\n    locals()['test_' + n] = lambda s: None", ""),
    "global statement": ("def add():\n  global test_needle\n  def test_needle(): pass\nadd()", ""),
    "by module name": (
        "import kit\nkit.add(__name__)",
        "import sys\ndef add(name):\n  setattr(sys.modules[name], 'test_needle', lambda: None)",
    ),
    "through helpers": (
        "import kit\nkit.add()",
        "import inspect\ndef caller():\n  return inspect.stack()[3].frame.f_globals\n"
        "def put(n):\n  caller()[n] = lambda: None\ndef add():\n  put('test_needle')",
    ),
    "method of an instance": (
        "import kit\nsuite = kit.Suite()\nsuite.add()",
        "import sys\nclass Suite:\n  def add(self):\n    sys._getframe(1).f_globals['test_needle'] = lambda: None",
    ),
    "flagged by a decorator": (
        "import kit\n@kit.case\ndef needle(): pass",
        "def case(f):\n  f.__test__ = True\n  return f",
    ),
    "flagged elsewhere": ("from kit import needle", "def needle(): pass\nneedle.__test__ = True"),
    "in a class name": ("import unittest\nclass Needle(unittest.TestCase):\n  def runTest(self): pass", ""),
    "under with and try": ("try:\n  with open(__file__):\n    def test_needle(): pass\nfinally: pass", ""),
}

# None of these needs an import.
PLAIN = {
    "data named like tests": "test_cases = [1, 2]\nTestData = {'a': 1}",
    "fixture named like a test": "import pytest\n@pytest.fixture\ndef test_client(): pass",
    "base without tests": "import unittest\nfrom unittest import TestCase\nclass Base(TestCase):\n  size = 1",
    "calls": "import logging, kit\nlog = logging.getLogger(__name__)\nbox = kit.Box(kit.make(3))",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass Row:\n  size: int",
    "script": "import os\nif __name__ == '__main__':\n  os.environ['A'] = 'b'\n  raise SystemExit",
    "optional import": "try:\n  import absent\nexcept ImportError:\n  absent = None",
    "switched off": "class TestClient:\n  __test__ = False\n  def test_connection(self): pass",
    "django": "from django.db import models\nfrom django.test import TestCase, override_settings\n"
    "class Order(models.Model):\n  size = models.IntegerField()\n@override_settings(A=1)\nclass Base(TestCase): pass",
}


def test_hidden_tests_are_found(project):
    for index, (test_file, kit) in enumerate(HIDDEN.values()):
        project.write({f"test_{index}.py": test_file.replace("kit", f"kit{index}"), f"kit{index}.py": kit})

    result = project.agree_by_name("needle")

    assert len(result.ran) == len(HIDDEN)


def test_hidden_tests_do_not_pass_for_no_tests(project):
    project.configure("python_files = */modules/*.py")
    for index, (test_file, kit) in enumerate(HIDDEN.values()):
        project.write(
            {f"modules/has_{index}.py": test_file.replace("kit", f"kit{index}"), f"kit{index}.py": kit}
        )

    assert len(project.agree().ran) == len(HIDDEN)


def test_plain_files_are_not_imported(project):
    project.configure("python_files = *.py")
    project.write({f"has_{name.replace(' ', '_')}_0.py": text for name, text in PLAIN.items()})
    project.write(
        kit="class Box:\n  def __init__(self, size):\n    self.size = size\ndef make(n):\n  return [n]"
    )

    result = project.skim("--skim-explain")

    assert (
        result.summary == f"skim: imported 0 of {len(PLAIN) + 1} test files ({len(PLAIN) + 1} have no test)"
    ), result.output


@pytest.mark.parametrize("patcher", ["conftest", "patches"])
@pytest.mark.parametrize("target", ["kit.Base.test_needle", "kit.test_needle"])
def test_test_added_from_outside(project, patcher, target):
    project.write(patches="", kit="class Base: pass")
    project.write({f"{patcher}.py": f"import kit\n{target} = lambda self=None: None"})
    project.write(test_it="import patches\nfrom kit import *\nclass TestIt(Base): pass")

    assert len(project.agree_by_name("needle").ran) == 1


def test_matches_names_and_not_parameters_or_marks(project):
    project.write(
        {"needle/test_folder.py": "def test_a(): pass"},
        test_needle="def test_b(): pass",
        test_class="class TestNeedle:\n  def test_c(self): pass\n  def test_not(self): pass",
        test_parameter="import pytest\n@pytest.mark.parametrize('x', ['needle'])\ndef test_d(x): pass",
    )
    expected = ["test_class.py::TestNeedle::test_c passed", "test_needle.py::test_b passed"]

    for extra in ([], ["--no-skim"], ["--lf"], []):
        assert project.pytest("--skim-name", "NEEDLE and not test_not", *extra).ran == expected


@pytest.mark.parametrize(
    "source",
    [
        "def helper():\n    return 1 +",
        "def helper():\n    nonlocal x",
        "x = " + "(" * 500 + ")" * 500,
        "x = 1" + " + 1" * 100_000,
        "# coding: nonsense\n",
        "x = 1\0",
        "#" * 3_000_000 + "\ndef test_needle(): pass",
        "import os\nos.environ['SEEN'] = '1'",
        "import setter",
    ],
    ids=[
        "body",
        "compile",
        "nested",
        "chained",
        "encoding",
        "null",
        "huge",
        "variable",
        "helper sets variable",
    ],
)
@pytest.mark.sampled
def test_doubtful_file_is_left_to_pytest(project, source):
    project.write(test_a=source, setter="import os\nos.environ.setdefault('SEEN', '1')")
    project.write(test_b="import os\ndef test_needle(): assert 'SEEN' in os.environ")

    assert project.agree_by_name("needle").summary.startswith("skim: imported 2 of 2 ")


def test_many_files_are_scanned_with_helpers(project):
    project.write({f"test_{index:03}.py": f"def test_number{index}x(): pass" for index in range(300)})
    project.write(test_299="def test_broken():\n    return 1 +")

    result = project.agree_by_name("number17x", "--continue-on-collection-errors")

    assert result.summary.startswith("skim: imported 2 of 300 ")
