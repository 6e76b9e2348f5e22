"""`--skim-trace`, and `--skim-changed` by traces."""

import shutil

import pytest
from dividing import check_receipts, run_shards, together
from guarding import commit_all, git, skim
from projects import Project

from pytest_skim.changed.model import Traces, newest

CACHES = """
import functools, json, pathlib
def a(): return 1
def b(): return 1
def c(): return 1
def d(): return 1
def e(): return 1
def f(): return 1
def g(): return 1
@functools.cache
def by_lru(): return a()
_table = {}
def by_dict(key):
    if key not in _table:
        _table[key] = b()
    return _table[key]
_once = None
def _load():
    global _once
    _once = c()
def by_global():
    if _once is None: _load()
    return _once
class Site:
    @functools.cached_property
    def menu(self): return d()
site = Site()
def memoize(function):
    known = {}
    def wrapper(*arguments):
        if arguments not in known:
            known[arguments] = function(*arguments)
        return known[arguments]
    return wrapper
@memoize
def by_closure(): return e()
@functools.cache
def at_import(): return f()
at_import()
@functools.cache
def rates(): return json.loads(pathlib.Path(__file__).with_name("cached.json").read_text())
def generated():
    exec(f"def made(): return {g()}", space := {})
    generated.__code__ = space["made"].__code__
    return generated()
"""
CACHED = {"lru": "by_lru()", "dict": "by_dict(1)", "global": "by_global()", "property": "site.menu"}
CACHED |= {"closure": "by_closure()", "import": "at_import()", "file": "rates()", "generated": "generated()"}
SHOP = {
    ".gitignore": "",
    "shop/__init__.py": "",
    "shop/limits.py": "LIMIT = 3\nOTHER = 4",
    "shop/derived.py": "from shop.limits import LIMIT\nTWICE = 2 * LIMIT",
    "shop/prices.py": """
        def net(n): return n - 1
        def gross(n, tax=1): return n + tax
        def idle(): pass
        def checked(function): return function
        @checked
        def rebate(): return 5
        def background(): return 6
        def stock(): return 7
        def close(): return 8
        class Cart:
            size = 9
        CART = Cart()
    """,
    "shop/late.py": "from shop import limits\nONE = limits.OTHER - 3",
    "shop/morse.py": "DOT = '.'",
    "shop/caches.py": CACHES,
    "shop/cached.json": "1",
    "vat.txt": "7",
    "tests/conftest.py": """
        import pytest
        from shop import prices
        @pytest.fixture
        def size(): return 1
        @pytest.fixture(scope="session")
        def store():
            yield prices.stock()
            assert prices.close() == 8
    """,
    "tests/test_prices.py": """
        import importlib, operator, os, pathlib, threading
        import pytest
        from shop import derived, limits, prices
        def test_net(): assert prices.net(2) == 1
        def test_gross(): assert prices.gross(1) == 2
        def test_rebate(): assert prices.rebate() == 5
        def test_limit(): assert limits.LIMIT == 3
        def test_twice(): assert derived.TWICE == 6
        def test_member(): assert operator.attrgetter("si" + "ze".lower())(prices.CART) == 9
        def test_size(size): assert size == 1
        def test_store_1(store): assert store == 7
        def test_store_2(request): assert request.getfixturevalue("store") == 7
        def test_data(): assert pathlib.Path("vat.txt").read_text() == "7"
        def test_variable(): assert "SHOP_MODE" not in os.environ
        def test_computed(name="mor"): assert importlib.import_module(f"shop.{name}se").DOT
        @pytest.mark.parametrize("n", [1, 2])
        def test_late(n):
            from shop.late import ONE
            assert ONE == 1
        def test_thread():
            found = []
            (thread := threading.Thread(target=lambda: found.append(prices.background()))).start()
            thread.join()
            assert found == [6]
    """,
    "tests/test_caches.py": "from shop import caches\ndef test_first(): caches.a(), caches.b(), caches.d()\n"
    + "".join(
        f"def test_{name}_{n}(): assert caches.{call} == 1\n" for name, call in CACHED.items() for n in "12"
    ),
    "tests/test_cases.py": "import pytest\nfrom shop.limits import OTHER\n@pytest.mark.parametrize('n', [OTHER], ids='n')\ndef test_case(n): assert n == 4",
}


