"""pytest's collection of one module, over stand-ins."""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_skim.compat.parameters import LEAVES_OUT_ABSTRACT_CLASSES, MATCHES_PRIVATE_ATTRIBUTES
from pytest_skim.listing.static.fixtures import Holder, requested_by
from pytest_skim.listing.static.hooks import generates
from pytest_skim.listing.static.model import Context, Test
from pytest_skim.listing.static.namespaces import Marks, marks_in, visible
from pytest_skim.listing.static.parameters import REJECTED, Cases, Expander
from pytest_skim.scan.naming import Naming
from pytest_skim.scan.reading import objects
from pytest_skim.scan.reading.expressions import truth
from pytest_skim.scan.reading.libraries import HYPOTHESIS_WORDS
from pytest_skim.scan.reading.machine import Machine
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.values import (
    UNBOUND,
    Class,
    Definition,
    Either,
    External,
    Fixture,
    Function,
    Mark,
    Symbol,
    Unknown,
    options_of,
)

_TEST_CASES = [
    f"unittest.{name}"
    for name in ("TestCase", "case.TestCase", "IsolatedAsyncioTestCase", "async_case.IsolatedAsyncioTestCase")
]
_MAX_NESTING = 20


class Scope(NamedTuple):
    """What the tests of a module or class have in common."""

    names: tuple[str, ...]
    holders: Sequence[Holder]
    marks: Marks
    doubt: str = ""  # the tests may not exist
    open_doubt: str = ""  # or may have other ids and marks
    is_test_case: bool = False


