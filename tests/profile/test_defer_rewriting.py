"""What `skim defer` writes."""

import subprocess
import sys
import textwrap

import pytest

CASES = {
    "comments, docstrings and methods": (
        '''\
        """The module."""

        import os

        # Reports.
        import heavy  # slow
        import pytest

        def test_one():
            """Stays first."""
            # Stays too.
            assert heavy.f(os.sep)

        class TestIt:
            async def test_two(self):
                def inner():
                    return heavy.g()
        ''',
        '''\
        """The module."""

        import os

        # Reports.
        import pytest

        def test_one():
            """Stays first."""
            import heavy  # slow

            # Stays too.
            assert heavy.f(os.sep)

        class TestIt:
            async def test_two(self):
                import heavy  # slow

                def inner():
                    return heavy.g()
        ''',
    ),
    "each function gets only its names": (
        "from .heavy import (\n    a,  # first\n    b as c,\n)\n\n\ndef f(): return a\ndef g():\n    return a, c\n",
        "def f():\n    # first\n    from .heavy import a\n\n    return a\n"
        "def g():\n    from .heavy import (\n        a,  # first\n        b as c,\n    )\n\n    return a, c\n",
    ),
    "part of a line": (
        "import os, heavy; import light\nX = light.x\ndef f():\n    heavy.f()\n",
        "import os; import light\nX = light.x\ndef f():\n    import heavy\n\n    heavy.f()\n",
    ),
    "submodules move together": (
        "import heavy.a\nimport heavy.b\ndef f():\n    heavy.a, heavy.b\n",
        "def f():\n    import heavy.a\n    import heavy.b\n\n    heavy.a, heavy.b\n",
    ),
    "a local of the same name is left alone": (
        "import heavy\ndef f(heavy):\n    heavy\ndef g():\n    heavy = 1\n    heavy\ndef h():\n    [heavy for heavy in heavy]\n",
        "def f(heavy):\n    heavy\ndef g():\n    heavy = 1\n    heavy\ndef h():\n    import heavy\n\n    [heavy for heavy in heavy]\n",
    ),
    "a Latin-1 comment in a UTF-8 file": (
        b"# Jos\xe9\nimport heavy\ndef f():  # \xff\n    heavy.f('\xc3\xa9')\n",
        b"# Jos\xe9\ndef f():  # \xff\n    import heavy\n\n    heavy.f('\xc3\xa9')\n",
    ),
    "a byte order mark": (
        b"\xef\xbb\xbfimport heavy\ndef f():\n    heavy.f()\n",
        b"\xef\xbb\xbfdef f():\n    import heavy\n\n    heavy.f()\n",
    ),
    "encoding, line ends and tabs": (
        b"# coding: latin-1\r\nimport heavy\r\ndef f():\r\n\theavy.f('\xe9')",
        b"# coding: latin-1\r\ndef f():\r\n\timport heavy\r\n\r\n\theavy.f('\xe9')",
    ),
}


@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
def test_rewriting(project, skim, before, after):
    project.write(test_it=before)

    first, second = skim("defer", "--write", "--json", "test_it.py"), skim("defer", "test_it.py")

    expected = after if isinstance(after, bytes) else textwrap.dedent(after).encode()
    assert (project.root / "test_it.py").read_bytes() == expected
    assert (first.exit_code, second.out) == (0, "")


def test_without_write_it_prints_a_patch(project, skim):
    source = "import heavy\ndef test_it():\n    heavy.f()"
    project.write({"tests/test_it.py": source, "tests/helper.py": source, "tests/build/test_out.py": source})

    result = skim("defer", ".")

    assert (project.root / "tests" / "test_it.py").read_text() == source
    assert result.err == "skim: would move 1 import in 1 file; --write does it\n"
    subprocess.run(["git", "apply"], input=result.out.encode(), cwd=project.root, check=True)
    assert (
        (project.root / "tests" / "test_it.py").read_text().startswith("def test_it():\n    import heavy\n")
    )


def test_module_narrows_the_choice_and_reaches_the_standard_library(project, skim):
    project.write(
        {
            "shop/test_it.py": "import decimal, heavy\nfrom . import big, small\ndef f():\n    decimal, heavy, big, small\n"
        }
    )

    result = skim("defer", "--json", "--module", "decimal", "--module", "shop.big", "shop")

    assert result.json["files"][0]["moved"] == [
        {"line": 1, "import": "decimal"},
        {"line": 2, "import": ".big"},
    ]


def test_a_broken_file_is_named_and_the_others_are_done(project, skim):
    project.write(test_broken="def (", test_fine="import heavy\ndef f(): heavy")

    result = skim("defer", "--write", ".")

    assert result.exit_code == 4
    assert "test_broken.py is left alone: cannot parse it" in result.err
    assert "moved 1 import in 1 file" in result.err
    assert skim("defer", "nowhere").exit_code == 4


def test_changes_that_come_after_the_import_or_elsewhere_do_not_hold_it_back(project, skim):
    project.write(
        heavy="import os\nMODE = os.environ.get('MODE')",
        conftest="import pytest\n@pytest.fixture\ndef mode(monkeypatch): monkeypatch.setenv('MODE', 'x')",
        test_it="""\
        import heavy
        def test_other(mode): pass
        def test_it(monkeypatch):
            monkeypatch.setenv("MODE", "y")
            assert heavy.MODE is None
        """,
    )
    before = project.plain()

    assert "moved 1 import" in skim("defer", "--write", ".").err
    assert project.plain().answer == before.answer


def test_the_patch_for_a_link_applies_to_its_target(project, skim):
    project.write({"shared/checks.py": "import heavy\ndef test_it():\n    heavy.f()\n"})
    (project.root / "test_link.py").symlink_to("shared/checks.py")

    patch = skim("defer", "test_link.py").out

    subprocess.run(["git", "apply"], input=patch.encode(), cwd=project.root, check=True)
    assert (project.root / "test_link.py").read_text().startswith("def test_it():")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")
def test_lazy_imports_move_without_their_keyword(project, skim):
    project.write(test_it="lazy import heavy\nlazy from big import f\ndef test_it():\n    heavy.g(f)\n")

    assert "moved 2 imports" in skim("defer", "--write", ".").err

    moved = "def test_it():\n    import heavy\n    from big import f\n\n    heavy.g(f)\n"
    assert (project.root / "test_it.py").read_text() == moved
