"""What using a definition might do: its own traits, and those of the code that it reaches."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_skim.compat.identity import address
from pytest_skim.scan import facts, traits
from pytest_skim.scan.facts import Binding
from pytest_skim.scan.imports import imports_in
from pytest_skim.scan.resolve import Definition, Module, Opaque, Resolver, Target

# How many calls deep code is followed: in a large library, everything reaches everything.
# A call out of an installed module that has nothing to do with tests counts twice.
CALL_DEPTH = 4
_MAX_ANCESTRY = 40
_RUN_ON_USE = ("__new__", "__init__", "__call__", "__enter__")
_TEST_CASE = re.compile(r"(?:unittest|doctest|test)\b.*(?:TestCase|DocFileCase)$")
_INJECTING = traits.INJECTS | traits.INJECTS_VIA_ARGUMENT
_FROM_WHOLE_CLASS = _INJECTING | traits.MAKES_TESTS | traits.EXTENDS_OWNER
# Their decorators mention test cases and set attributes, but only to wrap what is there.
_ONLY_WRAPPING = ("django.test.utils", "django.test.testcases", "hypothesis.core", "hypothesis._settings")


def is_test_case(target: Opaque) -> bool:
    return _TEST_CASE.match(target.name) is not None


class Lineage(NamedTuple):
    """A class and its ancestors."""

    classes: Sequence[Definition]  # those with source, the class itself first
    opaque: Sequence[Opaque]
    computed: Sequence[Target]  # bases that are the result of a call, or cannot be found

    @property
    def is_test_case(self) -> bool:
        return any(map(is_test_case, self.opaque))

    def members(self, name: str) -> Iterator[tuple[Definition, Binding]]:
        for owner in self.classes:
            for binding in owner.binding.members.get(name, ()):
                yield owner, binding


class Hazards:
    def __init__(self, resolver: Resolver, is_test_name: Callable[[str], bool]) -> None:
        self._is_test_name = is_test_name
        self._resolver = resolver
        # Keyed by the id of a binding; the values keep the bindings alive.
        self._lineages: dict[int, Lineage] = {}
        self._summaries: dict[int, tuple[Binding, int, list[tuple[Target, bool]]]] = {}
        self._class_traits: dict[int, int] = {}
        self._known: dict[tuple[int, tuple[str, ...], bool, int], tuple[Binding, int]] = {}

    def lineage(self, cls: Definition, depth: int = 0) -> Lineage:
        known = self._lineages.get(address(cls.binding))
        if known is not None:
            return known
        classes, opaque = [cls], []
        computed: list[Target] = []
        for base in (t for b in cls.binding.bases for t in self._resolver.binding(cls.module, b)):
            if isinstance(base, Opaque):
                opaque.append(base)
            elif not is_class(base) or depth > _MAX_ANCESTRY:
                computed.append(base)
            elif isinstance(base, Definition) and base.binding is not cls.binding:
                inherited = self.lineage(base, depth + 1)
                seen = {address(ancestor.binding) for ancestor in classes}
                classes += [
                    ancestor for ancestor in inherited.classes if address(ancestor.binding) not in seen
                ]
                opaque += inherited.opaque
                computed += inherited.computed
        lineage = self._lineages[address(cls.binding)] = Lineage(classes, list(set(opaque)), computed)
        return lineage

    def of_names(self, module: Module, names: Iterable[str], called: bool, depth: int = CALL_DEPTH) -> int:
        found = 0
        for name in names:
            for target in self._resolver.name(module, name):
                found |= self._across(module, target, called, depth)
        return found

    def of(self, target: Target, called: bool, depth: int = CALL_DEPTH) -> int:
        """WRITES_GLOBALS in the answer refers to the target's own module."""
        if isinstance(target, Opaque):
            return traits.MAKES_TESTS if is_test_case(target) else 0
        if not isinstance(target, Definition) or depth < 0:
            return 0
        key = (address(target.binding), target.attributes, called, depth)
        if key not in self._known:
            self._known[key] = (target.binding, 0)
            self._known[key] = (target.binding, self._of_definition(target, called, depth))
        return self._known[key][1]

    def of_subclassing(self, cls: Definition) -> int:
        """What the ancestors' metaclasses and `__init_subclass__` might do as the class is made."""
        found = 0
        lineage = self.lineage(cls)
        for ancestor in lineage.classes:
            found |= self.of_names(ancestor.module, ancestor.binding.metaclass, called=True)
        for owner, binding in lineage.members("__init_subclass__"):
            found |= self._of_member(owner, binding, CALL_DEPTH)
        for base in lineage.computed:
            found |= self.of(base, called=False)
        return found & ~traits.WRITES_GLOBALS

    def _across(self, module: Module, target: Target, called: bool, depth: int) -> int:
        found = self.of(target, called, depth)
        is_foreign = isinstance(target, Definition) and target.module is not module
        return found & ~traits.WRITES_GLOBALS if is_foreign else found

    def _of_definition(self, target: Definition, called: bool, depth: int) -> int:
        module, binding, attributes = target
        if module.name in _ONLY_WRAPPING and not (is_class(target) and self.lineage(target).is_test_case):
            return 0
        if binding.kind == facts.CLASS:
            return self._of_class(target, called, depth)
        if binding.kind == facts.FUNCTION:
            return self._of_function(module, binding, None, depth)
        # A value: it came from the names in its expression, and may be an instance of one.
        found = 0
        for source in (t for ref in binding.refs for t in self._resolver.name(module, ref)):
            if attributes and isinstance(source, Definition):
                source = source._replace(attributes=attributes[-1:])
            found |= self._across(module, source, binding.kind == facts.VALUE or called, depth)
        return found

    def _of_class(self, target: Definition, called: bool, depth: int) -> int:
        lineage = self.lineage(target._replace(attributes=()))
        found = traits.MAKES_TESTS if lineage.is_test_case else 0
        for base in lineage.computed:
            found |= self.of(base, False, depth - 1) & traits.MAKES_TESTS
        if any(binding.kind != facts.FALSE for _, binding in lineage.members("__test__")):
            found |= traits.MAKES_TESTS
        if any("TestCase" in attribute for attribute in target.attributes):
            found |= traits.MAKES_TESTS
        for name in (*target.attributes, *(_RUN_ON_USE if called else ())):
            for owner, binding in lineage.members(name):
                member = self._of_member(owner, binding, depth)
                found |= member if owner.module is target.module else member & ~traits.WRITES_GLOBALS
        for owner in lineage.classes if called else ():
            # Any method of an instance may be called later, through a name that is not followed.
            if address(owner.binding) not in self._class_traits:
                self._class_traits[address(owner.binding)] = _class_traits(owner)
            found |= self._class_traits[address(owner.binding)]
        return found

    def _of_member(self, owner: Definition, binding: Binding, depth: int) -> int:
        if binding.kind == facts.FUNCTION:
            key = (address(binding), (), True, depth)
            if key not in self._known:
                self._known[key] = (binding, self._of_function(owner.module, binding, owner, depth))
            return self._known[key][1]
        found = 0
        for target in self._resolver.binding(owner.module, binding):
            found |= self._across(owner.module, target, False, depth - 1)
        return found

    def _of_function(self, module: Module, function: Binding, owner: Definition | None, depth: int) -> int:
        if address(function) not in self._summaries:
            code = module.code(function)
            own = traits.traits_of(code)
            if own & _INJECTING and not module.may_add_tests:
                own &= ~_INJECTING
            if any(map(self._is_test_name, traits.attribute_stores(code))):
                own |= traits.EXTENDS
            self._summaries[address(function)] = (function, own, [])
        _, found, reached = self._summaries[address(function)]
        if depth <= 0 or not module.may_add_tests:
            return found
        if not reached:
            reached += self._reached_from(module, function, owner)
        for target, called in reached:
            is_far = (
                isinstance(target, Definition) and target.module is not module and not module.supports_tests
            )
            found |= self._across(module, target, called, max(depth - 1 - is_far, 0))
        return found

    def _reached_from(
        self, module: Module, function: Binding, owner: Definition | None
    ) -> Iterator[tuple[Target, bool]]:
        code = module.code(function)
        local_imports = {}
        for source, member, alias in imports_in(code):
            name = alias or member or source.partition(".")[0]
            local_imports[name] = f"{source}:{member}" if member else source if alias else name
        for name, called in {**traits.names_in(code), **dict.fromkeys(function.refs, True)}.items():
            first, *attributes = name.split(".")
            targets: Sequence[Target]
            is_own = any(binding.kind != facts.IMPORT for binding in module.facts.names.get(first, ()))
            if not (called or is_own or module.supports_tests or first in ("self", "cls")):
                continue  # mostly annotations and isinstance checks, each a file to read
            if first in local_imports:
                imported = self._resolver.imported(module, local_imports[first])
                targets = self._resolver.attributes(imported, attributes)
            elif owner is not None and first in ("self", "cls") and attributes:
                targets, called = [owner._replace(attributes=(attributes[0],))], False
            else:
                targets = self._resolver.attributes(self._resolver.bound(module, first), attributes)
            yield from ((target, called) for target in targets)


def is_class(target: Target) -> bool:
    return isinstance(target, Definition) and target.binding.kind == facts.CLASS and not target.attributes


def _class_traits(cls: Definition) -> int:
    text = cls.module.text(cls.binding)
    if not traits.traits_of(text, _FROM_WHOLE_CLASS) or not cls.module.may_add_tests:
        return 0
    return traits.traits_of(cls.module.code(cls.binding), _FROM_WHOLE_CLASS)
