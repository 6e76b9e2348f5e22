"""Caches that a name of the project leads to: one test fills them, and the others never run the filler.

State is compared by addresses and sizes. A reference would keep alive what a test expects to be freed.
"""

from __future__ import annotations

import collections
import itertools
import time
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from pytest_skim.changed.tracing.uses import Traced, Uses
from pytest_skim.compat import bytecode
from pytest_skim.compat.starts import address
from pytest_skim.observe import objects
from pytest_skim.observe.objects import ATOMS, CACHED, Namespaces
from pytest_skim.observe.state import is_watchable
from pytest_skim.records.locate import attributes

_CONTAINERS: tuple[Any, ...] = (dict, list, set, collections.deque)
_INERT = frozenset({*ATOMS, types.BuiltinFunctionType, types.ModuleType, frozenset, property})
_MOST_OBJECTS, _MOST_MEMBERS = 100, 10  # behind one name, and of one container
_SHARE_OF_TIME = 0.02  # for comparing, which therefore waits for several fast tests
_CHEAP_SECONDS = 0.0005
_clock = time.perf_counter  # tests may freeze it

Label = tuple[str, ...]  # a name, and the classes that have it or the functions that a wrapper holds


def size_of(value: Any) -> object:
    """Differs when the value is replaced, or when it or a container in it grows."""
    kind = type(value)
    if type(kind) is type and kind in ATOMS:
        return value if kind is not float else repr(value)
    if issubclass(kind, _CONTAINERS):
        return address(value), _length(value)
    is_instance = not issubclass(kind, type | types.ModuleType | types.FunctionType)
    members = list(dict.values(objects.own_namespace(value) or {})) if is_instance else ()
    return address(value), sum(_length(one) for one in members if issubclass(type(one), _CONTAINERS))


def _length(container: Any) -> int:
    return int(next(base for base in _CONTAINERS if issubclass(type(container), base)).__len__(container))


class _Variable:
    def __init__(self, namespace: Mapping[str, object], name: str) -> None:
        self.namespace, self.name = namespace, name
        self.sizes: dict[Label, int] = {}
        self.users: set[int] = set()
        self.fillers: set[Traced] = set()
        self.may_have_run: set[int] = set()  # in calls that nobody watched