def start(project, files, *arguments):
    project.write(files)
    commit_all(project)
    git(project, "branch", "-M", "main")
    result = project.skim("--skim-trace", *arguments)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("traced"))
    start(project, SHOP)
    return project


@pytest.fixture
def shop(traced, project):
    """Another checkout, with the cache restored."""
    shutil.copytree(traced.root, project.root, dirs_exist_ok=True, copy_function=shutil.copy)
    return project


def edit(project, name, old, new):
    text = (project.root / name).read_text()
    assert old in text
    project.write({name: text.replace(old, new)})


def names(ran):
    return {test.split()[0].partition("::test_")[2] for test in ran}


def changed(project, *arguments, **keywords):
    """Every test that fails in a full run is chosen."""
    failed = [test for test in project.plain(**keywords).ran if not test.endswith(" passed")]
    result = project.skim("--skim-changed", "--skim-explain", *arguments, **keywords)
    assert names(failed) <= names(result.ran) and result.exit_code == bool(failed), result.output
    return result


def both(*caches):
    return {f"{name}_{n}" for name in caches for n in "12"}


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("shop/prices.py", "n - 1", "n - 2", {"net"}),
        ("shop/prices.py", "def net", "# a comment\n\ndef net", set()),
        ("shop/prices.py", "def idle", "import json\ndef new(): pass\ndef idle", set()),
        ("shop/prices.py", "tax=1", "tax=2", {"gross"}),
        ("shop/prices.py", "return function", "return lambda: 0", {"rebate"}),
        ("shop/prices.py", "size = 9", "size = 0", {"member"}),
        ("shop/prices.py", "return 6", "return 0", {"thread"}),
        ("shop/prices.py", "return 7", "return 0", both("store")),
        ("shop/limits.py", "LIMIT = 3", "LIMIT = 0", {"limit", "twice"}),
        ("shop/limits.py", "OTHER = 4", "OTHER = 0", {"late[1]", "late[2]", "case[n]"}),
        ("shop/late.py", "- 3", "- 2", {"late[1]", "late[2]"}),
        ("shop/morse.py", "'.'", "''", {"computed"}),
        ("vat.txt", "7", "8", {"data"}),
        ("tests/conftest.py", "return 1", "return 2", {"size"}),
        ("tests/test_prices.py", "net(2) == 1", "net(2) == 2", {"net"}),
        ("shop/cached.json", "1", "2", both("file")),
    ],
)
@pytest.mark.sampled
def test_an_edit_runs_the_tests_that_use_it(shop, name, old, new, expected):
    edit(shop, name, old, new)

    result = changed(shop)

    assert names(result.ran) == expected, result.output
    if not name.startswith("tests/") and "def new" not in new and "LIMIT" not in new:
        assert result.test_files == {test.partition("::")[0] for test in result.ran}, result.output


@pytest.mark.parametrize(
    ("functions", "caches"),
    [("aceg", ["lru", "global", "closure", "generated"]), ("bdf", ["dict", "property", "import"])],
)
def test_a_test_inherits_what_filled_its_caches(shop, functions, caches):
    for name in functions:
        edit(shop, "shop/caches.py", f"def {name}(): return 1", f"def {name}(): return 2")

    assert names(changed(shop).ran) == {"first", *both(*caches)}


def test_the_teardown_of_a_wider_fixture_counts_for_its_users(shop):
    edit(shop, "shop/prices.py", "return 8", "return 0")

    result = shop.skim("--skim-changed")

    assert result.exit_code == 1 and names(result.ran) >= both("store")


def test_explain_gives_the_way_and_a_second_run_chooses_the_same(shop):
    edit(shop, "shop/prices.py", "n - 1", "-1 + n")
    edit(shop, "shop/limits.py", "LIMIT = 3", "LIMIT = 3.0")
    shop.env["SHOP_MODE"] = ""

    first, second = (shop.skim("--skim-changed", "--skim-explain") for _ in range(2))

    assert names(first.ran) == names(second.ran) == {"net", "limit", "twice", "variable"}
    assert "tests/test_prices.py::test_net ran shop/prices.py::net, which changed" in first.output
    assert "test_variable reads the environment variable SHOP_MODE, which changed" in first.output
    assert "test_variable failed last time" in second.output
    assert first.counts["deselected"] == 29


