"""Whether a module's own source fixes the names, parameters and marks of its tests."""

from __future__ import annotations

import ast
import contextlib
import enum
import inspect
import re
import textwrap
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from pytest_skim.scan.extract import dotted
from pytest_skim.scan.independence import Independence
from pytest_skim.scan.naming import Naming
from pytest_skim.scan.skeleton import strip_bodies
from pytest_skim.scan.toplevel import (
    Definition,
    Dependent,
    Function,
    Source,
    bound_by,
    definitions,
    mentioned_in,
    root_name,
)
from pytest_skim.scan.traits import without_prose

_GENERATING = re.compile(
    r"(?<![.\w])(?:globals|locals|setattr|exec|vars)\(|__dict__\s*[\[.]|_getframe|modules\["
)
# Their arguments cannot change an id, and no hook is likely to read them.
_INERT_MARK = re.compile(r"(?:pytest\.)?mark\.(?:skip|skipif|xfail|filterwarnings|timeout|xdist_group)")
_INERT_DECORATOR = re.compile(
    r"(?:\w+\.)*(?:patch(?:\.\w+)?|skip(?:If|Unless)?|given|settings|example|override_settings|modify_settings)"
)
_SKIPPING = re.compile(r"(?<!mark\.)\b(?:skip|importorskip|exit|xfail)\(|raise [\w.]*Skip|allow_module_level")
_USED_NAME = re.compile(r"def (?!__)\w+|(\w+)")
_DEFINED_NAME = re.compile(r"def (\w+)")
_PARAMETRIZE = re.compile(r"(?:pytest\.)?mark\.parametrize")
# pytest makes their ids from the argument's name and position, whatever they hold.
_NAMELESS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.Lambda)
_ITEM_INSIDES = re.compile(
    r"""(?:\.|getattr\([\w.]+,\s*["'])(?:module|cls|function|obj|instance|definition|callspec|args|kwargs)\b"""
)


