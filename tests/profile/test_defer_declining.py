"""The imports that `skim defer` leaves, and its reasons."""

import pytest

USER = "\ndef test_it():\n    x\n"
MODULE, MEMBER = "import heavy as x\n", "from heavy import x\n"


def reason(project, skim, source, **others):
    project.write(test_it=source, **others)
    (file,) = skim("defer", "--write", "--json", "test_it.py").json["files"]
    assert (project.root / "test_it.py").read_text() == source
    return file["declined"][0]["reason"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (MODULE + "Y = x.y", "at import time, on line 2"),
        (MODULE + "@x.mark\ndef f(): pass", "at import time"),
        (MODULE + "def f(y=x.y): pass", "at import time"),
        (MODULE + "class C:\n    y = x.y", "at import time"),
        (MODULE + "f = lambda: x.y", "at import time"),
        (
            MODULE + "def f(): return x\ndef g(): return f()\nY = g()",
            "used by f, which runs during collection",
        ),
        (MODULE + "def f(y: 'x.Y'): pass", "an annotation"),
        (
            "from __future__ import annotations\n" + MODULE + "def f():\n    class C:\n        y: x.Y",
            "an annotation",
        ),
        ("from heavy import test_x\ndef f(): test_x()", "a fixture or a test"),
        ("from heavy import db\ndef test_db(db): db", "a fixture or a test"),
        (MEMBER + "__all__ = ['x']", "re-exported"),
        (MODULE + "def f(m): m.patch('tests.test_it.x.y')", "patched by name"),
        (MODULE + "def f(m): m.patch(f'{__name__}.x.y')", "patched by name"),
        (MEMBER + "def f(m): m.setattr('heavy.x', 1)", "patched by name"),
        ("import effect", "for its effect"),
        ("import x.registry", "for its effect"),
        ("import x  # noqa: F401", "for its effect"),
        ("from heavy import *", "only at module level"),
        ("try:\n    import x\nexcept ImportError:\n    pass", "conditional"),
        (MODULE + "x = None", "bound again"),
        (MODULE + "def f():\n    global x\n    x = 1", "bound again"),
        (MODULE + "def f(name): globals()[name]", "looked up by name"),
        (MODULE + "import pytest\n@pytest.mark.skipif('x.old')\ndef f(): pass", "looked up by name"),
        (MODULE + "import sys\nsys.path.pop()", "line 3 changes"),
        ("import warnings\nwarnings.simplefilter('ignore')\n" + MODULE, "warning filter on line 2"),
        (MODULE + "def f(): return x, locals()", "would disturb f"),
        ("from heavy import x, y\nZ = y", "heavy.y has to stay"),
        (MEMBER + "def f(): return list['x']", "an annotation"),
        (MEMBER + "def f(request): request.module.x", "looked up by name"),
        (MODULE + "'>>> 1'", "line 2 would become the docstring"),
        (MODULE + "@patch.dict(os.environ, A='1')\ndef f(): x", "a decorator changes what an import in f"),
        (MODULE + "@freeze_time(0)\nclass C:\n    def f(self): x", "a decorator changes"),
        (MODULE + "def setup_function(): os.environ['A'] = '1'", "setup_function changes"),
        (MODULE + "def a(m): m.chdir(1)\ndef b(a): pass\ndef f(b): x", "b changes what an import in f"),
        (MODULE + "def a(m): m.chdir(1)\npytestmark = mark.usefixtures('a')", "a changes"),
        (MODULE + "def f(): x\ndef g(m):\n    m.setitem(sys.modules, 'heavy', None)\n    f()", "g changes"),
    ],
)
def test_the_file_itself_objects(project, skim, source, expected):
    assert expected in reason(project, skim, source + USER)


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("other", "from test_it import x", "other.py imports or patches it"),
        ("other", "from .test_it import *", "other.py imports or patches it"),
        ("other", "import tests.test_it as t\nt.x", "other.py imports or patches it"),
        ("other", "import test_it\npatch.object(test_it, 'x')", "other.py imports or patches it"),
        ("other", "patch('tests.test_it.x')", "other.py imports or patches it"),
        ("conftest", "def f(m): m.setattr(heavy, 'x', 1)", "a conftest patches it"),
        ("conftest", "def f(request): getattr(request.module, 'x', 1)", "looked up by name"),
        ("conftest", "@fixture(autouse=True)\ndef env(m): m.setenv('A', '1')", "env changes what an import"),
        ("heavy", "x = 0\ndef bump():\n    global y, x\n    x += 1", "a function may assign it"),
        ("heavy", "import pytest\nx = pytest.importorskip('absent')", "may skip this whole file"),
        ("heavy", "@pytest.fixture(autouse=True)\ndef x(): pass", "a fixture or a test"),
        ("heavy", "class Base(unittest.TestCase): pass\nclass x(Base): pass", "a fixture or a test"),
    ],
)
def test_another_file_objects(project, skim, name, source, expected):
    assert expected in reason(project, skim, MEMBER + USER, **{name: source})


def test_the_projects_own_test_names_count(project, skim):
    project.configure("python_functions = test x")

    assert reason(project, skim, MEMBER + USER) == "it is a fixture or a test"


def test_only_the_module_that_skips_holds_its_importer_back(project, skim):
    project.write({"gpu/utils.py": "pytest.importorskip('cuda')"})
    project.write({f"{name}/test_it.py": "from .utils import x" + USER for name in ("cpu", "gpu")})

    files = skim("defer", "--json", ".").json["files"]

    assert [file["path"] for file in files if file["moved"]] == ["cpu/test_it.py"]


def test_a_namesake_in_another_package_is_not_this_file(project, skim):
    project.write({"tests/heavy.py": "from shop.heavy import x" + USER, "shop/heavy.py": "x = 1"})

    (file,) = skim("defer", "--json", "tests/heavy.py").json["files"]

    assert (len(file["moved"]), file["declined"]) == (1, [])
