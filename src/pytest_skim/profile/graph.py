"""Who needs which module, and so what removing an import would really save."""

from __future__ import annotations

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
        for edge in [*trace.edges, *packages]:
            self._edges_from[edge.importer].append(edge)
            self._edges_to[edge.module].append(edge)
        self._needs = {
            importer: {edge.module for edge in edges} for importer, edges in self._edges_from.items()
        }
        self._roots = self._needs.keys() - trace.loaded.keys()
        self._needed = self._reach(self._needs)

    def edges_from(self, importers: Iterable[str]) -> list[Edge]:
        return [edge for importer in importers for edge in self._edges_from.get(importer, ())]

    def edges_into(self, package: str) -> list[Edge]:
        """The imports of a module or of its submodules, from outside it."""
        modules = [
            module for module in self._edges_to if module.startswith(package) and is_within(module, package)
        ]
        return [
            edge
            for module in modules
            for edge in self._edges_to[module]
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
        changed = {
            importer: {edge.module for edge in self._edges_from[importer] if edge not in gone}
            for importer in {edge.importer for edge in gone}
        }
        return self._needed - self._reach(self._needs | changed)

    def seconds(self, modules: Iterable[str]) -> float:
        return sum(self._spans[module].seconds_without_imports for module in modules if module in self._spans)

    def _reach(self, needs: dict[str, set[str]]) -> set[str]:
        reached, frontier = set(self._roots), self._roots
        while frontier:
            frontier = set().union(*(needs.get(importer, ()) for importer in frontier)) - reached
            reached |= frontier
        return reached
