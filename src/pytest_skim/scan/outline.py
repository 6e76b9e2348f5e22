"""The classes and functions of one file, from its source."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_skim.scan.naming import Naming, is_unittest_method
from pytest_skim.scan.parsing import PARSE_ERRORS, DefinitionNode, imported_by, parse_skeleton

# `assert_type` is for a type checker, and does nothing when it runs.
_ASSERTS = re.compile(r"\bassert(?!_type\b)|\.raises\(|\.fail\(")
# Such a decorator makes a fixture, or a name that is meant to be defined twice.
_NO_TEST = re.compile(r"(fixture|overload|property|\.register|\.[gs]etter|\.deleter)$")
_DEFINING = re.compile(r"(?:def|class) +\w+")
_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))


class Definition(NamedTuple):
    path: tuple[str, ...]  # the classes around it, and its name
    line: int
    body: str = ""
    parameters: int = 0
    is_class: bool = False
    bases: tuple[str, ...] = ()
    members: tuple[Definition, ...] = ()
    is_conditional: bool = False

    @property
    def name(self) -> str:
        return self.path[-1]

    def id_in(self, file: str) -> str:
        return "::".join([file, *self.path])

    @property
    def asserts(self) -> bool:
        return bool(_ASSERTS.search(self.body))

    @property
    def returns(self) -> bool:
        return bool(re.search(rf"^{self._indent}(return +\S|yield\b)", self.body, re.MULTILINE))

    @property
    def gives_up(self) -> str:
        """Either "skip" or "xfail", if the body says so under no condition."""
        call = re.search(
            rf"^{self._indent}(?:pytest\.(skip|xfail)|self\.(skip)Test)\(", self.body, re.MULTILINE
        )
        return (call[1] or call[2]) if call else ""

    @property
    def _indent(self) -> str:
        first = re.search(r"^([ \t]*)[^\s#]", self.body, re.MULTILINE)
        return first[1] if first else ""

    def is_test_class(self, naming: Naming) -> bool:
        return self.is_class and (naming.is_class(self.name) or self._is_unittest)

    @property
    def _is_unittest(self) -> bool:
        return any(base.endswith("TestCase") for base in self.bases)

    def methods(self, naming: Naming) -> list[Definition]:
        """Those that would be tests if the class were collected."""
        is_test = is_unittest_method if self._is_unittest else naming.is_function
        return [member for member in self.members if not member.is_class and is_test(member.name)]

    def tests(self, naming: Naming) -> list[Definition]:
        """What pytest would collect from it at the top of a test file, as far as the source shows."""
        if not self.is_class:
            return [self] if naming.is_function(self.name) else []
        nested = [test for member in self.members if member.is_class for test in member.tests(naming)]
        return self.methods(naming) + nested if self.is_test_class(naming) else []


class Outline:
    """Empty for a file that cannot be parsed. Fixtures are left out."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.by_path: dict[tuple[str, ...], Definition] = {}
        self.replaced: list[tuple[Definition, int]] = []  # with the line that binds the name again
        self.last_star_import = 0  # its line
        self._lines = text.split("\n")
        self._last_lines: dict[int, int] = {}
        self.top = tuple(self._block(self._parse(text), ()))

    def tests(self, naming: Naming) -> list[Definition]:
        return [test for definition in self.top for test in definition.tests(naming)]

    def used_names(self) -> set[str]:
        """Every word but the names being defined, and those in a closing `__main__` block."""
        code = _DEFINING.sub("", self._text.partition("\nif __name__ ==")[0])
        return set(code.translate(_NO_PUNCTUATION).split())

    def _parse(self, text: str) -> list[ast.stmt]:
        try:
            tree, _, self._last_lines = parse_skeleton(text)
        except PARSE_ERRORS:
            return []
        return tree.body

    def _block(self, body: Sequence[ast.stmt], around: tuple[str, ...]) -> Iterator[Definition]:
        """Only a name bound twice in one block counts as replaced: branches may be alternatives."""
        earlier: dict[str, tuple[Definition, int]] = {}
        for index, node in enumerate(body):
            for name in _names_bound_by(node):
                if name in earlier:
                    definition, start = earlier.pop(name)
                    if not _reads(body[start + 1 : index + 1], name):
                        self.replaced.append((definition, node.lineno))
                if name == "*":
                    self.last_star_import = node.lineno
            if isinstance(node, DefinitionNode):
                decorators = (d.func if isinstance(d, ast.Call) else d for d in node.decorator_list)
                if not any(_NO_TEST.search(_last_name(decorator)) for decorator in decorators):
                    definition = self._define(node, (*around, node.name))
                    self.by_path[definition.path] = definition
                    earlier[node.name] = definition, index
                    yield definition
            elif not (isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)):
                for part in (node, *getattr(node, "handlers", ())):
                    for branch in ("body", "orelse", "finalbody"):
                        within = self._block(getattr(part, branch, ()), around)
                        yield from (definition._replace(is_conditional=True) for definition in within)

    def _define(self, node: DefinitionNode, path: tuple[str, ...]) -> Definition:
        if isinstance(node, ast.ClassDef):
            bases, members = tuple(map(_last_name, node.bases)), tuple(self._block(node.body, path))
            return Definition(path, node.lineno, is_class=True, bases=bases, members=members)
        first = node.body[0]
        lines = self._lines[first.lineno - 1 : self._last_lines.get(first.lineno, node.end_lineno)]
        if first.lineno == node.lineno:
            lines[0] = lines[0][first.col_offset :]
        parameters = [argument for argument in node.args.args if argument.arg not in ("self", "cls")]
        return Definition(path, node.lineno, "\n".join(lines), len(parameters))


def _last_name(node: ast.expr) -> str:
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _names_bound_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Assign):
        return [target.id for target in node.targets if isinstance(target, ast.Name)]
    if isinstance(node, ast.ImportFrom):
        return [one.name for one in imported_by(node)]
    return [node.name] if isinstance(node, DefinitionNode) else []


def _reads(statements: Sequence[ast.stmt], name: str) -> bool:
    nodes = (node for statement in statements for node in ast.walk(statement))
    names = (node for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store))
    return any(node.id == name for node in names)
