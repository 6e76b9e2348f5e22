"""Confirmed facts: finds the files whose source explains all that their collection gave."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import sys
import unittest
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import pytest

from pytest_skim.compat.collection import fixtures_of, hooks_within
from pytest_skim.records.locate import attributes, is_lazy_import
from pytest_skim.scan.imports import absolute
from pytest_skim.scan.independence import Assigned, Independence
from pytest_skim.scan.item_hooks import live_part
from pytest_skim.scan.naming import supports_tests
from pytest_skim.scan.shape import Shape
from pytest_skim.scan.stores import attributes_stored
from pytest_skim.scan.toplevel import Dependent, Source
from pytest_skim.session.files import File
from pytest_skim.session.offers import Offers
from pytest_skim.session.workspace import Workspace

# They can make anything of any object.
_SHAPING_HOOKS = ("pytest_pycollect_makeitem", "pytest_pycollect_makemodule", "pytest_make_parametrize_id")
_READABLE_HOOKS = ("pytest_generate_tests", "pytest_itemcollected")


def _own_fixtures(file: File) -> set[tuple[str, object]]:
    used = (fixtures_of(item).values() for item in file.items if isinstance(item, pytest.Function))
    functions = (inspect.unwrap(getattr(f, "__func__", f)) for lists in used for fs in lists for f in fs)
    return {(function.__name__, function) for function in functions}


def _check_imports_resolved(namespace: Mapping[str, object]) -> None:
    """pytest resolves lazy imports and ignores those that fail. An edit anywhere may mend one."""
    if any(map(is_lazy_import, namespace.values())):
        raise Dependent


def _has_positional_id(item: pytest.Function, name: str) -> bool:
    """As pytest gives to a value that it cannot name."""
    value = item.callspec.params[name]
    if item.callspec.marks or issubclass(type(value), str | bytes | type | FunctionType):
        return False
    return re.search(rf"(?:^|-){re.escape(name)}\d+(?:-|$)", item.callspec.id) is not None


class Confirmed(NamedTuple):
    definers: list[str]  # the project files that its tests depend on
    holds_objects: bool


class Confirmer:
    def __init__(self, workspace: Workspace, ran: Mapping[str, Sequence[CodeType]]) -> None:
        self._workspace = workspace
        self._naming = workspace.naming()
        self._assigned = Assigned(self._attributes_stored(ran), workspace.watcher.read_assigned)
        self._independence = Independence(self._project_path, self._is_helper, self._assigned)
        self._offers = Offers(self._independence, self._new_shape, workspace.locator, self._is_project_helper)
        self._known: dict[object, Any] = {}

    def _project_path(self, path: str) -> str:
        places = self._workspace.places
        return places.owner(path)[1] if places.is_project(path) else ""

    def _is_helper(self, path: str) -> bool:
        return supports_tests(self._workspace.places.portable(path))

    def _is_project_helper(self, path: str) -> bool:
        return path.endswith(".py") and bool(self._project_path(path)) and self._is_helper(path)

    def _attributes_stored(self, ran: Mapping[str, Sequence[CodeType]]) -> set[str]:
        plugins = {plugin.path for plugin in self._workspace.plugins.relevant}
        paths = {file: path for file in ran if (path := self._project_path(file))}
        test_code = (ran[file] for file, path in paths.items() if path in plugins or self._is_helper(path))
        return {name for codes in test_code for code in codes for name in attributes_stored(code)}

    def confirm(self, file: File) -> Confirmed | None:
        """None if its tests may depend on any file that it reaches."""
        if file.is_doctest or file.reports:
            return None
        try:
            definers, shapes = self._definers(file)
        except (Dependent, RecursionError):
            return None
        definers = definers.union(*(shape.definers for shape in shapes))
        names = sorted(map(self._workspace.places.portable, definers))
        return Confirmed(names, any(shape.holds_objects for shape in shapes))

    def is_sealed(self, file: File) -> bool:
        """Whether a confirmed file's tests stand whatever its own subprocesses and connections give."""
        sealed = Independence(self._project_path, self._is_helper, self._assigned, is_sealed=True)
        try:
            (own, classes), *others = self._homes(file.node.obj).items()
            shape = Shape(own, sealed, self._naming)
            shape.check_tests(classes)
            for name, function in _own_fixtures(file):
                if self._source_of(function) is own:
                    shape.check_fixture(name)
            return not (others or shape.holds_objects or shape.may_skip_itself())
        except (Dependent, RecursionError):
            return False

    def _definers(self, file: File) -> tuple[set[str], set[Shape]]:
        found: set[str] = set(self._once(file.parent, functools.partial(self._of_plugins, file.parent)))
        homes = self._homes(file.node.obj)
        shapes = {self._shape_of(module, classes) for module, classes in homes.items()}
        own, requested = next(iter(homes)), set[str]()
        found |= self._offers.check(own)
        functions = {name for shape in shapes for name in shape.functions}
        parameters = {pair for shape in shapes for pair in shape.parameters}
        has_generating_hook = bool(self._workspace.plugins.unknown_hook(file.parent, _READABLE_HOOKS[:1]))
        unnamed = {pair for shape in shapes for pair in shape.unnamed}
        previous = None
        for item in file.items:
            if not isinstance(item, pytest.Function) or item.originalname not in functions:
                raise Dependent
            for name in getattr(getattr(item, "callspec", None), "params", ()) if unnamed else ():
                is_unnamed = ("", name) in unnamed or (item.originalname, name) in unnamed
                if is_unnamed and not _has_positional_id(item, name):
                    raise Dependent
            if previous == (previous := (item.parent, item.originalname)):
                continue
            fixtures = fixtures_of(item)
            requested.update(filter(fixtures.get, fixtures))
            for function in (function for functions_ in fixtures.values() for function in functions_):
                shapes.update(self._once(function, functools.partial(self._of_fixture, function)))
            for name in getattr(getattr(item, "callspec", None), "params", ()):
                is_shown = not parameters.isdisjoint([("", name), (item.originalname, name)])
                if not (is_shown or fixtures.get(name) or has_generating_hook):
                    raise Dependent
        for source in (own, *self._plugins):
            for name in requested.intersection(source.names):
                choice = functools.partial(self._independence.check_choice, source, name)
                found |= self._once((name, source), choice)
        return found, shapes

    @functools.cached_property
    def _plugins(self) -> list[Source]:
        plugins = self._workspace.config.pluginmanager.get_plugins()
        return list(filter(None, map(self._independence.source_of, plugins)))

    def _once(self, key: object, find: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = None
            self._known[key] = find()
        if self._known[key] is None:
            raise Dependent
        return self._known[key]

    def _new_shape(self, source: Source) -> Shape:
        return Shape(source, self._independence, self._naming)

    def _source_of(self, thing: object) -> Source | None:
        return self._independence.source_of(sys.modules.get(str(getattr(thing, "__module__", ""))))

    def _homes(self, module: object) -> dict[Source, frozenset[str]]:
        """The project modules that define what is, or could become, a test of this one; and those classes."""
        own = self._independence.source_of(module)
        if own is None:
            raise Dependent
        _check_imports_resolved(own.namespace)
        homes: dict[Source, set[str]] = {own: set()}
        for value in self._test_like(attributes(module)):
            for part in value.__mro__ if isinstance(value, type) else [inspect.unwrap(value)]:
                if (home := self._source_of(part)) is not None:
                    if "<locals>" in getattr(part, "__qualname__", "") or self._has_own_metaclass(part):
                        raise Dependent
                    homes.setdefault(home, set()).add(part.__name__)
        pending = list(homes)
        for source in pending:
            for star in self._star_sources(source):
                pending += [star] * (star not in homes)
                homes.setdefault(star, set())
        return {source: frozenset(names) for source, names in homes.items()}

    def _test_like(self, namespace: dict[str, Any], depth: int = 0) -> Iterator[Any]:
        for name, value in list(namespace.items()):
            kind = type(value)
            if issubclass(kind, type):
                is_flagged = any("__test__" in vars(base) for base in value.__mro__)
                if self._naming.is_class(name) or is_flagged or unittest.TestCase in value.__mro__:
                    yield value
                    for base in value.__mro__ if depth < 5 else ():
                        yield from (
                            self._test_like(dict(vars(base)), depth + 1) if self._source_of(base) else ()
                        )
            elif kind is FunctionType and (self._naming.is_either(name) or "__test__" in vars(value)):
                yield value

    def _has_own_metaclass(self, part: object) -> bool:
        is_class = isinstance(part, type)
        return is_class and ("__init_subclass__" in vars(part) or self._source_of(type(part)) is not None)

    def _star_sources(self, source: Source) -> Iterator[Source]:
        for node, _ in source.names.get("*", ()):
            assert isinstance(node, ast.ImportFrom)
            name = absolute("." * node.level + (node.module or ""), source.package)
            yield from filter(None, [self._independence.source_of(sys.modules.get(name))])

    def _shape_of(self, source: Source, classes: frozenset[str]) -> Shape:
        def check() -> Shape:
            shape = self._new_shape(source)
            shape.check_tests(classes)
            return shape

        shape: Shape = self._once((source, classes), check)
        return shape

    def _of_fixture(self, function: Any) -> list[Shape]:
        function = inspect.unwrap(getattr(function, "__func__", function))
        if (source := self._source_of(function)) is None:
            return []
        shape = self._new_shape(source)
        shape.check_fixture(function.__name__)
        return [shape]

    def _of_plugins(self, folder: pytest.Collector) -> set[str]:
        workspace = self._workspace
        if workspace.plugins.unknown_hook(folder, _SHAPING_HOOKS):
            raise Dependent
        found: set[str] = set(self._once("every plugin", self._of_every_plugin))
        hooks = [hook for name in _READABLE_HOOKS for hook in hooks_within(folder, name)]
        for hook in (*workspace.plugins.unknown(hooks), *workspace.plugins.early_hooks()):
            if (source := self._source_of(hook.function)) is not None:
                found |= self._once(hook, functools.partial(self._of_hook, source, hook.function))
            elif hook in hooks and hook.function.__name__ == "pytest_generate_tests":
                raise Dependent
        return found

    def _of_every_plugin(self) -> set[str]:
        for source in self._plugins:
            _check_imports_resolved(source.namespace)
        return set().union(*map(self._offers.check, self._plugins))

    def _of_hook(self, source: Source, function: Callable[..., object]) -> set[str]:
        shape = self._new_shape(source)
        shape.check_hook(function.__name__, lambda tree: live_part(tree, self._workspace.config))
        for settings in map(self._new_shape, self._plugins):
            settings.check_settings(shape.attributes_read)
            shape.definers |= settings.definers
        return shape.definers
