"""`skim audit`: each cause in a small project, and none in a healthy one."""

import pytest
from guarding import SAVED_AS, THREE, audit, commit_all, places, skim

ONE = "def test_one():\n    assert 1\n"
SLOW = "import pytest\n@pytest.mark.slow\ndef test_slow(): pass\n"
CLASS = "    def test_m(self):\n        assert 1\n"


def ini(*lines):
    return {"pytest.ini": "\n".join(["[pytest]", *lines, ""])}


# Each is added to a project with tests/test_three.py.
CAUSES = {
    "options in addopts": (
        {
            **ini("markers = slow", "addopts =", "  -k 'not test_b'", "  -m 'not slow'", "  --deselect tests/test_three.py::test_c",
                  "  --ignore=tests/old", "  --ignore-glob=*_db.py", "  --ignore=docs", "  --lf"),
            "tests/test_slow.py": SLOW, "tests/old/test_old.py": ONE, "tests/test_db.py": ONE, "docs/conf.py": "",
        },
        [f"narrowed pytest.ini:{line}" for line in (3, 4, 5, 6, 7, 8)],
    ),
    "a path in addopts": (
        {**ini("testpaths = tests more", "addopts = tests"), "more/test_more.py": ONE},
        ["narrowed pytest.ini:3", "testpaths-overridden pytest.ini:2"],
    ),
    "testpaths": (
        {**ini("testpaths =", "  tests", "  integration"), "e2e/test_flow.py": ONE},
        ["outside-testpaths pytest.ini:2", "testpaths-missing pytest.ini:4"],
    ),
    "no testpaths left": (ini("testpaths = test", "filterwarnings = error"), ["testpaths-missing pytest.ini:2"]),
    "shadowed configuration": (
        {"pyproject.toml": "[project]\n[tool.pytest.ini_options]\nxfail_strict = true\n", "tox.ini": "[tox]\n"},
        ["config-shadowed pyproject.toml:2"],
    ),
    "wrong section": ({"pytest.ini": "[tool:pytest]\nxfail_strict = true\n"}, ["config-ignored pytest.ini:1"]),
    "configuration in a subfolder": (
        {"tests/pytest.ini": "[pytest]\npython_functions = check_*\n"},
        ["subfolder tests/pytest.ini:1"],
    ),
    "names": (
        {
            **ini("python_files = test_*.py"),
            "tests/app_test.py": ONE,
            "shop/tests.py": f"from django.test import TestCase\nclass Prices(TestCase):\n{CLASS}",
            "tests/test_cart.py": f"class CartTests:\n{CLASS}",
        },
        ["python-classes tests/test_cart.py:1", "python-files shop/tests.py:3", "python-files tests/app_test.py:1"],
    ),
    "tests that are written and not collected": (
        {
            "tests/test_odd.py": f"import unittest\ndef timed(f): pass\n@timed\n{ONE}",
            "tests/test_old.py": f"import unittest\nclass Old(unittest.TestCase):\n{CLASS}",
            **ini("addopts = -p no:unittest"),
        },
        ["not-collected tests/test_odd.py:4", "not-collected tests/test_old.py:3"],
    ),
    "default norecursedirs": ({"tests/build/test_build.py": ONE}, ["norecursedirs tests/build"]),
    "ignore rules": (
        {
            **ini("norecursedirs = legacy"),
            "legacy/test_legacy.py": ONE,
            "tests/conftest.py": "collect_ignore = [\n    'test_x.py',\n]\ncollect_ignore_glob = ['*_y.py']\n",
            "tests/test_x.py": ONE, "tests/test_y.py": ONE,
        },
        ["collect-ignore tests/conftest.py:2", "collect-ignore tests/conftest.py:4", "norecursedirs pytest.ini:2"],
    ),
    "hooks": (
        {
            "conftest.py": "def pytest_ignore_collect(collection_path): return collection_path.name == 'test_x.py' or None\n"
                           "def pytest_collection_modifyitems(items): items.pop()\n",
            "tests/test_x.py": ONE,
        },
        ["dropped-by-hook conftest.py:1", "dropped-by-hook conftest.py:2"],
    ),
    "a late hook": (
        {"conftest.py": "def pytest_collection_modifyitems(): pass\ndef pytest_collection_finish(session): session.items.pop()\n"},
        ["dropped-by-hook conftest.py:2"],
    ),
    "names bound again without a definition": (
        {
            "tests/shared.py": f"{ONE}class TestC:\n{CLASS}",
            "tests/test_star.py": f"{ONE}class TestC:\n    def test_n(self): pass\ndef test_own(): pass\nfrom shared import *",
            "tests/test_value.py": f"{ONE}test_one = [1]\ndef test_wrapped(): pass\ntest_wrapped = (lambda f: f)(test_wrapped)",
        },
        [f"duplicate-name tests/test_{place}" for place in ("star.py:1", "star.py:3", "value.py:1")],
    ),
    "an option set by a conftest": (
        {"conftest.py": "def pytest_configure(config):\n    config.option.keyword = 'test_a'\n"},
        ["narrowed conftest.py:2"],
    ),
    "conftests": (
        {**ini("testpaths = tests"), "fixtures/conftest.py": "X = 1", "tests/conftests.py": "X = 1"},
        ["conftest-not-loaded fixtures/conftest.py:1", "conftest-not-loaded tests/conftests.py:1"],
    ),
    "duplicate names": (
        {
            "tests/test_function.py": ONE + ONE,
            "tests/test_method.py": f"class TestM:\n{CLASS}{CLASS}",
            "tests/test_class.py": f"class TestC:\n{CLASS}class TestC:\n    def test_n(self): pass",
            "tests/test_import.py": f"{ONE}from test_function import test_one",
        },
        [f"duplicate-name tests/test_{place}" for place in ("class.py:1", "function.py:1", "import.py:1", "method.py:2")],
    ),
    "classes": (
        {
            **ini("filterwarnings = ignore"),
            "tests/test_init.py": f"class TestI:\n    def __init__(self): pass\n{CLASS}",
            "tests/test_data.py": f"import dataclasses\n@dataclasses.dataclass\nclass TestD:\n{CLASS}",
            "tests/test_off.py": f"class Base:\n    __test__ = False\nclass TestO(Base):\n{CLASS}",
        },
        ["class-with-init tests/test_data.py:3", "class-with-init tests/test_init.py:1", "dunder-test tests/test_off.py:3"],
    ),
    "skips and errors at import": (
        {
            "tests/test_skip.py": f"import pytest\npytest.importorskip('absent')\n{ONE}",
            "tests/gpu/conftest.py": "import pytest\npytest.skip('no GPU', allow_module_level=True)",
            "tests/gpu/test_gpu.py": ONE,
            "tests/test_broken.py": f"\nimport absent\n{ONE}",
        },
        ["collection-error tests/test_broken.py:2", "skipped-at-import tests/gpu/conftest.py:2", "skipped-at-import tests/test_skip.py:2"],
    ),
    "a script": ({"ci/test.sh": "set -e\npytest || true\n"}, ["exit-code-ignored ci/test.sh:2"]),
    "nothing collected": ({"tests/test_three.py": ""}, ["nothing-collected pytest.ini"]),
}  # fmt: skip

