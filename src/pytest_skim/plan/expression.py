"""The `-k` and `-m` expression language, in three-valued logic (None is "cannot tell")."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

Truth = bool | None
# ("word", text, has_arguments), ("not", operand), or ("and" | "or", operand, operand, ...)
Tree = tuple[Any, ...]

_TOKEN = re.compile(r"""[ \t]*([\w:+\-.\[\]\\/]+|[()=,]|"[^"\\]*"|'[^'\\]*')""")
_WORD = re.compile(r"[\w:+\-.\[\]\\/]+")
_MAX_DEPTH = 50


class ExpressionError(ValueError):
    pass


class Expression:
    def __init__(self, text: str) -> None:
        self.words: set[str] = set()
        self.has_arguments = False
        self._tokens = _tokens(text)[::-1]
        self._tree: Tree = self._any_of(0) if self._tokens else ("or",)
        if self._tokens:
            raise ExpressionError(f"unexpected {self._tokens[-1]!r}")

    def evaluate(self, matches: Callable[[str], Truth]) -> Truth:
        return _evaluate(self._tree, matches)

    def _accept(self, token: str) -> bool:
        found = self._tokens[-1:] == [token]
        if found:
            self._tokens.pop()
        return found

    def _any_of(self, depth: int) -> Tree:
        operands = [self._all_of(depth)]
        while self._accept("or"):
            operands.append(self._all_of(depth))
        return ("or", *operands) if len(operands) > 1 else operands[0]

    def _all_of(self, depth: int) -> Tree:
        operands = [self._operand(depth)]
        while self._accept("and"):
            operands.append(self._operand(depth))
        return ("and", *operands) if len(operands) > 1 else operands[0]

    def _operand(self, depth: int) -> Tree:
        if depth > _MAX_DEPTH:
            raise ExpressionError("nested too deeply")
        if self._accept("not"):
            return ("not", self._operand(depth + 1))
        if self._accept("("):
            inner = self._any_of(depth + 1)
            if not self._accept(")"):
                raise ExpressionError("expected ')'")
            return inner
        if not self._tokens:
            raise ExpressionError("expected a word at the end")
        word = self._tokens.pop()
        if word in ("and", "or") or not _WORD.fullmatch(word):
            raise ExpressionError(f"expected a word, not {word!r}")
        self.words.add(word)
        has_arguments = self._accept("(")
        while has_arguments and not self._accept(")"):
            if not self._tokens:
                raise ExpressionError("expected ')'")
            self._tokens.pop()
        self.has_arguments |= has_arguments
        return ("word", word, has_arguments)


def _tokens(text: str) -> list[str]:
    text = text.rstrip(" \t")
    found, position = [], 0
    while position < len(text):
        match = _TOKEN.match(text, position)
        if match is None:
            raise ExpressionError(f"unexpected {text[position:].lstrip(' ')[0]!r}")
        found.append(match[1])
        position = match.end()
    return found


def _evaluate(tree: Tree, matches: Callable[[str], Truth]) -> Truth:
    kind = tree[0]
    if kind == "word":
        truth = matches(tree[1])
        # Records hold the names of marks and not their arguments.
        return None if truth and tree[2] else truth
    if kind == "not":
        truth = _evaluate(tree[1], matches)
        return None if truth is None else not truth
    decisive = kind == "or"
    result: Truth = not decisive
    for operand in tree[1:]:
        truth = _evaluate(operand, matches)
        if truth is decisive:
            return decisive
        if truth is None:
            result = None
    return result
