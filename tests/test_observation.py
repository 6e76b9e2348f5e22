"""What an import used and what it changed are observed, however it did so."""

import os
import re
import sys

import pytest

LIBRARY = """
import enum, functools
KINDS = ["old"]
class Press:
    speed = "old"
    def run(self): pass
class Shade(enum.Enum):
    old = 1
def helper(): return ["old"]
@functools.cache
def cached(): return helper()
_memo = {}
def memoised():
    if "kinds" not in _memo:
        _memo["kinds"] = helper()
    return _memo["kinds"]
def make(): return Press()
"""
CASES = "import pytest, library\n{}\n@pytest.mark.parametrize('x', {})\ndef test_it(x): pass"


def readers(**expressions):
    pairs = {name: one if isinstance(one, tuple) else ("", one) for name, one in expressions.items()}
    return {f"test_{name}": CASES.format(*pair) for name, pair in pairs.items()}


def explanation(result):
    return dict(re.findall(r"(?m)^import (\S+): (.*)$", result.output))


def test_new_names_reach_only_the_files_that_look_for_them(fruit):
    fruit.write(library=LIBRARY, conftest="import library, pytest")
    fruit.write(
        **readers(
            constant="library.KINDS",
            instance="[library.make().speed]",
            computed="[getattr(library.make(), 'ne' + chr(119), '') and 'new']",
            listed="[name for name in vars(library.Press) if name == 'new']",
            subclasses="library.Press.__subclasses__() or ['']",
        )
    )
    fruit.skim()
    edited = LIBRARY.replace("    def run", "    def new(self): pass\n    def run")
    fruit.write(library=edited + "class Newer(Press): pass\nLIMIT = 1\ndef fresh(): pass")
    fruit.write(conftest="import library, pytest\n@pytest.fixture\ndef spare(): pass")

    result = fruit.skim("-k", "new", "--skim-explain")

    assert len(result.ran) == 3
    assert explanation(result).keys() == {"test_computed.py", "test_listed.py", "test_subclasses.py"}


def test_a_reason_names_the_change_that_matters(fruit):
    fruit.write(
        library=LIBRARY, conftest="import library", **readers(a="library.KINDS", b="library.helper()")
    )
    fruit.skim()
    fruit.write(library=LIBRARY + "LIMIT = 1")
    assert explanation(fruit.skim("-k", "absent", "--skim-explain")) == {}

    fruit.write(library=LIBRARY.replace('["old"]', '["new"]') + "LIMIT = 1")

    assert explanation(fruit.skim("-k", "absent", "--skim-explain")) == {
        "test_a.py": "it uses library.KINDS, which changed",
        "test_b.py": "it runs library.helper, which changed",
    }
    reasons = explanation(fruit.skim("-k", "absent", "--skim-explain", "-o", "xfail_strict=true"))
    assert set(reasons.values()) == {"the setting xfail_strict changed"}


# A value in a module of its own, and how a file makes a parameter of it. The edit turns "old" into "new".
VALUES = {
    "pattern": ("import re\nX = re.compile('old')", "m.X.pattern"),
    "repeated": ("A, B = ['n' + 'ew'], ['ol' + 'd']\nX = [A, B, A if 'old'[0] == 'n' else B]", "m.X[2][0]"),
    "hexadecimal": ("X = '0x' + b'old--'.hex()", "bytes.fromhex(m.X[2:]).decode()"),
    "large": ("X = int.from_bytes(b'old---')", "m.X.to_bytes(6).decode()"),
    "factory": ("import collections\nX = collections.defaultdict('old'.lower)", "m.X.default_factory()"),
    "tree": ("import lxml.etree\nX = lxml.etree.fromstring('<old/>')", "m.X.tag"),
    "database": ("import sqlite3\nX = sqlite3.connect(':memory:')\nX.execute('create table t(old)')", "m.X.execute('select * from t').description[0][0]"),
    "context": ("import contextvars\nX = contextvars.ContextVar('x')\nX.set('old')", "m.X.get()"),
    "unnamed_cache": ("import functools\ndef word(): return 'old'\nX = functools.cache(lambda: word())\nX()", "m.X()"),
    "constraints": ("import typing\nclass Old: pass\nclass New: pass\nX = typing.TypeVar('X', int, globals()['old'.title()])", "m.X.__constraints__[1].__name__"),
    "limit": ("import collections\nX = collections.deque(maxlen=ord('old'[0]))", "chr(m.X.maxlen) + 'ew'"),
    "count": ("import itertools\nX = itertools.count(ord('old'[0]))", "chr(next(m.X)) + 'ew'"),
    "slice": ("import itertools\nX = itertools.islice(range(200), ord('old'[0]), None)", "chr(next(m.X)) + 'ew'"),
    "sentinel": ("A, B = object(), object()\nX = [A if 'old'[0] == 'n' else B]", "'new' if m.X[0] is m.A else 'x'"),
    "alias": ("A = {}\nX = A if 'old'[0] == 'n' else {}", "'new' if m.X is m.A else 'x'"),
    "unpickled": ("class Order: kind = 'old'", "__import__('pickle').loads(b'chas_unpickled\\nOrder\\n)\\x81.').kind"),
    "formatted": ("WORD = 'old'", "'{0.WORD}'.format(m)"),
}  # fmt: skip