class Shape:
    """Raises Dependent, or else gathers the project files that the answer rests on."""

    def __init__(self, source: Source, independence: Independence, naming: Naming) -> None:
        self.definers = {source.path}
        self.functions: set[str] = set()
        self.parameters: set[tuple[str, str]] = set()  # function ("" for all) and argument
        # Some values are objects of the code under test, whose ids new names there cannot change.
        self.holds_objects = False
        self.unnamed: set[tuple[str, str]] = set()  # parameters whose ids must be seen to be positional
        self.attributes_read: set[str] = set()  # by the hooks that were checked
        self._test_classes: set[str] = set()
        self._class_names: list[dict[str, list[Definition]]] = []  # of the class bodies being checked
        self._source = source
        self._independence = independence
        self._naming = naming

    def check_tests(self, test_classes: Iterable[str] = ()) -> None:
        """`test_classes` names those that are collected or inherited from, whatever they are called."""
        self._test_classes = set(test_classes)
        if _GENERATING.search(self._source.text) and _GENERATING.search(self._import_time_code()):
            raise Dependent
        if "pytestmark" in self._source.names and self._source.may_change("pytestmark"):
            raise Dependent
        self._scope(self._source.definitions)

    def may_skip_itself(self) -> bool:
        return _SKIPPING.search(self._import_time_code()) is not None

    def _import_time_code(self) -> str:
        """The top level, with the functions that it names."""
        code = without_prose(self._source.skeleton)
        idle = set(_DEFINED_NAME.findall(code))
        while not idle.isdisjoint(used := _USED_NAME.findall(code)):
            idle.difference_update(used)
            code = without_prose(strip_bodies(self._source.text, idle.__contains__)[0])
        return code

    def check_plugin(self) -> None:
        """Which fixtures and hooks a conftest, plugin or helper has."""
        for node, guards in self._source.definitions:
            if any(name.startswith("pytest_") for name in bound_by(node)) or _is_fixture(node):
                self._require(*guards, *_keywords(node, "autouse", "name"))

    def check_exports(self) -> None:
        for node, guards in self._source.definitions if "__all__" in self._source.names else ():
            is_definition = isinstance(node, Function | ast.ClassDef)
            if not is_definition and any(dotted(part) == "__all__" for part in ast.walk(node)):
                self._require(*guards, *([] if isinstance(node, ast.Expr) else [node]))
                self._require(*getattr(getattr(node, "value", None), "args", ()))

    def check_fixture(self, name: str) -> None:
        found = list(_functions(self._source.definitions, name))
        if not found:
            raise Dependent
        for node, members in found:
            if not _is_fixture(node):
                raise Dependent
            with self._inside(members):
                for decorator in node.decorator_list:
                    self._require_names(_callee(decorator), any_library=True)
                    if isinstance(decorator, ast.Call) and not self._is_from_library(_callee(decorator)):
                        self._require(*decorator.args, *decorator.keywords)
                self._require(*_keywords(node, "scope", "autouse", "name"))
                for values in _keywords(node, "params"):
                    self._values(values, True, next(iter(_keywords(node, "ids")), None))

    def check_hook(self, name: str, live_part: Callable[[ast.AST], ast.AST]) -> None:
        found = [node for node, _ in _functions(self._source.definitions, name)]
        if not found:
            raise Dependent
        texts = list(map(self._source.text_of, found))
        for node in found:
            body = live_part(self._with_body(node))
            assert isinstance(body, Function)
            self._require(*body.body)
            if any(
                name.partition(".")[0] in ("self", "cls") for part in body.body for name in mentioned_in(part)
            ):
                raise Dependent  # a plugin object's methods and state are not followed
            # Whatever it calls may be handed an item.
            for statement in body.body:
                texts += self._independence.code_behind(self._source, statement)
        text = without_prose("".join(texts))
        if _ITEM_INSIDES.search(text):
            raise Dependent
        self.attributes_read.update(
            re.findall(r"\.(\w+)", text), re.findall(r"""getattr\(.*?["'](\w+)""", text)
        )

    def check_settings(self, attributes: Collection[str]) -> None:
        """What its hooks leave for other hooks: options' defaults, and these attributes of `config`."""
        for node, _ in self._source.definitions:
            if isinstance(node, Function) and node.name.startswith("pytest_"):
                self._require(*_settings_in(self._with_body(node), attributes))

    def _with_body(self, node: Function) -> ast.AST:
        try:
            return ast.parse(textwrap.dedent(self._source.text_of(node))).body[0]
        except SyntaxError:
            raise Dependent from None

    def _is_special(self, name: str) -> bool:
        return (
            self._naming.is_either(name)
            or name in self._test_classes
            or name == "__test__"
            or name.startswith("pytest")
        )

    def _scope(self, statements: Iterable[Definition]) -> None:
        for node, guards in statements:
            special = [name for name in bound_by(node) if self._is_special(name) and name != "pytest"]
            if isinstance(node, ast.ClassDef):
                self._class(node, guards)
            elif isinstance(node, Function):
                self._function(node, guards, bool(special))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._require(*(guards if special or node.names[0].name == "*" else ()))
                self._imported(special if isinstance(node, ast.ImportFrom) else ())
            elif special:
                self._require(*guards)
                self._assignment(node, special)
            else:
                self._other(node)

    def _imported(self, special_names: Iterable[str]) -> None:
        for name in special_names:
            if name in ("pytestmark", "__test__", "pytest_generate_tests"):
                raise Dependent
            self.definers |= self._independence.check_choice(self._source, name)

    def _class(self, node: ast.ClassDef, guards: Sequence[ast.AST]) -> None:
        members = list(definitions(node.body))
        words = [name for member, _ in members for name in bound_by(member)]
        bases = [name for base in node.bases for name in mentioned_in(base)]
        is_test_like = any(map(self._is_special, (node.name, *words, *bases))) or "Test" in " ".join(bases)
        if is_test_like:
            self._require(*guards, *node.keywords, *(base for base in node.bases if not dotted(base)))
            for base in filter(None, map(dotted, node.bases)):
                self.definers |= self._independence.check_base(self._source, base)
            self._decorators(node, "")
            with self._inside(members):
                self._scope(members)

    @contextlib.contextmanager
    def _inside(self, members: Sequence[Definition]) -> Iterator[None]:
        self._class_names.append({name: list(members) for member, _ in members for name in bound_by(member)})
        try:
            yield
        finally:
            self._class_names.pop()

    def _follow_in_class(self, names: Iterable[str]) -> None:
        """A name of the class body depends on all of the body's statements, as any may alter it."""
        own = self._class_names[-1] if self._class_names else {}
        for name in {name.partition(".")[0] for name in names}.intersection(own):
            for node, guards in own[name]:
                if isinstance(node, Function | ast.ClassDef) and node.name == name:
                    raise Dependent
                for part in () if isinstance(node, Function | ast.ClassDef) else (node, *guards):
                    self.definers |= self._independence.check_node(self._source, part)

    def _function(self, node: Function, guards: Sequence[ast.AST], is_special: bool) -> None:
        if node.name.startswith("pytest_"):
            raise Dependent
        if _is_fixture(node):
            self._require(*guards, *_keywords(node, "autouse", "name"))
        elif is_special:
            self.functions.add(node.name)
            self._require(*guards)
            self._decorators(node, node.name)

    def _assignment(self, node: ast.stmt, names: Sequence[str]) -> None:
        value = getattr(node, "value", None)
        if names == ["pytestmark"] and isinstance(node, ast.Assign):
            for mark in value.elts if isinstance(value, ast.List | ast.Tuple) else [node.value]:
                self._decorator(mark, "")
        elif "pytest_plugins" in names or not isinstance(value, _NAMELESS[:-1]):
            self._require(node)

    def _other(self, node: ast.stmt) -> None:
        """A statement that is handed a test, or this module's name, may add to it."""
        for part in ast.walk(node):
            if isinstance(part, ast.Call):
                given = [dotted(a) for a in (*part.args, *(keyword.value for keyword in part.keywords))]
                is_logger = dotted(part.func).endswith("getLogger")
                if any(self._is_own_test(name) or (name == "__name__" and not is_logger) for name in given):
                    raise Dependent
            elif isinstance(part, ast.Attribute) and not isinstance(part.ctx, ast.Load):
                owner = dotted(part).partition(".")[0]
                if self._is_special(part.attr) or self._is_own_test(owner):
                    raise Dependent

    def _is_own_test(self, name: str) -> bool:
        nodes = (definition.node for definition in self._source.names.get(name, ()))
        return self._is_special(name) and any(isinstance(node, Function | ast.ClassDef) for node in nodes)

    def _decorators(self, node: Function | ast.ClassDef, function: str) -> None:
        for decorator in node.decorator_list:
            self._decorator(decorator, function)
        parts = list(_open_to_decorators(node)) if node.decorator_list else []
        if parts and not all(self._is_from_library(_callee(d)) for d in node.decorator_list):
            self._require(
                *(part for part in parts if not (dotted(part) and self._is_from_library(dotted(part))))
            )

    def _decorator(self, node: ast.expr, function: str) -> None:
        name = _callee(node)
        if not name:
            self._require(node)
            return
        self._require_names(name, any_library=True)
        if not isinstance(node, ast.Call) or _INERT_MARK.fullmatch(name):
            return
        if _PARAMETRIZE.fullmatch(name):
            self._parametrize(node, function)
        elif not (_INERT_DECORATOR.fullmatch(name) and self._is_from_library(name)):
            self._require(*node.args, *node.keywords)

    def _is_from_library(self, name: str) -> bool:
        nodes = (definition.node for definition in self._source.names.get(name.partition(".")[0], ()))
        is_imported = all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes)
        return is_imported and self._independence.check(self._source, [name], True) == {self._source.path}

    def _parametrize(self, call: ast.Call, function: str) -> None:
        given = dict(zip(("argnames", "argvalues", "indirect", "ids"), call.args, strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        try:
            names = ast.literal_eval(given.pop("argnames"))
            values = given.pop("argvalues")
        except (KeyError, ValueError):
            raise Dependent from None
        is_single = isinstance(names, str) and "," not in names
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        self.parameters.update((function, name) for name in names)
        columns = [(function, name) for name in names]
        self._values(values, is_single, given.pop("ids", None), columns)
        self._require(*given.values())

    def _values(
        self, values: ast.expr, is_single: bool, ids: ast.expr | None, columns: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`is_single`: each element is one value, and not a tuple of them."""
        self._follow_in_class([dotted(values)])
        rows = self._source.literal(values)
        if rows is None or (ids is not None and not isinstance(ids, ast.List | ast.Tuple)):
            self._require(values, *filter(None, [ids]))
            return
        self._require(*filter(None, [ids]))
        for row in rows:
            cells = [row]
            if isinstance(row, ast.Call) and dotted(row.func) in ("pytest.param", "param"):
                self._require_names(dotted(row.func))
                cells = [] if any(keyword.arg == "id" for keyword in row.keywords) else row.args
                for keyword in row.keywords:
                    marks = (
                        keyword.value.elts
                        if isinstance(keyword.value, ast.List | ast.Tuple)
                        else [keyword.value]
                    )
                    for mark in marks:
                        self._decorator(mark, "") if keyword.arg == "marks" else self._require(mark)
            elif not is_single and isinstance(row, ast.List | ast.Tuple):
                cells = row.elts
            elif not is_single:
                self._require(row)
                continue
            if any(isinstance(cell, ast.Starred) for cell in cells):
                self._require(*cells)
            for position, cell in enumerate(cells):
                if not isinstance(cell, (ast.Constant, *_NAMELESS)):
                    self._cell(cell, columns[position : position + 1])

    def _cell(self, cell: ast.expr, column: Sequence[tuple[str, str]]) -> None:
        try:
            self._require(cell)
        except Dependent:
            self.holds_objects = True
            if not self._is_named_as_written(dotted(cell)):
                if not column:
                    raise
                self.unnamed.update(column)

    def _is_named_as_written(self, name: str) -> bool:
        """Whether it leads from an import to a function, class or enum member of that very name."""
        first, *rest = name.split(".")
        nodes = [definition.node for definition in self._source.names.get(first, ())]
        if not nodes or not all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
            return False
        if self._source.may_come_from_star(first) or any(first in names for names in self._class_names):
            return False
        if any(definition.guards for definition in self._source.names[first]):
            return False
        value = self._source.namespace.get(first)
        for part in rest:
            value = inspect.getattr_static(value, part, None)
        if issubclass(type(value), enum.Enum):
            has_plain_id = type(value).__str__ is enum.Enum.__str__  # another may call any new method
            is_scalar = isinstance(value, str | int | float | bytes)
            return has_plain_id and not is_scalar and value.name == (rest or [first])[-1]  # type: ignore[attr-defined]
        is_definition = type(value) is types.FunctionType or issubclass(type(value), type)
        return is_definition and value.__name__ == (rest or [first])[-1]  # type: ignore[attr-defined]

    def _require(self, *nodes: ast.AST) -> None:
        for node in nodes:
            if not isinstance(node, ast.Constant):
                self._follow_in_class(mentioned_in(node))
                self.definers |= self._independence.check_node(self._source, node)

    def _require_names(self, name: str, any_library: bool = False) -> None:
        self._follow_in_class([name])
        self.definers |= self._independence.check(self._source, [name], any_library)


def _is_fixture(node: ast.stmt) -> bool:
    return any(_callee(decorator).endswith("fixture") for decorator in getattr(node, "decorator_list", ()))


def _open_to_decorators(node: Function | ast.ClassDef) -> Iterator[ast.AST]:
    """The values that a decorator can read from what it is given."""
    if isinstance(node, ast.ClassDef):
        yield from node.bases
        yield from (member for member in node.body if not isinstance(member, Function))
    else:
        yield from filter(None, (*node.args.defaults, *node.args.kw_defaults))


def _callee(decorator: ast.expr) -> str:
    return dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _keywords(node: ast.stmt, *names: str) -> list[ast.expr]:
    """The values of these keywords in its decorators, and any `**` argument."""
    calls = (d for d in getattr(node, "decorator_list", ()) if isinstance(d, ast.Call))
    return [keyword.value for call in calls for keyword in call.keywords if keyword.arg in (*names, None)]


def _functions(
    statements: Iterable[Definition], name: str, members: Sequence[Definition] = ()
) -> Iterator[tuple[Function, Sequence[Definition]]]:
    """Each with the body of its class, if it has one."""
    for node, _ in statements:
        if isinstance(node, ast.ClassDef):
            body = list(definitions(node.body))
            yield from _functions(body, name, body)
        elif isinstance(node, Function) and node.name == name:
            yield node, members


def _settings_in(function: ast.AST, attributes: Collection[str]) -> list[ast.AST]:
    """With the statements that bind the local names among them."""
    found: list[ast.AST] = []
    shared = ("config", "early_config", "session", "pytest")
    for node in ast.walk(function):
        if isinstance(node, ast.keyword) and node.arg == "default":
            found.append(node.value)
        elif isinstance(node, ast.Assign):
            targets = (target for target in node.targets if root_name(target) in shared)
            stored = (part for target in targets for part in ast.walk(target))
            found += [node.value] * any(
                isinstance(part, ast.Attribute) and part.attr in attributes for part in stored
            )
    statements = list(definitions(getattr(function, "body", ())))
    for node in found:
        names = {name.partition(".")[0] for name in mentioned_in(node)}
        for statement, guards in statements:
            if statement not in found and not names.isdisjoint(bound_by(statement)):
                found += statement, *guards
    return found
