"""Which edits to the code under test a record outlives."""

import shutil

import pytest

LIBRARY = '''
"""Fruit."""
KINDS = ["old"]
def kinds():
    """About old."""
    return ["old"]
def unused(first):
    """About old."""
    return "old"
class Press:
    def run(self, speed=1):
        return speed
'''
READER = "import inspect, pytest, library\n@pytest.mark.parametrize('x', {})\ndef test_it(x): pass"
NEW_FUNCTION = ("class Press", "def new(): pass\nclass Press")


@pytest.fixture
def edited(fruit):
    """Records a file that takes its parameters from the library, and then edits the library."""

    def edit(expression, old, new):
        fruit.write(library=LIBRARY, conftest="import library", test_reader=READER.format(expression))
        fruit.write(test_pear="import library\ndef test_slice(): assert library.kinds()")
        assert fruit.skim().exit_code == 0
        assert old in LIBRARY
        fruit.write(library=LIBRARY.replace(old, new, 1))
        return fruit

    return edit


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('return "old"', 'print()\n    return "new"'),
        ("KINDS =", "# A comment.\n\nKINDS  ="),
        ('first):\n    """About old', 'first):\n    """About new'),
    ],
)
def test_edit_that_collection_cannot_see_voids_nothing(edited, old, new):
    assert edited("library.kinds()", old, new).agree("-k", "peel").test_files == {"test_apple.py"}


@pytest.mark.parametrize(
    ("expression", "old", "new"),
    [
        ("library.KINDS", '["old"]', '["new"]'),
        ("library.kinds()", 'return ["old"]', 'return ["new"]'),
        ("dir(library)", *NEW_FUNCTION),
        ("dir(library.Press)", "    def run", "    def new(self): pass\n    def run"),
        ("list(inspect.signature(library.Press.run).parameters)", "speed=1", "speed=1, new=2"),
        ("['new' * inspect.isgeneratorfunction(library.unused)]", 'return "old"', 'yield "old"'),
        ("library.kinds.__doc__.split()", "About old", "About new"),
        ("inspect.getdoc(library.kinds).split()", "About old", "About new"),
        ("inspect.getsource(library.unused).split()", 'return "old"', 'return "new"'),
    ],
)
def test_edit_that_reaches_parameters_imports_only_their_file(edited, expression, old, new):
    result = edited(expression, old, new).agree("-k", "new")

    assert result.ran
    assert "test_pear.py" not in result.imported


@pytest.mark.parametrize("docstring", ["", '"""For each kind."""'])
def test_edit_to_the_decorator_of_a_first_statement(fruit, docstring):
    helper = f"""
import pytest
def each_kind(test):
    {docstring}
    @pytest.mark.parametrize("x", ["old"])
    def wrapper(x): pass
    return wrapper
"""
    fruit.write(testing=helper, test_reader="import testing\n@testing.each_kind\ndef test_it(x): pass")
    fruit.skim()
    fruit.write(testing=helper.replace("old", "new"))

    assert fruit.agree("-k", "new").ran


def test_helper_that_is_loaded_under_two_names(project):
    project.write({"checks/testing.py": "def kinds(): return ['old']"})
    project.write(conftest="import os, sys\nsys.path[:0] = [os.getcwd() + '/checks/../checks']")
    project.write(test_one="import pytest, testing" + USE.format("testing.kinds()"))
    project.write(test_two="import checks.testing\ndef test_it(): pass")
    project.skim()
    project.write({"checks/testing.py": "def kinds(): return ['new']"})

    assert project.agree("-k", "new").ran


def test_file_read_through_a_cache_around_the_standard_library(project):
    reader = "import pytest, testing" + USE.format("[testing.read(testing.KINDS)]")
    project.write({"kinds.txt": "old"}, test_one=reader, test_two=reader)
    project.write(
        testing="import functools, pathlib\nread = functools.cache(pathlib.Path.read_text)\n"
        "KINDS = pathlib.Path('kinds.txt')"
    )
    project.skim()
    project.write({"kinds.txt": "new"})

    assert project.agree("-k", "new and two").ran


def test_docstrings_count_under_doctests(fruit):
    fruit.write(library=LIBRARY)
    fruit.skim("--doctest-modules")
    fruit.write(library=LIBRARY.replace("About old.", ">>> 1\n    1\n    ", 1))

    assert fruit.agree("--doctest-modules", "-k", "kinds").ran