def test_an_edit_shows_in_any_kind_of_value(project):
    sources = {f"has_{name}": source for name, (source, _) in VALUES.items()}
    project.write(library="", conftest="import " + ", ".join(sources), **sources)
    project.write(**readers(**{n: (f"import has_{n} as m", f"[{use}]") for n, (_, use) in VALUES.items()}))
    assert project.skim().exit_code == 0
    project.write(**{name: source.replace("old", "new") for name, source in sources.items()})

    assert len(project.agree("-k", "new").ran) == len(VALUES)


def test_skim_reads_nothing_through_a_patch(project):
    opened = "with mock.patch('builtins.open', mock.mock_open(read_data='x')) as fake:\n  import library"
    project.write(
        library="", test_it=f"from unittest import mock\n{opened}\ndef test_it(): fake.assert_not_called()"
    )

    assert project.agree().exit_code == 0


def test_a_file_inherits_what_filled_a_cache(project):
    expressions = {"cached": "library.cached()", "memoised": "library.memoised()"}
    project.write(library=LIBRARY, **readers(**{f"{n}{k}": e for n in "ab" for k, e in expressions.items()}))
    project.skim()
    project.write(library=LIBRARY.replace('return ["old"]', 'return ["new"]'))

    assert len(project.agree("-k", "new").ran) == 4


def test_inputs_from_threads_and_from_c(project):
    project.write({"data/a.txt": "old", "data/b.xml": "<old/>", "more/c.xml": "<old/>"}, library="")
    pool = "import concurrent.futures as c, pathlib\nwith c.ThreadPoolExecutor() as pool:\n  job = pool.submit(pathlib.Path('data/a.txt').read_text)"
    project.write(
        **readers(
            thread=(pool, "[job.result()]"),
            built=(
                "import os, lxml.etree as e\nname = 'B'.lower()",
                "[e.parse(os.path.join('data', name + '.xml')).getroot().tag]",
            ),
            found=("import glob, lxml.etree as e", "[e.parse(p).getroot().tag for p in glob.glob('more/*')]"),
        )
    )
    project.skim()
    assert project.agree("-k", "new").imported.isdisjoint(["test_built.py", "test_found.py"])

    project.write({"data/a.txt": "new", "data/b.xml": "<new/>", "more/c.xml": "<new/>"})

    assert len(project.agree("-k", "new").ran) == 3


def test_the_clock_is_read_again_and_a_date_is_compared(project):
    project.write(library="import time\nSTARTED = time.time()\nKINDS = ['old']")
    project.write(
        **readers(
            a_first="['a']",
            clock=("from datetime import datetime", "[datetime.now().hour > 24]"),
            date=("import datetime", "[datetime.date.today().year, datetime.datetime.now().month]"),
            kinds="library.KINDS",
            started="[library.STARTED > 0]",
        )
    )
    project.skim()

    reasons = explanation(project.skim("-k", "absent", "--skim-explain"))

    assert reasons == {
        "test_a_first.py": "it imports library.py, which reads the clock during collection",
        "test_clock.py": "it reads the clock during collection",
        "test_started.py": "it uses library.STARTED, which changed",
    }


