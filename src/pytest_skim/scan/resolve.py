"""Follows a name to its definitions, across files."""

from __future__ import annotations

import builtins
import functools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_skim.cache.source import read_source, read_text
from pytest_skim.records.locate import Location, Locator, attributes, is_lazy_import
from pytest_skim.scan import facts
from pytest_skim.scan.facts import Binding, Facts
from pytest_skim.scan.imports import absolute, imports_in
from pytest_skim.scan.library import Library
from pytest_skim.scan.traits import without_prose

# Known by name, so their source is never read.
WELL_KNOWN = frozenset({*sys.stdlib_module_names, "pytest", "_pytest", "mock", "typing_extensions"})
_STARTS_FUNCTION = re.compile(r"^\s*@|\b(?:def|lambda)\b")
_TEST_WORD = re.compile(r"test(?:(?<![a-z]test)|(?<=pytest)|(?<=unittest))")


class Unknown(Exception):
    """The source does not settle the question. The message says why."""


class Module:
    def __init__(self, name: str, location: Location, installed: bool, library: Library) -> None:
        self.name = name
        self.location = location
        self.installed = installed
        self.package = name if location.folders else name.rpartition(".")[0]
        self.has_source = location.file.endswith(".py")
        self.lookups: dict[str, Module | Opaque | None] = {}  # the modules that its code has led to
        self._library = library

    @functools.cached_property
    def facts(self) -> Facts:
        if not self.has_source:
            return Facts()
        source = read_source(self.location.file)
        return Facts(problem="it cannot be read") if source is None else self._library.facts(source)

    @functools.cached_property
    def _text(self) -> str:
        return read_text(self.location.file)

    @functools.cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    @functools.cached_property
    def supports_tests(self) -> bool:
        """Whether it may be a helper of tests. Any of the project's modules may, whatever its name."""
        return not self.installed or any(word in self._text for word in ("TestCase", "pytest", "test_"))

    @functools.cached_property
    def may_add_tests(self) -> bool:
        """Libraries look into their callers' frames for many reasons. Few do so to add tests."""
        if not self.installed:
            return True
        text = self._text.lower()
        return _TEST_WORD.search(text) is not None and _TEST_WORD.search(without_prose(text)) is not None

    def text(self, definition: Binding) -> str:
        first, last = definition.lines
        if (read := self._library.consulted.get(self.location.file)) is not None:
            read.update(n for n in range(first, last + 1) if _STARTS_FUNCTION.search(self._lines[n - 1]))
        return "\n".join(self._lines[first - 1 : last]) + "\n"

    def code(self, definition: Binding) -> str:
        return without_prose(self.text(definition))


class Definition(NamedTuple):
    """A function, class or value in source, or, with `attributes`, something reached from it."""

    module: Module
    binding: Binding
    attributes: tuple[str, ...] = ()


class Opaque(NamedTuple):
    """Something without readable source: from the standard library, pytest, or compiled code."""

    name: str


class Unresolved(NamedTuple):
    why: str


Target = Module | Definition | Opaque | Unresolved


