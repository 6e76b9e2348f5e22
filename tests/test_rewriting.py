"""Rewriting on demand, and code from the cache: every report must read as plain pytest's does."""

import json
import re
import shutil
import sys

import pytest

FORMS = """
    import contextlib, functools, types, unittest
    from unittest import mock
    import pytest
    import checks

    def double(x): return 2 * x

    def expect_even(x):
        assert x % 2 == 0

    def wrapped(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)
        return wrapper

    def hidden(function):
        return lambda: function()

    def cloned(function):
        code = function.__code__.replace(co_name="copy")
        return types.FunctionType(code, dict(function.__globals__))

    def test_fail_compare():
        assert double(2) == 5

    def test_fail_message():
        assert [1, 2] == [1, 3], "lists " + "differ"

    def test_fail_boolean():
        a, b = 0, "text"
        assert a or not b and double(a) > 1

    def test_fail_chain_and_walrus():
        assert 1 < (n := double(1)) < 2

    def test_fail_long_text():
        assert (
            "one\\ntwo\\nthree"
            == "one\\n2\\nthree"
        )

    def test_fail_on_one_line(): assert double(1) is None

    def test_fail_closure():
        limit = 3
        def inner(x):
            assert x < limit
        inner(4)

    def test_fail_generator():
        def numbers():
            yield 1
            assert {1: 2} == {1: 3}
        list(numbers())

    def test_fail_helper():
        expect_even(3)

    def test_fail_registered_helper():
        checks.positive(-1)

    def test_fail_unregistered_helper():
        import unchecked
        unchecked.positive(-1)

    def test_fail_not_as_helper_message_matches():
        with pytest.raises(AssertionError, match="3 % 2"):
            expect_even(3)
        assert double(3) == 6

    @wrapped
    def test_fail_wrapped():
        assert double(3) == 7

    @hidden
    def test_fail_hidden():
        assert double(4) == 7

    @cloned
    def test_fail_cloned():
        assert double(5) == 7

    @mock.patch("os.getcwd")
    def test_fail_patched(getcwd):
        assert getcwd.call_count == 1

    @pytest.mark.parametrize("x", [1, 2])
    def test_fail_parametrized(x):
        assert double(x) == 2

    @pytest.fixture
    def test_data():
        assert double(6) == 7

    def test_fail_fixture(test_data):
        pass

    if True:
        def test_fail_conditional():
            assert double(7) == 7

    class TestMethods:
        __size = 1

        def test_fail_method(self):
            assert self.__size == super().__sizeof__()

        @staticmethod
        def test_fail_static():
            assert double(8) == 7

        class TestNested:
            def test_fail_method(self):
                assert double(9) == 7

    class Case(unittest.TestCase):
        def test_fail_unittest(self):
            assert double(10) == 7
"""
GENERIC = """
    def test_fail_generic[T]():
        assert T.__name__ == "U"

    class TestGeneric[T]:
        def test_fail_method[U](self):
            assert T is U
"""
OTHER_FILES = {
    "conftest.py": "import pytest\npytest.register_assert_rewrite('checks')\n",
    "checks.py": "def positive(x):\n    assert x > 0\n",
    "unchecked.py": "def positive(x):\n    assert x > 0\n",
    "test_unselected.py": "def test_other():\n    assert 1 + 1 == 3\n",
}
# Logs the functions whose asserts are rewritten, in any process.
COUNTER = """
    import sys
    def audit(event, arguments):
        if event == "compile" and type(arguments[0]).__name__ == "Module":
            import ast
            for node in ast.walk(arguments[0]):
                if isinstance(node, ast.FunctionDef) and node.name.startswith(("test_", "expect_")) and "_format_explanation" in ast.dump(node):
                    with open("rewritten.txt", "a") as file:
                        file.write(node.name + "\\n")
    sys.addaudithook(audit)
"""


def report(result):
    lines = [
        line for line in result.output.splitlines() if not line.startswith(("skim:", "plugins:", "cachedir"))
    ]
    return re.sub(r"0x[0-9a-f]+|id='\d+'|=* ?\d+ (passed|failed|error).* in [\d.]+s.*", "", "\n".join(lines))


def same_reports(project, *arguments, **keywords):
    """With an empty cache, and again with the code that this leaves in it."""
    expected = project.plain(*arguments, **keywords)
    for _ in range(2):
        result = project.skim(*arguments, **keywords)
        assert report(result) == report(expected)
        assert result.answer == expected.answer
    return expected


