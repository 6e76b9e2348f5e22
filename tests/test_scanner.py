"""The scanner's shortcuts, against Python's own parser on the standard library."""

import ast
import os
import random
import warnings
from importlib.util import decode_source
from pathlib import Path

import pytest

from pytest_skim.scan.extract import extract
from pytest_skim.scan.facts import Facts
from pytest_skim.scan.imports import imports_in
from pytest_skim.scan.skeleton import strip_bodies

SAMPLE = random.Random(1).sample(sorted(Path(os.__file__).parent.glob("*.py")), 40)
AWKWARD = '''
def a(x="""
def fake():
""", y=lambda: 1):  # comment
    """doc
at the margin
    """
# comment at the margin
    return 1 + \\
2
def b(): return 2
class C:
    def c(
        self,
    ) -> dict[str, int]:
        pass

    x = 1
async def d():
    pass
last = 1'''


def outline(tree):
    """The tree without function bodies."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [ast.Constant(node.lineno)]
    return ast.dump(tree)


@pytest.fixture(autouse=True)
def quiet_parser():
    with warnings.catch_warnings(action="ignore"):
        yield


def test_skeleton_keeps_all_but_the_bodies():
    texts = [AWKWARD, *(decode_source(path.read_bytes()) for path in SAMPLE)]
    parsed = 0
    for text in texts:
        skeleton, _ = strip_bodies(text)
        try:
            tree = ast.parse(skeleton)
        except SyntaxError:  # the scanner then parses the whole text
            assert text is not AWKWARD
            continue
        parsed += 1
        assert outline(tree) == outline(ast.parse(text))

    assert parsed > len(texts) * 0.9
    assert "margin" not in strip_bodies(AWKWARD)[0]


def test_import_search_misses_no_statement():
    for text in (decode_source(path.read_bytes()) for path in SAMPLE):
        expected = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                expected |= {(alias.name, "") for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                expected |= {("." * node.level + (node.module or ""), alias.name) for alias in node.names}

        assert expected <= {found[:2] for found in imports_in(text)}


def test_facts_name_every_definition_and_survive_storage():
    for source in (path.read_bytes() for path in SAMPLE):
        facts = extract(source)
        defined = {
            node.name for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.ClassDef)
        }

        assert defined <= set(facts.names)
        assert Facts.decode(facts.encode()).encode() == facts.encode()
