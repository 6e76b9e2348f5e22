"""Ranks the project's lines by the time behind them."""

from __future__ import annotations

import linecache
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pytest_skim.profile.graph import ImportGraph
from pytest_skim.profile.model import Blame, Cost
from pytest_skim.profile.trace import Edge, Site, Span, Trace, short_path

_MOST_ENTRIES = 50


@dataclass
class _Step:
    """A line, plugin or hook, with all the time spent beneath it."""

    kind: str
    site: Site | None
    name: str = ""
    seconds: float = 0
    modules: dict[str, float] = field(default_factory=dict)  # with their seconds
    children: list[_Step] = field(default_factory=list)

    @property
    def where(self) -> str:
        return str(self.site or self.kind)

    @property
    def code(self) -> str:
        if self.kind == "parameters":
            return f"the parameters of {self.name}"
        return (self.site.source if self.site else short_path(self.name)) or ", ".join(self.modules)


def blame(trace: Trace, graph: ImportGraph) -> list[Blame]:
    """A line that is in another entry's chain gets no entry of its own: it is the same cause."""
    found = list(_entries(trace, _merged(_steps(trace.root)), within=None, chained=[]))
    found.sort(key=lambda entry: -entry[0].seconds)
    edges_at: dict[Site | None, list[Edge]] = defaultdict(list)
    for edge in trace.edges:
        edges_at[edge.site].append(edge)
    entries = []
    for step, chain, within in found[:_MOST_ENTRIES]:
        is_import = step.kind == "import"
        entry = Blame(
            kind="parameters"
            if step.kind == "code" and step.site and _makes_parameters(step.site)
            else step.kind,
            where=step.where,
            code=step.code,
            seconds=step.seconds,
            chain=[Cost(link.where, link.code, link.seconds) for link in chain],
            within=within.where if within else "",
            also_imported_by=_other_importers(trace, graph, step) if is_import else [],
            saves=graph.seconds(graph.freed_by(edges_at[step.site])) if is_import else None,
        )
        entries.append(entry)
    return entries


def _steps(span: Span) -> Iterator[_Step]:
    for outer, inner, seconds in span.lines:
        below = [_Step("code", inner, seconds=seconds)] if inner != outer else []
        yield _Step("code", outer, seconds=seconds, children=below)
    for child in span.children:
        below = list(_steps(child))
        if child.kind in ("import", "failed import") and child.site:
            yield _Step("import", child.site, "", child.seconds, {child.name: child.seconds}, below)
        elif child.kind == "parameters" and child.site:
            yield _Step("parameters", child.site, child.name, child.seconds, children=below)
        elif child.kind in ("plugin", "hook") and not any(step.kind == "plugin" for step in below):
            yield _Step(child.kind, None, child.name, child.seconds, children=below)
        else:
            yield from below


def _merged(steps: Iterable[_Step]) -> list[_Step]:
    """One step for each line, of the kind that costs most there. The costliest comes first."""
    merged: dict[object, _Step] = {}
    for step in sorted(steps, key=lambda step: -step.seconds):
        one = merged.setdefault(step.site or step.name, _Step(step.kind, step.site, step.name))
        one.seconds += step.seconds
        one.modules |= step.modules
        one.children += step.children
    for one in merged.values():
        one.children = _merged(one.children)
    return sorted(merged.values(), key=lambda step: -step.seconds)


def _entries(
    trace: Trace, steps: list[_Step], within: _Step | None, chained: list[_Step]
) -> Iterator[tuple[_Step, list[_Step], _Step | None]]:
    for step in steps:
        if step.seconds < trace.noticeable:
            return
        # A plugin or hook is to blame as a whole only when its code is not the project's.
        is_foreign_plugin = step.site is None and not (
            step.children and trace.in_project(step.children[0].site)
        )
        if (trace.in_project(step.site) or is_foreign_plugin) and not any(step is link for link in chained):
            chain = _chain(step)
            yield step, chain, within
            yield from _entries(trace, step.children, step, chain)
        else:
            yield from _entries(trace, step.children, within, chained)


def _chain(step: _Step) -> list[_Step]:
    """The way down, for as long as one step holds most of the time."""
    chain = [step]
    while chain[-1].children and chain[-1].children[0].seconds > step.seconds / 2:
        chain.append(chain[-1].children[0])
    return [link for link in chain[1:] if link.site != step.site]


def _other_importers(trace: Trace, graph: ImportGraph, step: _Step) -> list[str]:
    """The project's other lines that import the same, and then the libraries that do."""
    # `from shop import slow` loads `shop` too, whose other importers have no bearing on the cost.
    costly = [module for module, seconds in step.modules.items() if seconds >= max(step.modules.values()) / 4]
    edges = [edge for module in costly for edge in graph.edges_into(module)]
    sites = {edge.site for edge in edges if edge.site and edge.site != step.site}
    libraries = {library for module in costly for library in graph.libraries_importing(module)}
    return [*map(str, sorted(filter(trace.in_project, sites))), *sorted(libraries)]


def _makes_parameters(site: Site) -> bool:
    """Whether the line is part of a `parametrize(...)` or `params=`. Indentation tells, without a parse."""
    depth = math.inf
    for line in reversed(linecache.getlines(site.path)[: site.line]):
        code = line.lstrip()
        if code and len(line) - len(code) < depth:
            depth = len(line) - len(code)
            if re.search(r"\bparametrize\(|\bparams=", code):
                return True
            if depth == 0:
                break
    return False