def rewritten(project):
    log = project.root / "rewritten.txt"
    names = sorted(log.read_text().split()) if log.exists() else []
    log.unlink(missing_ok=True)
    return names


@pytest.fixture
def forms(project):
    project.write(OTHER_FILES, test_forms=FORMS + GENERIC * (sys.version_info >= (3, 12)))
    return project


@pytest.mark.parametrize("options", [[], ["--assert=plain"], ["-vv", "--showlocals", "--tb=short"]], ids=str)
def test_failure_reports(forms, options):
    expected = same_reports(forms, "-k", "fail", *options)

    assert expected.counts["failed"] >= 20


def test_optimized_python_still_fails_asserts(forms):
    assert same_reports(forms, "-k", "fail", env={"PYTHONOPTIMIZE": "1"}).counts["failed"] >= 19


def test_pass_hook_is_part_of_the_key(project):
    project.write(
        conftest="def pytest_assertion_pass(orig, expl):\n    print('PASS', orig, expl)",
        test_sum="def test_sum():\n    x = 2\n    assert x + 1 == 3",
    )
    assert "PASS" not in same_reports(project, "-s", "-k", "sum").output
    assert (
        "PASS x + 1 == 3" in same_reports(project, "-s", "-k", "sum", "-oenable_assertion_pass_hook=1").output
    )


def test_async_and_hypothesis(project):
    project.use("pytest-asyncio", "hypothesis")
    project.write(
        test_kinds="""
        import pytest
        from hypothesis import given, settings, strategies

        @pytest.mark.asyncio
        async def test_fail_async():
            assert len("ab") == 3

        @settings(database=None, derandomize=True, print_blob=False)
        @given(strategies.integers())
        def test_fail_property(n):
            assert abs(n) < 0
        """
    )
    assert same_reports(project, "-k", "fail").counts["failed"] == 2


USERS = {
    "inherits": "from test_base import TestBase as Base\nclass TestUser(Base): pass",
    "imports": "from test_base import test_sum as test_user",
    "imports a star": "from test_middle import *\nclass TestUser(TestBase): pass",
    "imports late": "def test_user():\n    import test_base\n    test_base.test_sum()",
    "computes the name": "import sys\ndef test_user():\n    vars(sys.modules['test_' + 'base'])['test_sum']()",
    "goes through a helper": "import helper\ndef test_user():\n    helper.test_sum()",
    "finds a subclass": "import registry\nclass TestUser(registry.Base.__subclasses__()[0]): pass",
}


@pytest.mark.parametrize("user", USERS)
def test_test_of_an_unselected_file_is_reached(project, user):
    project.write(conftest="def pytest_pycollect_makeitem(): pass")  # so that every file is imported
    project.write(
        registry="class Base: pass",
        helper="from test_base import test_sum",
        test_base="""
        import registry
        def test_sum():
            assert sum([1, 2]) == 4
        class TestBase(registry.Base):
            def test_method(self):
                assert sum([1, 2]) == 5
        """,
        test_middle="from test_base import TestBase\ndef test_own():\n    assert 1",
        test_z=USERS[user] + "\ndef test_own():\n    assert 1",
    )
    result = project.skim("-k", "user")

    assert "where 3 = sum([1, 2])" in result.output
    assert report(result) == report(project.plain("-k", "user"))


@pytest.mark.parametrize(
    "source",
    [
        "assert len('ab') == 3",
        "def check():\n    assert len('ab') == 3\ncheck()\ndef test_fail():\n    assert 0",
        "def test_fail():\n    assert len('ab') == 3\ntest_fail()",
        "def test_fail():\n    assert (0, 'always true')",
        "def test_fail():\n    assert '\\d' == 1",
        "def test_fail():\n    assert 1 +",
        "import broken",
        "import warns\ndef test_fail():\n    assert warns.X == 1",
        "'''PYTEST_DONT_REWRITE'''\ndef test_fail():\n    assert len('ab') == 3",
        b"# coding: latin-1\r\ndef test_fail():\r\n    assert '\xe9' == 'e'\r\n",
    ],
)
@pytest.mark.sampled
def test_errors_and_warnings_at_import(project, source):
    project.write(test_odd=source, broken="def (", warns="X = '\\d'")
    expected, result = project.plain("-k", "fail"), project.skim("-k", "fail")

    assert report(result) == report(expected)


def test_only_what_runs_is_rewritten(forms):
    forms.write(counter=COUNTER)

    forms.skim("-p", "counter", "--collect-only")
    assert rewritten(forms) == ["expect_even", "test_fail_generator"]

    forms.skim("-p", "counter", "-k", "other")
    assert rewritten(forms) == ["test_other"]


