"""Which tests do a thing, such as starting a process, themselves or through the code that they use."""

from __future__ import annotations

import ast
import collections
import functools
import posixpath
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from pytest_skim.scan.graph.modules import folders_above
from pytest_skim.scan.statements import WORD, Statement, statements

if TYPE_CHECKING:
    from pytest_skim.scan.graph.imports import Graph

_UNASKED = re.compile(r"autouse=(?!False)|def pytest_(?!report_header|addoption)")


class PatternSearch:
    """Names are followed, so that one fixture does not implicate every test below its conftest."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._texts = {file: graph.text(file) for file in sorted(graph.files)}
        self._words = functools.cache(lambda file: set(WORD.findall(self._texts[file])))
        self._statements = functools.cache(lambda file: statements(self._texts[file]))

    def files(self, sign: re.Pattern[str], applies: Callable[[str], object] = bool) -> set[str]:
        """Those that show the sign in a text that it applies to, or use a definition that does."""
        graph, texts, found = self._graph, self._texts, set()
        direct = {file for file, text in texts.items() if applies(text) and sign.search(text)}
        offered: dict[str, set[str]] = collections.defaultdict(set)
        seen: dict[str, set[str]] = {}
        is_growing = bool(direct)
        while is_growing:
            is_growing = False
            for file, text in texts.items():
                names = {name for source in self._sources(file) for name in offered.get(source, ())}
                if seen.get(file) == names:
                    continue
                seen[file] = names
                used = names & self._words(file) if names else set()
                if not used and file not in direct:
                    offer = names if "import *" in text else set()
                elif file in graph.tests:
                    found.add(file)
                    continue
                else:
                    offer, is_unasked = _users(self._statements(file), used, sign if file in direct else None)
                    if is_unasked:
                        found.add(file)
                is_growing |= not offer <= offered[file]
                offered[file] |= offer
        return found

    def _sources(self, file: str) -> list[str]:
        conftests = (posixpath.join(folder, "conftest.py") for folder in folders_above(file))
        return [*self._graph.imports[file], *self._graph.plugins, *conftests]


def _users(rest: list[Statement], names: set[str], sign: re.Pattern[str] | None) -> tuple[set[str], bool]:
    """The names that lead to the sign or to `names`, and whether such code runs without being asked for."""
    names, is_unasked = set(names), False
    while using := [s for s in rest if s.words & names or (sign and sign.search(s.code))]:
        rest = [statement for statement in rest if statement not in using]
        for statement in using:
            names |= statement.binds - {"pytest_plugins"}
            is_unasked |= isinstance(statement.node, ast.Expr) or bool(_UNASKED.search(statement.code))
    return names, is_unasked
