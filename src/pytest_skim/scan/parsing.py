"""Source -> syntax tree, and the questions about a node that every reader asks."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from pytest_skim.scan.skeleton import strip_bodies

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError, LookupError)
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
DefinitionNode = FunctionNode | ast.ClassDef
ImportNode = ast.Import | ast.ImportFrom


def parse(source: str | bytes) -> ast.Module:
    """Raises one of PARSE_ERRORS."""
    with warnings.catch_warnings(action="ignore"):  # about the project's escape sequences, say
        return ast.parse(source)


def parsed(source: str | bytes) -> ast.Module | None:
    try:
        return parse(source)
    except PARSE_ERRORS:
        return None


def parse_or_empty(source: str | bytes) -> ast.Module:
    return parsed(source) or ast.Module([], [])


class Skeleton(NamedTuple):
    tree: ast.Module
    text: str  # that of the tree
    last_lines: dict[int, int]  # of each body that was left out, by its first


def parse_skeleton(text: str) -> Skeleton:
    """Without function bodies, where they can be cut out. Raises one of PARSE_ERRORS."""
    stripped, last_lines = strip_bodies(text)
    if (tree := parsed(stripped)) is not None:
        return Skeleton(tree, stripped, last_lines)
    return Skeleton(parse(text), text, {})


class Imported(NamedTuple):
    """One name of an import statement."""

    name: str  # what it binds, or "*"
    module: str  # with the leading dots of a relative import
    member: str  # of `from module import member`
    origin: str  # the module that the name is, or is taken from: `import a.b` binds `a`


def imported_by(node: ImportNode) -> Iterator[Imported]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield Imported(alias.asname or alias.name, module, alias.name, module)
        else:
            origin = alias.name if alias.asname else alias.name.partition(".")[0]
            yield Imported(alias.asname or origin, alias.name, "", origin)
