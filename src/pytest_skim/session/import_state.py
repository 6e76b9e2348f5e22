"""The state of the process in which a file is imported, and how importing it changes that state."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.cache.source import read_source, read_whole
from pytest_skim.compat.collection import import_root_and_name
from pytest_skim.observe.watch import Watcher
from pytest_skim.records.graph import Graph, Node
from pytest_skim.records.locate import Locator
from pytest_skim.records.places import Places
from pytest_skim.session.plugins import Plugin, Plugins


class Setting(NamedTuple):
    """What a file is collected under. `digest` covers the names; `node` leads to the contents."""

    digest: str
    node: Node
    influences: int


class ImportState:
    """Tracks the influences so far: plugins, and files that change what later imports find."""

    def __init__(
        self,
        config: pytest.Config,
        places: Places,
        plugins: Plugins,
        graph: Graph,
        watcher: Watcher,
        locator: Locator,
    ) -> None:
        self._config = config
        self._places = places
        self._plugins = plugins
        self._graph = graph
        self._locator = locator
        self._watcher = watcher
        self._influences: dict[str, set[Node]] = {}
        self._conftests: dict[str, Plugin] = {}
        self._plugins_seen = 0
        self._settings: dict[object, Setting] = {}
        self._packages: dict[str, tuple[str, str]] = {}
        self._state = self._snapshot()

    @property
    def influences(self) -> int:
        return len(self._influences)

    def state(self) -> object:
        """Equal at two moments if nothing in between can have affected other files."""
        return self._snapshot(), self._watcher.writes, self._plugins.registrations

    def is_influence(self, name: str) -> bool:
        return name in self._influences

    def enter(self, scope: Node) -> None:
        """Attribute what follows to `scope`, and note what the one before it has changed."""
        previous, self._watcher.scope = self._watcher.scope, scope
        before, self._state = self._state, self._snapshot()
        for name, (old_value, writer) in self._watcher.assigned.items():
            if os.environ.get(name) != old_value:
                self._add_influence(self._places.portable(writer), previous)
                previous.effect = f"importing it sets the environment variable {name}"
        self._watcher.assigned.clear()
        self._note_new_plugins(previous)
        if previous.path and (effect := self._change_since(before, previous.path)):
            self._add_influence(self._places.portable(previous.path), previous)
            previous.effect = effect

    def leave(self) -> None:
        if self._watcher.scope is not self._graph.startup or self._has_news():
            self.enter(self._graph.startup)

    def _has_news(self) -> bool:
        return bool(self._watcher.assigned) or self._plugins_seen < len(self._plugins.relevant)

    def setting(self, folder: pytest.Collector) -> Setting:
        """The setting of the files in a folder."""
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
            node = Node()
            node.edges.update(self._graph.file(conftest.path) for conftest in conftests if conftest.path)
            node.edges.update(*self._influences.values())
            digest = digest_text(
                names, labels, naming, [c.label for c in conftests], sorted(self._influences)
            )
            known = self._settings[folder] = Setting(digest, node, self.influences)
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

    def _add_influence(self, label: str, source: Node | None) -> None:
        self._influences.setdefault(label, set()).update([source] if source else [])
        self._settings.clear()

    def _note_new_plugins(self, scope: Node) -> None:
        for plugin in self._plugins.relevant[self._plugins_seen :]:
            if plugin.folder:
                self._conftests[plugin.folder] = plugin
                self._settings.clear()
            if plugin.reshapes:
                self._add_influence(plugin.label, self._graph.file(plugin.path) if plugin.path else None)
            scope.effect = f"importing it registers the plugin {plugin.label}"
        self._plugins_seen = len(self._plugins.relevant)

    def _snapshot(self) -> tuple[list[str], str, int]:
        return list(sys.path), _cwd(), len(sys.meta_path)

    def _change_since(self, before: tuple[list[str], str, int], file: str) -> str:
        path, folder, finders = self._state
        if folder != before[1]:
            return "importing it changes the working directory"
        if path != before[0]:
            changed = {os.path.abspath(entry) for entry in set(path) ^ set(before[0])} or {self._places.root}
            if not all(map(self._places.installed.is_under_site, changed)):
                return "importing it changes sys.path"
        source = (read_whole(file) or b"") if file.endswith(".py") else b""
        if finders != before[2] and b"meta_path" in source:
            return "importing it installs an import hook"
        if b"pytest_plugins" in source or b"sys.modules" in source:
            return _effect_in_source(file)
        return ""


def _cwd() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""


def _effect_in_source(file: str) -> str:
    """Effects that leave no trace if some other file has already had them."""
    from pytest_skim.scan.extract import extract
    from pytest_skim.scan.traits import SIDE_EFFECT

    facts = extract(read_source(file) or b"")
    if "pytest_plugins" in facts.names:
        return "it sets pytest_plugins"
    return "importing it changes the import system" if facts.traits & SIDE_EFFECT else ""