@pytest.mark.parametrize(
    "loading",
    ["import outside", "threading.Thread(target=__import__, args=['outside']).start(); time.sleep(0.3)"],
)
def test_what_a_module_makes_of_an_unwatchable_one(project, loading):
    project.write(
        outside="import subprocess\nKIND = subprocess.check_output('cat ki*d', shell=True, text=True)",
        library=f"import threading, time\n{loading}\nfrom outside import KIND\nKINDS = [KIND + 'er']",
        **readers(a_first="['a']", kinds="library.KINDS"),
    )
    for kind in ("old", "old", "new", "small", "tall"):
        project.write({"kind": kind})
        assert len(project.agree("-k", f"{kind}er").ran) == 1


def test_a_cache_was_not_filled_from_a_module_that_loads_later(project):
    later = "class Press:\n    speed = 'old'"
    library = LIBRARY.replace('def helper(): return ["old"]', "def helper(): return [Press.speed]")
    project.write(library=library, later=later, test_b="import later\ndef test_b(): pass")
    project.write(conftest="import library\nlibrary.cached()", **readers(a="library.cached()"))
    project.skim()
    project.write(later=later.replace("old", "new"))
    project.skim("-k", "absent")

    assert project.agree("-k", "absent").test_files == set()


def test_an_address_in_a_text_is_no_change_and_a_time_stamp_is(project):
    library = "import os\nclass Model: pass\nREF = f'Model:{id(Model)}'\nSTAMP = 'at:20240101120000'\n"
    readings = readers(a_first="['a']", ref="[library.REF[:5]]", stamp="[library.STAMP]")
    project.write(library=library, **readings)
    project.skim()
    project.write(library=library.replace("2024", "2025"))

    assert project.agree("-k", "absent").test_files == {"test_a_first.py", "test_stamp.py"}


def test_a_hook_that_looks_at_parameters(project):
    hook = "def pytest_collection_modifyitems(items):\n  for item in items: item.add_marker(item.callspec.params['x'].speed)"
    project.configure("markers =", "  old", "  new")
    project.write(library=LIBRARY, conftest=hook, **readers(a="[library.Press]", b="[library.Press]"))
    project.skim()
    project.write(library=LIBRARY.replace('speed = "old"', 'speed = "new"'))

    assert len(project.agree("-m", "new").ran) == 2


def test_a_circular_import_that_works_in_one_order(fruit):
    fruit.write(north="SIZE = 1\nimport south", south="from north import SIZE\nDEPTH = 2")
    fruit.write(north="SIZE = 1\nfrom south import DEPTH")
    fruit.write(test_a="import north\ndef test_a(): pass", test_b="import south\ndef test_b(): pass")
    fruit.skim()
    assert fruit.agree("-k", "test_b").exit_code == 0

    fruit.write(test_a="def test_a(): pass")

    assert fruit.agree("-k", "peel").exit_code == 2


# What a file does at import, and what a test in another file then finds.
EFFECTS = {
    "registry": ("import shop.pdf", "from shop.registry import KINDS; assert KINDS"),
    "subclass": ("import shop.base\nclass Own(shop.base.Codec): pass", "import shop.base; assert shop.base.codecs()"),
    "attribute": ("import shop.config\nshop.config.DEBUG = True", "import shop.config; assert shop.config.DEBUG"),
    "level": ("import logging\nlog = logging.getLogger('a.b')\nlog.setLevel(5)", "import logging; assert logging.getLogger('a.b').level == 5"),
    "patch": ("from unittest import mock\nfake = mock.patch('colorsys.hls_to_rgb').start()", "import colorsys; assert colorsys.hls_to_rgb()"),
    "compiled": ("import csv\ndef prepare(): csv.register_dialect('own')\nprepare()", "import csv; csv.get_dialect('own')"),
    "decorator": ("import shop.show\n@shop.show.show.register\ndef _(value: int): return 1", "import shop.show; assert shop.show.show(0)"),
    "precision": ("import decimal\ndecimal.getcontext().prec = 7", "import decimal; assert decimal.getcontext().prec == 7"),
    "lazy": ("from shop.lazy import settings\nmine = settings()\nmine['on'] = True", "from shop.lazy import settings; assert settings()['on']"),
    "nested": ("from shop.base import Codec\nCodec.Meta.strict = True", "from shop.base import Codec; assert Codec.Meta.strict"),
    "context": ("import shop.config\nshop.config.USER.set(1)", "import shop.config; assert shop.config.USER.get()"),
    "pytest": ("import pytest\npytest.shared = 1", "import pytest; assert pytest.shared"),
    "folder": ("from shop.lazy import folder\nOUT = folder('out')", "import os; os.rmdir('out')"),
    "route": ("from shop.web import app\n@app.route('/own')\ndef own(): return ''", "from shop.web import app; assert 'own' in app.view_functions"),
}  # fmt: skip


