"""Completes the graph from source.

Importing a module that is already loaded leaves no trace at run time, so each file's import
statements are read, and those that name a loaded module become edges.
"""

from __future__ import annotations

import functools
import inspect
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import CodeType

from pytest_skim.cache.source import read_text
from pytest_skim.records import inputs
from pytest_skim.records.edits import CHANGED_DURING_RUN, Edits, module_value
from pytest_skim.records.graph import Graph, Node
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.locate import attributes, location_of
from pytest_skim.records.places import Owner
from pytest_skim.scan.docstrings import reads_docstrings
from pytest_skim.scan.imports import absolute, imports_in

_COMPUTED_IMPORT = re.compile(r"""__import__\((?!\s*["'][\w.]+["']\s*\))""")
_READING_MODULES = re.compile(r"(?:pathlib|os|posix|nt|glob|genericpath|pkgutil|importlib|runpy)\b")
_FIELD = re.compile(r"(?m)^ +(\w+): ")
_PREFIX = re.compile(r"""prefix\s*=\s*["'](\w+)["']""")
_FLAG = re.compile(r"""["'](--?\w[\w-]*)""")
_TOP_LEVEL_ARGV = re.compile(r"(?m)^\S.*sys\.argv(?!\[0\])")
_LOOK_FOR_FLAG = re.compile(r"""["']--?\w[\w=-]*["'] (?:not )?in sys\.argv\b(?![\[.])""")
_MAIN_BLOCK = re.compile(r"""(?m)^if __name__ == ["']__main__["']:.*\n(?:[ \t].*\n?|\n)*""")
_VARIABLE_NAME = re.compile(r"""["']([A-Za-z_]\w*)["']""")


