"""The names of a test file's tests, from source alone, or why they cannot be known."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pytest_skim.cache.source import read_source
from pytest_skim.records.locate import Location, Locator, attributes
from pytest_skim.scan import facts, traits
from pytest_skim.scan.hazards import Hazards, is_class, is_test_case
from pytest_skim.scan.imports import absolute
from pytest_skim.scan.library import Library
from pytest_skim.scan.naming import Naming, is_unittest_method
from pytest_skim.scan.resolve import (
    WELL_KNOWN,
    Definition,
    Module,
    Opaque,
    Resolver,
    Target,
    Unknown,
    Unresolved,
)

Path = tuple[str, ...]
_MAX_NESTING = 20
_NOT_CALLABLE = (facts.DATA, facts.FALSE)
# Modules whose source is not read, and that are known to export no test.
_WITHOUT_TESTS = WELL_KNOWN - {"unittest", "doctest", "test", "_pytest"}
_FIXTURES = ("pytest.fixture", "pytest_asyncio.fixture")


class Survey(NamedTuple):
    tests: Sequence[Path]  # class names, then the function's: all that it can have, and maybe more
    may_skip: bool  # importing it may skip it
    imports: frozenset[str]  # the top-level project modules that importing it would load
    module: Module  # its lookups lead to all that the answer rests on


class _ImportTime(NamedTuple):
    """What running one module's top level does, leaving aside the modules that it imports."""

    objection: str
    needs: str  # a module that it cannot do without, and that is absent
    may_skip: bool
    imports: Sequence[Module]


class _Closure(NamedTuple):
    """The same for a module together with the project modules that it imports."""

    needs: str
    may_skip: bool
    tops: frozenset[str]


def _merged(parts: Sequence[_Closure]) -> _Closure:
    needs, may_skip, tops = zip(*parts, strict=True)
    return _Closure(max(needs), any(may_skip), frozenset[str]().union(*tops))


def _used(own: facts.Facts) -> tuple[str, ...]:
    return (*own.called, *own.passed)


def _decorators(names: facts.Namespace) -> Iterator[str]:
    for binding in (binding for bindings in names.values() for binding in bindings if binding.lines):
        yield from binding.refs
        yield from _decorators(binding.members)


