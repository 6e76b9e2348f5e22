"""Where pytest's imports would find a module. Asks no import hook, since those can run builds."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from collections.abc import Sequence
from typing import Any

from pytest_skim.cache.files import MISSING, hash_file
from pytest_skim.listing.static.model import Context
from pytest_skim.records.locate import Location, Locator, attributes

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class Finder(Locator):
    """Notes every answer that it gives, so that a cached result can be checked."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._near: list[str] = []
        self._conftests: dict[str, list[str]] = {}
        self._standard_library = sysconfig.get_path("stdlib") + os.sep
        self.inputs: dict[str, Any] = {}

    def enter(self, path: str) -> None:
        """Search as the import of this test file or conftest would."""
        near = [home_of(file) for file in (path, *self.conftests(os.path.dirname(path))[::-1])]
        near = list(dict.fromkeys(near)) if self._context.import_mode != "importlib" else []
        if near == self._near:
            return
        self._near = near
        for name in {name for folder in near for name in self.listing(folder)} & self._answers.keys():
            if self._answers.pop(name) != self.top(name):
                self.generation += 1

    def top(self, name: str) -> Location | None:
        if name not in self._answers:
            self._answers[name] = self._find(name)
        return self._answers[name]

    def _find(self, name: str) -> Location | None:
        if name in sys.builtin_module_names:
            return Location("")
        context = self._context
        folders = [*context.search_path]
        if name not in sys.stdlib_module_names:
            folders = [*folders, *self._near] if context.import_mode == "append" else [*self._near, *folders]
        # Where the project is not installed, it is most likely in one of the last two.
        return self.search(
            name, [*folders, *_editable(name), context.root, os.path.join(context.root, "src")]
        )

    def search(self, name: str, folders: Sequence[str]) -> Location | None:
        location = super().search(name, list(dict.fromkeys(folders)))
        self.inputs["\0".join(["module", name, *folders])] = _described(location)
        if location is not None and location.file.endswith(".py"):
            self._note_file(location.file)
        return location

    def conftests(self, folder: str) -> list[str]:
        """Those that apply in a folder, the outermost first."""
        if folder not in self._conftests:
            self._conftests[folder] = self._find_conftests(folder)
        return self._conftests[folder]

    def _find_conftests(self, folder: str) -> list[str]:
        limit = self._context.conftest_limit
        if limit is None or is_above(folder, limit):
            return []
        parent, path = os.path.dirname(folder), os.path.join(folder, "conftest.py")
        outer = self.conftests(parent) if parent != folder else []
        return [*outer, path] if self._note_file(path) != MISSING else outer

    def module_name(self, path: str) -> str:
        home = home_of(path)
        if self._context.import_mode == "importlib" and is_above(self._context.root, path):
            home = home if home != os.path.dirname(path) else self._context.root
        parts = os.path.relpath(path, home).removesuffix(".py").split(os.sep)
        if len(parts) > 1 and self.top(parts[0]) is None:
            self._answers[parts[0]] = self.search(parts[0], [home])
            self.generation += 1
        return ".".join(parts).removesuffix(".__init__")

    def is_set(self, variable: str) -> bool:
        self.inputs[f"variable\0{variable}"] = variable in os.environ
        return variable in os.environ

    def label(self, path: str) -> str:
        return relative(path, self._context.root)

    def is_installed(self, path: str) -> bool:
        inside = path.removeprefix(self._context.root + os.sep)
        return inside.startswith(self._standard_library) or not _LIBRARY_FOLDERS.isdisjoint(
            inside.split(os.sep)
        )

    def _note_file(self, path: str) -> str:
        if (key := f"file\0{path}") not in self.inputs:
            try:
                self.inputs[key] = hash_file(path)
            except OSError:
                self.inputs[key] = MISSING
        return str(self.inputs[key])

    def observe(self, kind: str, subject: str, *folders: str) -> object:
        """Today's answer for a noted input that is no file."""
        return (
            subject in os.environ
            if kind == "variable"
            else _described(Locator.search(self, subject, list(dict.fromkeys(folders))))
        )


def _described(location: Location | None) -> str:
    return "" if location is None else location.file or "\0".join(location.folders)


def _editable(name: str) -> list[str]:
    """setuptools' editable installs keep their folders in a table."""
    finders = (module for key, module in list(sys.modules.items()) if key.startswith("__editable__"))
    tables = (attributes(finder).get("MAPPING", {}) for finder in finders)
    return [os.path.dirname(table[name]) for table in tables if name in table]


def home_of(path: str) -> str:
    """The folder that pytest puts on `sys.path` to import a file."""
    return _first_outside_packages(os.path.dirname(path))


@functools.cache
def _first_outside_packages(folder: str) -> str:
    parent, name = os.path.split(folder)
    is_package = name.isidentifier() and os.path.isfile(os.path.join(folder, "__init__.py"))
    return _first_outside_packages(parent) if is_package else folder


def is_above(folder: str, path: str) -> bool:
    return path != folder and path.startswith(os.path.join(folder, ""))


def relative(path: str, root: str) -> str:
    try:
        inside = path[len(os.path.join(root, "")) :] if is_above(root, path) else os.path.relpath(path, root)
    except ValueError:  # another drive
        inside = path
    return inside.replace(os.sep, "/")