def test_a_selected_test_gets_the_state_that_skipped_files_would_have_made(fruit):
    fruit.write(
        {
            "shop/__init__.py": "",
            "shop/registry.py": "KINDS = {}\ndef register(cls): return KINDS.setdefault(cls.__name__, cls)",
            "shop/pdf.py": "from shop.registry import register\n@register\nclass Pdf: pass",
            "shop/base.py": "class Codec:\n  class Meta: pass\ndef codecs(): return Codec.__subclasses__()",
            "shop/config.py": "import contextvars\nDEBUG, USER = False, contextvars.ContextVar('user')",
            "shop/lazy.py": "import functools, os\n@functools.cache\ndef settings(): return {}\ndef folder(name): return os.makedirs(name, exist_ok=True)",
            "shop/show.py": "import functools\n@functools.singledispatch\ndef show(value): pass",
            "shop/web.py": "import flask\napp = flask.Flask(__name__)",
        },
        test_user="".join(f"def test_finds_{name}():\n  {check}\n" for name, (_, check) in EFFECTS.items()),
        **{f"test_x_{name}": f"{source}\ndef test_other(): pass" for name, (source, _) in EFFECTS.items()},
    )
    fruit.skim("--co")

    result = fruit.agree("-k", "finds")

    assert (result.exit_code, result.restarted) == (0, False)
    assert "shop/pdf.py" in result.imported
    assert result.imported.isdisjoint(["test_x_registry.py", "test_apple.py"])
    assert fruit.agree("-k", "peel").imported.isdisjoint(["test_x_subclass.py", "shop/pdf.py"])


def test_a_cache_is_no_effect(fruit):
    source = "import library, logging, re, typing\nA = library.memoised(), library.cached(), re.compile('a+b+'), logging.getLogger(__name__)\nclass Own: pass\nB = typing.List[Own]\ndef test_it(): pass"
    fruit.write(library=LIBRARY, conftest="import library", test_filler=source)
    fruit.skim()

    assert "test_filler.py" not in fruit.agree("-k", "peel").imported


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="forks")
@pytest.mark.parametrize(
    "conftest", ["", "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()"]
)
def test_forked_helpers_share_many_files_where_that_is_safe(project, conftest):
    slow = "import time\nfor _ in library.KINDS[1:]: NAP = time.sleep(0.12)\nNOISE = print('NOISE')"
    project.write(library=LIBRARY, conftest=conftest)
    project.write(**readers(**{f"n{number:02}": (slow, "library.KINDS") for number in range(40)}))
    project.skim("--co")
    project.write(library=LIBRARY.replace('KINDS = ["old"]', 'KINDS = ["old", "new"]'))

    result = project.skim("-s", "-k", "new and n39")

    assert result.ran == ["test_n39.py::test_it[new] passed"]
    assert result.output.count("NOISE") == len(result.imported) - 2 == (40 if conftest else 9)
    assert project.skim("-k", "new and n38").summary.startswith("skim: imported 1 of 40")


SYMBOLS = """
import random
DICE = random.Random()
FACTS = {"real": True}
class Symbol:
    __slots__ = ("facts", "known_hash", "label")
    def __init__(self): self.facts, self.known_hash, self.label = FACTS, None, "x"
    def hashed(self):
        if self.known_hash is None:
            self.known_hash = 7
        return self.known_hash
    def ask(self, fact):
        if self.facts is FACTS:
            self.facts = dict(FACTS)
        self.facts[fact] = True
        return self.facts[fact]
X = Symbol()
def equip(text):
    Symbol.show = lambda self: text
equip("x")
"""


