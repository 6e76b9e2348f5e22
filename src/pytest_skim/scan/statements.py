"""A module's top-level statements, with the names that each binds and uses."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from pytest_skim.scan.parsing import DefinitionNode, ImportNode, imported_by, parse_or_empty
from pytest_skim.scan.traits import without_prose

WORD = re.compile(r"\w+")


class Statement(NamedTuple):
    node: ast.stmt
    code: str  # without comments and docstrings, in one layout
    binds: set[str]
    words: set[str]


def statements(text: str) -> list[Statement]:
    """Those that an import runs: none, if the text is not valid."""
    codes = ((node, without_prose(ast.unparse(node))) for node in parse_or_empty(text).body)
    return [
        Statement(node, code, _bound(node), set(WORD.findall(code)))
        for node, code in codes
        if not code.startswith("if __name__ == '__main__':")
    ]


def _bound(node: ast.AST) -> set[str]:
    if isinstance(node, DefinitionNode):
        keywords = (k for call in node.decorator_list if isinstance(call, ast.Call) for k in call.keywords)
        return {node.name, *(ast.unparse(k.value).strip("'") for k in keywords if k.arg == "name")}
    if isinstance(node, ImportNode):
        return {one.name for one in imported_by(node)}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    return {name for child in ast.iter_child_nodes(node) for name in _bound(child)}