@pytest.mark.parametrize(
    "source",
    [
        "N = []\ndef fill():\n  global N\n  N = library.KINDS\nfill()\n@pytest.mark.parametrize('x', N)\ndef test_it(x): pass",
        "N = ()\ndef fill():\n  global N\n  N = library.KINDS\nfill()\n@pytest.mark.parametrize('x', N)\ndef test_it(x): pass",
        "if 'new' in library.KINDS:\n  def test_new(): pass",
        "@pytest.fixture(params=library.KINDS)\ndef kind(): pass\ndef test_it(kind): pass",
        "for kind in library.KINDS: globals()['test_' + kind] = lambda: None",
        "@pytest.mark.parametrize('x', [1], ids=lambda x: library.KINDS[0])\ndef test_it(x): pass",
        "@getattr(pytest.mark, library.KINDS[0])\ndef test_it(): pass",
    ],
)
def test_value_that_shapes_a_file(fruit, source):
    fruit.write(library=LIBRARY, test_reader=f"import pytest, library\n{source}")
    fruit.skim()
    fruit.write(library=LIBRARY.replace('["old"]', '["new"]', 1))

    assert fruit.agree("-k", "new").ran


def test_error_under_exitfirst_stops_before_the_skipped_files(edited):
    project = edited("library.KINDS", "KINDS", "SORTS")
    project.write(test_zest="def test_grate(): pass")
    project.skim()

    assert project.agree("-x", "-k", "peel").exit_code == 1


def test_command_line_counts_only_as_far_as_collection_looks(fruit):
    fruit.write(
        library="import sys\ndef main(): return '--', '-v', sys.argv",
        script="import sys\nif __name__ == '__main__':\n  print('-v' in sys.argv)",
        test_reader="import sys, library, script\nif '--tb=no' in sys.argv:\n  def test_new(): pass",
    )
    fruit.skim()

    assert fruit.agree("-v", "-k", "peel").imported == {"test_apple.py"}
    assert fruit.agree("--tb=no", "-k", "new").ran


def test_hook_that_rejects_namesakes_sees_the_unselected_ones(fruit):
    fruit.write(
        test_zest="def test_slice(): pass",
        conftest="""
        import pytest
        def pytest_collection_modifyitems(config, items):
            names = [item.name for item in items]
            if len(set(names)) < len(names) and config.option.verbose:
                raise pytest.UsageError("two tests share a name")
        """,
    )
    fruit.skim()

    fruit.skim("-k", "peel")

    assert fruit.agree("-v", "-k", "peel").exit_code == 4


def test_hypothesis_reading_every_module_voids_nothing(fruit, edited):
    fruit.use("hypothesis")
    fruit.write(
        test_zest="from hypothesis import given, strategies\n@given(strategies.none())\ndef test_grate(x): pass"
    )
    edited("library.kinds()", 'return "old"', 'return "new"')

    assert fruit.agree("-k", "peel").test_files == {"test_apple.py"}


def test_both_branches_keep_their_records(edited):
    project = edited("library.KINDS", '["old"]', '["new"]')
    project.skim("-k", "peel")

    for text in (LIBRARY, LIBRARY.replace('["old"]', '["new"]', 1)):
        project.write(library=text)
        assert project.agree("-k", "peel").test_files == {"test_apple.py"}


def test_parameters_from_pydantic_settings(fruit):
    fruit.write(
        settings="""
        from pydantic_settings import BaseSettings, SettingsConfigDict
        class Settings(BaseSettings):
            model_config = SettingsConfigDict(env_prefix="SHOP_", env_file=".env")
            region: str = "old"
        """,
        test_reader="import pytest, settings\n@pytest.mark.parametrize('x', [settings.Settings().region])\ndef test_it(x): pass",
    )
    fruit.skim()
    assert fruit.agree("-k", "peel").imported == {"test_apple.py"}

    assert fruit.agree("-k", "new", env={"shop_region": "new"}).ran
    fruit.write({".env": "SHOP_REGION=fresh"})
    assert fruit.agree("-k", "fresh").ran


