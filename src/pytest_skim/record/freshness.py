"""The stored form of the graph, and the check that its inputs still have their values.

Import cycles are merged into one node, and a node is stored under the hash of its content. So
records from different runs share the nodes that they have in common, and each is checked once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pytest_skim.record.graph import Node
from pytest_skim.record.inputs import Inputs, describe
from pytest_skim.store.database import Store, to_json
from pytest_skim.store.hashes import digest


class Staleness(NamedTuple):
    why: str
    permanent: bool = False  # recording again will not help


class GraphWriter:
    def __init__(self, store: Store, link: Callable[[Node], None]) -> None:
        self._store = store
        self._link = link
        self._ids: dict[Node, str] = {}

    def save(self, root: Node) -> str:
        """Store all that the node reaches, and return its id. Tarjan's algorithm, without recursion."""
        order: dict[Node, int] = {}
        lowest: dict[Node, int] = {}
        open_nodes: list[Node] = []
        path: list[tuple[Node, Iterator[Node], int]] = []

        def enter(node: Node) -> None:
            self._link(node)
            order[node] = lowest[node] = len(order)
            path.append((node, iter(node.edges), len(open_nodes)))
            open_nodes.append(node)

        if root not in self._ids:
            enter(root)
        while path:
            node, edges, first_open = path[-1]
            for edge in edges:
                if edge in self._ids:
                    continue
                if edge not in order:
                    enter(edge)
                    break
                lowest[node] = min(lowest[node], order[edge])
            else:
                path.pop()
                if lowest[node] == order[node]:
                    self._save_cycle(open_nodes[first_open:])
                    del open_nodes[first_open:]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
        return self._ids[root]

    def _save_cycle(self, members: list[Node]) -> None:
        values = {key: value for node in members for key, value in node.inputs.items()}
        children = {self._ids[edge] for node in members for edge in node.edges if edge in self._ids}
        taint = max(node.taint for node in members)
        encoded = to_json([taint, dict(sorted(values.items())), sorted(children)])
        node_id = digest(encoded)[:20]
        self._store.put("node:" + node_id, encoded)
        self._ids.update(dict.fromkeys(members, node_id))


class Freshness:
    def __init__(self, store: Store, values: Inputs) -> None:
        self._store = store
        self._inputs = values
        self._checked: dict[str, Staleness | None] = {}

    def forget(self) -> None:
        """Call when an import may resolve differently than before."""
        self._checked.clear()

    def check(self, roots: Iterable[str]) -> Staleness | None:
        path: list[tuple[str, Iterator[str]]] = [("", iter(roots))]
        while path:
            child = next(path[-1][1], None)
            if child is None:
                self._checked[path.pop()[0]] = None
                continue
            if child in self._checked:
                staleness = self._checked[child]
            else:
                staleness, children = self._check_own_inputs(child)
                path.append((child, iter(children)))
            if staleness is not None:
                self._checked.update({node_id: staleness for node_id, _ in path})
                return staleness
        return None

    def _check_own_inputs(self, node_id: str) -> tuple[Staleness | None, list[str]]:
        stored = self._store.get_json("node:" + node_id)
        if stored is None:
            return Staleness("part of its record has left the cache"), []
        taint, values, children = stored
        if taint:
            return Staleness(taint, permanent=True), []
        for key, value in values.items():
            if self._inputs.value(key) != value:
                return Staleness(describe(key)), []
        return None, children
