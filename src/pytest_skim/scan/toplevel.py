"""A project module's top level: what binds each name, and what could alter its value."""

from __future__ import annotations

import ast
import builtins
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_skim.cache.source import MAX_SOURCE_BYTES, read_text
from pytest_skim.scan.extract import dotted, is_for_scripts
from pytest_skim.scan.parsing import imported_by
from pytest_skim.scan.parsing import parsed as parsed
from pytest_skim.scan.skeleton import strip_bodies

Function = ast.FunctionDef | ast.AsyncFunctionDef
_CONTAINERS = (ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)
_MAKES_CONTAINER = re.compile(r"list|dict|set|sorted|deque|defaultdict|[A-Z]\w*")
_MUTATION = (
    r"(?<![.\w]){0}(?:\.(?:append|extend|add|update|insert|setdefault|pop|remove|discard|clear|sort|reverse)\b"
    r"|(?:\[[^\n]*\]|\.\w+)\s*[+|-]?=(?!=))|\b(?:del|global) [^\n]*\b{0}\b"
)
_INTERPOLATING = re.compile(r"""(?i)\b(?:r?[ft]|[ft]r)["']""")
_WORD = re.compile(r"\w+")
_WALRUS = re.compile(r"(\w+)\s*:=")
_READING = re.compile(
    r"(?:pytest|itertools|mark)\..*|fixture|param|product|chain|.*\.(?:items|keys|values|get|copy|join|format|split)"
)
_GLOBAL = re.compile(r"(?m)(?:^|[:;])[ \t]*global ([\w, ]+)")


class Dependent(Exception):
    """The code under test may have a say."""


class Definition(NamedTuple):
    node: ast.stmt
    guards: Sequence[ast.AST]  # what decides whether, or how often, it is executed


def definitions(body: Iterable[ast.AST], guards: Sequence[ast.AST] = ()) -> Iterator[Definition]:
    """The simple statements, functions and classes of one scope."""
    for node in body:
        if isinstance(node, ast.If | ast.While):
            if is_for_scripts(node.test):
                yield from definitions(node.orelse, guards)
            else:
                yield from definitions([*node.body, *node.orelse], [*guards, node.test])
        elif isinstance(node, ast.Try | ast.TryStar):
            handling = [statement for handler in node.handlers for statement in handler.body]
            yield from definitions(
                [*node.body, *handling, *node.orelse, *node.finalbody], [*guards, *node.body]
            )
        elif isinstance(node, ast.For | ast.With | ast.Match):
            blocks = [case.body for case in node.cases] if isinstance(node, ast.Match) else [node.body]
            yield Definition(node, guards)
            yield from definitions(
                [s for b in (*blocks, getattr(node, "orelse", ())) for s in b], [*guards, node]
            )
        elif isinstance(node, ast.stmt):
            yield Definition(node, guards)


def bound_by(node: ast.stmt) -> list[str]:
    if isinstance(node, Function | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [one.name for one in imported_by(node)]
    if isinstance(node, ast.AnnAssign) and node.value is None:
        return []
    return [
        n.id for n in _outside_comprehensions(node) if isinstance(n, ast.Name) and type(n.ctx) is not ast.Load
    ]


def _outside_comprehensions(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.Constant, ast.comprehension, ast.stmt)):
            yield from _outside_comprehensions(child)


def mentioned_in(node: ast.AST) -> Iterator[str]:
    """The dotted names that it reads. An attribute of anything else comes as ".name"."""
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name | ast.Attribute) and (name := dotted(node)):
            yield from [name] if isinstance(node.ctx, ast.Load) else []
        elif not isinstance(node, ast.Constant):
            yield from ["." + node.attr] if isinstance(node, ast.Attribute) else []
            pending += ast.iter_child_nodes(node)


def interpolated_in(definition: str) -> Iterator[str]:
    """The names that the f-strings and t-strings in the text of a function or class read."""
    if not _INTERPOLATING.search(definition):
        return
    tree = parsed("if 1:\n" + definition if definition[0].isspace() else definition)
    if tree is None:
        raise Dependent
    for node in ast.walk(tree):
        if type(node).__name__ in ("FormattedValue", "Interpolation"):
            yield from mentioned_in(node)


