"""Language features that not every supported Python has."""

import sys

import pytest

since_3_14 = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
since_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")

CASE = "import unittest\nclass Checks(unittest.TestCase):\n    def test_new(self): pass"
READER = "import pytest\n{}\n@pytest.mark.parametrize('x', {})\ndef test_it(x): pass"


def finds_new(project):
    return project.agree("-k", "new").ran != []


@since_3_15
@pytest.mark.parametrize(
    "files",
    [
        {"test_it": "lazy from base import Checks"},
        {"test_it": "__lazy_modules__ = ['base']\nfrom base import Checks"},
        {"test_it": "from shared import Checks", "conftest": "import shared"},
        {"test_it": "from shared import *", "conftest": "import shared"},
    ],
    ids=["keyword", "list", "handed on", "star"],
)
def test_lazily_imported_test_case(fruit, files):
    fruit.write(base=CASE, shared="lazy from base import Checks", **files)

    assert fruit.agree_by_name("new").ran == ["test_it.py::Checks::test_new passed"]


@since_3_15
@pytest.mark.parametrize("before", [None, "", "1 / 0\n" + CASE], ids=["no module", "no name", "error"])
def test_lazy_import_that_failed_unnoticed(fruit, before):
    fruit.write(test_it="lazy from base import Checks\ndef test_old(): pass")
    if before is not None:
        fruit.write(base=before)
    assert fruit.skim().exit_code == 0

    fruit.write(base=CASE)

    assert finds_new(fruit)


@since_3_15
@pytest.mark.parametrize(
    ("library", "expression"),
    [
        ("lazy from kinds import KINDS", "library.KINDS"),
        ("lazy import kinds\ndef get(): return kinds.KINDS", "library.get()"),
        ("__lazy_modules__ = ['kinds']\nimport kinds", "library.kinds.KINDS"),
    ],
)
def test_lazy_import_that_an_earlier_file_resolved(fruit, library, expression):
    reader = READER.format("import library", expression)
    fruit.write(kinds="KINDS = ['old']", library=library, test_first=reader, test_second=reader)
    fruit.skim()
    assert fruit.agree("-k", "peel").imported == {"test_apple.py"}

    fruit.write(kinds="KINDS = ['new']")

    assert len(fruit.agree("-k", "second and new").ran) == 1


@since_3_15
def test_plugin_that_imports_its_fixtures_lazily(fruit):
    fixture = "import pytest\n@pytest.fixture(autouse=True, params=['new'])\ndef kind(): pass"
    fruit.write(fixtures=fixture, extra="lazy from fixtures import kind\ndef pytest_report_header(): pass")
    fruit.skim()

    assert fruit.agree("-p", "extra", "-k", "new").ran != []


@since_3_15
def test_project_that_makes_every_import_lazy(fruit):
    fruit.write(
        conftest="import sys\nsys.set_lazy_imports('all')", base=CASE, test_it="from base import Checks"
    )
    assert fruit.agree().exit_code == 0

    assert finds_new(fruit)


@since_3_14
@pytest.mark.parametrize(
    ("library", "expression"),
    [
        ("def f(a: kinds()): pass", "library.f.__annotations__['a']"),
        ("class Box:\n    a: kinds()", "library.Box.__annotations__['a']"),
        ("a: kinds()", "library.__annotations__['a']"),
        ("def get(): return t'{kinds()}'.values[0]", "library.get()"),
    ],
)
def test_code_in_annotations_and_templates(fruit, library, expression):
    library = "def kinds():\n    return ['old']\n" + library
    fruit.write(library=library, test_it=READER.format("import library", expression))
    fruit.skim()
    assert fruit.agree("-k", "peel").imported == {"test_apple.py"}

    fruit.write(library=library.replace("old", "new"))

    assert finds_new(fruit)


@pytest.mark.parametrize(
    "definition",
    [
        "def get(): return [f'''{library.KINDS}''']",
        "def get(): return [f'{[*library.KINDS]}']",
        pytest.param("def get(): return t'{ library.KINDS }'.values[0]", marks=since_3_14),
    ],
)
def test_own_function_reaches_the_library_through_a_string(fruit, definition):
    fruit.write(library="KINDS = ['old']", test_it=READER.format(f"import library\n{definition}", "get()"))
    fruit.skim()

    fruit.write(library="KINDS = ['new']")

    assert finds_new(fruit)


@since_3_15
@pytest.mark.parametrize("expression", ["[*k for k in library.KINDS]", "{**k for k in library.KINDS}"])
def test_unpacking_in_a_comprehension(fruit, expression):
    fruit.write(library="KINDS = [{'old': 1}]", test_it=READER.format("import library", expression))
    fruit.skim()

    fruit.write(library="KINDS = [{'old': 1, 'new': 2}]")

    assert finds_new(fruit)
