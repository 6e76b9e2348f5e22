"""`--skim-changed` without traces."""

import pytest
from dividing import check_receipts, run_shards, together
from guarding import commit_all, git, receipt

SHOP = {
    ".gitignore": "",
    "shop/__init__.py": "",
    "shop/prices.py": "def double(n): return 2 * n",
    "shop/limits.py": "LIMIT = 3",
    "shop/stock.py": "def count(): return 5",
    "shop/late.py": "from . import prices\nONE = 1",
    "shop/codecs/__init__.py": "",
    "shop/codecs/morse.py": "DOT = '.'",
    "rates.json": "7",
    "tests/test_function.py": "from shop.prices import double\ndef test_it(): assert double(2) == 4",
    "tests/test_constant.py": "from shop.limits import LIMIT\ndef test_it(): assert LIMIT == 3",
    "tests/test_late.py": "def test_it():\n    from shop import late\n    assert late.ONE",
    "tests/test_computed.py": "import importlib\ndef test_it(name='morse'): assert importlib.import_module(f'shop.codecs.{name}').DOT",
    "tests/test_data.py": "import pathlib\ndef test_it(): assert pathlib.Path('rates.json').read_text() == '7'",
    "tests/store/conftest.py": "import pytest\n@pytest.fixture\ndef size(): return 1\n@pytest.fixture\ndef stock():\n    from shop.stock import count\n    return count()",
    "tests/store/test_fixture.py": "def test_size(size): assert size == 1\ndef test_stock(stock): assert stock == 5",
}
ALL = {"function", "constant", "late", "computed", "data", "fixture"}
OPEN_ENDED = {"computed", "data"}  # they use importlib and pathlib


def commit(project):
    commit_all(project)
    git(project, "branch", "-M", "main")


@pytest.fixture
def shop(project):
    project.write(SHOP)
    commit(project)
    return project


def edit(project, name, old, new):
    project.write({name: (project.root / name).read_text().replace(old, new)})


def files_run(result):
    return {test.partition(".py")[0].rpartition("test_")[2] for test in result.ran}


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("shop/prices.py", "2 *", "3 *", {"function", "late", *OPEN_ENDED}),
        ("shop/limits.py", "3", "4", {"constant", *OPEN_ENDED}),
        ("shop/codecs/morse.py", "'.'", "''", ALL),
        ("rates.json", "7", "8", ALL),
        ("tests/store/conftest.py", "return 1", "return 2", {"fixture"}),
        ("shop/stock.py", "5", "6", {"fixture", *OPEN_ENDED}),
    ],
)
def test_a_breaking_edit_is_caught(shop, name, old, new, expected):
    edit(shop, name, old, new)

    result = shop.skim("--skim-changed")

    assert (result.exit_code, files_run(result)) == (1, expected)
    assert sum("/test_" in file for file in result.imported) == len(expected)


def test_nothing_affected_passes_and_says_so(shop):
    shop.configure("skim_changed_ignore = *.md", "skim_floor = 7")
    git(shop, "commit", "-am", "configure")
    shop.write({"notes.md": "", "tests/__pycache__/x.pyc": ""})

    result = shop.skim("--skim-changed", "--skim-receipt=r.json")

    assert result.answer == (0, [])
    assert "no test is affected" in result.output
    assert check_receipts(shop, "r.json")["receipts"][0]["ending"] == "nothing-to-run"
    assert shop.skim("--skim-changed", "--skim-floor=1").exit_code == 1


def test_the_change_starts_at_the_merge_base_and_takes_in_every_kind(shop):
    git(shop, "checkout", "-b", "side")
    edit(shop, "shop/stock.py", "5", "2 + 3")
    git(shop, "commit", "-am", "committed")
    git(shop, "checkout", "main")
    edit(shop, "rates.json", "7", "8")
    git(shop, "commit", "-am", "not ours")
    git(shop, "checkout", "side")
    git(shop, "mv", "tests/test_data.py", "tests/test_renamed.py")
    shop.write({"tests/test_new.py": "def test_it(): pass"})
    shop.delete("shop/late.py")

    result = shop.skim("--skim-changed=main")

    assert files_run(result) == {"fixture", "renamed", "new", "late", "computed"}


def test_explain_prints_the_chain(shop):
    edit(shop, "shop/prices.py", "2 * n", "n * 2")

    lines = shop.skim("--skim-changed", "--skim-explain").output.splitlines()

    assert "tests/test_late.py: it imports shop/late.py, which imports shop/prices.py, which changed" in lines
    assert "tests/test_computed.py: it uses importlib, which may load shop/prices.py" in lines
    assert "skip   tests/test_constant.py: no change reaches it" in lines
    assert any("--skim-trace" in line for line in lines)