@pytest.mark.parametrize(
    ("statement", "is_effect"),
    [
        ("KEPT = X.hashed(), X.ask('even')", False),
        ("X.label = 'y'", True),
        ("KEPT = equip('x')", False),
        ("KEPT = equip('y')", True),
        ("KEPT = DICE.random()", False),
        ("DICE.seed(1)", True),
        ("from hop import KEPT", False),
    ],
    ids=["caches in slots", "a slot", "same method", "other method", "chance", "a seed", "there and back"],
)
def test_only_a_change_that_could_matter_is_an_effect(project, statement, is_effect):
    project.write(
        symbols=SYMBOLS,
        conftest="import symbols",
        hop="import os\nKEPT = os.getcwd()\nback = os.chdir('..')\nimport colorsys\nback = os.chdir(KEPT)",
        test_early=f"from symbols import DICE, X, equip\n{statement}\ndef test_early(): pass",
        test_late="from symbols import X\ndef test_late(): assert X.label == 'x'",
    )
    project.skim()

    result = project.agree("-k", "late")

    assert ("test_early.py" in result.test_files) == is_effect
    assert ("hop.py" in result.imported) is False


def test_neither_a_long_loop_of_lookups_nor_a_number_drawn_by_chance_spreads_an_edit(project):
    core = "import random\nBASE = random.Random().randint(10**6, 10**9)\nclass Shape: size = 1\n"
    project.write(
        core=core,
        shapes="import core\nSIZES = {getattr(core.Shape, name) for name in ['size'] * 2000}\nFIRST = core.BASE + 1",
        conftest="import core",
        test_shapes="import shapes\nclass TestShape:\n    first = shapes.FIRST\n    def test_size(self): pass",
        test_other="def test_other(): pass",
    )
    project.skim()
    project.write(core=core + "def added(): pass")

    assert project.agree("-k", "other").test_files == {"test_other.py"}


def test_an_effect_keeps_its_name_whichever_alias_was_traced_before(project):
    filler = "import table\ntable.add('a')\n"
    project.write(
        table="ROWS = []\ndef add(row): ROWS.append(row)",
        alias="from table import ROWS as ENTRIES\ndef count(): return len(ENTRIES)",
        early="import alias\nFIRST = alias.count()",
        filler=filler,
        conftest="import early, filler",
        test_rows="import alias\nCOUNT = alias.count()\ndef test_rows(): pass",
        test_other="def test_other(): pass",
    )
    project.skim()
    project.write(filler=filler + "def added(): pass")

    assert project.agree("-k", "other").test_files == {"test_other.py"}


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("table.ROWS", "alias.ENTRIES"),
        ("table.ROWS", "alias.NESTED['rows']"),
        ("table.ROWS", "alias.Shelf.stock"),
        ("alias.ENTRIES", "table.ROWS"),
        ("alias.NESTED['rows']", "table.ROWS"),
        ("alias.NESTED['rows']", "alias.ENTRIES"),
    ],
)
@pytest.mark.parametrize("before", ["", "add('apple')"], ids=["new", "changed"])
def test_an_effect_reaches_a_file_that_knows_the_object_under_another_name(project, written, read, before):
    filler = f"import table, alias\ndef add(row): {written}.append(row)\n"
    project.write(
        table="ROWS = []",
        alias="from table import ROWS as ENTRIES\nNESTED = {'rows': ENTRIES}\nclass Shelf: stock = ENTRIES",
        filler=filler + before,
        reader=f"import table, alias\ndef rows(): return ['fig', *{read}]",
        conftest="import reader, filler",
        test_rows="import reader, pytest\n@pytest.mark.parametrize('x', reader.rows())\ndef test_row(x): pass",
    )
    project.skim()
    project.write(filler=filler + "add('pear')")

    assert project.agree("-k", "pear").test_files == {"test_rows.py"}


@pytest.mark.parametrize(
    ("added", "word", "files"),
    [
        ("def added(): pass", "other", {"test_other.py"}),
        ("    def added(self): pass", "other", {"test_other.py", "test_listing.py"}),
        ("    def added(self): pass", "added", {"test_listing.py"}),
        ("    SIZES = [1, 77]", "77", {"test_listing.py", "test_sizes.py"}),
    ],
    ids=["function", "method", "listed", "constant"],
)
def test_a_class_that_claims_a_public_module_is_compared_name_by_name(project, added, word, files):
    inner = "class Frame:\n    __module__ = 'public'\n    SIZES = [1]\n"
    inner += "    def size(self): pass\n"
    test = "import public, pytest\n@pytest.mark.parametrize('x', {})\ndef test_it(x): pass"
    project.write(
        inner=inner,
        public="from inner import Frame",
        conftest="import public",
        test_listing=test.format("dir(public.Frame)"),
        test_sizes=test.format("public.Frame.SIZES"),
        test_other="def test_other(): pass",
    )
    project.skim()
    project.write(inner=inner + added)

    assert project.agree("-k", word).test_files == files