def test_reinstalled_package_with_the_same_version(fruit):
    site = fruit.home / "site-packages"

    def install(word):
        shutil.rmtree(site, ignore_errors=True)
        (site / "shelf-1.0.dist-info").mkdir(parents=True)
        (site / "shelf.py").write_text(f"KINDS = ['{word}']")
        (site / "shelf-1.0.dist-info" / "METADATA").write_text("Name: shelf\nVersion: 1.0\n")
        (site / "shelf-1.0.dist-info" / "RECORD").write_text(f"shelf.py,sha256={word},15\n")

    fruit.env["PYTHONPATH"] = str(site)
    fruit.write(test_reader=READER.replace("library", "shelf").format("shelf.KINDS"))
    install("old")
    fruit.skim()
    install("old")
    assert not fruit.lists_alike().loaded_pytest

    install("new")

    assert fruit.lists_alike("-k", "new").ids


USE = "\n@pytest.mark.parametrize('x', {})\ndef test_it(x): pass"
FROM_HOOK = (
    "\ndef pytest_generate_tests(metafunc):\n  if 'x' in metafunc.fixturenames: metafunc.parametrize('x', {})"
)
TWO_FIXTURES = (
    "@pytest.fixture(params=['old'])\ndef old(): pass\n@pytest.fixture(params=['new'])\ndef new(): pass"
)
# Ways for a value of the code under test to reach a test unseen.
INDIRECT = {
    "class registry": {
        "base": "class Codec:\n  known = []\n  def __init_subclass__(cls): Codec.known += cls.kinds",
        "impl": "import base, library\nclass Own(base.Codec): kinds = library.KINDS",
        "test_reader": "import impl\nfrom base import Codec" + USE.format("Codec.known"),
    },
    "standard registry": {
        "impl": "import csv, library\ncsv.register_dialect(library.KINDS[0])",
        "test_reader": "import csv, impl" + USE.format("csv.list_dialects()"),
    },
    "importorskip": {"test_reader": "lib = pytest.importorskip('library')" + USE.format("lib.KINDS")},
    "class body": {
        "test_reader": "class TestA:\n  cases = library.KINDS\n  @pytest.mark.parametrize('x', cases)\n  def test_it(self, x): pass"
    },
    "walrus": {"test_reader": "if (kinds := library.KINDS): pass" + USE.format("kinds")},
    "nested container": {
        "test_reader": "CASES = {'a': []}\nfor k in library.KINDS: CASES['a'].append(k)"
        + USE.format("CASES['a']")
    },
    "helper's default": {
        "test_reader": "CASES = []\ndef add(n, into=CASES): into.extend(n)\nadd(library.KINDS)"
        + USE.format("CASES")
    },
    "pytestmark": {
        "test_reader": "pytestmark = []\nif 'new' in library.KINDS: pytestmark.append(pytest.mark.new)\ndef test_it(): pass"
    },
    "chosen base": {
        "test_reader": "class A:\n  def test_new(self): pass\nBase = A if 'new' in library.KINDS else object\nclass TestIt(Base):\n  def test_it(self): pass"
    },
    "option's default": {
        "conftest": "def pytest_addoption(parser): parser.addoption('--kinds', default=library.KINDS)"
        + FROM_HOOK.format("metafunc.config.getoption('kinds')"),
        "test_reader": "def test_it(x): pass",
    },
    "attribute of config": {
        "conftest": "def pytest_configure(config):\n  kinds = library.KINDS\n  config.kinds = kinds"
        + FROM_HOOK.format("metafunc.config.kinds"),
        "test_reader": "def test_it(x): pass",
    },
    "attribute of pytest": {
        "conftest": "def pytest_configure(): pytest.kinds = library.KINDS",
        "test_reader": USE.format("pytest.kinds"),
    },
    "environment variable": {
        "conftest": "import os\nos.environ.setdefault('KINDS', ','.join(library.KINDS))",
        "test_reader": "import os" + USE.format("os.environ['KINDS'].split(',')"),
    },
    "attribute of a helper": {
        "testing": "KINDS = ()",
        "conftest": "import testing\ndef pytest_configure(): testing.KINDS = library.KINDS",
        "test_reader": "from testing import KINDS" + USE.format("KINDS"),
    },
    "attribute of a helper's class": {
        "testing": "class Settings:\n  kinds = ()",
        "conftest": "import testing\nsetattr(testing.Settings, 'kinds', library.KINDS)",
        "test_reader": "import testing" + USE.format("testing.Settings.kinds"),
    },
    "attribute of sys": {
        "conftest": "import sys\nsys.kinds = library.KINDS",
        "test_reader": "import sys" + USE.format("sys.kinds"),
    },
    "container in a helper's class": {
        "testing": "class Registry:\n  kinds = []\ndef kinds(registry=Registry): return registry.kinds",
        "conftest": "import testing\ntesting.Registry.kinds.extend(library.KINDS)",
        "test_reader": "from testing import kinds" + USE.format("kinds()"),
    },
    "attribute that a method reads": {
        "testing": "class Settings:\n  def get(self): return self.kinds",
        "conftest": "import testing\ntesting.Settings.kinds = library.KINDS",
        "test_reader": "from testing import Settings" + USE.format("Settings().get()"),
    },
    "attribute with a computed name": {
        "testing": "class Settings:\n  kinds = ()",
        "conftest": "import testing\nfor name in ['kinds']: setattr(testing.Settings, name, library.KINDS)",
        "test_reader": "from testing import Settings" + USE.format("Settings.kinds"),
    },
    "attribute that getattr reads": {
        "conftest": "import sys\nsys.kinds = library.KINDS",
        "test_reader": "import sys" + USE.format("getattr(sys, 'kinds', ())"),
    },
    "attribute that a constructor sets": {
        "testing": "KINDS = ()",
        "conftest": "import testing\nclass Setup:\n  def __init__(self): testing.KINDS = library.KINDS\nSetup()",
        "test_reader": "import testing" + USE.format("testing.KINDS"),
    },
    "constant that is assigned on a condition": {
        "conftest": "import sys\nif 'new' in library.KINDS: sys.kind = 'new'",
        "test_reader": "import sys" + USE.format("[getattr(sys, 'kind', '')]"),
    },
    "builtin": {
        "conftest": "import builtins\nbuiltins.kinds = library.KINDS",
        "test_reader": USE.format("kinds"),
    },
    "environment under another name": {
        "conftest": "import os\nos.environ['KIND'] = library.KINDS[0]",
        "test_reader": "from os import environ as env" + USE.format("[env['KIND']]"),
    },
    "expanded variable": {
        "conftest": "import os\nos.environ['KIND'] = library.KINDS[0]",
        "test_reader": "import os" + USE.format("[os.path.expandvars('$KIND')]"),
    },
    "hook that calls a helper": {
        "testing": "def expand(metafunc): metafunc.parametrize('x', metafunc.module.CASES)",
        "conftest": "import testing\ndef pytest_generate_tests(metafunc): testing.expand(metafunc)",
        "test_reader": "CASES = library.KINDS\ndef test_it(x): pass",
    },
    "hook that calls its own method": {
        "conftest": "class Plugin:\n  def kinds(self): return library.KINDS\n"
        "  def pytest_generate_tests(self, metafunc): metafunc.parametrize('x', self.kinds())\n"
        "def pytest_configure(config): config.pluginmanager.register(Plugin())",
        "test_reader": "def test_it(x): pass",
    },
    "hook that uses getattr": {
        "conftest": FROM_HOOK.format("getattr(metafunc, 'module').CASES"),
        "test_reader": "CASES = library.KINDS\ndef test_it(x): pass",
    },
    "fixture that a conftest chooses": {
        "testing": TWO_FIXTURES,
        "conftest": "import testing\nx = testing.new if 'new' in library.KINDS else testing.old",
        "test_reader": "def test_it(x): pass",
    },
    "fixture that is imported on a condition": {
        "testing": "@pytest.fixture(params=['new'], autouse=True)\ndef x(): pass",
        "test_reader": "if 'new' in library.KINDS:\n  from testing import x\ndef test_it(): pass",
    },
    "fixture whose import fails": {
        "testing": "library.KINDS.index('new')\n@pytest.fixture(params=['new'], autouse=True)\ndef x(): pass",
        "conftest": "try:\n  from testing import x\nexcept ValueError:\n  pass",
        "test_reader": "def test_it(): pass",
    },
    "helper's autouse fixture": {
        "testing": "@pytest.fixture(params=['new'], autouse='new' in library.KINDS)\ndef x(): pass",
        "conftest": "from testing import *",
        "test_reader": "def test_it(): pass",
    },
    "own fixture decorator": {
        "conftest": "def each_fixture(values): return pytest.fixture(params=values)\n"
        "@each_fixture(library.KINDS)\ndef x(): pass",
        "test_reader": "def test_it(x): pass",
    },
    "imported pytestmark": {
        "testing": "pytestmark = getattr(pytest.mark, library.KINDS[0])",
        "test_reader": "from testing import pytestmark\ndef test_it(): pass",
    },
    "test class that a helper chooses": {
        "contracts": "class A:\n  def test_old(self): pass\nclass B:\n  def test_new(self): pass",
        "testing": "import contracts\nTestIt = contracts.B if 'new' in library.KINDS else contracts.A",
        "test_reader": "from testing import TestIt",
    },
    "helper's __all__": {
        "testing": "__all__ = ['test_old']\nif 'new' in library.KINDS: __all__.append('test_new')\n"
        "def test_old(): pass\ndef test_new(): pass",
        "test_reader": "from testing import *",
    },
    "decorator that reads its class": {
        "testing": "def tagged(cls): return getattr(pytest.mark, cls.kinds[0])(cls)",
        "test_reader": "import testing\n@testing.tagged\nclass TestIt:\n  kinds = library.KINDS\n  def test_it(self): pass",
    },
    "else of a script's block": {
        "test_reader": "N = ['old']\nif __name__ == '__main__': pass\nelse: N = library.KINDS"
        + USE.format("N")
    },
    "fromlist": {
        "test_early": "import shop.stock\ndef test_it(): pass",
        "shop/__init__": "",
        "shop/stock": "KINDS = library.KINDS",
        "test_reader": USE.format("__import__('shop', fromlist=['stock']).stock.KINDS"),
    },
    "version": {
        "test_reader": "def test_it(): pass\nif library.__version__ == 'new':\n  def test_new(): pass"
    },
}


