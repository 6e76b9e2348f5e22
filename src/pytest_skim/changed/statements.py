"""A module's top-level statements, with the names that each binds and uses."""

from __future__ import annotations

import ast
import re
import warnings
from typing import NamedTuple

from pytest_skim.scan.traits import without_prose

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
WORD = re.compile(r"\w+")


class Statement(NamedTuple):
    node: ast.stmt
    code: str  # without comments and docstrings, in one layout
    binds: set[str]
    words: set[str]


def statements(text: str) -> list[Statement]:
    """Those that an import runs: none, if the text is not valid."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(text).body
    except (SyntaxError, ValueError):
        return []
    codes = ((node, without_prose(ast.unparse(node))) for node in body)
    return [
        Statement(node, code, _bound(node), set(WORD.findall(code)))
        for node, code in codes
        if not code.startswith("if __name__ == '__main__':")
    ]


def _bound(node: ast.AST) -> set[str]:
    if isinstance(node, DEFINITIONS):
        keywords = (k for call in node.decorator_list if isinstance(call, ast.Call) for k in call.keywords)
        return {node.name, *(ast.unparse(k.value).strip("'") for k in keywords if k.arg == "name")}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    return {name for child in ast.iter_child_nodes(node) for name in _bound(child)}
