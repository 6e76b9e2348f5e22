"""A file's text and syntax tree. Function bodies are parsed only when they are needed."""

from __future__ import annotations

import ast
import functools
import re
import sys

from pytest_skim.cache.source import source_text
from pytest_skim.scan.imports import imports_in
from pytest_skim.scan.parsing import PARSE_ERRORS, FunctionNode, parse_skeleton, parsed
from pytest_skim.scan.reading.newer_syntax import in_older_syntax

_METHODS = "append|extend|insert|add|update|setdefault|remove|pop|clear|sort|reverse|discard"
_CHANGE = rf"(?:\.(?:{_METHODS})\(|\[[^\n=]*\] *=[^=]| *[+|]=)"
_CHANGED_NAME = re.compile(rf"\n *+(\w++)(?:\.(?!__all__)\w+)*?{_CHANGE}")


class Source:
    def __init__(self, content: bytes) -> None:
        self._last_lines: dict[int, int] = {}
        self._whole: dict[int, FunctionNode] = {}
        try:
            self.text = self.skeleton = source_text(content)
            self._is_text = True
        except PARSE_ERRORS:
            self.text, self.skeleton, self._is_text = "", "", False

    @functools.cached_property
    def tree(self) -> ast.Module | None:
        if not self._is_text:
            return None
        try:
            tree, self.skeleton, self._last_lines = parse_skeleton(self.text)
        except PARSE_ERRORS:
            return self._translated
        return tree

    @functools.cached_property
    def _translated(self) -> ast.Module | None:
        older = in_older_syntax(self.text) if self._is_text else None
        return None if older is None or older == self.text else parsed(older)

    def has_newer_syntax(self) -> bool:
        """Whether that is all that keeps it from compiling. Ask only if it does not."""
        return self._translated is not None

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def text_of(self, node: FunctionNode | ast.Lambda) -> str:
        last = node.end_lineno or node.lineno
        return "\n".join(self._lines[node.lineno - 1 : self._last_lines.get(last, last)])

    def with_body(self, node: FunctionNode) -> FunctionNode | None:
        if node.body[-1].lineno not in self._last_lines or not isinstance(node.body[-1], ast.Pass):
            return node
        if node.lineno not in self._whole:
            opening = "\n" * (node.lineno - 2) + "if 1:\n" if node.col_offset else "\n" * (node.lineno - 1)
            if (tree := parsed(opening + self.text_of(node))) is None:
                return None
            self._whole[node.lineno] = next(n for n in ast.walk(tree) if isinstance(n, FunctionNode))
        return self._whole[node.lineno]

    def is_generator(self, node: FunctionNode | ast.Lambda) -> bool:
        if isinstance(node, ast.Lambda) or "yield" not in self.text_of(node):
            return False
        pending: list[ast.AST] = list((self.with_body(node) or node).body)
        for part in pending:
            if not isinstance(part, FunctionNode | ast.Lambda):
                pending += ast.iter_child_nodes(part)
        return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in pending)

    @functools.cached_property
    def declared_global(self) -> set[str]:
        lists = re.findall(r"global (\w+(?:, *\w+)*) *(?:[#;\n]|$)", self.text)
        return {name.strip() for names in lists for name in names.split(",")}

    def changes_in_a_function(self, name: str) -> bool:
        pattern = changes_to(name)
        return len(pattern.findall(self.text)) > len(pattern.findall(self.skeleton))

    @functools.cached_property
    def changes_an_import(self) -> bool:
        """Whether importing it may change a container of another module, outside the standard library."""
        if not (changed := set(_CHANGED_NAME.findall(self.text))):
            return False
        changed &= {
            alias or member or module.partition(".")[0]
            for module, member, alias in imports_in(self.text)
            if module.partition(".")[0] not in sys.stdlib_module_names
        }
        return bool(changed and self.tree and changed.intersection(_CHANGED_NAME.findall(self.skeleton)))


def changes_to(name: str) -> re.Pattern[str]:
    return re.compile(rf"{name}(?<!\w{name}){_CHANGE}")
