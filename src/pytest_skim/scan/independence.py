"""Whether an expression's value can be told from its definitions, whatever the code under test does."""

from __future__ import annotations

import ast
import builtins
import enum
import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Set
from typing import NamedTuple

from pytest_skim.records.locate import attributes, location_of
from pytest_skim.scan.extract import dotted
from pytest_skim.scan.imports import absolute, imports_in
from pytest_skim.scan.toplevel import (
    Dependent,
    Function,
    Source,
    definitions,
    interpolated_in,
    is_container,
    is_mutable,
    mentioned_in,
)
from pytest_skim.scan.traits import names_in, without_prose

# Other libraries may hold what the code under test has registered with them.
_PURE_LIBRARIES = frozenset(
    {"pytest", "_pytest", "mock", "numpy", "packaging", "hypothesis", "typing_extensions"}
)
# The parts of the standard library that keep no registry.
_PURE_STANDARD = re.compile(
    r"__future__|abc|array|ast|asyncio|base64|binascii|builtins|calendar|cmath|collections|contextlib"
    r"|copy|dataclasses|datetime|decimal|enum|errno|fnmatch|fractions|functools|glob|hashlib|http"
    r"|importlib|inspect|io|ipaddress|itertools|json|math|numbers|operator|os|pathlib|platform|posixpath"
    r"|re|shutil|socket|sqlite3|stat|string|struct|subprocess|sys|sysconfig|tempfile|textwrap|threading"
    r"|time|types|typing|unicodedata|unittest|urllib|uuid|warnings"
)
_PYTEST_NAMES = re.compile(
    r"pytest(?:$|\.(?:mark|param|fixture|hookimpl|raises|warns|approx|skip|xfail|fail|exit|version_tuple|__version__|[A-Z][a-z]\w+)\b)"
)
# They compute from their arguments alone.
_SEALED_LIBRARIES = frozenset(
    {"pytest", "unittest", "mock", "itertools", "functools", "operator", "math", "string", "typing", "enum"}
)
# Through these, code can get at any module.
_REFLECTIVE = re.compile(
    r"(?:^|\.)(?:eval|exec|globals|locals|vars|__import__|__subclasses__|modules|import_module|entry_points"
    r"|pkgutil|runpy|gc|pickle|logging|_getframe|currentframe|stack|importorskip|reload|singledispatch\w*)(?:\.|$)"
)
_ENVIRONMENT = re.compile(r"environ|getenv|expand(?:vars|user)")
_BY_STRING = re.compile(r"""(?:get|has)attr\(\s*([\w.]+),\s*["'](\w+)""")
_LATER_ATTRIBUTE = re.compile(r"[)\]](\.\w+)")
_ATTRIBUTE = re.compile(r"\.(\w+)")
_MAX_DEFINITIONS = 200


Step = tuple[Source, str, bool]  # a name to follow, and whether it may end in any library


class Assigned(NamedTuple):
    """What test code was seen to set, perhaps to a value of the code under test."""

    attributes: Set[str]
    variable_readers: Container[str]  # the files that read such an environment variable