def test_a_fault_while_comparing_state_costs_no_test(fruit):
    fruit.write(
        faulty="from pytest_skim.observe.state import State\nState.compare = lambda self: 1 / 0",
        conftest="import library",
        library="",
    )

    result = fruit.pytest("--skim", "-p", "faulty")

    assert "internal fault" in result.output and result.answer == fruit.plain().answer


@pytest.mark.skipif(sys.version_info < (3, 12), reason="3.11 sees only the end of a function")
def test_a_modules_names_are_followed_through_sys_modules_and_either_side_of_or(project):
    project.write(
        library=LIBRARY,
        other="",
        conftest="import library, other",
        **readers(
            there=("import sys", "[*sys.modules[library.Press.__module__].__dict__]"),
            elsewhere=("import sys, other", "[*sys.modules[other.__name__].__dict__] + library.helper()"),
            either=("import other", "[*(library or other).__dict__]"),
        ),
    )
    project.skim()
    project.write(library=LIBRARY + "def fresh(): pass")

    assert project.agree("-k", "fresh").test_files == {"test_there.py", "test_either.py"}


LOAD = "def load(): return open('data.txt').read().split()\n"
READ_ONCE = {
    "lazy object": (
        f"from django.utils.functional import SimpleLazyObject\n{LOAD}rows = SimpleLazyObject(load)",
        "list(library.rows)",
    ),
    "lazy object of a library's function": (
        "import pathlib\nfrom django.utils.functional import SimpleLazyObject\n"
        "text = SimpleLazyObject(pathlib.Path('data' + '.txt'.lower()).read_text)",
        "[str(library.text)]",
    ),
    "renamed": (f"import functools\n{LOAD}rows = functools.cache(load)", "library.rows()"),
    "in a class": (
        f"import functools\n{LOAD}class Store: rows = staticmethod(functools.cache(load))",
        "library.Store.rows()",
    ),
    "a private method": (
        "import functools\nclass Store:\n    @classmethod\n    @functools.cache\n"
        "    def __load(cls): return open('data.txt').read().split()\n"
        "    @classmethod\n    def rows(cls): return cls.__load()",
        "library.Store.rows()",
    ),
    "in an instance": (
        "import functools\nclass Store:\n    def __init__(self): self.rows = functools.lru_cache(self._load)\n"
        "    def _load(self): return open('data.txt').read().split()\nstore = Store()",
        "library.store.rows()",
    ),
}


@pytest.mark.parametrize("way", READ_ONCE)
def test_a_file_inherits_what_a_cache_read_under_any_name(project, way):
    library, expression = READ_ONCE[way]
    project.write({"data.txt": "old"}, library=library, **readers(first=expression, second=expression))
    project.skim()
    project.write({"data.txt": "new"})

    assert len(project.agree("-k", "new").ran) == 2


FIRST_CALLER = {
    "table": "_all = {}\ndef get(mode, key=1):\n    if key not in _all: _all[key] = mode\n    return _all[key]",
    "variable": "_it = None\ndef get(mode):\n    global _it\n    if _it is None: _it = mode\n    return _it",
    "setdefault": "_all = {}\ndef get(mode): return _all.setdefault('mode', mode)",
}


@pytest.mark.parametrize("way", FIRST_CALLER)
def test_what_the_first_caller_decides_is_an_effect(project, way):
    project.write(library=FIRST_CALLER[way], test_a="import library\nMODE = library.get('old')")
    project.write(test_run="import library\ndef test_run(): assert library.get('own') == 'old'")
    project.write(test_z=CASES.format("", "[library.get('own')]"))
    project.skim()

    assert project.agree("-k", "run").exit_code == 0
    project.write(test_a="import library\nMODE = library.get('new')")
    assert len(project.agree("-k", "new").ran) == 1


KEPT_LISTS = {
    "cache": "import functools\n@functools.cache\ndef kinds(): return ['old']\n",
    "renamed cache": "import functools\nkinds = functools.cache(lambda: ['old'])\n",
    "variable": "_it = None\ndef kinds():\n    global _it\n    if _it is None: _it = ['old']\n    return _it\n",
}


