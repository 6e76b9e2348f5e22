"""The inputs of a file that was never imported: the modules and lookups that its survey rests on."""

from __future__ import annotations

import sys
from collections.abc import Mapping

from pytest_skim.cache.files import MISSING
from pytest_skim.records import inputs
from pytest_skim.records.graph import Node
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.link import Linker
from pytest_skim.scan.resolve import Module


class SurveyGraph:
    def __init__(self, values: Inputs, linker: Linker, lines_read: Mapping[str, set[int]]) -> None:
        self._inputs = values
        self._places = values.places
        self._linker = linker
        self._lines_read = lines_read
        self._nodes: dict[Module, Node] = {}

    def root(self, surveyed: Module) -> Node:
        """Without the file's own content, so that files with the same imports share it."""
        root = Node()
        pending = [(surveyed, root)]
        for module, node in pending:
            for name, found in module.lookups.items():
                if not module.installed or (isinstance(found, Module) and not found.installed):
                    self._add_lookup(node, module, name)
                if isinstance(found, Module):
                    if found not in self._nodes:
                        self._nodes[found] = self._new_node(found)
                        pending.append((found, self._nodes[found]))
                    node.edges.add(self._nodes[found])
        return root

    def _new_node(self, module: Module) -> Node:
        node, file = Node(), module.location.file
        if file and not module.installed:
            self._linker.add_scanned(node, self._places.owner(file)[1], self._lines_read.get(file, ()))
        return node

    def _add_lookup(self, node: Node, asker: Module, name: str) -> None:
        found, (parent_name, _, last) = asker.lookups[name], name.rpartition(".")
        if name in sys.modules:  # the survey may have looked at its objects
            node.imports.add(name)
        parent = asker.lookups.get(parent_name)
        if not parent_name:
            where = self._inputs.described(found.location) if isinstance(found, Module) else ""
            node.inputs[inputs.TOP + name] = MISSING if found is None else where
        elif isinstance(parent, Module) and not parent.installed:
            for folder in parent.location.folders:
                key = self._inputs.entry_key(folder, last)
                node.inputs[key] = self._inputs.value(key)
