"""Who needs which module, and so what removing an import would really save."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable

from pytest_skim.profile.trace import Edge, Trace


def is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


class ImportGraph:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._spans = {span.name: span for span in trace.spans if span.kind == "import"}
        self._edges_from: dict[str, list[Edge]] = defaultdict(list)
        self._edges_to: dict[str, list[Edge]] = defaultdict(list)
        packages = [Edge(module, module.rpartition(".")[0], None) for module in trace.loaded if "." in module]
        for edge in [*trace.edges, *(edge for edge in packages if edge.module in trace.loaded)]:
            self._edges_from[edge.importer].append(edge)
            self._edges_to[edge.module].append(edge)
        self._modules = sorted(self._edges_to)
        # One way to each module from a test file, conftest or plugin. Only cutting it can free the module.
        self._way_in: dict[str, Edge] = {}
        self._spread(self.edges_from(self._edges_from.keys() - trace.loaded.keys()))

    def edges_from(self, importers: Iterable[str]) -> list[Edge]:
        return [edge for importer in importers for edge in self._edges_from.get(importer, ())]

    def edges_into(self, package: str) -> list[Edge]:
        """The imports of a module or of its submodules, from outside it."""
        first, last = (bisect.bisect_left(self._modules, package + end) for end in "./")
        modules = [package, *self._modules[first:last]]
        return [
            edge
            for module in modules
            for edge in self._edges_to.get(module, ())
            if not is_within(edge.importer, package)
        ]

    def libraries_importing(self, package: str) -> list[str]:
        """The installed packages that need it, other than those that it brought in itself."""
        span = self._spans.get(package)
        own = {below.name for below in span.walk()} if span else set()
        importers = {
            edge.importer for edge in self.edges_into(package) if not self._trace.in_project(edge.site)
        }
        libraries = {name.partition(".")[0] for name in importers - own if name in self._trace.loaded}
        return sorted(libraries - {package.partition(".")[0]})

    def freed_by(self, removed: Collection[Edge]) -> set[str]:
        """The modules that nothing would import without these edges."""
        gone = set(removed)
        cut_off = {edge.module for edge in gone if self._way_in.get(edge.module) == edge}
        frontier = cut_off
        while frontier:
            frontier = {
                edge.module for edge in self.edges_from(frontier) if self._way_in[edge.module] == edge
            }
            cut_off |= frontier
        other_ways = [
            edge
            for module in cut_off
            for edge in self._edges_to[module]
            if edge.importer not in cut_off and self._is_needed(edge.importer)
        ]
        while other_ways:
            regained = {edge.module for edge in other_ways if edge.module in cut_off and edge not in gone}
            cut_off -= regained
            other_ways = self.edges_from(regained)
        return cut_off

    def seconds(self, modules: Iterable[str]) -> float:
        return sum(self._spans[module].seconds_without_imports for module in modules if module in self._spans)

    def _is_needed(self, importer: str) -> bool:
        return importer in self._way_in or importer not in self._trace.loaded

    def _spread(self, edges: list[Edge]) -> None:
        while edges:
            reached = {edge.module: edge for edge in edges if edge.module not in self._way_in}
            self._way_in |= reached
            edges = self.edges_from(reached)
