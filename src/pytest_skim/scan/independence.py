"""Whether an expression's value can be told from its definitions, whatever the code under test does."""

from __future__ import annotations

import ast
import builtins
import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_skim.scan.extract import PARSE_ERRORS, dotted
from pytest_skim.scan.imports import absolute, imports_in
from pytest_skim.scan.locate import attributes, location_of
from pytest_skim.scan.skeleton import strip_bodies
from pytest_skim.scan.source import MAX_SOURCE_BYTES, read_text
from pytest_skim.scan.traits import names_in, without_prose

Function = ast.FunctionDef | ast.AsyncFunctionDef
# Other libraries may hold what the code under test has registered with them.
_PURE_LIBRARIES = frozenset(
    {"pytest", "_pytest", "mock", "numpy", "packaging", "hypothesis", "typing_extensions"}
)
# They compute from their arguments alone.
_SEALED_LIBRARIES = frozenset(
    {"pytest", "unittest", "mock", "itertools", "functools", "operator", "math", "string", "typing", "enum"}
)
# Through these, code can get at any module.
_REFLECTIVE = re.compile(
    r"(?:^|\.)(?:eval|exec|globals|locals|vars|__import__|__subclasses__|modules|import_module|entry_points"
    r"|pkgutil|runpy|gc|pickle|logging|_getframe|currentframe|stack)(?:\.|$)"
)
_CONTAINERS = (ast.List, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp)
_MAKES_CONTAINER = re.compile(r"list|dict|set|sorted|deque|defaultdict|[A-Z]\w*")
_MUTATION = (
    r"(?<![.\w]){0}(?:\.(?:append|extend|add|update|insert|setdefault|pop|remove|discard|clear|sort|reverse)\b"
    r"|(?:\[[^\n]*\]|\.\w+)\s*[+|-]?=(?!=))|\b(?:del|global) [^\n]*\b{0}\b"
)
_GLOBAL = re.compile(r"(?m)(?:^|[:;])[ \t]*global ([\w, ]+)")
_FIELD = re.compile(r"\{([^\W\d][\w.]*)")  # of an f-string
_LATER_ATTRIBUTE = re.compile(r"[)\]](\.\w+)")
_MAX_DEFINITIONS = 200


class Dependent(Exception):
    """The code under test may have a say."""


class Definition(NamedTuple):
    node: ast.stmt
    guards: Sequence[ast.AST]  # what decides whether, or how often, it is executed


def definitions(body: Iterable[ast.AST], guards: Sequence[ast.AST] = ()) -> Iterator[Definition]:
    """The simple statements, functions and classes of one scope."""
    for node in body:
        if isinstance(node, ast.If | ast.While):
            if "__main__" not in ast.dump(node.test):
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
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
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


def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except PARSE_ERRORS:
        return None


class Source:
    """A project module's top level. Raises Dependent if it cannot be read."""

    def __init__(self, path: str, package: str) -> None:
        self.path = path
        self.package = package
        self.text = read_text(path)
        if len(self.text) > MAX_SOURCE_BYTES or not path.endswith(".py"):
            raise Dependent
        self.skeleton, self._last_lines = strip_bodies(self.text)
        if (tree := _parsed(self.skeleton)) is None:
            self.skeleton, self._last_lines, tree = self.text, {}, _parsed(self.text)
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
        return {name for names in declarations for name in names.replace(",", " ").split()}

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def literal(self, node: ast.expr) -> list[ast.expr] | None:
        """The elements of a list or tuple that is written out, here or in a name's only assignment."""
        if isinstance(node, ast.Name) and len(self.names.get(node.id, ())) == 1:
            assignment, guards = self.names[node.id][0]
            if isinstance(assignment, ast.Assign) and not guards and not _may_be_mutated(self, node.id):
                node = assignment.value if dotted(assignment.targets[0]) else node
        if isinstance(node, ast.List | ast.Tuple) and not any(isinstance(e, ast.Starred) for e in node.elts):
            return node.elts
        return None

    def text_of(self, node: Function | ast.ClassDef) -> str:
        first, last = min(part.lineno for part in (node, *node.decorator_list)), node.end_lineno or 0
        return "\n".join(self._lines[first - 1 : self._last_lines.get(last, last)]) + "\n"


Step = tuple[Source, str, bool]  # a name to follow, and whether it may end in any library