def test_new_tests_run_and_a_file_that_no_trace_has_read_runs_everything(shop):
    shop.write({"tests/test_new.py": "def test_new(): pass"})
    commit_all(shop)
    assert names(shop.skim("--skim-changed").ran) == {"new"}
    assert "no test is affected" in shop.skim("--skim-changed").output

    shop.write({"shop/fast.c": ""})
    assert len(shop.skim("--skim-changed").ran) == 34


def test_what_cannot_be_traced_runs(project):
    start(
        project,
        {
            "test_it.py": """
                import concurrent.futures, socket, subprocess, sys, pytest
                def test_plain(): pass
                def test_program(): subprocess.run([sys.executable, "-S", "-c", ""])
                def test_known_command(): subprocess.run(["git", "rev-parse", "--git-dir"])
                def test_other_git(): subprocess.run(["git", "rev-parse", "--git-dir"], env={"GIT_DIR": "x"})
                @pytest.fixture(scope="module")
                def pool():
                    with concurrent.futures.ProcessPoolExecutor(1) as pool: yield pool
                def test_pool_1(pool): assert pool.submit(abs, -1).result()
                def test_pool_2(pool): assert pool.submit(abs, -1).result()
            """,
            "test_own_server.py": """
                import socket
                def test_server():
                    with socket.create_server(("127.0.0.1", 0)) as server:
                        socket.create_connection(server.getsockname()).close()
            """,
        },
    )

    assert names(project.skim("--skim-changed").ran) == {"program", "other_git", *both("pool")}


DJANGO = {
    "pytest.ini": "[pytest]\npythonpath = .\nDJANGO_SETTINGS_MODULE = settings",
    "settings.py": """
        SECRET_KEY, INSTALLED_APPS, ROOT_URLCONF = "x", ["shop"], "shop.urls"
        TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
    """,
    "shop/__init__.py": "",
    "shop/models.py": "from django.db import models\nclass Item(models.Model):\n    name = models.CharField(max_length=5)",
    "shop/views.py": "from django.views.generic import TemplateView\nclass Home(TemplateView):\n    template_name = 'home.html'",
    "shop/urls.py": "from django.urls import path\nfrom . import views\nurlpatterns = [path('a', views.Home.as_view(), name='home')]",
    "shop/templatetags/__init__.py": "",
    "shop/templatetags/money.py": """
        from django import template
        register = template.Library()
        @register.filter
        def euro(n): return f"{n} EUR"
        @register.tag
        def shout(parser, token): return template.base.TextNode("!")
    """,
    "shop/templates/home.html": "home",
    "shop/templates/price.html": "{% load money %}{{ 1|euro }}{% shout %}",
    "test_shop.py": """
        import pytest
        from django.apps import apps
        from django.template.loader import render_to_string
        import shop.views
        from django.urls import reverse
        def test_link_1(): assert reverse("home") == "/a"
        def test_link_2(): assert reverse("home") == "/a"
        def test_idle(): pass
        def test_field(): assert apps.get_model("shop.Item")._meta.fields[1].max_length == 5
        def test_price_1(): assert render_to_string("price.html") == "1 EUR!"
        def test_price_2(): assert render_to_string("price.html") == "1 EUR!"
    """,
    "test_pages.py": "".join(
        f"def test_home_{n}(client): assert client.get('/a').content == b'home'\n" for n in "12"
    ),
}


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("shop/templates/price.html", "1|", "2|", both("price")),
        ("shop/templatetags/money.py", "EUR", "E", both("price")),
        ("shop/templatetags/money.py", '"!"', '"?"', {"home_2", *both("price")}),
        ("shop/urls.py", "'a'", "'b'", both("home", "link")),
        ("shop/views.py", "home.html", "price.html", both("home", "link")),
        ("shop/models.py", "=5", "=6", {"idle", "field", *both("price", "home", "link")}),
    ],
)
def test_what_django_keeps_and_loads_by_name(project, name, old, new, expected):
    project.use("pytest-django")
    start(project, DJANGO)
    edit(project, name, old, new)

    result = changed(project)

    assert names(result.ran) == expected, result.output


@pytest.mark.parametrize("workers", [["-n", "2", "--skim-dist"], ["-n", "2"]])
def test_workers_trace_and_choose(project, workers):
    project.use("pytest-xdist")
    assert "skim: traced 33 tests" in start(project, SHOP, *workers).skim_lines
    edit(project, "shop/prices.py", "n - 1", "-1 + n")
    edit(project, "shop/limits.py", "LIMIT = 3", "LIMIT = 3.0")

    assert names(project.skim("--skim-changed", *workers).ran) == {"net", "limit", "twice"}


