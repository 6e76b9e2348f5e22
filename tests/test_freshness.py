"""What voids a record, and what must not."""

import os
import shutil

import pytest

PARAMETRIZED = "import pytest\n{}\n@pytest.mark.parametrize('x', {})\ndef test_it(x): pass"


@pytest.fixture
def reader(fruit):
    """Records a test file that takes its parameters from an expression."""

    def record(setup, expression):
        fruit.write(test_reader=PARAMETRIZED.format(setup, expression))
        assert fruit.skim().exit_code == 0

    return record


def is_skipped(project, **keywords):
    return "test_reader.py" not in project.agree("-k", "peel", **keywords).imported


def finds_new(project, **keywords):
    return project.agree("-k", "new", **keywords).ran != []


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("import glob", "['old', *glob.glob('data/*.txt')]"),
        ("import pathlib", "['old', *(p.name for p in pathlib.Path(__file__).parent.rglob('*.txt'))]"),
        ("import os", "['new' if os.path.exists('data/new.txt') else 'old']"),
        ("import pathlib", "['new' if pathlib.Path('data/new.txt').is_file() else 'old']"),
        ("import pathlib", "['old', *(p.name for p in pathlib.Path().glob('data/new.txt'))]"),
        ("import os", "['new' if os.path.getsize('data/size') else 'old']"),
        (
            "import os",
            "['new' if e.stat().st_size else 'old' for e in os.scandir('data') if e.name == 'size']",
        ),
        ("import pkgutil", "[pkgutil.get_data('data', 'size').decode() or 'old']"),
    ],
)
@pytest.mark.sampled
def test_folders_and_probes(fruit, reader, setup, expression):
    fruit.write({"data/size": "", "data/__init__.py": ""})
    reader(setup, expression)
    assert is_skipped(fruit)

    fruit.write({"data/new.txt": "", "data/size": "new"})

    assert finds_new(fruit)


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
@pytest.mark.parametrize(
    "expression",
    [
        "os.listdir(os.path.realpath('link'))",
        "[os.readlink('link')]",
        "['new' * os.access('old/a', os.X_OK)]",
    ],
)
def test_links_and_modes(fruit, reader, expression):
    fruit.write({"old/a": "", "new/new": ""})
    (fruit.root / "link").symlink_to("old")
    reader("import os", expression)
    assert is_skipped(fruit)

    (fruit.root / "link").unlink()
    (fruit.root / "link").symlink_to("new")
    (fruit.root / "old/a").chmod(0o755)

    assert finds_new(fruit)


def test_file_that_the_standard_library_keeps(fruit, reader):
    setup, expression = "import linecache", "linecache.getline('words', 1).split()"
    fruit.write({"words": "old"}, test_first=PARAMETRIZED.format(setup, expression))
    reader(setup, expression)

    fruit.write({"words": "new"})

    assert len(fruit.agree("-k", "new").ran) == 2


def test_value_from_pytests_cache(fruit):
    fruit.write(
        conftest="""
        def pytest_collection_modifyitems(config, items):
            for item in items:
                item.extra_keyword_matches.update(config.cache.get("labels", {}).get(item.name, ()))
        """
    )
    fruit.skim()

    fruit.write({".pytest_cache/v/labels": '{"test_slice": ["new"]}'})

    assert fruit.skim("-k", "new").ran == ["test_pear.py::test_slice passed"]


def test_parameters_from_the_command_line(fruit, reader):
    reader("import sys", "sys.argv[-1:]")

    assert finds_new(fruit)


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("import importlib", "importlib.import_module('na' + 'mes').NAMES"),
        ("", "__import__('na' + 'mes').NAMES"),
        ("import sys", "sys.modules['names'].NAMES"),
        ("import runpy", "runpy.run_path('names.py')['NAMES']"),
        ("def get():\n  from names import NAMES; return NAMES", "get()"),
        ("if True: import \\\n  names as n", "n.NAMES"),
    ],
)
@pytest.mark.sampled
def test_module_that_another_file_loaded_first(fruit, reader, setup, expression):
    fruit.write(names="NAMES = ['old']", test_apple="import names\ndef test_peel(): pass")
    reader(setup, expression)
    assert is_skipped(fruit)

    fruit.write(names="NAMES = ['new']")

    assert finds_new(fruit)