class Independence:
    """Each check raises Dependent, or returns the project files whose definitions it relied on."""

    def __init__(
        self,
        project_path: Callable[[str], str],
        is_helper: Callable[[str], bool],
        assigned: Assigned,
        is_sealed: bool = False,
    ) -> None:
        """`project_path` normalises the path of a project file, and gives nothing for any other.

        Values may come only from the files that `is_helper` accepts. Code under test has registries,
        which any module may add to.

        `is_sealed` asks for more: that nothing outside the process has a say either.
        """
        self._is_helper = is_helper
        self._assigned = assigned
        self._is_sealed = is_sealed
        self._project_path = project_path
        self._sources: dict[str, Source] = {}
        self._next_steps: dict[tuple[Step, bool], list[Step]] = {}

    def source_of(self, module: object) -> Source | None:
        """None for a module that is not the project's."""
        file = location_of(module).file
        path = self._project_path(file) if file else ""
        if path and path not in self._sources:
            self._sources[path] = Source(path, attributes(module))
        return self._sources.get(path)

    def check(self, source: Source, names: Iterable[str], any_library: bool = False) -> set[str]:
        """`any_library` is for a decorator or base, whose effect on the tests is seen in the record."""
        return self._check(source, [(source, name, any_library) for name in names])

    def check_choice(self, source: Source, name: str) -> set[str]:
        """That the code under test has no say in which function or class the name leads to."""
        found, pending = set(), [(source, name)]
        for step, (source, name) in enumerate(pending):
            first, _, rest = name.partition(".")
            if step > _MAX_DEFINITIONS or first in source.assigned_in_functions:
                raise Dependent
            stars = source.names.get("*", ()) if source.may_come_from_star(first) else ()
            for node, guards in (*source.names.get(first, ()), *stars):
                found |= self.check_guards(source, guards)
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for target in _imported_as(node, first, source.package):
                        pending += self._defining(f"{target}.{rest}".rstrip("."))
                elif isinstance(node, ast.Assign) and dotted(node.value):
                    pending.append((source, f"{dotted(node.value)}.{rest}".rstrip(".")))
                elif not isinstance(node, Function | ast.ClassDef):
                    found |= self.check_node(source, node)
        return found

    def check_guards(self, source: Source, guards: Iterable[ast.AST]) -> set[str]:
        return set().union(*(self.check_node(source, guard) for guard in guards))

    def _defining(self, name: str) -> list[tuple[Source, str]]:
        """The project module that an absolute dotted name leads into, with the rest of the name."""
        parts = name.split(".")
        length = max((n for n in range(1, len(parts) + 1) if ".".join(parts[:n]) in sys.modules), default=0)
        source = self.source_of(sys.modules.get(".".join(parts[:length]))) if length < len(parts) else None
        return [(source, ".".join(parts[length:]))] if source else []

    def check_base(self, source: Source, name: str) -> set[str]:
        """That the name leads to one class, through nothing but imports and aliases."""
        found = set()
        pending = [(source, name, True)]
        for step, (source, name, _) in enumerate(pending):
            first, _, rest = name.partition(".")
            if (
                step > _MAX_DEFINITIONS
                or source.may_come_from_star(first)
                or first in source.assigned_in_functions
            ):
                raise Dependent
            found.add(source.path)
            for node, guards in source.names.get(first, ()):
                found |= self.check_guards(source, guards)
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for target in _imported_as(node, first, source.package):
                        pending += self._across(f"{target}.{rest}".rstrip("."), any_library=True)
                elif isinstance(node, ast.Assign) and dotted(node.value):
                    pending.append((source, f"{dotted(node.value)}.{rest}".rstrip("."), True))
                elif not isinstance(node, ast.ClassDef):
                    found |= self.check_node(source, node)
        return found

    def check_node(self, source: Source, node: ast.AST) -> set[str]:
        return self._check(source, list(self._mentions(source, node)))

    def code_behind(self, source: Source, node: ast.AST) -> Iterator[str]:
        """Checks the node, and gives the text of each function and class that it reaches."""
        for home, name, _ in self._reached(source, list(self._mentions(source, node))):
            nodes = (definition.node for definition in home.names.get(name.partition(".")[0], ()))
            yield from (home.text_of(part) for part in nodes if isinstance(part, Function | ast.ClassDef))

    def _check(self, source: Source, pending: list[Step]) -> set[str]:
        return {home.path for home, _, _ in self._reached(source, pending)}

    def _reached(self, source: Source, pending: list[Step]) -> set[Step]:
        seen: set[Step] = set()
        while pending:
            step = pending.pop()
            if step not in seen:
                seen.add(step)
                if len(seen) > _MAX_DEFINITIONS or _REFLECTIVE.search(step[1]):
                    raise Dependent
                key = step, step[0] is source
                if key not in self._next_steps:
                    self._next_steps[key] = list(self._follow(*step, is_home=key[1]))
                pending += self._next_steps[key]
        return seen

    def _follow(self, source: Source, name: str, any_library: bool, is_home: bool) -> Iterator[Step]:
        first, _, rest = name.partition(".")
        if source.may_come_from_star(first):
            raise Dependent
        if (self._is_sealed and first in ("open", "input")) or first in source.assigned_in_functions:
            raise Dependent
        if first in self._assigned.attributes and first in vars(builtins) and first not in source.names:
            raise Dependent
        if source.path in self._assigned.variable_readers and _ENVIRONMENT.search(name):
            raise Dependent
        for node, guards in source.names.get(first, ()):
            for guard in guards:
                yield from self._mentions(source, guard)
            if isinstance(node, ast.Import | ast.ImportFrom):
                for target in _imported_as(node, first, source.package):
                    yield from self._imported(source, f"{target}.{rest}".rstrip("."), any_library)
                continue
            if optional := _optional_import(node):
                yield from self._across(f"{optional}.{rest}".rstrip("."), any_library)
                continue
            if not self._assigned.attributes.isdisjoint(name.split(".")[is_home:]):
                raise Dependent
            if (is_container(node) and not is_home) or (is_mutable(node) and source.may_change(first)):
                raise Dependent
            if isinstance(node, ast.ClassDef) and not any_library:
                self._check_holds_no_state(source, node, is_read_from_afar=bool(rest) and not is_home)
            value = getattr(node, "value", None)
            if isinstance(value, ast.Name | ast.Attribute) and (alias := dotted(value)):
                yield source, f"{alias}.{rest}".rstrip("."), any_library
            else:
                yield from self._mentions(source, node)

    def _check_holds_no_state(self, source: Source, cls: ast.ClassDef, is_read_from_afar: bool) -> None:
        """Other code may fill a class's containers, or assign what its methods read."""
        if issubclass(type(source.namespace.get(cls.name)), enum.EnumType):
            return
        members = [member for member, _ in definitions(cls.body)]
        read = _ATTRIBUTE.findall(source.text_of(cls))
        if (
            is_read_from_afar
            or any(map(is_container, members))
            or not self._assigned.attributes.isdisjoint(read)
        ):
            raise Dependent

    def _imported(self, source: Source, name: str, any_library: bool) -> Iterator[Step]:
        if source.path in self._assigned.variable_readers and _ENVIRONMENT.search(name):
            raise Dependent
        return self._across(name, any_library)

    def _mentions(self, source: Source, node: ast.AST) -> Iterator[Step]:
        any_library = isinstance(
            node, ast.Import | ast.ImportFrom
        )  # whether it is installed is in the context
        if isinstance(node, Function | ast.ClassDef):
            text = source.text_of(node)
            code = without_prose(text)
            names = [*names_in(code), *interpolated_in(text), *_LATER_ATTRIBUTE.findall(code)]
        else:
            code = ast.unparse(node) if isinstance(node, ast.stmt) and type(node) is not ast.Assign else ""
            names = list(mentioned_in(node))
        if "getattr" in names or "hasattr" in names:
            names += map(".".join, _BY_STRING.findall(code or ast.unparse(node)))
        for module, member, _ in imports_in(code):
            target = f"{absolute(module, source.package)}.{member}".rstrip(".")
            yield from self._imported(source, target, any_library)
        yield from ((source, name, False) for name in names)

    def _across(self, name: str, any_library: bool) -> Iterator[Step]:
        """Follow an absolute dotted name into the module that defines it."""
        parts = name.split(".")
        top = sys.modules.get(parts[0])
        where = location_of(top).file or "".join(location_of(top).folders[:1])
        if not where or not self._project_path(where):
            is_pure = parts[0] in _PURE_LIBRARIES or bool(_PURE_STANDARD.fullmatch(parts[0]))
            if self._is_sealed:
                is_pure, any_library = parts[0] in _SEALED_LIBRARIES, False
            # Conftests park values there.
            if parts[0] == "pytest" and not _PYTEST_NAMES.match(name):
                raise Dependent
            if not self._assigned.attributes.isdisjoint(parts[1:2]):
                raise Dependent
            if _REFLECTIVE.search(name) or not (is_pure or any_library):
                raise Dependent
            return
        for source, rest in self._defining(name):
            if rest.partition(".")[0] in source.names and (any_library or self._is_helper(source.path)):
                yield source, rest, any_library
                return
        raise Dependent


def _imported_as(node: ast.Import | ast.ImportFrom, name: str, package: str) -> Iterator[str]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom) and (alias.asname or alias.name) in (name, "*"):
            member = name if alias.name == "*" else alias.name
            yield f"{absolute('.' * node.level + (node.module or ''), package)}.{member}"
        elif isinstance(node, ast.Import) and (alias.asname or alias.name.partition(".")[0]) == name:
            yield alias.name if alias.asname else name


def _optional_import(node: ast.stmt) -> str:
    """The module in `name = pytest.importorskip("module")`."""
    call = getattr(node, "value", None)
    if isinstance(call, ast.Call) and dotted(call.func).endswith("importorskip") and call.args:
        return str(call.args[0].value) if isinstance(call.args[0], ast.Constant) else ""
    return ""