def test_beside_a_plugin_that_wraps_the_same_function(forms):
    forms.write(
        counter=COUNTER,
        conftest="""
        from _pytest.assertion import rewrite
        inner = rewrite._read_pyc
        rewrite._read_pyc = lambda *arguments: inner(*arguments)
        """,
    )
    forms.skim("-p", "counter", "--collect-only")

    assert "test_other" not in rewritten(forms)


def test_each_file_is_rewritten_once_under_xdist(project):
    project.use("pytest-xdist")
    body = "import pytest\n@pytest.mark.parametrize('x', range(20))\ndef test_{}(x):\n    assert x < 19"
    project.write({f"test_{name}.py": body.format(name) for name in "abc"}, counter=COUNTER)

    result = project.skim("-p", "counter", "-n", "2", "--maxschedchunk=1")

    assert result.output.count("assert 19 < 19") >= 3
    assert rewritten(project) == ["test_a", "test_b", "test_c"]
    project.skim("-p", "counter")
    assert rewritten(project) == []


def test_many_files_with_helpers_at_work(project):
    body = "def test_{0}():\n    assert len('{0}') == 0\n"
    project.write({f"test_{n:02}.py": body.format(n) for n in range(45)})
    project.write(
        test_zz="import os, pytest\ndef test_no_child():\n    pytest.raises(ChildProcessError, os.wait)"
    )

    assert same_reports(project, "--tb=short").counts == {"failed": 45, "passed": 1}


def test_restored_cache_spares_all_compiling(forms):
    forms.write(
        tripwire="""
        import sys
        def audit(event, arguments):
            if event == "compile" and "double" in str(arguments[0]) + "double" * ("x > 0" in str(arguments[0])):
                print("COMPILED", arguments[1], file=sys.__stdout__)
        def pytest_collection():
            sys.addaudithook(audit)
        """,
        test_more="import unchecked\ndef test_more(): pass",
    )
    assert "COMPILED" in forms.skim("-p", "tripwire", "-s", "--tb=no").output
    forms.root = shutil.copytree(forms.root, forms.home / "elsewhere", copy_function=shutil.copy)

    assert "COMPILED" not in forms.skim("-p", "tripwire", "-s", "--tb=no").output
    assert report(forms.skim()) == report(forms.plain())


def test_pycache_only_gets_what_plain_pytest_would_write(forms):
    writing = {"PYTHONDONTWRITEBYTECODE": ""}
    expected = forms.plain()

    forms.skim("-k", "other", env=writing)

    written = {path.name.partition(".")[0] for path in forms.root.glob("__pycache__/*")}
    assert written == {"conftest", "test_unselected"} | {"checks"} & written
    assert report(forms.plain(env=writing)) == report(expected)


def test_coverage_figures(forms):
    forms.use("pytest-cov")
    figures = []
    for run in (forms.plain, forms.skim):
        run("-k", "fail", "--cov=.", "--cov-branch", "--cov-report=json")
        figures.append(json.loads((forms.root / "coverage.json").read_text())["files"])

    assert figures[0] == figures[1]


def test_debugger_stops_at_the_same_place(forms):
    forms.write({".pdbrc": "where\nlonglist\np sorted(locals())\ncontinue\n"})
    arguments = ("-k", "boolean", "--pdb", "--tb=short")
    expected, result = forms.plain(*arguments), forms.skim(*arguments)

    assert "entering PDB" in expected.output
    assert report(result) == report(expected)


@pytest.mark.parametrize(
    "change",
    [
        "rewrite._renamed = rewrite._read_pyc; del rewrite._read_pyc; patch_loader()",
        "rewrite.AssertionRewriter.visit_Assert = lambda self, node: [node]",
    ],
    ids=["a private name is missing", "a plugin changes the rewriter"],
)
def test_falls_back_to_stock_rewriting(forms, change):
    forms.write(
        counter=COUNTER,
        meddler=f"""
        from _pytest.assertion import rewrite
        def patch_loader():
            load = rewrite.AssertionRewritingHook.exec_module
            names = tuple(name.replace("_read_pyc", "_renamed") for name in load.__code__.co_names)
            load.__code__ = load.__code__.replace(co_names=names)
        {change}
        """,
    )
    arguments = ("-p", "meddler", "-p", "counter", "-k", "fail")
    expected, by_pytest = forms.plain(*arguments), rewritten(forms)

    assert report(forms.skim(*arguments)) == report(expected)
    assert rewritten(forms) == by_pytest