class State:
    def __init__(self, names: Namespaces, uses: Uses, fills_a_cache: Callable[[Traced], None]) -> None:
        self._names, self._uses, self._fills_a_cache = names, uses, fills_a_cache
        self._variables: dict[tuple[int, str], _Variable] = {}
        self._named_by: dict[int, list[_Variable]] = collections.defaultdict(list)
        self._functions: dict[int, list[Traced]] = collections.defaultdict(list)  # by their numbers
        self._generated: dict[tuple[Traced, ...], int] = {}
        self._cached: list[Traced] = []
        self._tests: list[set[int]] = []  # since the last comparison
        self._next_comparison = 0.0
        self._own_classes: dict[tuple[int, str], bool] = {}

    def add(self, function: Traced) -> None:
        """Call before it first runs."""
        self._functions[function.number].append(function)
        code, namespace = function.code, function.namespace
        if not bytecode.is_function(code):
            return
        steps = bytecode.Instructions(code)
        assigned = {steps.name(index) for index in steps.find(bytecode.STORE_GLOBAL)}
        names = (*code.co_names, code.co_qualname.partition(".")[0])  # a method reaches its class
        for variable in self._within(namespace, names, {address(namespace)}, assigned):
            self._use(variable, function.number)
            if variable.name in assigned and not function.is_called_by_pytest:
                variable.fillers.add(function)
                self._fills_a_cache(function)
        if function.is_cached:
            self._cached.append(function)
            self._fills_a_cache(function)

    def _within(
        self, namespace: dict[str, Any], names: Collection[str], seen: set[int], assigned: Iterable[str] = ()
    ) -> Iterator[_Variable]:
        for name in (namespace.keys() & names).union(assigned):
            if not objects.is_module(value := namespace.get(name)):
                yield self._variable(namespace, name)
            elif address(inner := attributes(value)) not in seen and self._names.of_module(value):
                seen.add(address(inner))
                yield from self._within(inner, names, seen)

    def _variable(self, namespace: Mapping[str, object], name: str) -> _Variable:
        if (variable := self._variables.get(key := (address(namespace), name))) is None:
            variable = self._variables[key] = _Variable(namespace, name)
            variable.sizes = self._sizes(variable)
        return variable

    def _use(self, variable: _Variable, number: int) -> None:
        variable.users.add(number)
        if variable.sizes:
            self._named_by[number].append(variable)

    def add_fixture(self, number: int, name: str, value: object) -> Callable[[set[int]], None]:
        """Returns what to call before its teardown, with the uses of the test so far."""
        namespace = {name: value}
        self._use(variable := self._variable(namespace, name), number)

        def let_go(used: set[int]) -> None:
            self._compare([variable], [*self._tests, used])
            namespace.clear()
            self._named_by.pop(number, None)

        return let_go

    def made_by(self, makers: list[Traced]) -> int:
        """The use that stands for generated code."""
        if (key := tuple(makers)) not in self._generated:
            self._generated[key] = self._uses.shared(f"code that {makers[0].code.co_qualname} made")
            for function in makers:
                self._fills_a_cache(function)
        return self._generated[key]

    def end_test(self, used: set[int]) -> None:
        self._tests.append(used)
        if _clock() >= self._next_comparison:
            self._compare_named()

    def _compare_named(self) -> None:
        started, tests, self._tests = _clock(), self._tests, []
        numbers = self._named_by.keys() & set[int]().union(*tests)
        self._compare({variable for number in numbers for variable in self._named_by[number]}, tests)
        seconds = _clock() - started
        self._next_comparison = started + seconds / _SHARE_OF_TIME if seconds > _CHEAP_SECONDS else 0

    def _compare(self, variables: Iterable[_Variable], tests: list[set[int]]) -> None:
        ran: list[Traced] | None = None
        for variable in variables:
            before, variable.sizes = variable.sizes, self._sizes(variable)
            if before == variable.sizes:
                continue
            if ran is None:
                ran = [f for number in set[int]().union(*tests) for f in self._functions.get(number, ())]
            changed = [label for label, size in variable.sizes.items() if before.get(label) != size]
            for function in self._fillers(variable, changed, ran):
                if not function.fills_a_cache:
                    variable.may_have_run |= self._called_from(function, tests)
                    self._fills_a_cache(function)
                variable.fillers.add(function)

    def _fillers(self, variable: _Variable, changed: list[Label], ran: list[Traced]) -> Iterator[Traced]:
        names, owners = {label[0] for label in changed}, {one for label in changed for one in label[1:]}
        for function in ran:
            code = function.code
            if function.is_called_by_pytest:
                continue
            is_near = function.number in variable.users or function.owner in owners
            names_it = not names.isdisjoint(code.co_names) and bytecode.Instructions(code).may_store()
            if (is_near and (names_it or code.co_name in names)) or code.co_qualname in owners:
                yield function

    def _called_from(self, start: Traced, tests: list[set[int]]) -> set[int]:
        """By their names, among the functions of the tests in which it ran."""
        by_name = collections.defaultdict(list)
        for number in set[int]().union(*(used for used in tests if start.number in used)):
            for function in self._functions.get(number, ()):
                *outer, name = function.code.co_qualname.replace(".<locals>", "").split(".")
                is_unnamed = outer and (
                    name.startswith(("__", "<")) or "<locals>" in function.code.co_qualname
                )
                by_name[outer[-1] if is_unnamed else name].append(function)
        reached = [start]
        for function in reached:
            reached += (f for name in (*function.names, function.code.co_name) for f in by_name.pop(name, ()))
        return {function.number for function in reached if not function.is_called_by_pytest}

    def _sizes(self, variable: _Variable) -> dict[Label, int]:
        """Empty for a value in which nothing can be kept."""
        value = variable.namespace.get(variable.name)
        if not is_watchable(value) or (objects.is_class(value) and not self._names.behind(value)):
            return {(variable.name,): address(value)} if value is None else {}
        sizes: dict[Label, int] = collections.defaultdict(int)
        pending: list[tuple[Label, Any]] = [((variable.name,), value)]
        seen = set[int]()
        for label, value in pending:
            kind = type(value)
            if type(kind) is type and kind in _INERT:
                sizes[label] += value is None
            elif len(seen) < _MOST_OBJECTS and address(value) not in seen:
                seen.add(address(value))
                sizes[label] += address(value) + self._add_members(label, value, pending)
        return sizes

    def _add_members(self, label: Label, value: Any, pending: list[tuple[Label, Any]]) -> int:
        """Returns its own size."""
        kind, size = type(value), 0
        if kind is CACHED:
            pending.append(
                ((label[0], getattr(value, "__qualname__", "")), value.cache_info().misses or None)
            )
            return int(value.cache_info().misses)
        if kind is types.FunctionType:
            cells = objects.cell_values(value)
            held = [one.__code__.co_qualname for one in (value, *cells) if type(one) is types.FunctionType]
            inner = (*cells, *(value.__defaults__ or ()), *value.__dict__.values())
            pending += (((label[0], *held), one) for one in inner if type(one) is not types.FunctionType)
            return 0
        if issubclass(kind, type):
            if len(pending) == 1:
                pending += self._class_members(value)
            return 0
        if issubclass(kind, _CONTAINERS) or kind is tuple:
            size = _length(value) if kind is not tuple else 0
            members = dict.values(value) if issubclass(kind, dict) else value if kind in (list, tuple) else ()
            pending += ((label, one) for one in list(itertools.islice(members, _MOST_MEMBERS)))
        if kind not in _CONTAINERS and is_watchable(value) and objects.home_of(kind) != "logging":
            owners = self._names.behind(value)
            members = {**(objects.own_namespace(value) or {}), **objects.slot_values(value)}.items()
            pending += (((name, *owners) if owners else label, one) for name, one in members)
        return size

    def _class_members(self, cls: type) -> Iterator[tuple[Label, Any]]:
        owners = self._names.behind(cls)
        for base in objects.ancestry(cls):
            for name, one in (
                list((objects.own_namespace(base) or {}).items()) if self._names.behind(base) else ()
            ):
                is_plain = type(one) is types.FunctionType and not (one.__closure__ or one.__defaults__)
                if not is_plain and not name.startswith("__"):
                    yield (name, *owners), one

    def finish(self, imports: Mapping[int, Collection[int]], filled: Mapping[str, int]) -> None:
        """`imports` has the uses of each import during a test, and `filled` the caches filled before."""
        self._compare_named()
        uses, inherits, by_name = self._uses, self._uses.inherits, collections.defaultdict(set)
        for variable in self._variables.values():
            if fillers := variable.fillers:
                numbers = {function.number for function in fillers}
                importers = (number for number, used in imports.items() if not numbers.isdisjoint(used))
                used = variable.may_have_run.union(importers, *(function.beneath for function in fillers))
                number = uses.shared(f"the cached value of {variable.name}", used)
                for user in variable.users:
                    inherits[user].add(number)
        for makers, number in self._generated.items():
            inherits[number].update(*(function.beneath for function in makers))
        for function in self._cached:
            name = function.code.co_name
            by_name[name].add(uses.shared(f"the cached value of {name}", function.beneath))
        for name, number in filled.items():
            by_name[name].add(number)
        for number, functions in self._functions.items() if by_name else ():
            for name in by_name.keys() & {name for function in functions for name in function.names}:
                inherits[number] |= by_name[name]