class Collector:
    def __init__(
        self, machine: Machine, context: Context, expander: Expander, naming: Naming, module: Module
    ) -> None:
        self._machine = machine
        self._settings = context.settings
        self._expander = expander
        self._naming = naming
        self._module = module
        self.hidden = ""  # why the module may have tests besides those that are listed

    def tests(self, outer: Sequence[Holder], suspects: Collection[str]) -> list[Test]:
        """`suspects` are names that may be tests, whatever they are called."""
        module = self._module
        names = visible(
            self._machine, module, module.names, lambda n: n in suspects or self._naming.is_either(n)
        )
        is_on = truth(names.get("__test__", True))
        if is_on is False:
            return []
        doubt = module.skip or ("__test__ is computed" if is_on is None else "")
        scope = Scope((), [*outer, Holder(names)], marks_in(names), doubt, module.doubt)
        if self._settings.get("collect_imported_tests") is False:
            names = {name: value for name, value in names.items() if not self._is_imported(value)}
        tests = [test for name, value in names.items() for test in self._named(name, value, scope)]
        if faulty := next((test for test in tests if REJECTED in test.reason), None):
            why = f"{faulty.names[-1]} may fail the collection of its file"
            return [test._replace(reason=test.reason or why) for test in tests]
        return tests

    def _is_imported(self, value: Any) -> bool:
        home = value.original if isinstance(value, Function) else value
        return (
            isinstance(home, Definition)
            and home.module is not self._module
            and "__module__" not in home.attributes
        )

    def _named(self, name: str, value: Any, scope: Scope) -> Iterator[Test]:
        if isinstance(value, Either):
            yield from self._one_of(name, value, scope)
        elif isinstance(value, Class):
            yield from self._class(name, value, scope)
        elif isinstance(value, Function):
            flag = value.attributes.get("__test__", UNBOUND)
            is_named = scope.is_test_case or self._naming.is_function(name)
            if flag is UNBOUND or flag is True:
                yield from [self._function(name, value, scope)] if is_named or flag is True else ()
            elif truth(flag) is not False and (is_named or isinstance(flag, Unknown)):
                yield self._function(name, value, scope._replace(doubt="__test__ is computed"))
        elif isinstance(value, Symbol) and not isinstance(value, Fixture | Mark | Module):
            if scope.is_test_case or self._naming.is_function(name):
                yield Test(
                    [*scope.names, name],
                    self._module.label,
                    1,
                    reason=value.why,
                    has_open_ids=True,
                    has_open_marks=True,
                )
            elif (
                self._naming.is_class(name)
                and isinstance(value, Unknown)
                and not objects.is_external(value, *_TEST_CASES)
            ):
                self._hide(f"{name} may be a class of tests: {value.why}")

    def _one_of(self, name: str, value: Either, scope: Scope) -> Iterator[Test]:
        outcomes = [list(self._named(name, option, scope)) for option in value.options]
        by_name: dict[tuple[str, ...], list[Test]] = {}
        for test in (test for outcome in outcomes for test in outcome):
            by_name.setdefault(tuple(test.names), []).append(test)
        for versions in by_name.values():
            test = _merged(versions, value.why)
            yield test if len(versions) == len(outcomes) else test._replace(reason=test.reason or value.why)

    def _hide(self, why: str) -> None:
        self.hidden = self.hidden or why

    def _class(self, name: str, cls: Class, outer: Scope) -> Iterator[Test]:
        is_test_case = any(objects.is_external(ancestor, *_TEST_CASES) for ancestor in cls.ancestors)
        strangers = [
            a for a in cls.ancestors if objects.is_foreign(a) and not objects.is_external(a, *_TEST_CASES)
        ]
        unseen = next((a for a in strangers if isinstance(a, Unknown) and not _is_standard(a)), None)
        flag = self._machine.force(cls.lookup("__test__"))
        is_on = True if flag is UNBOUND else truth(flag)
        is_chosen = is_test_case or self._naming.is_class(name) or flag is True or is_on is None
        if is_on is False or len(outer.names) > _MAX_NESTING:
            return
        if not is_chosen:
            members = (member for one in cls.lineage for member in one.attributes)
            if unseen is None or not (any(m.startswith("test") for m in members) or "TestCase" in unseen.why):
                return
        is_test_case |= unseen is not None and (not is_chosen or "TestCase" in getattr(unseen, "name", ""))
        if not is_test_case and any(
            isinstance(self._machine.force(cls.lookup(m)), Function) for m in ("__init__", "__new__")
        ):
            return
        layers = [
            visible(self._machine, self._module, one.attributes, self._naming.is_either)
            for one in cls.lineage
        ]
        members_now = {member: value for layer in reversed(layers) for member, value in layer.items()}
        is_abstract = _is_abstract(cls, members_now)
        if is_abstract and LEAVES_OUT_ABSTRACT_CLASSES:
            return
        open_doubt = _class_doubt(name, cls, unseen)
        if open_doubt:
            self._hide(open_doubt)
        doubt = f"{name} is abstract" if is_abstract else ""
        if is_on is None:
            doubt = "__test__ is computed"
        if (strangers and unseen is None) or (
            not is_test_case and {"__init__", "__new__"} & members_now.keys()
        ):
            doubt = f"{name} may have a constructor"
        marks = outer.marks
        for layer in layers:
            marks = marks_in(layer).then(marks)
        scope = Scope(
            (*outer.names, name),
            [*outer.holders, Holder(members_now, in_class=True)],
            marks,
            outer.doubt or doubt,
            outer.open_doubt or open_doubt,
            is_test_case,
        )
        yield from self._methods(members_now, scope) if is_test_case else self._members(layers, scope)

    def _members(self, layers: Sequence[dict[str, Any]], scope: Scope) -> Iterator[Test]:
        for index, layer in reversed(list(enumerate(layers))):
            for name, value in layer.items():
                if not any(name in nearer for nearer in layers[:index]):
                    yield from self._named(name, value, scope)

    def _methods(self, members: dict[str, Any], scope: Scope) -> list[Test]:
        for names in (
            sorted(name for name in members if name.startswith("test")),
            {"runTest"} & members.keys(),
        ):
            if any(isinstance(members[name], Class | Fixture) for name in names):
                self._hide(f"{scope.names[-1]} has a class or fixture that is named as a test")
            methods = (name for name in names if not isinstance(members[name], Class))
            if tests := [test for name in methods for test in self._named(name, members[name], scope)]:
                return tests
        return []

    def _function(self, name: str, function: Function, scope: Scope) -> Test:
        marks, possible_marks, mark_doubt = marks_in(function.attributes).then(scope.marks)
        mark_names = {mark.name for mark in marks} | (
            {"hypothesis"} if HYPOTHESIS_WORDS in function.attributes else set()
        )
        cases, open_doubt = Cases(), function.doubt or mark_doubt or scope.open_doubt
        if not scope.is_test_case:
            requests = requested_by(function, bool(scope.names))
            cases = self._expander.cases(self._module, marks, requests, scope.holders)
            open_doubt = open_doubt or generates(scope.holders, cases.fixtures)
            if isinstance(function.node, ast.AsyncFunctionDef):
                open_doubt = open_doubt or self._asynchronous(mark_names, scope)
        doubt = scope.doubt
        if not doubt and function.module.source.is_generator(function.node):
            doubt = f"{REJECTED} a generator"
        return Test(
            [*scope.names, name],
            function.original.module.label,
            function.original.line,
            sorted(mark_names),
            [
                a
                for a in function.attributes
                if MATCHES_PRIVATE_ATTRIBUTES or not a.startswith(("_", "pytestmark"))
            ],
            cases.ids,
            cases.marks,
            doubt or open_doubt or cases.doubt,
            bool(open_doubt or cases.doubt),
            bool(open_doubt or cases.has_open_marks),
            sorted(set(possible_marks)),
        )

    def _asynchronous(self, marks: set[str], scope: Scope) -> str:
        """Adds the mark that pytest-asyncio would, and says why other plugins may add cases."""
        if self._settings.get("asyncio_mode") == "auto":
            marks.add("asyncio")
        if "anyio" in marks or self._settings.get("anyio_mode") == "auto":
            return "anyio runs it once for each backend"
        return "pytest-trio may mark it" if self._settings.get("trio_mode") else ""