@pytest.mark.parametrize("use", ["library.kinds().append('new')", "X = library.add('new')"])
@pytest.mark.parametrize("way", KEPT_LISTS)
def test_a_change_to_what_a_cache_has_just_given_is_an_effect(project, way, use):
    project.write(library=KEPT_LISTS[way] + "def add(kind): return kinds().append(kind)", test_a="")
    project.write(**readers(z="library.kinds()"))
    project.skim()
    project.write(test_a=f"import library\n{use}")

    assert len(project.agree("-k", "new").ran) == 1


@pytest.mark.parametrize("lender", ["test_a", "conftest"])
@pytest.mark.parametrize(("package", "name"), [("shop", "shop.prices.RATE"), ("xml", "xml.sax.parse")])
def test_a_file_fails_once_nobody_imports_the_submodule_that_it_uses(fruit, lender, package, name):
    fruit.write({"shop/__init__.py": "", "shop/prices.py": "RATE = 1"})
    fruit.write(**{lender: f"import {name.rpartition('.')[0]}"}, test_z=f"import {package}\nX = {name}")
    fruit.skim()
    assert "test_z.py" not in fruit.agree("-k", "peel").imported

    fruit.write(**{lender: ""})

    assert fruit.agree("-k", "peel").exit_code == 2


@pytest.mark.parametrize(
    "newest",
    [
        "max(os.scandir('data'), key=lambda entry: entry.stat().st_mtime).name",
        "max(['data/old', 'data/new'], key=os.path.getmtime)",
    ],
)
def test_the_age_of_files_is_an_input_where_code_asks_for_it(project, newest):
    project.write({"data/old": "", "data/new": ""}, library="", **readers(age=("import os", f"[{newest}]")))
    os.utime(project.root / "data/new", (1, 1))
    project.skim()
    assert not project.agree("-k", "new").test_files

    os.utime(project.root / "data/old", (0, 0))

    assert len(project.agree("-k", "new").ran) == 1


RENAMED_CLOCKS = {
    "dataclass": "@dataclasses.dataclass\nclass Event: at: float = dataclasses.field(default_factory=time.time)\n"
    "def read(): return Event().at",
    "import": "from time import time as seconds\ndef read(): return seconds()",
    "default": "def read(clock=datetime.datetime.now): return clock()",
    "attribute": "class Watch:\n    def __init__(self): self.clock = time.time\n"
    "    def read(self): return self.clock()\nread = Watch().read",
    "top level": "read = functools.partial(datetime.datetime.now, datetime.UTC)",
    "local": "def read():\n    clock = time.time\n    return clock()",
    "compiled": "import pydantic\nclass Event(pydantic.BaseModel):\n"
    "    at: datetime.datetime = pydantic.Field(default_factory=datetime.datetime.now)\nread = Event",
}


def test_the_clock_is_seen_under_any_name(fruit):
    for number, text in enumerate(RENAMED_CLOCKS.values()):
        fruit.write({f"clock_{number}.py": f"import dataclasses, datetime, functools, time\n{text}"})
        fruit.write({f"test_reads_{number}.py": f"import clock_{number}\nNOW = clock_{number}.read()"})
        fruit.write({f"test_idle_{number}.py": f"import clock_{number}\nLATER = clock_{number}.read"})
    fruit.skim()

    imported = fruit.agree("-k", "peel").test_files

    assert imported == {"test_apple.py", *(f"test_reads_{n}.py" for n in range(len(RENAMED_CLOCKS)))}


APPS = """
class App:
    def __init__(self, table): self.table, self.others = table, [[] for _ in range(5)]
class Registry:
    def __init__(self): self.tables, self.apps = {}, []
    def install(self, name): self.apps.append(App(self.tables.setdefault(name, {})))
    def register(self, name, model): self.tables[name][model] = None
REGISTRY = Registry()
"""


def test_an_effect_is_seen_in_a_registry_that_has_grown_since_it_was_first_watched(project):
    installers = {f"app_{n}": f"from apps import REGISTRY\nREGISTRY.install({n})" for n in range(30)}
    project.write(
        apps=APPS,
        conftest="import " + ", ".join(installers),
        test_early="import apps\ndef add(): apps.REGISTRY.register(29, 'pear')\nX = add()\ndef test_early(): pass",
        test_late="import apps\ndef test_late(): assert 'pear' in apps.REGISTRY.tables[29]",
        **installers,
    )
    project.skim()

    assert project.agree("-k", "late").exit_code == 0