HEALTHY = {
    **ini("testpaths = tests", "pythonpath = .", "addopts = -m 'not slow' --ignore=docs", "markers = slow"),
    "pyproject.toml": "[project]\nname = 'shop'\n",
    ".gitignore": "out/\n",
    "out/test_copy.py": ONE,
    "build/lib/tests/test_copy.py": ONE,
    "env/pyvenv.cfg": "",
    "env/lib/test_theirs.py": ONE,
    "example/pytest.ini": "[pytest]\n",
    "example/conftest.py": "X = 1",
    "example/test_example.py": ONE,
    "shop/db.py": "def test_connection(host):\n    assert host\n    return True\n",
    "tests/typing_check.py": "def test_types():\n    assert_type(1, int)\n",
    "tests/contract.py": f"class TestContract:\n{CLASS}def test_shared():\n    assert 1\n",
    "tests/test_forms.py": """
        import sys, unittest, pytest
        from contract import TestContract as Contract, test_shared
        class Mixin:
            def test_mixed(self): assert 1
        class TestHeir(Mixin, Contract): pass
        class Case(unittest.TestCase):
            def __init__(self, name): super().__init__(name)
            def test_case(self): pass
        class TestClient:
            def __init__(self): pass
        class TestDouble:
            __test__ = False
            def test_connection(self): assert 1
        @pytest.fixture
        def test_data(): pass
        if sys.platform == "win32":
            def test_either(): pass
        else:
            def test_either(): pass
        def test_wrapped(): pass
        inner = test_wrapped
        def test_wrapped(): inner()
    """,
    "Makefile": "test:\n\tpip install pytest || true\n\tpytest\n",
}


@pytest.fixture
def three(project):
    project.write({"tests/test_three.py": THREE})
    return project


@pytest.mark.parametrize(("files", "expected"), CAUSES.values(), ids=CAUSES)
def test_each_cause_is_found_at_its_place(three, files, expected):
    three.write(files)

    assert places(audit(three)["findings"]) == expected


def test_a_healthy_project_has_no_finding(three):
    three.write(HEALTHY)
    commit_all(three)

    report = audit(three)

    assert report["findings"] == []
    assert report["selected"] == len(three.plain().ran)


def test_variables_are_named_and_not_quoted(three):
    report = audit(three, env={"PYTEST_ADDOPTS": "-k 'test_a or secret'", "PYTHONOPTIMIZE": "1"})

    assert places(report["findings"]) == ["asserts-removed PYTHONOPTIMIZE", "narrowed PYTEST_ADDOPTS"]
    assert report["findings"][1]["hides"] == ["tests/test_three.py::test_b", "tests/test_three.py::test_c"]
    assert "secret" not in str(report)


def test_what_the_command_line_leaves_out_is_a_note(three):
    three.write({"more/test_more.py": ONE})

    report = audit(three, "--", "tests", "-k", "test_a", "tests/test_three.py")

    assert report["findings"] == []
    assert "leave out 1 test in more/test_more.py" in str(report["notes"])