def _merged(versions: Sequence[Test], why: str) -> Test:
    """One test for several definitions, of which any may be the one that counts."""
    first = max(versions, key=lambda test: (test.has_open_marks, test.has_open_ids, test.reason))
    if any((test.cases, test.case_marks) != (first.cases, first.case_marks) for test in versions):
        first = first._replace(cases=("",), case_marks=(), reason=why, has_open_ids=True, has_open_marks=True)
    if any((test.file, test.line) != (first.file, first.line) for test in versions):
        first = first._replace(reason=first.reason or why)
    marks = [mark for mark in first.marks if all(mark in test.marks for test in versions)]
    attributes = [name for name in first.attributes if all(name in test.attributes for test in versions)]
    seen = {name for test in versions for name in (*test.marks, *test.attributes, *test.possible_marks)}
    return first._replace(
        marks=marks, attributes=attributes, possible_marks=sorted(seen - {*marks, *attributes})
    )


def _is_standard(base: Unknown) -> bool:
    return isinstance(base, External) and base.name.partition(".")[0] in sys.stdlib_module_names - {
        "unittest",
        "doctest",
    }


def _is_abstract(cls: Class, members: dict[str, Any]) -> bool:
    uses_abc = any(objects.is_external(ancestor, "abc.ABC") for ancestor in cls.ancestors)
    uses_abc |= any(objects.is_external(one.metaclass, "abc.ABCMeta") for one in cls.lineage)
    methods = (option for value in members.values() for option in options_of(value))
    return uses_abc and any(
        isinstance(m, Function) and "__isabstractmethod__" in m.attributes for m in methods
    )


def _class_doubt(name: str, cls: Class, unseen: Unknown | None) -> str:
    if unseen is not None:
        return f"a base of {name} is not known: {unseen.why}"
    for one in cls.lineage:
        if one.doubt:
            return f"{one.name}: {one.doubt}"
        if objects.has_own_metaclass(one):
            return f"the metaclass of {one.name} may change its tests"
        if one is not cls and one.module.is_eager and "__init_subclass__" in one.attributes:
            return f"{one.name}.__init_subclass__ may change its tests"
    return ""