@pytest.mark.parametrize("way", INDIRECT)
@pytest.mark.sampled
def test_value_that_comes_by_a_detour(project, way):
    text = "__version__ = '{0}'" if way == "version" else "KINDS = ['{0}']"
    project.write(library=text.format("old"))
    for name, source in INDIRECT[way].items():
        project.write({f"{name}.py": f"import pytest{', library' * ('library' in source)}\n{source}"})
    assert project.skim().exit_code == 0
    project.write(library=text.format("new"))

    assert project.agree("-k", "new").ran


OBJECTS = """
import enum
from os import sep
__all__ = ["Press"]
class Press:
    def run(self, speed=1): pass
class Ripe(enum.Enum):
    YES = 1
class Shade(enum.Enum):
    RED = 1
    def __str__(self): return getattr(self, "label", str)()
def press(): pass
def make(kind=Press): return kind()
def named(function): return function
@named
def squeeze(): pass
DEFAULT = Press
def default(): return DEFAULT()
HANDLERS = {}
def register(cls): HANDLERS[cls.__name__.lower()] = cls
def handler(name): return HANDLERS.get(name, Press())
def latest(): return Press.__subclasses__()[-1] if Press.__subclasses__() else Press
"""
HARMLESS_CELLS = "[library.Press, library.press, library.Ripe.YES, 'plain']"