def test_module_that_failed_to_import(fruit, reader):
    fruit.write(names="raise ImportError")
    reader("try:\n  from names import NAMES\nexcept ImportError:\n  NAMES = ['old']", "NAMES")

    fruit.write(names="NAMES = ['new']")

    assert finds_new(fruit)


def test_unrelated_edits_and_variables_void_nothing(fruit, reader):
    fruit.write(names="NAMES = ['old']", other="", test_apple="import other\ndef test_peel(): pass")
    reader("import names, os", "[*names.NAMES, os.getenv('FLAVOUR')]")

    fruit.write({"notes.txt": "", "other.py": "X = 1", "test_fig.py": "def test_dry(): pass"})

    assert is_skipped(fruit, env={"UNREAD": "1"})


def test_values_of_variables_are_not_stored(fruit, reader):
    import sqlite3
    from contextlib import closing

    from pytest_skim.cache.database import Store

    fruit.env["TOKEN"] = "hunter2hunter2"
    reader("import os\nos.environ['COPY'] = os.environ['TOKEN']; dict(os.environ)", "[1]")

    with closing(sqlite3.connect(fruit.cache / "cache.db")) as database:
        keys = [key.partition(":")[2] for (key,) in database.execute("SELECT key FROM Cache")]
    with closing(Store(fruit.cache)) as store:
        stored = b"".join(map(store.get, keys))

    assert b"TOKEN" in stored
    assert b"hunter2" not in stored


def test_ignored_inputs(fruit, reader):
    fruit.configure("skim_ignore_inputs = BUILD_TAG stamp.* _version.py")
    fruit.write({"stamp.txt": "1", "_version.py": "__version__ = '1.0'\nNAMES = ['old']"})
    reader(
        "import os, pathlib, _version\nBUILD = pathlib.Path('stamp.txt').read_text(), os.getenv('BUILD_TAG')",
        "_version.NAMES",
    )

    fruit.write({"stamp.txt": "2", "_version.py": "__version__ = '1.1'\nNAMES = ['old']"})
    assert is_skipped(fruit, env={"BUILD_TAG": "2"})


@pytest.mark.skipif(os.name == "nt", reason="needs cat")
def test_commands_are_run_again_only_when_listed(fruit, reader):
    fruit.write({"names.txt": "old"})
    arguments = "import subprocess", "subprocess.check_output(['cat', 'names.txt'], text=True).split()"
    reader(*arguments)
    assert not is_skipped(fruit)
    assert "test_reader.py: it runs cat during collection" in fruit.skim("--skim-explain").output

    fruit.configure("skim_commands = cat names.txt")
    reader(*arguments)
    assert is_skipped(fruit)

    fruit.write({"names.txt": "new"})
    assert finds_new(fruit)


@pytest.mark.parametrize(
    "setup",
    [
        "import sqlite3; sqlite3.connect('rows.db').close()",
        "import socket\nwith socket.create_server(('127.0.0.1', 0)) as s: socket.create_connection(s.getsockname()).close()",
    ],
)
def test_database_or_socket_leaves_no_valid_record(fruit, reader, setup):
    reader(setup, "[sqlite3.__name__]" if "sqlite" in setup else "[s.family]")

    assert not is_skipped(fruit)


def install(project, code, record_hash, local=False):
    project.env["PYTHONPATH"] = str(project.home / "site-packages")
    files = {
        "lib.py": code,
        "lib-1.0.dist-info/METADATA": "Name: lib\nVersion: 1.0\n",
        "lib-1.0.dist-info/RECORD": f"lib.py,sha256={record_hash},1\n",
    }
    if local:
        files["lib-1.0.dist-info/direct_url.json"] = '{"url": "file:///somewhere"}'
    project.write({f"../site-packages/{name}": text for name, text in files.items()})


@pytest.mark.parametrize(("new_hash", "local"), [("b", False), ("a", True)])
def test_package_reinstalled_with_the_same_version(fruit, reader, new_hash, local):
    install(fruit, "NAMES = ['old']", "a", local)
    reader("import lib", "lib.NAMES")
    assert is_skipped(fruit)

    install(fruit, "NAMES = ['new']", new_hash, local)

    assert finds_new(fruit)


