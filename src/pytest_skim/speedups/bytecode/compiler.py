"""Source -> code, in three forms. What it gives does not depend on where the file is."""

from __future__ import annotations

import ast
import enum
import marshal
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import MAGIC_NUMBER, decode_source
from types import CodeType
from typing import NamedTuple

import pytest

from pytest_skim.cache.hashes import digest, digest_text
from pytest_skim.compat.rewriting import rewrite_tree
from pytest_skim.scan.naming import Naming, is_unittest_method
from pytest_skim.scan.skeleton import strip_bodies
from pytest_skim.scan.traits import without_prose

_NOWHERE = "<skim>"
_ASSERT = re.compile(r"assert\b(?<!\wassert)")
_USED_NAME = re.compile(r"def \w+|(\w+)")


class Form(enum.StrEnum):
    PLAIN = "plain"
    REWRITTEN = "rewritten"
    DEFERRING = "deferring"  # rewritten, but for the bodies of its test functions


class Compiled(NamedTuple):
    code: CodeType
    deferred: Sequence[str]  # the names of the functions whose asserts are still plain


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
        deferred: set[str] = set()
        needs_rewriting = form is Form.REWRITTEN
        if form is Form.DEFERRING:
            deferred, needs_rewriting = self._deferrable(decode_source(source))
        tree = self._rewritten(source, deferred) if needs_rewriting else source
        return compile(tree, _NOWHERE, "exec", dont_inherit=True), sorted(deferred)

    def _deferrable(self, text: str) -> tuple[set[str], bool]:
        """The test functions that nothing but other tests refers to, and whether the rest asserts."""
        if not _ASSERT.search(text):
            return set(), False
        tests: set[str] = set()

        def is_test(name: str) -> bool:
            if self._naming.is_function(name) or is_unittest_method(name):
                tests.add(name)
            return name in tests

        rest = without_prose(strip_bodies(text, is_test)[0])
        deferred = tests.difference(_USED_NAME.findall(rest))
        return deferred, deferred != tests or _ASSERT.search(rest) is not None

    def _rewritten(self, source: bytes, deferred: set[str]) -> ast.Module:
        tree = ast.parse(source, _NOWHERE)
        hidden = [(node, node.body) for node in _outer_functions(tree) if node.name in deferred]
        for node, _ in hidden:
            node.body = []
        rewrite_tree(tree, source, _NOWHERE, self._pass_hook)
        for node, body in hidden:
            node.body = body
        return tree


def _outer_functions(node: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _outer_functions(child)


def load(encoded: bytes, path: str) -> Compiled:
    import _imp

    compiled = Compiled(*marshal.loads(encoded))
    _imp._fix_co_filename(compiled.code, path)  # type: ignore[attr-defined]
    return compiled
