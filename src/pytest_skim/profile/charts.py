"""The data behind the timeline, the growth curve and the import tree."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_skim.profile.model import ImportNode, Stretch
from pytest_skim.profile.trace import Span, Trace

_RESOLUTION = 2000  # finer parts of the whole time are not told apart


def timeline(trace: Trace) -> list[Stretch]:
    """Brief neighbours are joined, or ten thousand quick files would each need a mark."""
    stretches = [
        Stretch("interpreter", "", 0, trace.root.start),
        *_stretches(trace.root, phase=""),
        *(Stretch("gc", "", start, end) for start, end in trace.gc_pauses),
        Stretch("exit", "", max(span.end for span in trace.root.children), trace.seconds),
    ]
    lanes: dict[str, list[Stretch]] = {}
    for stretch in stretches:
        lane = lanes.setdefault(stretch.phase, [])
        if lane and stretch.end - lane[-1].end < trace.seconds / _RESOLUTION:
            lane[-1].name = f"{lane[-1].name.removesuffix(' ...')} ..."
            lane[-1].end = max(stretch.end, lane[-1].end)
        else:
            lane.append(stretch)
    return [stretch for lane in lanes.values() for stretch in lane]


def _stretches(span: Span, phase: str) -> Iterator[Stretch]:
    """One wherever the phase changes. Collection as a whole would only hide its parts."""
    for child in span.children:
        is_shown = child.phase != phase and child.kind != "collection"
        if is_shown:
            yield Stretch(child.phase, child.label, child.start, child.end)
        yield from _stretches(child, child.phase if is_shown else phase)


def growth(trace: Trace) -> list[tuple[float, int, int]]:
    return list({int(point[0] / trace.seconds * _RESOLUTION): point for point in trace.growth}.values())


def import_tree(trace: Trace) -> ImportNode:
    return _group("all imports", "", _import_nodes(trace.root))


def _import_nodes(span: Span) -> list[ImportNode]:
    nodes = []
    for child in span.children:
        below = _import_nodes(child)
        if child.kind == "import":
            nodes.append(ImportNode(child.name, str(child.site or ""), child.phase, child.seconds, below))
        elif child.kind in ("file", "conftest", "plugin", "hook") and below:
            nodes.append(_group(child.label, child.phase, below))
        else:
            nodes += below
    return sorted(nodes, key=lambda node: -node.seconds)


def _group(name: str, phase: str, nodes: list[ImportNode]) -> ImportNode:
    return ImportNode(name, "", phase, sum(node.seconds for node in nodes), nodes)