def test_a_module_that_a_library_may_load_runs_everything(project):
    project.use("pytest-django")
    project.configure("pythonpath = .", "DJANGO_SETTINGS_MODULE = settings")
    project.write(settings="", tags="", test_a="import tags\ndef test_a(): pass", test_b="def test_b(): pass")
    commit(project)
    project.write(tags="NEW = 1")

    result = project.skim("--skim-changed")

    assert files_run(result) == {"a", "b"} and "a library loads the project's modules" in result.output


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pytest.ini": "[pytest]\nxfail_strict = true"}, "pytest.ini changed"),
        (
            {"tests/store/conftest.py": SHOP["tests/store/conftest.py"] + "\ndef pytest_configure(): pass"},
            "its hooks",
        ),
        ({"shop/late.py": "ONE = 2"}, "it is loaded for every test"),
    ],
)
def test_what_concerns_every_test_runs_everything(shop, files, cause):
    shop.write(files)

    result = shop.skim("--skim-changed", "-p", "shop.late")

    assert files_run(result) == ALL
    assert cause in result.output


HOOK = "def pytest_collection_modifyitems(items): pass"
WRITE = "import os\nos.environ['MODE'] = "


@pytest.mark.parametrize(
    ("name", "before", "after", "cause"),
    [
        ("tests/sub/conftest.py", HOOK, "", "its hooks"),
        ("tests/sub/conftest.py", "", "def pytest_runtest_protocol(): pass", "its hooks"),
        ("tests/sub/conftest.py", "import shop.limits\n" + HOOK, None, "its hooks"),
        ("tests/test_a.py", "pytest_plugins = []", "", "it names plugins"),
        ("tests/test_a.py", "", WRITE + "'x'", "what other tests find"),
        ("tests/sub/conftest.py", f"X = 'x'\n{WRITE}X", f"X = 'y'\n{WRITE}X", "what other tests find"),
        (
            "tests/test_a.py",
            f"from shop.limits import LIMIT\n{WRITE}str(LIMIT)",
            None,
            "what other tests find",
        ),
    ],
)
def test_hooks_and_writes_count_before_the_edit_and_through_imports(shop, name, before, after, cause):
    shop.write({name: before})
    commit(shop)
    shop.write({"shop/limits.py": "LIMIT = 4"} if after is None else {name: after})

    result = shop.skim("--skim-changed")

    assert files_run(result) == ALL
    assert cause in result.output


def test_every_way_in_plain_sight_leads_to_its_test(shop):
    run = "subprocess.check_call([sys.executable, '-c', 'import shop.lim' + 'its as m; assert m.LIMIT == 3'])"
    tests = {
        "by_helper": "from helpers import start as go\ndef test_it(): go()",
        "by_package": "from support import start\ndef test_it(): start()",
        "popen": "import os\ndef test_it(): assert 'LIMIT = 3' in os.popen('git grep -h ^LIMIT').read()",
        "top_patch": "def test_it(monkeypatch): monkeypatch.setattr('settings.LIMIT', 1)",
        "star": "from shop import *\ndef test_it(): assert limits.LIMIT == 3",
        "relative": "import importlib\ndef test_it(): assert importlib.import_module('.limits', 'shop').LIMIT == 3",
        "fstring": "def test_it(monkeypatch, p='shop'): monkeypatch.setattr(f'{p}.limits.LIMIT', 1)",
        "bridge": "def test_it(): from made.gen import LIMIT",
        "linked": "def test_it(): from alias.limits import LIMIT",
        "source": "import glob\ndef test_it(): assert all('TODO' not in open(p).read() for p in glob.glob('shop/*.py'))",
        "constant": "def test_it(): from shop.limits import LIMIT",
    }
    shop.write({f"tests/test_{name}.py": text for name, text in tests.items()})
    shop.write(
        {
            ".gitignore": "made/",
            "made/gen.py": "from shop.limits import LIMIT",
            "settings.py": "from shop.limits import *",
            "shop/__init__.py": "__all__ = ['limits']",
            "tests/helpers.py": f"import subprocess, sys\ndef start(): {run}",
            "support/__init__.py": "from .running import start",
            "support/running.py": f"import subprocess, sys\ndef start(): {run}",
            "tests/tool/conftest.py": "import helpers, pytest\n@pytest.fixture(name='tool')\ndef _tool(): helpers.start()",
            "tests/tool/test_by_fixture.py": "def test_it(tool): pass",
            "pytest.ini": "[pytest]\npythonpath = tests",
        }
    )
    (shop.root / "alias").symlink_to("shop")
    commit(shop)
    shop.write({"shop/limits.py": "TODO = 1"})

    result = shop.skim("--skim-changed")

    assert files_run(result) >= {*tests, "by_fixture"}
    assert {test for test in shop.plain().ran if not test.endswith(" passed")} <= set(result.ran)