class Independence:
    """Each check raises Dependent, or returns the project files whose definitions it relied on."""

    def __init__(self, project_path: Callable[[str], str], is_sealed: bool = False) -> None:
        """`project_path` normalises the path of a project file, and gives nothing for any other.

        `is_sealed` asks for more: that nothing outside the process has a say either.
        """
        self._is_sealed = is_sealed
        self._project_path = project_path
        self._sources: dict[str, Source] = {}

    def source_of(self, module: object) -> Source | None:
        """None for a module that is not the project's."""
        file = location_of(module).file
        path = self._project_path(file) if file else ""
        if path and path not in self._sources:
            self._sources[path] = Source(path, str(attributes(module).get("__package__") or ""))
        return self._sources.get(path)

    def check(self, source: Source, names: Iterable[str], any_library: bool = False) -> set[str]:
        """`any_library` is for a decorator or base, whose effect on the tests is seen in the record."""
        return self._check(source, [(source, name, any_library) for name in names])

    def check_node(self, source: Source, node: ast.AST) -> set[str]:
        return self._check(source, list(self._mentions(source, node)))

    def _check(self, source: Source, pending: list[Step]) -> set[str]:
        seen: set[Step] = set()
        while pending:
            step = pending.pop()
            if step not in seen:
                seen.add(step)
                if len(seen) > _MAX_DEFINITIONS or _REFLECTIVE.search(step[1]):
                    raise Dependent
                pending += self._follow(*step, is_home=step[0] is source)
        return {source.path for source, _, _ in seen}

    def _follow(self, source: Source, name: str, any_library: bool, is_home: bool) -> Iterator[Step]:
        first, _, rest = name.partition(".")
        if first and first not in source.names and "*" in source.names and not hasattr(builtins, first):
            raise Dependent
        if (self._is_sealed and first in ("open", "input")) or first in source.assigned_in_functions:
            raise Dependent
        for node, guards in source.names.get(first, ()):
            for guard in guards:
                yield from self._mentions(source, guard)
            if isinstance(node, ast.Import | ast.ImportFrom):
                for target in _imported_as(node, first, source.package):
                    yield from self._across(f"{target}.{rest}".rstrip("."), any_library)
                continue
            if _is_mutable(node) and (not is_home or _may_be_mutated(source, first)):
                raise Dependent
            value = getattr(node, "value", None)
            if isinstance(value, ast.Name | ast.Attribute) and (alias := dotted(value)):
                yield source, f"{alias}.{rest}".rstrip("."), any_library
            else:
                yield from self._mentions(source, node)

    def _mentions(self, source: Source, node: ast.AST) -> Iterator[Step]:
        any_library = isinstance(
            node, ast.Import | ast.ImportFrom
        )  # whether it is installed is in the context
        if isinstance(node, Function | ast.ClassDef):
            code = without_prose(source.text_of(node))
            names: Iterable[str] = [*names_in(code), *_FIELD.findall(code), *_LATER_ATTRIBUTE.findall(code)]
        else:
            code = ast.unparse(node) if isinstance(node, ast.stmt) and type(node) is not ast.Assign else ""
            names = mentioned_in(node)
        for module, member, _ in imports_in(code):
            yield from self._across(f"{absolute(module, source.package)}.{member}".rstrip("."), any_library)
        yield from ((source, name, False) for name in names)

    def _across(self, name: str, any_library: bool) -> Iterator[Step]:
        """Follow an absolute dotted name into the module that defines it."""
        parts = name.split(".")
        top = sys.modules.get(parts[0])
        where = location_of(top).file or "".join(location_of(top).folders[:1])
        if not where or not self._project_path(where):
            is_pure = parts[0] in _PURE_LIBRARIES or parts[0] in sys.stdlib_module_names
            if self._is_sealed:
                is_pure, any_library = parts[0] in _SEALED_LIBRARIES, False
            if _REFLECTIVE.search(name) or not (is_pure or any_library):
                raise Dependent
            return
        length = max(n for n in range(1, len(parts) + 1) if ".".join(parts[:n]) in sys.modules)
        source = self.source_of(sys.modules[".".join(parts[:length])])
        if source is None or length == len(parts) or parts[length] not in source.names:
            raise Dependent
        yield source, ".".join(parts[length:]), any_library


def _imported_as(node: ast.Import | ast.ImportFrom, name: str, package: str) -> Iterator[str]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom) and (alias.asname or alias.name) == name:
            yield f"{absolute('.' * node.level + (node.module or ''), package)}.{alias.name}"
        elif isinstance(node, ast.Import) and (alias.asname or alias.name.partition(".")[0]) == name:
            yield alias.name if alias.asname else name


def _is_mutable(node: ast.stmt) -> bool:
    value = getattr(node, "value", None)
    if isinstance(value, ast.Call):
        return _MAKES_CONTAINER.fullmatch(dotted(value.func).rpartition(".")[2]) is not None
    return isinstance(value, (*_CONTAINERS, ast.BinOp))


def _may_be_mutated(source: Source, name: str) -> bool:
    """By a statement, or by a function that it is handed to at import."""
    if re.search(_MUTATION.format(re.escape(name)), source.text):
        return True
    return any(
        isinstance(part, ast.Call)
        and name in map(dotted, (*part.args, *(keyword.value for keyword in part.keywords)))
        and not hasattr(builtins, dotted(part.func))
        and not dotted(part.func).startswith(("pytest.", "itertools."))
        for node, _ in source.definitions
        if not isinstance(node, Function | ast.ClassDef)
        for part in ast.walk(node)
    )
