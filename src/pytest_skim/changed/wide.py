"""Code that concerns tests which neither import it nor lie below it."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Mapping

from pytest_skim.scan.graph.imports import Graph
from pytest_skim.scan.graph.modules import is_conftest
from pytest_skim.scan.imports import imports_in
from pytest_skim.scan.parsing import DefinitionNode, ImportNode
from pytest_skim.scan.statements import statements
from pytest_skim.scan.traits import SIDE_EFFECT, traits_of

# pytest calls the others only for the tests below the conftest.
_WIDE_HOOK = re.compile(
    r"pytest_(?!runtest_(?!protocol)|generate_tests|pyfunc_call|ignore_collect|collect_file|pycollect_"
    r"|report_header|plugins)"
)
_HOOK = re.compile(r"""(?:def |specname=["']|^(?=\w+ = ))(pytest_\w+)""", re.MULTILINE)
_TOP_LEVEL_CALL = re.compile(r"^(?:\w+ = )?(?:\w+\.)*(\w+)\(", re.MULTILINE)


class Wide:
    """What an edit removes counts like what it adds, so both texts of a changed file are read."""

    def __init__(self, graph: Graph, before: Mapping[str, str]) -> None:
        self._graph = graph
        self._before = before
        self._setters: dict[str, set[str]] = {}

    def concern(self, file: str) -> str:
        """Why every test may notice that a change reaches this file. Empty if there is no cause."""
        graph, texts = self._graph, self._texts(file)
        is_pytests = file in graph.tests or is_conftest(file)
        if is_pytests and file in self._before and any("pytest_plugins" in text for text in texts):
            return "it names plugins"
        if is_conftest(file) and any(map(_WIDE_HOOK.match, self._hooks(file))):
            return "its hooks may concern every test"
        effects = [self._effects(file, text) for text in texts]
        if effects[0] != effects[-1] or any(map(_imports_other_code, effects[0])):
            return "importing it may change what other tests find"
        return ""

    def _texts(self, file: str) -> list[str]:
        return [self._graph.text(file), *([self._before[file]] if file in self._before else [])]

    def _hooks(self, conftest: str) -> list[str]:
        texts = self._texts(conftest)
        members = [member for text in texts for _, member, _ in imports_in(text)]
        if "*" in members:
            texts += [text for other in self._graph.imports[conftest] for text in self._texts(other)]
        return members + [hook for text in texts for hook in _HOOK.findall(text)]

    def _effects(self, file: str, text: str) -> list[str]:
        """The top-level code that changes the process, such as `os.environ`, with the code that it uses."""
        setters = set(_TOP_LEVEL_CALL.findall(text))
        if setters:
            setters &= {name for other in self._graph.imports[file] for name in self._setters_in(other)}
        if not setters and not traits_of(text, SIDE_EFFECT):
            return []
        body, found = statements(text), set()
        for index, statement in enumerate(body):
            if isinstance(statement.node, DefinitionNode | ImportNode):
                continue
            used, words = {index}, set(statement.words)
            while new := {i for i, other in enumerate(body) if other.binds & words} - used:
                used |= new
                words.update(*(body[i].words for i in new))
            if setters & statement.words or any(traits_of(body[i].code + "\n", SIDE_EFFECT) for i in used):
                found |= used
        return [body[index].code for index in sorted(found)]

    def _setters_in(self, file: str) -> set[str]:
        if file not in self._setters:
            self._setters[file] = {
                name
                for text in self._texts(file)
                if traits_of(text, SIDE_EFFECT)
                for statement in statements(text)
                if isinstance(statement.node, ast.FunctionDef) and traits_of(statement.code, SIDE_EFFECT)
                for name in statement.binds
            }
        return self._setters[file]


def _imports_other_code(code: str) -> bool:
    """If not, the same code has the same effect whatever else has changed."""
    return any(module.partition(".")[0] not in sys.stdlib_module_names for module, _, _ in imports_in(code))