def test_shards_with_other_caches_add_up_and_their_traces_merge(project):
    """test_prices.py is so long that it is split."""
    project.write(
        {**SHOP, "tests/test_prices.py": "        # padding\n" * 900 + SHOP["tests/test_prices.py"]}
    )
    commit_all(project)
    git(project, "branch", "-M", "main")
    caches = [{"SKIM_CACHE_DIR": f"../cache{n}"} for n in "12"]
    for n, cache in enumerate(caches, 1):
        assert "in part" in project.skim("--skim-trace", f"--skim-shard={n}/2", env=cache).output
    edit(project, "shop/prices.py", "n - 1", "-1 + n")

    for n, cache in enumerate([caches[0], {}], 1):
        project.skim("--skim-changed", f"--skim-shard={n}/2", f"--skim-receipt={n}.json", env=cache)
    assert check_receipts(project)["findings"] == []

    project.delete(".pytest_cache")
    assert skim(project, "cache", "merge", "../cache1", "../cache2").exit_code == 0
    assert together(run_shards(project, 2, "--skim-changed")) == (
        0,
        ["tests/test_prices.py::test_net passed"],
    )
    assert check_receipts(project)["findings"] == []


def test_it_combines_with_keywords_and_the_list(shop):
    edit(shop, "shop/prices.py", "n - 1", "-1 + n")
    edit(shop, "shop/caches.py", "def c(): return 1", "def c(): return 1.0")

    assert shop.skim_list("--skim-changed", "-k", "net").ids == ["tests/test_prices.py::test_net"]
    result = shop.skim("--skim-changed", "--skim-explain", "-k", "global_2 or rebate or cases")
    assert (names(result.ran), result.test_files) == ({"global_2"}, {"tests/test_caches.py"}), result.output


def test_masks_find_their_tests_and_each_test_keeps_its_latest_trace():
    old = Traces.of({"a": (1, 2), "b": (2, 9), "c": (1, 2)})._replace(stored_at=1)
    new = Traces.of({"b": (5,)})._replace(stored_at=2)

    assert old.users([9, 1, 7]) == {"a": 1, "b": 9, "c": 1}
    assert [one.users([2, 5]) for one in newest([old, new])] == [{"b": 5}, {"a": 2, "c": 2}]


REMEMBERING = {
    "get_set": "def get():\n    if (v := store.get(1)) is None: store.set(1, v := compute())\n    return v",
    "new": "class One:\n    it = None\n    def __new__(cls):\n        if cls.it is None: cls.it = compute()\n        return cls.it\nget = One",
    "local": "def get():\n    if not hasattr(local, 'v'): local.v = compute()\n    return local.v",
    "slot": "STATE = {'v': None}\ndef get():\n    STATE['v'] = STATE['v'] or compute()\n    return STATE['v']",
    "default": "TABLE = collections.defaultdict(compute)\ndef get(): return TABLE[1]",
    "bound": "class It:\n    def v(self): return compute()\nget = functools.cache(It().v)",
    "lazy": "def __getattr__(name):\n    if name != 'get': raise AttributeError\n    globals()[name] = compute().__abs__\n    return globals()[name]",
    "own_names": "def compute(): return getattr(sys.modules[__name__], 'val'.upper())\nVAL = 1\nget = compute",
    "hints": "Kind = int\ndef typed(a: 'Kind'): pass\ndef get(): return typing.get_type_hints(typed)['a'](1.5)",
}
PRELUDE = """import collections, functools, sys, threading, typing
from stores import local, store
def compute(): return 1
"""


def test_wherever_a_result_is_kept_its_users_run(project):
    files = {f"{name}.py": PRELUDE + text for name, text in REMEMBERING.items()}
    tests = "".join(
        f"def test_{name}_{n}(): assert {name}.get() == 1\n" for name in REMEMBERING for n in "12"
    )
    stores = "import threading\nfrom django.core.cache.backends.locmem import LocMemCache as Cache\n"
    project.write(stores=stores + "store, local = Cache('', {}), threading.local()")
    start(
        project, {**files, "test_it.py": f"import {', '.join(REMEMBERING)}\ndef test_idle(): pass\n{tests}"}
    )
    edits = {"own_names.py": ("VAL = 1", "VAL = 2"), "hints.py": ("= int", "= float")}
    for name in files:
        edit(project, name, *edits.get(name, ("return 1", "return 2")))

    result = changed(project)

    assert names(result.ran) == both(*REMEMBERING), result.output