def test_objects_as_parameters_outlast_new_names(fruit):
    fruit.write(library=OBJECTS, conftest="import library", test_named=READER.format(HARMLESS_CELLS))
    fruit.write(test_made=READER.format("[library.make(), library.default()]"))
    fruit.skim()
    edited = OBJECTS.replace("import sep", "import sep, linesep").replace('["Press"]', '["Press", "Jar"]')
    edited = edited.replace("speed=1", "speed=1, *, oil=None")
    fruit.write(
        library=edited + "import json\nLIMIT = 3\nclass Jar(Press):\n    size = 1\n@named\ndef fill(): pass"
    )

    assert fruit.agree("-k", "peel").test_files == {"test_apple.py"}


@pytest.mark.parametrize(
    ("cells", "old", "new"),
    [
        ("[library.latest()]", "DEFAULT =", "class New(Press): pass\nDEFAULT ="),
        ("[getattr(library, 'n' + 'ew', None)]", "DEFAULT =", "def new(): pass\nDEFAULT ="),
        ("[library.Ripe.YES]", "    YES = 1", "    new = 1\n    YES = 1"),
        ("[library.Shade.RED]", "    RED = 1", "    RED = 1\n    def label(self): return 'wen'[::-1]"),
        ("[library.handler('n' + 'ew')]", "def latest", "@register\nclass New: pass\ndef latest"),
        ("[library.handler('a')]", "def latest", "import extra\ndef latest"),
        (
            "[library.handler('a')]",
            "def latest",
            "@lambda f: HANDLERS.update(a=f())\ndef a(): return 'new'\ndef latest",
        ),
        ("[library.DEFAULT]", "DEFAULT = Press", "class New: pass\nDEFAULT = New"),
        ("[library.default()]", "DEFAULT = Press", "DEFAULT = 'new'.lower"),
        ("[library.make()]", "kind=Press", "kind='new'.lower"),
        ("[library.make()]", "return kind()", "return 'new'"),
        ("[library.make()]", "DEFAULT =", "def make(): return 'new'\nDEFAULT ="),
        ("[library.squeeze]", "return function", "\n    def new(): pass\n    return new"),
        ("[library.squeeze]", "DEFAULT =", "squeeze.__name__ = 'new'\nDEFAULT ="),
    ],
)
@pytest.mark.sampled
def test_edit_that_renames_an_object(fruit, cells, old, new):
    fruit.write(library=OBJECTS, test_reader=READER.format(cells))
    fruit.write(extra="import library\nlibrary.HANDLERS['a'] = 'new'")
    fruit.skim()
    fruit.write(library=OBJECTS.replace(old, new, 1))

    assert len(fruit.agree("-k", "new").ran) == 1