@pytest.mark.parametrize("has_configuration", [True, False])
def test_a_start_in_a_subfolder(three, has_configuration):
    three.write({"more/test_more.py": ONE})
    if not has_configuration:
        three.delete("pytest.ini")
        commit_all(three)

    (finding,) = audit(three, cwd="tests")["findings"]

    assert finding["code"] == "subfolder"
    assert "more/test_more.py" in finding["cause"]


def test_a_project_in_a_folder_of_its_repository(three):
    three.write(
        {"tests/pytest.ini": "", "conftest.py": "X = 1", ".github/workflows/ci.yml": "- run: pytest || :"}
    )
    commit_all(three)

    assert places(audit(three, cwd="tests")["findings"]) == [
        "conftest-not-loaded ../conftest.py:1",
        "exit-code-ignored ../.github/workflows/ci.yml:1",
    ]


def test_untracked_files_need_git(three):
    outside = audit(three)
    three.write({".gitignore": "*_local.py"})
    commit_all(three)
    three.write({"tests/test_new.py": ONE, "tests/test_local.py": ONE})

    assert "not in a git repository" in outside["notes"][0]
    assert places(audit(three)["findings"]) == [
        "untracked tests/test_local.py:1",
        "untracked tests/test_new.py:1",
    ]


def test_skims_own_settings_are_off_and_nothing_is_written(three):
    three.configure(
        "skim = true", "skim_floor = 9", "addopts = -p skim --skim-receipt=r.json --junitxml=j.xml"
    )
    three.write({"tests/test_constants.py": "RATIO = 1 / 0"})

    assert places(audit(three)["findings"]) == ["collection-error tests/test_constants.py:1"]
    assert {path.name for path in three.root.iterdir()} <= {"pytest.ini", "tests", ".pytest_cache"}


def test_findings_can_be_accepted_by_code_and_glob(three):
    accept = ["duplicate-name", "norecursedirs tests/build  # samples", "python-files */a_*", "untracked"]
    three.configure("skim_audit_accept =", *(f"  {line}" for line in accept))
    three.write({f"tests/{name}.py": ONE for name in ("build/test_x", "dist/test_y", "a_check")})
    three.write({"tests/test_twice.py": ONE + ONE})

    report = audit(three)

    assert places(report["findings"]) == ["norecursedirs tests/dist"]
    assert len(report["accepted"]) == 3
    assert "`untracked` accepts nothing" in report["notes"][-1]


def test_text_and_annotations(three):
    three.write({"tests/test_a,b.py": ONE + ONE})

    result = skim(three, "audit", env={"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(three.home)})

    lines = result.output.splitlines()
    assert lines[:2] == [
        "tests/test_a,b.py:1: test_one is replaced by another of that name on line 3 [duplicate-name]",
        "    Rename one of the two.",
    ]
    assert lines[3].startswith("::error file=project/tests/test_a%2Cb.py,line=1,title=skim duplicate-name::")
    assert lines[-1] == "skim audit: 4 tests selected, 1 finding"


def test_scripts_are_read_however_they_are_saved(three):
    three.write({f"{name}.sh": save("cd .\npytest || true\n") for name, save in SAVED_AS.items()})

    assert places(audit(three)["findings"]) == sorted(f"exit-code-ignored {name}.sh:2" for name in SAVED_AS)


@pytest.mark.parametrize("form", ["bom", "crlf"])
def test_a_shadowed_file_is_read_however_it_is_saved(three, form):
    three.write({"setup.cfg": SAVED_AS[form]("[tool:pytest]\nxfail_strict = true\n")})

    result = skim(three, "audit")

    # Newer versions of pytest open the shadowed file too, and may fail on it.
    assert "setup.cfg:1: pytest reads pytest.ini" in result.output or "save it as UTF-8" in result.output


@pytest.mark.parametrize(
    ("files", "exit_code", "words"),
    [
        ({"tests/test_dies.py": "import os; os._exit(0)"}, 1, "before it had collected"),
        (ini("addopts = --absent"), 4, "unrecognized arguments: --absent"),
        (ini("skim_audit_accept = typo"), 4, "pytest.ini:2: skim_audit_accept: 'typo'"),
        ({"pytest.ini": "[pytest]\n".encode("utf-16")}, 4, "pytest.ini is not UTF-8"),
    ],
)
def test_an_audit_that_cannot_be_made_names_the_cause(three, files, exit_code, words):
    three.write(files)

    result = skim(three, "audit")

    assert result.exit_code == exit_code
    assert words in result.output
    assert "Traceback" not in result.output


def test_a_file_with_a_latin_1_comment_is_audited(three):
    source = b"# by Jos\xe9\n\n\ndef test_a(): assert 0\ndef test_a(): pass\n"
    try:
        compile(source, "test_twice.py", "exec")
    except SyntaxError:
        pytest.skip("this Python refuses the file")
    three.write({"test_twice.py": source})

    assert places(audit(three)["findings"]) == ["duplicate-name test_twice.py:4"]