def test_a_new_key_in_a_registry_runs_its_readers_alone(project):
    registry = "TABLE = {}\ndef add(key): return lambda f: TABLE.setdefault(key, f)\ndef has(key): return key in TABLE"
    handlers = "from registry import add\n@add('a')\ndef handle(): pass"
    tests = "import handlers, registry\ndef test_has(): assert registry.has('a')"
    start(
        project,
        {
            "registry.py": registry,
            "handlers.py": handlers,
            "test_a.py": tests,
            "test_b.py": "def test_idle(): pass",
        },
    )
    edit(project, "handlers.py", "'a'", "'b'")

    assert names(changed(project).ran) == {"has"}


def test_tracing_calls_no_mock_and_keeps_no_object_alive(project):
    project.write(
        shop="def load(item):\n    item.text = open('pytest.ini').read()\n    del item",
        test_it="""
            import sys, weakref, shop
            from unittest import mock
            class Item:
                def count(self):
                    self.n = shop.load(self)
                    return sys.getrefcount(self)
            def test_mocks():
                with mock.patch("os.getcwd") as getcwd, mock.patch("os.path.abspath") as abspath:
                    shop.load(Item())
                assert not getcwd.called and not abspath.called
            def test_lifetime():
                reference = weakref.ref(item := Item())
                item.count()
                del item
                assert reference() is None
        """,
    )

    assert project.skim("--skim-trace").answer == project.plain().answer and project.plain().exit_code == 0


def test_a_wider_fixture_that_skips_counts_for_all_its_tests(project):
    tests = "import pytest, shop\n@pytest.fixture(scope='module')\ndef it(): shop.probe() or pytest.skip()\n"
    tests += "def test_a(it): assert 0\ndef test_b(it): assert 0\ndef test_idle(): pass"
    start(project, {"shop.py": "def probe(): return 0", "test_it.py": tests})
    edit(project, "shop.py", "0", "1")

    assert names(changed(project).ran) == {"a", "b"}


def test_ignored_and_mapped_files_keep_their_meaning(shop):
    shop.write({"notes.md": "", "shop/fast.c": ""})
    settings = "-o", "skim_changed_ignore=*.md", "-o", "skim_changed_map=*.c -> shop/caches.py"

    assert names(shop.skim("--skim-changed", *settings).ran) == {"first", *both(*CACHED)}


def test_a_hook_that_is_registered_with_its_order_is_no_cache(project):
    hooks = """
        TABLE = {}
        def register(name, function=None):
            if function is None:
                return lambda function: register(name, function) or function
            if name not in TABLE:
                TABLE[name] = []
            TABLE[name].append((function, 0))
        def count(name): return len(TABLE[name])
    """
    own = "import hooks\n@hooks.register('menu')\ndef {}(): pass\n"
    tests = {
        "test_a.py": own.format("extra"),
        "test_b.py": "import hooks, menu\ndef test_b(): assert hooks.count('menu') == 2",
    }
    start(project, {"hooks.py": hooks, "menu.py": own.format("item"), **tests})
    assert project.agree("-k", "test_b").exit_code == 0
    edit(project, "menu.py", "@hooks.register('menu')", "")

    assert names(changed(project).ran) == {"b"}


def test_an_edited_snapshot_reaches_every_test_of_its_file(project):
    """syrupy reads it once, behind the cache of a private method."""
    project.use("syrupy")
    project.write(
        test_it="".join(f"def test_{name}(snapshot): assert '{name}' == snapshot\n" for name in "abc")
    )
    project.plain("--snapshot-update")
    start(project, {})
    edit(project, "__snapshots__/test_it.ambr", "'c'", "'z'")

    assert "test_it.py::test_c failed" in project.skim("--skim-changed").ran


def test_source_that_an_import_has_read_before_is_a_tests_input(project):
    files = {
        "shop.py": "def f():\n    return 1  # fine",
        "test_a.py": "import inspect, shop\nTEXT = inspect.getsource(shop.f)\ndef test_a(): pass",
        "test_b.py": "import inspect, shop\ndef test_b(): assert 'fine' in inspect.getsource(shop.f)",
    }
    start(project, files)
    edit(project, "shop.py", "fine", "wrong")

    assert "test_b.py::test_b failed" in project.skim("--skim-changed").ran