def test_a_captured_stream_as_a_default_is_no_change(project):
    source = "import sys\ndef show(out=sys.stdout): pass\n"
    project.write(library=source, conftest="import library", **readers(a="[library.show.__name__]"))
    project.skim()
    project.write(library=source + "def added(): pass")

    assert project.agree("-k", "absent").test_files == set()


@pytest.mark.parametrize(
    ("kind", "adding"), [("WeakSet", ".add(Pear)"), ("WeakValueDictionary", "[1] = Pear")]
)
def test_a_weak_registry_goes_by_its_own_name(project, kind, adding):
    project.write(
        shelf=f"import weakref\nclass Shelf: kinds = weakref.{kind}()\ndef count(): return len(Shelf.kinds)",
        conftest="import shelf",
        test_a="def test_a(): pass",
        test_count="import shelf, pytest\n@pytest.mark.parametrize('n', [shelf.count()])\ndef test_count(n): pass",
        test_data="import shelf\ndata = [1]\ndef test_data(): pass",
    )
    project.skim()
    project.write(
        test_a=f"from shelf import Shelf\nclass Pear: pass\nShelf.kinds{adding}\ndef test_a(): pass"
    )

    result = project.agree("-k", "[1]")

    assert (len(result.ran), result.test_files) == (1, {"test_a.py", "test_count.py"})


OPTIONAL = {
    "statement": "import shop.extra as extra",
    "member": "from shop import extra",
    "by name": "import importlib; extra = importlib.import_module('shop.extra')",
}


@pytest.mark.parametrize("way", OPTIONAL)
@pytest.mark.parametrize("new", ["shop/extra.py", "shop/extra/__init__.py"])
@pytest.mark.sampled
def test_a_submodule_that_was_missing_is_an_input(project, way, new):
    source = f"try:\n    {OPTIONAL[way]}\n    KINDS = extra.KINDS\nexcept ImportError:\n    KINDS = ['old']"
    project.write({"shop/__init__.py": ""}, library=source, **readers(a="library.KINDS"))
    project.skim()
    project.write({new: "KINDS = ['new']"})

    assert len(project.agree("-k", "new").ran) == 1


def test_what_django_discovers_and_registers_is_observed(project):
    project.use("pytest-django")
    project.configure("DJANGO_SETTINGS_MODULE = settings", "pythonpath = .")
    apps = ["django.contrib.admin", "django.contrib.contenttypes", "django.contrib.auth", "shop"]
    columns = "[name for one in admin.site._registry.values() for name in one.list_display]"
    project.write(
        {
            "shop/__init__.py": "",
            "shop/models.py": "from django.db.models import *\nclass Order(Model): pass",
        },
        settings=f"INSTALLED_APPS = {apps}",
        library="",
        **readers(columns=("from django.contrib import admin", columns)),
    )
    project.skim()
    admin = "from django.contrib import admin\nfrom shop.models import Order\n"
    admin += "@admin.register(Order)\nclass Orders(admin.ModelAdmin):\n    list_display = [{!r}]"

    for column in ("weight", "colour"):
        project.write({"shop/admin.py": admin.format(column)})
        assert len(project.agree("-k", column).ran) == 1


LAZY = {
    "alias": ("type X = Literal['old']", "library.X.__value__"),
    "alias of a name": ("type X = Kind\nKind = Literal['old']", "library.X.__value__"),
    "bound": ("def f[T: Literal['old']](): pass", "library.f.__type_params__[0].__bound__"),
    "quoted": ("def f(x: List['Kind']): pass\nKind = Literal['old']", "get_args(get_type_hints(library.f)['x'])[0]"),
}  # fmt: skip


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax of type parameters")
@pytest.mark.parametrize("way", LAZY)
@pytest.mark.sampled
def test_a_type_that_only_its_first_reader_evaluates(project, way):
    source, use = (
        f"from typing import *\n{LAZY[way][0]}",
        ("from typing import *", f"get_args({LAZY[way][1]})"),
    )
    project.write(library=source, **readers(first=use, second=use))
    project.skim()
    project.write(library=source.replace("old", "new"))

    assert len(project.agree("-k", "new").ran) == 2