class Linker:
    def __init__(
        self,
        graph: Graph,
        values: Inputs,
        edits: Edits,
        ran: Mapping[str, Sequence[CodeType]],
        started_ns: int,
        test_files: Collection[str],
    ) -> None:
        self._edits = edits
        self._ran: dict[str, list[CodeType]] = {}
        for file, codes in ran.items():  # one module may be loaded under two spellings of its path
            self._ran.setdefault(values.places.owner(file)[1], []).extend(codes)
        self._modules: dict[str, tuple[str, bool]] = {}
        self._graph = graph
        self._inputs = values
        self._places = values.places
        self._started_ns = started_ns
        self._test_files = test_files
        self._locations = {name: location_of(module) for name, module in list(sys.modules.items())}
        self._packages = {folder: name for name, at in self._locations.items() for folder in at.folders}
        self._by_name: dict[str, Node] = {}
        self._linked: set[Node] = set()
        self._any_module = Node()
        for location in self._locations.values():
            owner, path = self._places.owner(location.file) if location.file else (None, "")
            if owner is Owner.PROJECT and path not in test_files:
                self._add_file(self._any_module, path)
            elif owner is Owner.LIBRARY and not self._places.installed.lists(os.path.abspath(location.file)):
                self._add_file(graph.shared, os.path.abspath(location.file))

    def link(self, node: Node) -> None:
        """Add the node's own inputs and edges. Those of the nodes that it leads to are not added."""
        if node in self._linked:
            return
        self._linked.add(node)
        names = set(node.imports)
        if node.path:
            self._add_file(node, node.path)
            names |= self._read_source(node)
        for name in names:
            found = self._importing(name)
            # Libraries try hundreds of names. Only those that lead into the project are of interest.
            if node is not self._graph.shared or any(edge.path for edge in found.edges):
                node.inputs.update(found.inputs)
                node.edges |= found.edges

    def _importing(self, name: str) -> Node:
        """What an import of the name depends on: each part's file, and what could take its place."""
        if name in self._by_name:
            return self._by_name[name]
        found = self._by_name[name] = Node()
        parent, _, last = name.rpartition(".")
        keys = [inputs.TOP + name]
        if parent:
            found.inputs.update(self._importing(parent).inputs)
            found.edges |= self._importing(parent).edges
            folders = self._locations[parent].folders if parent in self._locations else ()
            keys = [
                self._inputs.entry_key(folder, last) for folder in filter(self._places.is_project, folders)
            ]
        elif name in self._graph.libraries:
            found.edges.add(self._graph.library(name))
        if name in self._locations or name in self._graph.attempted:
            found.inputs.update({key: self._inputs.value(key) for key in keys})
        file = self._locations[name].file if name in self._locations else ""
        if file and self._places.is_project(file):
            path = self._places.owner(file)[1]
            found.edges.add(self._graph.file(path))
            if path in self._test_files:
                self._edits.keep_source(path, self._inputs.value(inputs.MODULE + self._places.portable(path)))
        return found

    def _add_file(self, node: Node, path: str) -> None:
        name = self._places.portable(path)
        if not self._inputs.is_ignored(name):
            if path not in self._modules:
                self._modules[path] = self._module_value(path, name), self._reads_docstrings(path, name)
            node.inputs[inputs.MODULE + name], reads = self._modules[path]
            node.reads_docstrings |= reads

    def add_scanned(self, node: Node, path: str, lines_read: Iterable[int]) -> None:
        key, value = self._edits.keep_scanned(path, lines_read)
        node.inputs[key] = CHANGED_DURING_RUN if self.has_changed_during_run(path) else value

    def has_changed_during_run(self, path: str) -> bool:
        try:
            changed_at = os.stat(path).st_ctime_ns
        except OSError:
            return False
        return changed_at > self._started_ns and self._places.portable(path) not in self._graph.written

    def _module_value(self, path: str, name: str) -> str:
        content_hash = self._inputs.value(inputs.MODULE + name)
        if self.has_changed_during_run(path):
            return CHANGED_DURING_RUN
        if path.endswith(".py") and path not in self._test_files:
            self._edits.keep_source(path, content_hash)
        if path not in self._ran:
            return module_value(content_hash, None)
        functions = (code for code in self._ran[path] if code.co_flags & inspect.CO_NEWLOCALS)
        return module_value(content_hash, (code.co_firstlineno for code in functions))

    def _reads_docstrings(self, path: str, name: str) -> bool:
        supports_tests = "test" in name
        return any(reads_docstrings(code, supports_tests) for code in self._ran.get(path, ()))

    def _read_source(self, node: Node) -> set[str]:
        package = self._packages.get(os.path.dirname(node.path), "")
        text = read_text(node.path)
        names = {package} if package else set()
        for module, member, _ in imports_in(text):
            name = absolute(module, package)
            names.add(f"{name}.{member}" if member not in ("", "*") else name)
        if "__import__" in text and _COMPUTED_IMPORT.search(text):
            node.edges.add(self._any_module)
        if "cache" in text and node.path in self._keepers:
            node.edges.add(self._any_reading)
        if ("sys.argv" in text or "invocation_params" in text) and self._may_read_command_line(node.path):
            self._add_command_line(node, _MAIN_BLOCK.sub("", text))
        if node.lists_environment:
            self.add_named_variables(node, text)
        return names

    @functools.cached_property
    def _keepers(self) -> set[str]:
        """Modules with a cache directly around a function of the standard library: it leaves no frame."""
        cached, found = type(functools.cache(len)), set()
        for module in list(sys.modules.values()):
            file = location_of(module).file
            for value in list(attributes(module).values()) if file and self._places.is_project(file) else ():
                if type(value) is cached and _READING_MODULES.match(str(value.__module__)):
                    found.add(self._places.owner(file)[1])
        return found

    @functools.cached_property
    def _any_reading(self) -> Node:
        found = Node()
        for node in self._graph.files.values():
            found.inputs.update(pair for pair in node.inputs.items() if not pair[0].startswith(inputs.MODULE))
        return found

    def _may_read_command_line(self, path: str) -> bool:
        names = (name for code in self._ran.get(path, ()) for name in code.co_names)
        return path not in self._ran or not {"argv", "invocation_params"}.isdisjoint(names)

    def _add_command_line(self, node: Node, text: str) -> None:
        """Most code only looks for a flag, or for the program's name. The bare "-" stands for every word."""
        flags = _FLAG.findall(text) + ["-"] * (
            node.path in self._test_files and bool(_TOP_LEVEL_ARGV.search(_LOOK_FOR_FLAG.sub("", text)))
        )
        node.inputs.update({inputs.OPTION + flag: self._inputs.value(inputs.OPTION + flag) for flag in flags})

    def add_named_variables(self, node: Node, text: str) -> None:
        """Depend on every variable that the text could name, where its reads were not seen."""
        names = {name for name in _VARIABLE_NAME.findall(text) if name.isupper()}
        # Settings libraries take a field's name, in any letter case, and put a prefix before it.
        names.update(field.upper() for field in _FIELD.findall(text) if node.lists_environment)
        keys = [inputs.VARIABLE + name for name in names if not self._inputs.is_ignored(name)]
        keys += [inputs.ENVIRONMENT + prefix.upper() for prefix in _PREFIX.findall(text)]
        node.inputs.update({key: self._inputs.value(key) for key in keys})
