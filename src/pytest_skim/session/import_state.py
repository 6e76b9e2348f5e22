"""What a file is collected under: its folders, conftests and plugins, and pytest's entry in `sys.path`."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.collection import import_root_and_name
from pytest_skim.records.locate import Locator
from pytest_skim.session.plugins import Plugin, Plugins


class Setting(NamedTuple):
    digest: str  # of the names
    plugins: list[str]  # the portable paths of the project's conftests and plugins that apply
    reshaping: int  # how many plugins that can change any file's tests there were


class ImportState:
    def __init__(self, config: pytest.Config, plugins: Plugins, locator: Locator) -> None:
        self._config = config
        self._plugins = plugins
        self._locator = locator
        self._reshaping: dict[str, Plugin] = {}
        self._conftests: dict[str, Plugin] = {}
        self._plugins_seen = 0
        self._settings: dict[object, Setting] = {}
        self._packages: dict[str, tuple[str, str]] = {}

    @property
    def reshaping(self) -> dict[str, Plugin]:
        """By their labels."""
        for plugin in self._plugins.relevant[self._plugins_seen :]:
            self._conftests.update({plugin.folder: plugin} if plugin.folder else {})
            self._reshaping.update({plugin.label: plugin} if plugin.reshapes else {})
            self._settings.clear()
        self._plugins_seen = len(self._plugins.relevant)
        return self._reshaping

    def setting(self, folder: pytest.Collector) -> Setting:
        """The setting of the files in a folder."""
        reshaping = self.reshaping
        if (known := self._settings.get(folder)) is None:
            chain = folder.listchain()
            folders = [str(path) for path in (folder.path, *folder.path.parents)]
            conftests = [self._conftests[path] for path in folders if path in self._conftests]
            # -k sees the name of every folder but the topmost.
            names = [(node.name, type(node).__name__) for node in chain[2:]]
            labels = [
                sorted([*node.extra_keyword_matches, *(m.name for m in node.own_markers)]) for node in chain
            ]
            naming = [
                self._config.getini(name) for name in ("python_classes", "python_functions", "usefixtures")
            ]
            digest = digest_text(names, labels, naming, [c.label for c in conftests], sorted(reshaping))
            paths = [plugin.label for plugin in (*conftests, *reshaping.values()) if plugin.path]
            known = self._settings[folder] = Setting(digest, sorted(set(paths)), len(reshaping))
        return known

    def prepare_import(self, path: str) -> str:
        """Do to `sys.path` what importing the file does, since later files may rely on it.

        Returns its module name.
        """
        folder, _, basename = path.rpartition(os.sep)
        stem = basename[:-3]
        if folder not in self._packages and not self._follows_from_parent(folder):
            root, name = import_root_and_name(Path(path), self._config)
            is_package = stem == "__init__" and str(root) != folder
            self._packages[folder] = str(root), name if is_package else name.removesuffix(stem).rstrip(".")
        entry, package = self._packages[folder]
        if self._import_mode == "prepend" and sys.path[:1] != [entry]:
            sys.path.insert(0, entry)
        elif self._import_mode == "append" and entry not in sys.path:
            sys.path.append(entry)
        elif self._import_mode == "importlib" and package:
            self._locator.assume(package.partition(".")[0], entry)
        return self.module_name(path)

    def module_name(self, path: str) -> str:
        """Of a file in a folder where an import has been prepared."""
        folder, _, basename = path.rpartition(os.sep)
        package, stem = self._packages[folder][1], basename[:-3]
        return package if package and stem == "__init__" else f"{package}.{stem}".lstrip(".")

    def _follows_from_parent(self, folder: str) -> bool:
        """A package within a known package has the same root. Asking pytest would climb all the way up."""
        parent, name = os.path.split(folder)
        if not name.isidentifier() or self._config.getini("consider_namespace_packages"):
            return False
        if not os.path.isfile(os.path.join(folder, "__init__.py")):
            return False
        if parent not in self._packages and not self._follows_from_parent(parent):
            self._packages[folder] = parent, name
        else:
            root, package = self._packages[parent]
            self._packages[folder] = root, f"{package}.{name}".lstrip(".")
        return True

    @functools.cached_property
    def _import_mode(self) -> str:
        return str(self._config.getoption("importmode"))