def test_new_import_of_a_module_that_is_missing(edited):
    assert edited("['x']", "KINDS =", "import nowhere\nKINDS =").agree("-k", "peel").exit_code == 4


def test_looking_at_the_stack_does_not_depend_on_every_module(fruit):
    fruit.write(test_early="import spare\ndef test_early(): pass", spare="")
    fruit.write(test_stack="import inspect\nFRAMES = len(inspect.stack())\ndef test_stack(): pass")
    fruit.skim()
    fruit.delete("spare.py")
    fruit.delete("test_early.py")

    assert fruit.agree("-k", "peel").imported == {"test_apple.py"}


def test_a_file_that_starts_a_thread_leaves_the_records_of_others_alone(fruit):
    fruit.write(
        test_a="import threading, time, weakref\nT = threading.Thread(target=time.time, name=str(time.time()))\n"
        "DONE = T.start(), T.join(), weakref.finalize(T, int, time.time())",
        test_pear="import collections, threading\nD = collections.UserDict().data, threading.current_thread()\n"
        "def test_slice(): pass",
    )
    fruit.skim()

    assert "test_pear.py" not in fruit.agree("-k", "peel").imported


def test_a_temporary_file_of_an_import_is_no_input(fruit):
    fruit.write(
        test_pear="""
        import os, shutil, tempfile
        with open(os.path.join(folder := tempfile.mkdtemp(), "data"), "w"): pass
        __import__("atexit").register(lambda: shutil.rmtree(folder))
        def test_slice(): pass
        """
    )
    fruit.skim()

    assert "which changed" not in fruit.skim("-k", "peel", "--skim-explain").output


@pytest.mark.parametrize("is_early", [False, True])
def test_a_package_that_differs_on_every_run_affects_its_modules_only_by_what_they_could_see(fruit, is_early):
    lines = ["from shop import views", "PARTS = [time.time()]"]
    fruit.write(
        {"shop/__init__.py": "\n".join(["import time", *lines[:: -1 if is_early else 1]])},
        **{"shop/views": "import shop\nPARTS = [getattr(shop, 'PARTS', [0])[0]]"},
        conftest="import shop",
        test_views="import pytest, shop.views as v\n@pytest.mark.parametrize('x', [1])\ndef test_it(x): pass",
    )
    fruit.skim()

    result = fruit.agree("-k", "peel")

    assert not result.restarted and (is_early or result.test_files == {"test_apple.py"})