class Source:
    """A project module's top level. Raises Dependent if it cannot be read."""

    def __init__(self, path: str, namespace: Mapping[str, object]) -> None:
        self.path = path
        self.namespace = namespace  # of the loaded module
        self.package = str(namespace.get("__package__") or "")
        self._changeable: dict[str, bool] = {}
        self.text = read_text(path)
        if len(self.text) > MAX_SOURCE_BYTES or not path.endswith(".py"):
            raise Dependent
        self.skeleton, self._last_lines = strip_bodies(self.text)
        if (tree := parsed(self.skeleton)) is None:
            self.skeleton, self._last_lines, tree = self.text, {}, parsed(self.text)
        if tree is None:
            raise Dependent
        self.definitions = list(definitions(tree.body))
        self.names: dict[str, list[Definition]] = {}
        for definition in self.definitions:
            for name in bound_by(definition.node):
                self.names.setdefault(name, []).append(definition)

    @functools.cached_property
    def assigned_in_functions(self) -> set[str]:
        declarations = _GLOBAL.findall(self.text) if "global " in self.text else ()
        declared = {name for names in declarations for name in names.replace(",", " ").split()}
        return declared.union(_WALRUS.findall(self.skeleton) if ":=" in self.skeleton else ())

    def may_come_from_star(self, name: str) -> bool:
        if not name or "*" not in self.names:
            return False
        if name not in self.names:
            return not hasattr(builtins, name)
        return self.names["*"][-1].node.lineno > self.names[name][-1].node.lineno

    def may_change(self, name: str) -> bool:
        """Whether code that runs at import could alter the object that the name holds."""
        if name not in self._changeable:
            self._changeable[name] = self._may_change(name)
        return self._changeable[name]

    def _may_change(self, name: str) -> bool:
        mentions = (line for line in self._lines if name in line)
        if re.search(_MUTATION.format(re.escape(name)), "\n".join(mentions)):
            return True
        handles = {name}  # with its aliases, and the functions that can get at it
        for node, _ in self.definitions:
            if isinstance(node, Function | ast.ClassDef):
                members = node.body if isinstance(node, ast.ClassDef) else []
                parts = [*node.decorator_list, *(m for m in members if not isinstance(m, Function))]
                if any(
                    _is_handed_on(part, handles) or dotted(part).partition(".")[0] in handles
                    for part in parts
                ):
                    return True
                if not handles.isdisjoint(_WORD.findall(self.text_of(node))):
                    handles.add(node.name)
            elif _is_handed_on(node, handles):
                return True
            elif (isinstance(node, ast.Assign) and root_name(node.value) in handles) or (
                isinstance(node, ast.For) and root_name(node.iter) in handles
            ):
                handles.update(bound_by(node))
        return False

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def literal(self, node: ast.expr) -> list[ast.expr] | None:
        """The elements of a list or tuple that is written out, here or in a name's only assignment."""
        if isinstance(node, ast.Name) and len(self.names.get(node.id, ())) == 1:
            assignment, guards = self.names[node.id][0]
            if isinstance(assignment, ast.Assign) and not guards and not self.may_change(node.id):
                node = assignment.value if dotted(assignment.targets[0]) else node
        if isinstance(node, ast.List | ast.Tuple) and not any(isinstance(e, ast.Starred) for e in node.elts):
            return node.elts
        return None

    def text_of(self, node: Function | ast.ClassDef) -> str:
        first, last = min(part.lineno for part in (node, *node.decorator_list)), node.end_lineno or 0
        return "\n".join(self._lines[first - 1 : self._last_lines.get(last, last)]) + "\n"


def is_container(node: ast.stmt) -> bool:
    value = getattr(node, "value", None)
    if isinstance(value, ast.Call):
        return _MAKES_CONTAINER.fullmatch(dotted(value.func).rpartition(".")[2]) is not None
    return isinstance(value, (*_CONTAINERS, ast.BinOp))


def is_mutable(node: ast.stmt) -> bool:
    value = getattr(node, "value", None)
    return is_container(node) or (
        isinstance(value, ast.Call) and not dotted(value.func).startswith("pytest.")
    )


def root_name(node: ast.AST) -> str:
    """The name that `a.b[0]()` starts from."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def _is_handed_on(node: ast.AST, handles: set[str]) -> bool:
    """Whether one of the names is stored into, or is part of a call that is not known to only read."""
    for part in ast.walk(node):
        if isinstance(part, ast.Call):
            callee = dotted(part.func)
            is_reading = _READING.fullmatch(callee) or (
                hasattr(builtins, callee) and callee not in ("setattr", "map")
            )
            given = (part.func, *part.args, *(keyword.value for keyword in part.keywords))
            if not is_reading and not handles.isdisjoint(map(root_name, given)):
                return True
        elif (
            isinstance(part, ast.Attribute | ast.Subscript)
            and type(part.ctx) is not ast.Load
            and root_name(part) in handles
        ):
            return True
    return False