def test_an_ignored_file_runs_its_own_tests(shop):
    shop.configure("skim_changed_ignore = *.md", "addopts = --doctest-glob=*.md")
    shop.write({"README.md": ">>> 1\n1"})
    commit(shop)
    shop.write({"README.md": ">>> 1\n2"})

    assert shop.skim("--skim-changed").answer == (1, ["README.md::README.md failed"])


def test_configuration_maps_a_file_and_a_mistyped_target_loses_nothing(shop):
    shop.configure(
        "skim_changed_map =", "  *.json -> tests/test_data.py shop/limits.py", "  *.csv -> absent/"
    )
    commit(shop)

    edit(shop, "rates.json", "7", "8")
    assert files_run(shop.skim("--skim-changed")) == {"data", "constant"}
    shop.write({"a.csv": ""})
    assert files_run(shop.skim("--skim-changed")) == ALL


@pytest.mark.parametrize("workers", [[], ["-n", "2"], ["-n", "2", "--skim-dist"]])
def test_it_combines_with_shards_keywords_and_workers(shop, workers):
    shop.use(*["pytest-xdist"] * bool(workers))
    edit(shop, "shop/prices.py", "2 * n", "n * 2")
    edit(shop, "shop/stock.py", "5", "2 + 3")

    shards = run_shards(shop, 2, "--skim-changed", "-k", "not (size or late or computed or data)", *workers)

    expected = ["tests/store/test_fixture.py::test_stock passed", "tests/test_function.py::test_it passed"]
    assert together(shards) == (0, expected)
    assert check_receipts(shop)["shards"] == {"shards": 2, "files": 5, "tests": 2}


def test_shards_that_no_change_reaches_add_up(shop):
    git(shop, "checkout", "-b", "side")
    git(shop, "commit", "--allow-empty", "-m", "more")

    assert together(run_shards(shop, 2, "--skim-changed")) == (0, [])
    assert check_receipts(shop)["ok"]


def test_what_git_cannot_answer_gets_a_clear_error(shop):
    git(shop, "checkout", "-b", "side")
    git(shop, "commit", "--allow-empty", "-m", "more")
    git(shop, "clone", "--depth=1", "--no-single-branch", shop.root.as_uri(), "../shallow")
    (shop.home / "bare").mkdir()

    results = {
        "git knows no 'absent'": shop.skim("--skim-changed=absent"),
        "took the path 'tests' for its ref": shop.skim("--skim-changed", "tests"),
        "this clone is shallow": shop.skim("--skim-changed=origin/main", cwd="../shallow"),
        "needs git, and a repository": shop.skim("--skim-changed", cwd="../bare"),
    }

    for words, result in results.items():
        assert result.exit_code == 4 and words in result.output and "Traceback" not in result.output


def test_skim_run_asks_git_when_it_gets_no_paths(shop):
    git(shop, "checkout", "-b", "side")
    git(shop, "commit", "--allow-empty", "-m", "more")
    command = "-m", "pytest_skim", "run", "--scope", "changed", "--nonce", "n"
    assert shop.python(*command).exit_code == 0
    edit(shop, "shop/limits.py", "3", "4")

    assert shop.python(*command).exit_code == 1
    tests = receipt(shop, ".skim/receipts/n.json")["tests"]
    assert [test["id"] for test in tests if test["outcome"] == "failed"] == [
        "tests/test_constant.py::test_it"
    ]
    assert len(tests) == 1 + len(OPEN_ENDED)


def test_in_a_monorepo_of_50_packages_a_leaf_reaches_only_its_dependants(project):
    """Package N uses package N // 2, and each has its own `tests/helpers.py` and conftest."""
    project.configure(
        "addopts = --import-mode=importlib", "pythonpath = " + " ".join(f"p{n}/src" for n in range(1, 51))
    )
    for n in range(1, 51):
        project.write(
            {
                f"p{n}/src/lib{n}/__init__.py": "from .core import VALUE",
                f"p{n}/src/lib{n}/core.py": f"import lib{n // 2}\n" * (n > 1) + "VALUE = 1",
                f"p{n}/tests/conftest.py": f"def fixture_like():\n    import lib{n}",
                f"p{n}/tests/helpers.py": f"import lib{n}",
                f"p{n}/tests/test_core.py": f"from lib{n} import VALUE\ndef later():\n    import helpers\ndef test_it(): assert VALUE",
            }
        )
    commit(project)
    edit(project, "p12/src/lib12/core.py", "VALUE = 1", "VALUE = 2")

    result = project.skim("--skim-changed")

    expected = {f"p{n}/tests/test_core.py" for n in (12, 24, 25, 48, 49, 50)}
    assert {file for file in result.imported if "test_" in file} == expected
    assert result.answer == (0, [f"{file}::test_it passed" for file in sorted(expected)])
