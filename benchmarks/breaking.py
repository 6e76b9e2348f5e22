"""Seeded edits that are meant to make tests fail, in code and files that a suite's tests use."""

from __future__ import annotations

import ast
import itertools
import random
from collections.abc import Iterator
from pathlib import Path

BODY, COMMENT = "body", "comment"
KINDS = [BODY, "constant", BODY, "class attribute", "default", BODY, "decorator", "fixture", "template"]
KINDS += [BODY, "data file"]
Function = ast.FunctionDef | ast.AsyncFunctionDef
Edit = tuple[str, ast.AST, str]  # a file, and the text that takes a node's place


class Breaks:
    def __init__(self, repo: Path, survey: dict[str, list[str]]) -> None:
        self._repo, self._ran, self._names = repo, set(survey["functions"]), set(survey["names"])
        self._edits: dict[str, list[Edit]] = {kind: [] for kind in (*KINDS, COMMENT)}
        for file in sorted({name.partition("::")[0] for name in self._ran}):
            if file.endswith(".py") and (repo / file).exists():
                for kind, node, text in self._in_module(file):
                    self._edits[kind].append((file, node, text))
        files = [one for one in survey["files"] if not one.endswith((".py", ".pyc")) and one[0] != "."]
        for file in (one for one in files if (repo / one).is_file() and "__pycache__" not in one):
            self._edits["template" if "/templates/" in file else "data file"].append((file, ast.Pass(), "x"))

    def _in_module(self, file: str) -> Iterator[tuple[str, ast.AST, str]]:
        is_test_code = "test" in file.rpartition("/")[2] or "tests" in file.split("/")
        pending: list[tuple[str, ast.AST]] = [("", ast.parse((self._repo / file).read_bytes()))]
        for prefix, owner in pending:
            for node in getattr(owner, "body", ()):
                if isinstance(node, ast.ClassDef):
                    pending.append((f"{prefix}{node.name}.", node))
                elif isinstance(node, Function) and f"{file}::{prefix}{node.name}" in self._ran:
                    yield from _in_function(node, is_test_code)
                elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value and not is_test_code:
                    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                    if ast.unparse(target) in self._names - {"__slots__"} and (other := _other(node.value)):
                        yield "class attribute" if prefix else "constant", node.value, other

    def of(self, kind: str, seed: str) -> Iterator[tuple[str, dict[Path, str]]]:
        """Edits of a kind in a seeded order, each with a description."""
        edits = self._edits[kind]
        for file, node, text in random.Random(f"{seed} {kind}").sample(edits, len(edits)):
            path = self._repo / file
            if file.endswith(".py"):
                yield f"{file}:{node.lineno}", {path: _replaced(path.read_bytes(), node, text)}
            else:
                yield file, {path: text}


def _in_function(node: Function, is_test_code: bool) -> Iterator[tuple[str, ast.AST, str]]:
    first = node.body[bool(ast.get_docstring(node) and node.body[1:])]
    start = ast.Pass(lineno=first.lineno, end_lineno=first.lineno)
    start.col_offset = start.end_col_offset = first.col_offset
    line_break = "\n" + " " * first.col_offset
    can_insert = first.lineno > node.lineno and not getattr(first, "decorator_list", ())
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    if is_test_code:
        if can_insert and ("fixture" in decorators or node.name.lower().startswith("setup")):
            yield "fixture", start, f"raise RuntimeError('broken'){line_break}"
        return
    if can_insert:
        yield BODY, start, f"raise RuntimeError('broken'){line_break}"
        yield COMMENT, start, f"# a comment{line_break}"
    for default in itertools.chain(node.args.defaults, filter(None, node.args.kw_defaults)):
        if other := _other(default):
            yield "default", default, other
    for decorator in node.decorator_list:
        yield "decorator", decorator, "(lambda function: function)"


def _other(node: ast.expr) -> str:
    """Another value of the same type, if it is a literal."""
    if isinstance(node, ast.List | ast.Tuple | ast.Dict | ast.Set):
        empty = f"{type(node).__name__.lower()}()"
        return empty if getattr(node, "elts", None) or getattr(node, "keys", None) else ""
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, bool):
        return repr(not value)
    return (
        repr(value + 1) if isinstance(value, int | float) else repr(f"x{value}") if type(value) is str else ""
    )


def _replaced(source: bytes, node: ast.AST, text: str) -> str:
    starts = [0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]
    begin, end = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
    return (source[:begin] + text.encode() + source[end:]).decode()
