"""Source -> code, in three forms. What it gives does not depend on where the file is."""

from __future__ import annotations

import ast
import enum
import marshal
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import MAGIC_NUMBER
from types import CodeType
from typing import NamedTuple

import pytest

from pytest_skim.cache.hashes import digest, digest_text
from pytest_skim.compat.rewriting import detour, rewrite_tree
from pytest_skim.scan.naming import Naming, is_unittest_method

_NOWHERE = "<skim>"
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Form(enum.StrEnum):
    PLAIN = "plain"
    REWRITTEN = "rewritten"
    DEFERRING = "deferring"  # rewritten, but for the bodies of its test functions


class Compiled(NamedTuple):
    code: CodeType
    deferred: Sequence[str]  # the names of the functions that are still to be rewritten


class Compiler:
    def __init__(self, pass_hook: bool, test_functions: Sequence[str]) -> None:
        self.arguments = [pass_hook, list(test_functions)]
        self._pass_hook = pass_hook
        self._naming = Naming((), test_functions)
        columns = list(compile("x", _NOWHERE, "eval").co_positions())  # absent under -X no_debug_ranges
        plain = digest_text(sys.version, MAGIC_NUMBER.hex(), sys.flags.optimize, columns)
        rewritten = digest_text(plain, pytest.__version__, pass_hook)
        deferring = digest_text(rewritten, *test_functions)
        self._conditions = {Form.PLAIN: plain, Form.REWRITTEN: rewritten, Form.DEFERRING: deferring}

    def key(self, form: Form, source: bytes) -> str:
        return self._conditions[form][:12] + digest(source)

    def compile(self, form: Form, source: bytes) -> bytes:
        """Nothing if there is an error or a warning: only the stock import reports those as usual."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", SyntaxWarning)
                warnings.simplefilter("error", pytest.PytestAssertRewriteWarning)
                warnings.filterwarnings("error", "invalid ", DeprecationWarning)  # escapes, on 3.11
                return marshal.dumps(self._compile(form, source))
        except Exception:
            return b""

    def _compile(self, form: Form, source: bytes) -> tuple[CodeType, list[str]]:
        if form is Form.PLAIN:
            return compile(source, _NOWHERE, "exec", dont_inherit=True), []
        tree = ast.parse(source, _NOWHERE)
        hidden = (
            [(node, node.body) for node in self._deferrable(tree, source)] if form is Form.DEFERRING else []
        )
        for node, _ in hidden:
            node.body = []
        rewrite_tree(tree, source, _NOWHERE, self._pass_hook)
        for node, body in hidden:
            node.body = body
            first = int(ast.get_docstring(node, clean=False) is not None and len(body) > 1)
            guard = detour(isinstance(node, ast.AsyncFunctionDef))
            body.insert(first, ast.fix_missing_locations(ast.copy_location(guard, body[first])))
        return compile(tree, _NOWHERE, "exec", dont_inherit=True), sorted({node.name for node, _ in hidden})

    def _deferrable(self, tree: ast.Module, source: bytes) -> Iterator[_Function]:
        lines = source.splitlines()
        for node in _outer_functions(tree):
            if self._naming.is_function(node.name) or is_unittest_method(node.name):
                text = b"".join(lines[node.lineno - 1 : node.end_lineno])
                yield from [node] if b"assert" in text and b"yield" not in text else []


def _outer_functions(node: ast.AST) -> Iterator[_Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _outer_functions(child)


def load(encoded: bytes, path: str) -> Compiled:
    import _imp

    compiled = Compiled(*marshal.loads(encoded))
    _imp._fix_co_filename(compiled.code, path)  # type: ignore[attr-defined]
    return compiled