class Surveyor:
    def __init__(
        self, library: Library, locator: Locator, is_installed: Callable[[str], bool], naming: Naming
    ) -> None:
        self._library = library
        self._locator = locator
        self._is_installed = is_installed
        self._naming = naming
        self._reset()

    def _reset(self) -> None:
        self._generation = self._locator.generation
        self._resolver = Resolver(self._library, self._locator, self._is_installed)
        self._hazards = Hazards(self._resolver, self._naming.is_either)
        self._import_times: dict[Module, _ImportTime] = {}
        self._sound: set[Module] = set()  # with all that they import
        self._closures: dict[Module, _Closure] = {}

    def survey(self, path: str, name: str, source: bytes) -> Survey:
        """`name` is the file's module name. Raises Unknown."""
        module = self._begin(path, name, source)
        try:
            self._check_own_code(module)
            tests = [test for name in self._namespace(module, set()) for test in self._named(module, name)]
            may_skip, imports = self._check_imports(module, is_final=not tests)
        except RecursionError:
            raise Unknown("its definitions are nested too deeply") from None
        if not self._library.compiles(path, source):
            raise Unknown("it does not compile cleanly")
        return Survey(tests, may_skip, imports, module)

    def possible_tests(self, path: str, name: str, source: bytes) -> Sequence[Path]:
        """The survey's tests, leaving aside whether the import succeeds and what else it does."""
        module = self._begin(path, name, source)
        module.facts = module.facts._replace(raises=False)
        try:
            self._check_own_code(module)
            for imported in self._import_time(module).imports:
                if imported.facts.traits & traits.INJECTS:
                    raise Unknown(f"it imports {imported.name}, which may write into its importer")
                self._check_no_test_assigned(imported)
            return [test for name in self._namespace(module, set()) for test in self._named(module, name)]
        except RecursionError:
            raise Unknown("its definitions are nested too deeply") from None

    def has_side_effect(self, path: str, name: str, source: bytes) -> bool:
        """Whether its top level may change what later imports find, leaving aside what it imports."""
        module = self._begin(path, name, source)
        if module.facts.problem:
            return False
        return "pytest_plugins" in module.facts.names or bool(self._import_time(module).objection)

    def _begin(self, path: str, name: str, source: bytes) -> Module:
        if self._generation != self._locator.generation:
            self._reset()
        is_package = os.path.basename(path) == "__init__.py"
        module = self._resolver.at(name, Location(path, (os.path.dirname(path),) if is_package else ()))
        module.facts = self._library.facts(source)
        self._surveyed = module
        return module

    def _check_own_code(self, module: Module) -> None:
        own = module.facts
        if own.problem:
            raise Unknown(own.problem)
        if own.traits & traits.SETS_TEST_FLAG:
            raise Unknown("it sets __test__")
        if own.raises:
            raise Unknown("it asserts or raises at import")
        if own.traits & (traits.INJECTS | traits.WRITES_GLOBALS):
            raise Unknown("it may generate names at import")
        self._check_no_tests_attached(module)
        decorators = set(_decorators(own.names))
        hands_over = any(self._leads_here(module, name) for name in own.passed)
        for name in _used(own):
            if name not in own.called and self._is_inert_argument(module, name):
                continue
            found = self._hazards.of_names(module, [name], called=name in own.called)
            if found & (traits.WRITES_GLOBALS | traits.INJECTS):
                raise Unknown(f"{name} may generate names")
            if found & traits.INJECTS_VIA_ARGUMENT and (hands_over or name in decorators):
                raise Unknown(f"{name} may generate names")
            if found & traits.SETS_TEST_FLAG:
                raise Unknown(f"{name} may make tests")
            if any(isinstance(target, Unresolved) for target in self._resolver.name(module, name)):
                raise Unknown(f"the definition of {name} cannot be found")
        for bindings in own.names.values():
            for cls in (Definition(module, b) for b in bindings if b.kind == facts.CLASS):
                if self._hazards.of_subclassing(cls) & (traits.INJECTS | traits.INJECTS_VIA_ARGUMENT):
                    raise Unknown("a metaclass or base class may generate names")

    def _is_inert_argument(self, module: Module, name: str) -> bool:
        return self._is_known_plain(module, name) and not inspect.isfunction(
            self._resolver.loaded_value(module, name)
        )

    def _leads_here(self, module: Module, name: str) -> bool:
        """Whether code that is given this could find the module from it."""
        kinds = {binding.kind for binding in module.facts.names.get(name, ())}
        return name in ("__name__", "__file__", facts.LAMBDA) or not kinds.isdisjoint(
            (facts.FUNCTION, facts.CLASS)
        )

    def _namespace(self, module: Module, seen: set[Module]) -> dict[str, None]:
        """Every name that the module may hold."""
        names = dict.fromkeys(module.facts.names)
        seen.add(module)
        for source in self._resolver.star_sources(module):
            if isinstance(source, Opaque):
                if source.name.partition(".")[0] not in _WITHOUT_TESTS:
                    raise Unknown(f"it imports * from {source.name}")
                continue
            self._check_as_written(source)
            if source.facts.exported is not None:
                names.update(dict.fromkeys(source.facts.exported))
            elif source not in seen:
                if not source.installed:
                    self._check_own_code(source)
                names.update(self._namespace(source, seen))
        return names

    def _named(self, module: Module, name: str) -> Iterator[Path]:
        if name == "pytest_plugins":
            raise Unknown("it sets pytest_plugins")
        if self._naming.is_either(name) or not (name.startswith("__") or self._is_known_plain(module, name)):
            for target in self._resolver.bound(module, name):
                yield from self._tests((name,), target, self._naming.is_function(name))

    def _is_known_plain(self, module: Module, name: str) -> bool:
        """A loaded object speaks for itself, which spares reading its source."""
        value = self._resolver.loaded_value(module, name)
        if value is None:
            return False
        ancestry = (*type(value).__mro__, *(value.__mro__ if issubclass(type(value), type) else ()))  # type: ignore[attr-defined]
        if any("__test__" in vars(cls) or cls.__name__ == "TestCase" for cls in ancestry):
            return False
        return inspect.getattr_static(value, "__test__", None) is None

    def _tests(self, path: Path, target: Target, named_as_test: bool) -> Iterator[Path]:
        """The tests that pytest could make of one object under one name."""
        name = path[-1]
        if isinstance(target, Unresolved):
            raise Unknown(target.why)
        if isinstance(target, Module):
            return
        if isinstance(target, Opaque):
            if is_test_case(target) and not target.name.endswith((".TestCase", ".IsolatedAsyncioTestCase")):
                raise Unknown(f"{name} is a test case")
            if named_as_test:
                yield path
            return
        module, binding, members = target
        self._check_not_flagged(target)
        if is_class(target):
            yield from self._class_tests(path, target)
        elif members or binding.kind not in _NOT_CALLABLE:
            if binding.kind == facts.FUNCTION and not members:
                if any(decorator in _FIXTURES for decorator in binding.refs):
                    return
                made = self._hazards.of_names(module, binding.refs, called=True)
            else:
                made = self._hazards.of(target, called=False)
            may_be_class = binding.kind != facts.FUNCTION or made & traits.EXTENDS
            if made & traits.MAKES_TESTS or (may_be_class and self._naming.is_class(name)):
                raise Unknown(f"{name} may be a test that its source does not show")
            if named_as_test:
                yield path

    def _check_not_flagged(self, target: Definition) -> None:
        """Its module may have set `__test__` on it after defining it."""
        home = target.module.facts
        if home.traits & traits.MAKES_TESTS and (
            any(name.endswith(".__test__") for name in home.stored) or "setattr" in home.called
        ):
            raise Unknown(f"{target.module.name} sets __test__")

    def _class_tests(self, path: Path, cls: Definition) -> Iterator[Path]:
        name = path[-1]
        lineage = self._hazards.lineage(cls)
        switches = [(owner, binding.kind == facts.FALSE) for owner, binding in lineage.members("__test__")]
        own_switches = [is_off for owner, is_off in switches if owner.binding is cls.binding]
        decorated = 0
        for ancestor in lineage.classes:
            decorated |= self._hazards.of_names(ancestor.module, ancestor.binding.refs, called=True)
        if any(isinstance(base, Unresolved) for base in lineage.computed):
            raise Unknown(f"a base of {name} cannot be found")
        made = decorated | self._hazards.of_subclassing(cls)
        if made & traits.MAKES_TESTS and not lineage.is_test_case:
            raise Unknown(f"a base, decorator or metaclass of {name} may make it a test")
        if own_switches and all(own_switches) and not made & traits.MAKES_TESTS:
            return
        switched_on = not all(is_off for _, is_off in switches)
        if not (lineage.is_test_case or switched_on or self._naming.is_class(name)):
            return
        if len(path) > _MAX_NESTING:
            raise Unknown("its classes are nested too deeply")
        if lineage.computed or made & traits.EXTENDS:
            raise Unknown(f"a base, decorator or metaclass of {name} may add tests")
        for base in lineage.opaque:
            yield from self._tests((*path, "runTest"), base, named_as_test=False)
        for ancestor in lineage.classes:
            self._check_not_extended(ancestor, name)
            for member, bindings in ancestor.binding.members.items():
                makers = [
                    ref for b in bindings for ref in (*b.refs, b.target) if ref and b.kind != facts.IMPORT
                ]
                if self._hazards.of_names(ancestor.module, makers, called=True) & traits.EXTENDS_OWNER:
                    raise Unknown(f"{member} may add tests to {name}")
                is_test = (
                    is_unittest_method(member) if lineage.is_test_case else self._naming.is_function(member)
                )
                for target in self._member_targets(ancestor, bindings):
                    if not lineage.is_test_case:
                        yield from self._tests((*path, member), target, is_test)
                    elif is_test and not (
                        isinstance(target, Definition) and target.binding.kind in _NOT_CALLABLE
                    ):
                        yield (*path, member)

    def _member_targets(self, owner: Definition, bindings: Iterable[facts.Binding]) -> Iterator[Target]:
        for binding in bindings:
            yield from self._resolver.binding(owner.module, binding)
            if binding.kind == facts.ALIAS:  # it may name another member
                for sibling in owner.binding.members.get(binding.target.partition(".")[0], ()):
                    yield Definition(owner.module, sibling) if sibling.kind != facts.ALIAS else Opaque("")

    def _check_not_extended(self, cls: Definition, name: str) -> None:
        """Code that runs beside a test class may add tests to it."""
        module, binding, _ = cls
        for metaclass in (t for ref in binding.metaclass for t in self._resolver.name(module, ref)):
            if not isinstance(metaclass, Opaque):
                raise Unknown(f"the metaclass of {name} may add tests")
        self._check_not_flagged(cls)
        self._check_as_written(module)
        for neighbour in {module, self._surveyed}:
            self._check_no_tests_attached(neighbour)
            if any(self._may_extend(neighbour, used, binding) for used in _used(neighbour.facts)):
                raise Unknown(f"code in {neighbour.name} may add tests to {name}")

    def _check_as_written(self, module: Module) -> None:
        """Anything that has run so far may have added tests to a loaded module, or to its classes."""
        for name, value in attributes(sys.modules.get(module.name)).items() if not module.installed else ():
            written = module.facts.names.get(name, ())
            is_own_class = any(b.kind == facts.CLASS for b in written)
            added = [] if written or module.facts.stars else [name]
            if is_own_class and isinstance(value, type):
                added += vars(value).keys() - {member for binding in written for member in binding.members}
            if any(self._naming.is_either(new) or new == "__test__" for new in added):
                raise Unknown(f"a test has been added to {module.name}")

    def _check_no_test_assigned(self, module: Module) -> None:
        for stored in module.facts.stored:
            if self._naming.is_either(stored.rpartition(".")[2]) or stored.endswith(".__bases__"):
                raise Unknown(f"{module.name} assigns {stored}")

    def _check_no_tests_attached(self, module: Module) -> None:
        own = module.facts
        self._check_no_test_assigned(module)
        if own.traits & traits.WRITES_GLOBALS or "setattr" in own.called or "setattr" in own.passed:
            raise Unknown(f"{module.name} may generate names at import")

    def _may_extend(self, module: Module, used: str, cls: facts.Binding, depth: int = 0) -> bool:
        """Whether a name that import-time code calls or passes on leads to the class."""
        for target in self._resolver.bound(module, used.partition(".")[0]):
            if not isinstance(target, Definition):
                continue
            if target.binding is cls:
                if "." not in used or used in module.facts.called or depth:
                    return True
            elif target.module is not module or target.binding.kind == facts.CLASS or depth > 3:
                continue
            elif target.binding.kind == facts.FUNCTION:
                mentioned = traits.names_in(module.code(target.binding))
                if any(self._may_extend(module, name, cls, depth + 1) for name in mentioned):
                    return True
            elif any(self._may_extend(module, ref, cls, depth + 1) for ref in target.binding.refs):
                return True
        return False

    def _check_imports(self, module: Module, is_final: bool) -> tuple[bool, frozenset[str]]:
        """Follow the project modules that this import would be the first to run."""
        own = self._import_time(module)
        del self._import_times[module]
        if own.objection:
            raise Unknown(f"it {own.objection}")
        for imported in own.imports:
            if imported not in self._closures:
                self._closures[imported] = self._closure(imported)
        whole = _merged(
            [_Closure(own.needs, own.may_skip, frozenset()), *map(self._closures.__getitem__, own.imports)]
        )
        if whole.needs and not whole.may_skip:
            raise Unknown(f"it needs {whole.needs}, which cannot be found")
        if is_final:  # no run will ever import it, and perhaps none the modules behind it
            self._check_soundness(own.imports)
        return whole.may_skip, whole.tops

    def _check_soundness(self, imports: Iterable[Module]) -> None:
        pending, seen = list(imports), set()
        for module in pending:
            if module not in seen and module not in self._sound:
                seen.add(module)
                if module.facts.raises:
                    raise Unknown(f"it imports {module.name}, which asserts or raises at import")
                path = module.location.file
                source = read_source(path) if module.has_source else None
                if source and not self._library.compiles(path, source, is_rewritten=False):
                    raise Unknown(f"it imports {module.name}, which does not compile cleanly")
                pending += self._import_time(module).imports
        self._sound |= seen

    def _closure(self, root: Module) -> _Closure:
        parts, pending, seen = [], [root], {root}
        while pending:
            module = pending.pop()
            if module in self._closures:
                parts.append(self._closures[module])
                continue
            step = self._import_time(module)
            if step.objection:
                raise Unknown(f"it imports {module.name}, which {step.objection}")
            if module.facts.traits & traits.INJECTS:
                raise Unknown(f"it imports {module.name}, which may write into its importer")
            self._check_no_test_assigned(module)
            if "setattr" in module.facts.called:
                raise Unknown(f"it imports {module.name}, which may add tests to other modules")
            parts.append(_Closure(step.needs, step.may_skip, frozenset([module.name.partition(".")[0]])))
            pending += [imported for imported in step.imports if imported not in seen]
            seen.update(step.imports)
        return _merged(parts)

    def _import_time(self, module: Module) -> _ImportTime:
        if module not in self._import_times:
            own = module.facts
            found = own.traits | self._hazards.of_names(module, own.called, called=True, depth=1)
            objection = "changes the environment or the import system" if found & traits.SIDE_EFFECT else ""
            if own.problem:
                objection = "cannot be scanned"
            needs = ""
            imports = list(self._chain(module.name.rpartition(".")[0], module))
            for target in (*own.required, *own.optional):
                name, _, member = target.partition(":")
                name = absolute(name, module.package)
                if target in own.required and self._is_absent(name, module):
                    needs = name or target
                imports += self._chain(f"{name}.{member}" if member else name, module)
            self._import_times[module] = _ImportTime(objection, needs, bool(found & traits.SKIPS), imports)
        return self._import_times[module]

    def _is_absent(self, name: str, asker: Module) -> bool:
        top = self._resolver.module(name.partition(".")[0], asker)
        # Installed packages make up submodules, as six.moves does.
        return top is None or (
            isinstance(top, Module) and not top.installed and not self._resolver.module(name, asker)
        )

    def _chain(self, name: str, asker: Module) -> Iterator[Module]:
        """The project modules, not loaded yet, among a dotted name and its parents."""
        while name:
            module = self._resolver.module(name, asker)
            if name in sys.modules:
                return
            if isinstance(module, Module) and not module.installed:
                yield module
            name = name.rpartition(".")[0]
