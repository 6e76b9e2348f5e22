"""Import statements. A module is read when one of its names is first needed."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from pytest_skim.cache.source import read_whole
from pytest_skim.records.locate import Location
from pytest_skim.scan.imports import absolute
from pytest_skim.scan.parsing import ImportNode, imported_by
from pytest_skim.scan.reading import libraries
from pytest_skim.scan.reading.frames import Frame
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.source import Source
from pytest_skim.scan.reading.values import (
    UNBOUND,
    External,
    Lazy,
    Undecided,
    Unknown,
    either,
    elements,
)

if TYPE_CHECKING:
    from pytest_skim.scan.reading.machine import Machine


# Their source is there even where the compiled part that they need is not.
_OPTIONAL_IN_PYTHON = ("bz2", "ctypes", "curses", "lzma", "pty", "sqlite3", "ssl", "tkinter", "tty", "turtle")


class Finder(Protocol):
    """All that an evaluation asks about the world outside the source."""

    def top(self, name: str) -> Location | None: ...

    def search(self, name: str, folders: Sequence[str]) -> Location | None: ...

    def module_name(self, path: str) -> str: ...

    def label(self, path: str) -> str: ...

    def is_installed(self, path: str) -> bool: ...

    def is_set(self, variable: str) -> bool: ...


class Importer:
    def __init__(self, machine: Machine, finder: Finder) -> None:
        self._machine = machine
        self._finder = finder
        self._by_name: dict[str, Module | External | None] = {}
        self._by_location: dict[Location, Module] = {}

    def at(self, name: str, location: Location) -> Module:
        if location not in self._by_location:
            where = location.file or location.folders[0]
            content = (read_whole(where) or b"") if location.file.endswith(".py") else b""
            label, installed = self._finder.label(where), self._finder.is_installed(where)
            self._by_location[location] = Module(name, location, label, installed, Source(content))
        return self._by_location[location]

    def find(self, name: str) -> Module | External | None:
        if name not in self._by_name:
            self._by_name[name] = self._find(name)
        return self._by_name[name]

    def _find(self, name: str) -> Module | External | None:
        parent_name, _, last = name.rpartition(".")
        if parent_name:
            parent = self.find(parent_name)
            if not isinstance(parent, Module):
                return None if parent is None else External(name)
            location = self._finder.search(last, parent.location.folders)
        elif name in sys.stdlib_module_names or name in ("pytest", "_pytest"):
            return External(name)
        else:
            location = self._finder.top(name) if name else None
            if name in libraries.PACKAGES and (location is None or self._finder.is_installed(location.file)):
                return External(name)
        return None if location is None else self.at(name, location)

    def is_available(self, name: str) -> bool:
        """Whether an import is as good as sure to succeed: the project's own modules may need others."""
        top, *rest = name.split(".")
        location = self._finder.top(top)
        if top in sys.stdlib_module_names:
            return location is not None and not rest and top not in _OPTIONAL_IN_PYTHON
        if location is None or not location.file or not self._finder.is_installed(location.file):
            return False
        for part in rest:
            location = location and self._finder.search(part, location.folders)
        # A library's submodule may need a package that the library itself can do without.
        return location is not None and (not rest or top in libraries.PACKAGES)

    def value_of(self, name: str) -> Any:
        found = self.find(name)
        return External(name, f"{name} cannot be found") if found is None else found

    def member(self, module: Module, name: str) -> Any:
        """What `from module import name` gives, perhaps still lazy."""
        if libraries.is_modelled(dotted_name := f"{module.name}.{name}") and module.installed:
            return External(dotted_name)
        self._machine.load(module)
        value = module.names.get(name, UNBOUND)
        if value is UNBOUND:
            submodule = self.find(dotted_name) if module.location.folders else None
            return (
                Unknown(f"the source of {module.name} does not show {name}")
                if submodule is None
                else submodule
            )
        return self._machine.exported(name, value, module)

    def bind(self, node: ImportNode, frame: Frame) -> None:
        for name, module, member, origin in imported_by(node):
            if not member:
                self.run_helpers(module, frame.module)
                frame.bind(name, Lazy(functools.partial(self.value_of, origin), True))
                continue
            origin = absolute(origin, frame.module.package)
            self.run_helpers(f"{origin}.{member}", frame.module)
            if member == "*":
                self._bind_all(origin, frame)
            else:
                frame.bind(name, self._link(origin, member, frame.module))

    def run_helpers(self, name: str, importer: Module) -> None:
        """Helpers of tests are read at once, since they may skip the importer or change its parameters."""
        parts = name.split(".") if importer.is_eager else []
        for end in range(1, len(parts) + 1):
            module = self.find(".".join(parts[:end]))
            if not isinstance(module, Module) or module.installed:
                return
            if module.is_eager:
                self._machine.load(module)
                if module.skip:
                    self._machine.note_skip(module.skip, importer)

    def _link(self, origin: str, name: str, importer: Module) -> Lazy:
        def follow() -> Any:
            module = self.value_of(origin)
            if isinstance(module, External):
                return self._machine.external(f"{origin}.{name}", module)
            return self.value_of(f"{origin}.{name}") if module is importer else self.member(module, name)

        return Lazy(follow, is_import=True)

    def _bind_all(self, origin: str, frame: Frame) -> None:
        module, importer = self.find(origin), frame.module
        if not isinstance(module, Module):
            if module is None:
                importer.hidden = f"it imports * from {origin}, which cannot be found"
            for name in libraries.names_from(self._machine, origin):
                frame.bind(name, self._link(origin, name, importer))
            return
        self._machine.load(module)
        importer.hidden = importer.hidden or module.hidden
        public = [name for name in module.names if not name.startswith("_")]
        try:
            exported = elements(self._machine.force(module.names.get("__all__", public)))
            for name in exported:
                if not isinstance(name, str):
                    raise Undecided
        except Undecided:
            for name in public:
                frame.bind(name, self._perhaps(self._link(origin, name, importer), frame, name, origin))
            return
        for name in exported:
            frame.bind(name, self._link(origin, name, importer))

    def _perhaps(self, link: Lazy, frame: Frame, name: str, origin: str) -> Lazy:
        earlier, force = frame.names.get(name, UNBOUND), self._machine.force
        return Lazy(lambda: either([force(link), force(earlier)], f"the __all__ of {origin} is computed"))

    def file_module(self, path: str) -> Module:
        """A test file or a conftest."""
        folders = (os.path.dirname(path),) if os.path.basename(path) == "__init__.py" else ()
        module = self.at(self._finder.module_name(path), Location(path, folders))
        module.is_collected = True
        self._machine.load(module)
        self.run_helpers(module.package, module)
        return module