class Resolver:
    """A name resolves to every target that it may have; to none when nothing binds it."""

    def __init__(self, library: Library, locator: Locator, is_installed: Callable[[str], bool]) -> None:
        self._library = library
        self._locator = locator
        self._is_installed = is_installed
        self._modules: dict[str, Module | Opaque | None] = {}
        self._members: dict[tuple[Module, str], Sequence[Target]] = {}
        self._in_progress: set[tuple[Module, str]] = set()
        self._hit_cycle = False

    def at(self, name: str, location: Location) -> Module:
        if location.file:
            self._library.consulted.setdefault(location.file, set())
        where = location.file or "".join(location.folders[:1])
        return Module(name, location, not where or self._is_installed(where), self._library)

    def module(self, name: str, asker: Module) -> Module | Opaque | None:
        if name not in asker.lookups:
            parent_name = name.rpartition(".")[0]
            parent = self.module(parent_name, asker) if parent_name else None
            if name not in self._modules:
                self._modules[name] = self._find(name, parent)
            asker.lookups[name] = self._modules[name]
        return asker.lookups[name]

    def _find(self, name: str, parent: Module | Opaque | None) -> Module | Opaque | None:
        parent_name, _, last = name.rpartition(".")
        if not parent_name:
            location = self._locator.top(name) if name else None
            module = None if location is None else self.at(name, location)
            return Opaque(name) if module and module.installed and name in WELL_KNOWN else module
        if not isinstance(parent, Module):
            return parent and Opaque(name)
        location = self._locator.search(last, parent.location.folders)
        if location is None and sys.modules.get(name) is not None:
            return Opaque(name)
        return None if location is None else self.at(name, location)

    def name(self, module: Module, dotted_name: str) -> Sequence[Target]:
        """Resolve a name as the code of `module` would."""
        first, *rest = dotted_name.split(".")
        targets = self.bound(module, first)
        if not targets and hasattr(builtins, first):
            targets = [Opaque(f"builtins.{first}")]
        return self.attributes(targets, rest)

    def attributes(self, targets: Sequence[Target], names: Sequence[str]) -> Sequence[Target]:
        for name in names:
            targets = [found for target in targets for found in self._attribute(target, name)]
        return targets

    def _attribute(self, target: Target, name: str, asker: Module | None = None) -> Sequence[Target]:
        if isinstance(target, Module):
            return self._member(target, name, asker or target)
        if isinstance(target, Definition):
            return [target._replace(attributes=(*target.attributes, name))]
        return [Opaque(f"{target.name}.{name}") if isinstance(target, Opaque) else target]

    def _member(self, module: Module, name: str, asker: Module) -> Sequence[Target]:
        """What `from module import name` gives."""
        if module.facts.problem:
            return [Unresolved(f"{module.name}: {module.facts.problem}")]
        targets = self.bound(module, name)
        submodule = self.module(f"{module.name}.{name}", asker) if module.location.folders else None
        if submodule is not None:
            return [*targets, submodule]
        if targets or (module, name) in self._in_progress:
            return targets
        if name.startswith("__") or (not module.has_source and not module.location.folders):
            return [Opaque(f"{module.name}.{name}")]
        for hook in module.facts.names.get("__getattr__", ()):
            for source, member, alias in imports_in(module.code(hook)) if hook.lines else ():
                if name == (alias or member) and absolute(source, module.package) != module.name:
                    return self.imported(module, f"{source}:{member}")
        # Libraries load lazily and generate names, and do not hand out tests that way.
        if not module.may_add_tests and "test" not in name.lower():
            return [Opaque(f"{module.name}.{name}")]
        return [Unresolved(f"the source of {module.name} does not show {name}")]

    def loaded_value(self, module: Module, name: str) -> object:
        """The object behind a name that is only ever imported from a loaded module, or else None."""
        bindings = module.facts.names.get(name, ())
        if len(bindings) > 1 or (bindings and (module.facts.stars or bindings[0].kind != facts.IMPORT)):
            return None
        targets = [binding.target for binding in bindings] or [
            f"{star}:{name}" for star in module.facts.stars
        ]
        if len(targets) != 1:
            return None
        source, _, member = targets[0].partition(":")
        loaded = sys.modules.get(absolute(source, module.package))
        value = attributes(loaded).get(member) if member else loaded
        return None if is_lazy_import(value) else value

    def bound(self, module: Module, name: str) -> Sequence[Target]:
        """What the module's own statements bind to an undotted name."""
        key = (module, name)
        if key in self._members:
            return self._members[key]
        if name not in module.facts.names and not module.facts.stars:
            return ()
        if key in self._in_progress:
            self._hit_cycle = True
            return ()
        outer_hit_cycle, self._hit_cycle = self._hit_cycle, False
        self._in_progress.add(key)
        try:
            targets = [
                t for binding in module.facts.names.get(name, ()) for t in self.binding(module, binding)
            ]
            targets += self._through_stars(module, name, guess=not targets)
        finally:
            self._in_progress.remove(key)
        # An answer cut short by a cycle is complete only for the name that began it.
        if not self._hit_cycle or not self._in_progress:
            self._members[key] = targets
        self._hit_cycle = bool(self._in_progress) and (self._hit_cycle or outer_hit_cycle)
        return targets

    def _through_stars(self, module: Module, name: str, guess: bool) -> Iterator[Target]:
        for source in self.star_sources(module):
            if isinstance(source, Opaque) or not source.has_source:
                if guess and not name.startswith("_"):
                    yield Opaque(f"{source.name}.{name}")
            elif source.facts.exported is None:
                yield from self.bound(source, name)
            elif name in source.facts.exported:
                yield from self._member(source, name, module)

    def star_sources(self, module: Module) -> list[Module | Opaque]:
        sources = (self.module(absolute(star, module.package), module) for star in module.facts.stars)
        return [source for source in sources if source is not None]

    def binding(self, module: Module, binding: Binding) -> Sequence[Target]:
        if binding.kind == facts.ALIAS:
            return self.name(module, binding.target)
        if binding.kind == facts.IMPORT:
            return self.imported(module, binding.target)
        return [Definition(module, binding)]

    def imported(self, importer: Module, target: str) -> Sequence[Target]:
        """Nothing if the module is absent: whether that is an error is the importer's affair."""
        name, _, member = target.partition(":")
        source = self.module(absolute(name, importer.package), importer)
        if source is None:
            return ()
        return self._attribute(source, member, importer) if member else [source]
