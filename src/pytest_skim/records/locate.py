"""Where an import would find a module, without importing anything."""

from __future__ import annotations

import importlib.util
import os
import sys
import types
from collections.abc import Sequence
from importlib.machinery import BYTECODE_SUFFIXES, EXTENSION_SUFFIXES, SOURCE_SUFFIXES
from types import ModuleType
from typing import Any, NamedTuple

MODULE_SUFFIXES = (*EXTENSION_SUFFIXES, *SOURCE_SUFFIXES, *BYTECODE_SUFFIXES)
_listdir = os.listdir  # an import that is being observed may have patched it
_LAZY_IMPORT = getattr(types, "LazyImportType", None)


class Location(NamedTuple):
    file: str  # empty for namespace packages, and for modules that are built in or made up
    folders: tuple[str, ...] = ()  # a package's `__path__`


def attributes(module: object) -> dict[str, Any]:
    """A module's namespace, read so that a lazy module stays unloaded."""
    if not issubclass(type(module), ModuleType):
        return {}
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def is_lazy_import(value: object) -> bool:
    """Whether a value from a namespace only stands in for what `lazy import` will give."""
    return type(value) is _LAZY_IMPORT


def location_of(module: object) -> Location:
    namespace = attributes(module)
    file = namespace.get("__file__")
    try:
        folders = tuple(folder for folder in namespace.get("__path__") or () if isinstance(folder, str))
    except Exception:  # `__path__` can be any object
        folders = ()
    return Location(file if isinstance(file, str) else "", folders)


class Locator:
    """Follows `sys.path` as it grows. Folders are listed once."""

    def __init__(self) -> None:
        # Changes whenever an earlier answer may no longer hold.
        self.generation = 0
        self.forget()

    def forget(self) -> None:
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._seen_path: list[str] = []
        self._on_path: set[str] = set()
        self._holders: dict[str, list[str]] = {}
        self._loaded: dict[str, tuple[object, Location]] = {}
        self._answers: dict[str, Location | None] = {}

    @property
    def listed(self) -> list[str]:
        """The folders that any answer so far rests on."""
        return list(self._listings)

    @property
    def search_path(self) -> set[str]:
        return self._on_path

    def listing(self, folder: str) -> dict[str, list[str]]:
        """The folder's entries that could be modules, by module name."""
        if folder not in self._listings:
            found = self._listings[folder] = {}
            try:
                entries = _listdir(folder)
            except (OSError, ValueError):
                entries = []
            for entry in entries:
                name, dot, _ = entry.partition(".")
                if not dot or entry[len(name) :] in MODULE_SUFFIXES:
                    found.setdefault(name, []).append(entry)
        return self._listings[folder]

    def search(self, name: str, folders: Sequence[str]) -> Location | None:
        """Find an undotted name as Python's path finder does."""
        portions = []
        for folder in folders:
            entries = self.listing(folder).get(name, ())
            if not entries:
                continue
            package = os.path.join(folder, name)
            if name in entries:
                inits = self.listing(package).get("__init__", ())
                for suffix in MODULE_SUFFIXES:
                    if "__init__" + suffix in inits:
                        return Location(os.path.join(package, "__init__" + suffix), (package,))
            for suffix in MODULE_SUFFIXES:
                if name + suffix in entries:
                    return Location(package + suffix)
            if name in entries and os.path.isdir(package):
                portions.append(package)
        return Location("", tuple(portions)) if portions else None

    def follow_sys_path(self) -> None:
        if sys.path == self._seen_path:
            return
        added = sys.path[:1] if sys.path[1:] == self._seen_path else sys.path
        self._seen_path = list(sys.path)
        for folder in (os.path.abspath(entry) for entry in added if isinstance(entry, str)):
            names = self.listing(folder)
            if folder not in self._on_path:
                self._on_path.add(folder)
                for name in names:
                    self._holders.setdefault(name, []).append(folder)
            for name in names.keys() & self._answers.keys():
                if name not in sys.modules and self._answers.pop(name) != self.top(name):
                    self.generation += 1

    def assume(self, name: str, folder: str) -> None:
        """The package in this folder is about to be loaded by its path, as pytest's importlib mode does."""
        if self.top(name) is None:
            self._answers[name] = self.search(name, [folder])
            self.generation += 1

    def top(self, name: str) -> Location | None:
        """Where a top-level name is loaded from, or would be."""
        module = sys.modules.get(name)
        if module is not None:
            known = self._loaded.get(name)
            if known is None or known[0] is not module or not known[1].file:  # a namespace can grow
                known = self._loaded[name] = module, location_of(module)
            return known[1]
        if name not in self._answers:
            self._answers[name] = self._find(name)
        return self._answers[name]

    def holder_of(self, name: str) -> str:
        """A path of a top-level module, asking no finder, so that it can be called during an import."""
        module = sys.modules.get(name)
        found = location_of(module) if module else self.search(name, self._holders.get(name, []))
        return "" if found is None else found.file or "".join(found.folders[:1])

    def file_of(self, dotted_name: str) -> str:
        """Empty if there is no such module, or it has no file."""
        top, *parts = dotted_name.split(".")
        where = self.top(top) if top else None
        for part in parts:
            where = where and self.search(part, where.folders)
        return where.file if where else ""

    def _find(self, name: str) -> Location | None:
        if name in sys.builtin_module_names:
            return Location("")
        holders = self._holders.get(name, [])
        if len(holders) > 1:
            path = dict.fromkeys(os.path.abspath(entry) for entry in sys.path if isinstance(entry, str))
            holders = [folder for folder in path if folder in holders]
        found = self.search(name, holders)
        if found is not None and found.file:
            return found
        try:  # editable installs and zip files have finders of their own
            spec = importlib.util.find_spec(name)
        except Exception:
            return None
        if spec is None:
            return None
        file = spec.origin if spec.has_location and spec.origin else ""
        return Location(file, tuple(spec.submodule_search_locations or ()))