def test_library_is_no_input_for_what_it_does_as_it_loads(fruit, reader):
    code = "import os, subprocess, sys\ndict(os.environ)\nsubprocess.run([sys.executable, '-V'])\nget = os.getenv"
    install(fruit, code + "\ndef setting(name): return os.getenv(name, 'old')", "a")
    reader("import lib", "[lib.setting('FLAVOUR')]")

    assert is_skipped(fruit, env={"UNREAD": "1"})
    assert finds_new(fruit, env={"FLAVOUR": "new"})


def test_plugin_that_loads_before_skim(fruit, reader):
    fruit.options += ["-p", "early"]
    fruit.write(early="import os\nNAMES = [os.getenv('FLAVOUR', 'old')]")
    reader("import early", "early.NAMES")
    assert is_skipped(fruit)
    assert finds_new(fruit, env={"FLAVOUR": "new"})

    fruit.write({"names.txt": "old"}, early="import pathlib\nNAMES = [pathlib.Path('names.txt').read_text()]")
    reader("import early", "early.NAMES")
    fruit.write({"names.txt": "new"})
    assert finds_new(fruit)


def test_conftest_that_reads_the_selection(fruit):
    hook = "def pytest_generate_tests(metafunc):\n  if 'x' in metafunc.fixturenames:\n    metafunc.parametrize('x', {})"
    fruit.write(test_reader="def test_it(x): pass")
    for expression in (
        "[metafunc.config.getoption('-k') or 'old']",
        "['new' if '-k' in sys.argv else 'old']",
    ):
        fruit.write(conftest="import sys\n" + hook.format(expression))
        fruit.skim()

        assert finds_new(fruit)


@pytest.mark.parametrize(
    "look",
    [
        "pathlib.Path('made').read_text()",
        "'old' * os.path.exists('made')",
        "'old' * ('made' in os.listdir())",
    ],
)
def test_file_that_another_file_writes(fruit, reader, look):
    fruit.write(test_pear="import pathlib\npathlib.Path('made').write_text('old')\ndef test_slice(): pass")
    reader("import os, pathlib", f"[{look}]")

    assert "test_pear.py" in fruit.agree("-k", "old").imported


def test_cache_in_another_checkout(fruit, reader):
    fruit.write({"data.txt": "old"}, names="NAMES = ['old']", conftest="")
    reader(
        "import names, pathlib",
        "[*names.NAMES, pathlib.Path(__file__).with_name('data.txt').resolve().read_text()]",
    )

    fruit.root = shutil.copytree(fruit.root, fruit.home / "elsewhere" / "checkout", copy_function=shutil.copy)

    assert is_skipped(fruit)


def test_both_branches_keep_their_records(fruit, reader):
    for names in ("['old']", "['other']"):
        fruit.write(names=f"NAMES = {names}")
        reader("import names", "names.NAMES")

    fruit.write(names="NAMES = ['old']")

    assert is_skipped(fruit)


def test_taps_are_gone_when_tests_run(project):
    project.write(
        test_clean="""
        import gc, importlib._bootstrap, os, sys, types
        def test_clean(pytestconfig, request):
            assert type(os.environ).__module__ == "os"
            assert isinstance(os.stat, types.BuiltinFunctionType)
            assert isinstance(gc.get_threshold, types.BuiltinFunctionType)
            assert "skim" not in importlib._bootstrap._sanity_check.__module__
            assert type(pytestconfig.option).__module__ == "argparse"
            assert "genitems" not in vars(request.session)
            assert "diskcache" not in sys.modules and "django" not in sys.modules
        """
    )

    assert project.agree().exit_code == 0


def test_warning_from_an_import_keeps_its_place(project):
    project.configure("filterwarnings = error::DeprecationWarning:test_a")
    project.write(old="import warnings\nwarnings.warn('old', DeprecationWarning, stacklevel=2)")
    project.write(test_a="import old\ndef test_it(): pass")

    assert project.agree().exit_code == 2
