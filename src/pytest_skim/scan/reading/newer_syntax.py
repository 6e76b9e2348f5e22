"""Rewrites syntax that is newer than the interpreter, with libcst. Every line keeps its number."""

from __future__ import annotations

import ast
import functools
import importlib.util
import itertools
import re
import warnings
from typing import Any

_UNKNOWN = "__newer_syntax__"
_EXPRESSIONS = (
    "ConcatenatedString", "FormattedString", "TemplatedString",
    "ListComp", "SetComp", "DictComp", "StarredDictComp", "GeneratorExp",
)  # fmt: skip


@functools.cache
def is_available() -> bool:
    return importlib.util.find_spec("libcst") is not None


def in_older_syntax(text: str) -> str | None:
    """Nothing without libcst, or if libcst cannot read it either."""
    if not is_available():
        return None
    import libcst
    from libcst.metadata import MetadataWrapper, PositionProvider

    try:
        module = libcst.parse_module(text)
        positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, SyntaxError, ValueError, RecursionError):
        return None
    starts = [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]

    def span(node: Any) -> tuple[int, int]:
        start, end = positions[node].start, positions[node].end
        return starts[start.line - 1] + start.column, starts[end.line - 1] + end.column

    edits = []
    pending: list[Any] = [module]
    for node in pending:
        kind = type(node).__name__
        start, end = (
            span(node.type if kind.startswith("Except") and node.type else node)
            if node in positions
            else (0, 0)
        )
        if (replacement := _replacement(kind, node, text[start:end])) is not None:
            edits.append((start, end, replacement))
        if replacement is None or kind.startswith("Except"):
            pending += node.children
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def _replacement(kind: str, node: Any, written: str) -> str | None:
    breaks = "\n" * written.count("\n")
    if kind == "TypeParameters":
        return breaks.replace("\n", "\\\n")
    if kind == "TypeAlias":
        return f"{node.name.value} = ({_UNKNOWN}{breaks})"
    if kind.startswith("Except") and type(node.type).__name__ == "Tuple" and not node.type.lpar:
        return f"({written})"
    if kind.startswith("LazyImport"):
        return re.sub(r"^lazy\s+", "", written)
    if kind in _EXPRESSIONS:
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(f"({written})")
        except SyntaxError:
            return f"({_UNKNOWN}{breaks})"
    return None
