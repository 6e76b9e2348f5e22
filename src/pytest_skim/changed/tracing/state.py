"""Caches that a name of the project leads to: one test fills them, and the others never run the filler."""

from __future__ import annotations

import collections
import functools
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from pytest_skim.changed.tracing.snapshot import MAKERS, Label, Snapshot, function_label, may_fill
from pytest_skim.changed.tracing.uses import Traced, Uses
from pytest_skim.compat import bytecode
from pytest_skim.compat.identity import address
from pytest_skim.observe import objects
from pytest_skim.observe.objects import Namespaces
from pytest_skim.records.locate import attributes

_SHARE_OF_TIME = 0.02  # for comparing, which therefore waits for several fast tests
_CHEAP_SECONDS = 0.0005
_clock = time.perf_counter  # tests may freeze it


class _Variable:
    def __init__(self, namespace: Mapping[str, object], name: str) -> None:
        self.namespace, self.name = namespace, name
        self.snapshot = Snapshot()
        self.users: set[int] = set()
        # Each with what may have run in calls that nobody watched, by the name through which it was new.
        self.fillers: dict[Label | None, dict[Traced, set[int]]] = collections.defaultdict(dict)


class State:
    def __init__(self, names: Namespaces, uses: Uses, fills_a_cache: Callable[[Traced], None]) -> None:
        self._names, self._uses, self._fills_a_cache = names, uses, fills_a_cache
        self._variables: dict[tuple[int, str], _Variable] = {}
        self._named_by: dict[int, list[_Variable]] = collections.defaultdict(list)
        self._functions: dict[int, list[Traced]] = collections.defaultdict(list)  # by their numbers
        self._by_owner: dict[str, list[Traced]] = collections.defaultdict(list)  # and by their labels
        self._generated: dict[tuple[Traced, ...], int] = {}
        self._overwritten: set[Label] = set()
        self._cached: list[Traced] = []
        self._tests: list[set[int]] = []  # since the last comparison
        self._next_comparison = 0.0

    def add(self, function: Traced) -> None:
        """Call before it first runs."""
        self._functions[function.number].append(function)
        code, namespace = function.code, function.namespace
        if not bytecode.is_function(code):
            return
        self._by_owner[function.owner].append(function)
        self._by_owner[function_label(code)].append(function)
        assigned = bytecode.Instructions(code).assigned(bytecode.STORE_GLOBAL)
        if code.co_qualname == "__getattr__" and not {"globals", "setattr"}.isdisjoint(code.co_names):
            assigned |= {code.co_name}  # it stands for the names that it gives its module
        names = (*code.co_names, code.co_qualname.partition(".")[0])  # a method reaches its class
        for variable in self._within(namespace, names, {address(namespace)}, assigned):
            self._use(variable, function.number)
            if variable.name in assigned and not function.is_called_by_pytest:
                variable.fillers[None].setdefault(function, set())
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
                yield from self._within(inner, (*names, "__getattr__"), seen)

    def _variable(self, namespace: Mapping[str, object], name: str) -> _Variable:
        value = namespace.get(name)
        key = address(value if objects.is_class(value) else namespace), name  # many modules share a class
        if (variable := self._variables.get(key)) is None:
            variable = self._variables[key] = _Variable(namespace, name)
            variable.snapshot = Snapshot.of(name, value, self._names)
        return variable

    def _use(self, variable: _Variable, number: int) -> None:
        variable.users.add(number)
        if variable.snapshot.sizes:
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
            self._fills_a_cache(makers[0])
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
        ran = functools.cache(lambda: set[int]().union(*tests))
        for variable in variables:
            before = variable.snapshot
            variable.snapshot = Snapshot.of(variable.name, variable.namespace.get(variable.name), self._names)
            for label, within in variable.snapshot.changes(before, self._overwritten):
                for function in self._fillers(variable, label, within is not None, ran()):
                    unwatched = variable.fillers[within].setdefault(function, set())
                    if not function.fills_a_cache:
                        unwatched |= self._called_from(function, tests)
                        self._fills_a_cache(function)

    def _fillers(self, variable: _Variable, label: Label, is_new: bool, ran: set[int]) -> Iterator[Traced]:
        users = (function for number in variable.users & ran for function in self._functions.get(number, ()))
        methods = (one for owner in label.owners for one in self._by_owner.get(owner, ()))
        for function in (*users, *methods):
            code, name = function.code, label.name
            if (
                function.is_called_by_pytest
                or function.number not in ran
                or (is_new and code.co_name in MAKERS)
            ):
                continue
            is_a_property = name == code.co_name and function.owner in label.owners
            is_near = name in code.co_names or function.owner in label.owners
            if is_a_property or function_label(code) in label.owners or (is_near and may_fill(code, label)):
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

    def finish(self, imports: Mapping[int, Collection[int]], filled: Mapping[str, int]) -> None:
        """`imports` has the uses of each import during a test, and `filled` the caches filled before."""
        self._compare_named()
        uses, inherits, by_name = self._uses, self._uses.inherits, collections.defaultdict(set)
        for variable in self._variables.values():
            lasting = (one for within, one in variable.fillers.items() if within not in self._overwritten)
            if fillers := [pair for one in lasting for pair in one.items()]:
                numbers = {function.number for function, _ in fillers}
                importers = (number for number, used in imports.items() if not numbers.isdisjoint(used))
                used = set(importers).union(
                    *(function.beneath | unwatched for function, unwatched in fillers)
                )
                number = uses.shared(f"the cached value of {variable.name}", used)
                for user in variable.users:
                    inherits[user].add(number)
        for (maker, *callers), number in self._generated.items():  # a caller may go on to run the code
            inherits[number].update(maker.beneath, (function.number for function in callers))
        for function in self._cached:
            name = function.code.co_name
            by_name[name].add(uses.shared(f"the cached value of {name}", function.beneath))
        for name, number in filled.items():
            by_name[name].add(number)
        for number, functions in self._functions.items() if by_name else ():
            for name in by_name.keys() & {name for function in functions for name in function.names}:
                inherits[number] |= by_name[name]
