"""The stored form of the graph, and the check that its inputs still have their values.

Import cycles are merged into one node, and a node is stored under the hash of its content. So
records from different runs share the nodes that they have in common, and each is checked once.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_skim.cache.database import Store, to_json
from pytest_skim.cache.hashes import digest
from pytest_skim.records.edits import Edits, Impact, hash_in
from pytest_skim.records.graph import Node
from pytest_skim.records.inputs import MODULE, Inputs, describe


class Staleness(NamedTuple):
    """What has changed among a record's inputs. Some changes leave some records valid."""

    why: str
    permanent: bool = False  # recording again will not help
    impact: Impact = Impact.UNKNOWN
    modules: frozenset[str] = frozenset()  # those with an impact
    words: frozenset[str] = frozenset()
    rebound: frozenset[str] = frozenset()
    reads_docstrings: bool = False

    @property
    def is_harmless(self) -> bool:
        return self.impact <= (Impact.NONE if self.reads_docstrings else Impact.DOCSTRINGS)


_READS_DOCSTRINGS = Staleness("", impact=Impact.NONE, reads_docstrings=True)


def merged(first: Staleness | None, second: Staleness | None) -> Staleness | None:
    if first is None or second is None or first == second:
        return first or second
    return max(first, second, key=lambda staleness: staleness.impact)._replace(
        modules=first.modules | second.modules,
        words=first.words | second.words,
        rebound=first.rebound | second.rebound,
        reads_docstrings=first.reads_docstrings or second.reads_docstrings,
    )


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
        reads_docstrings = any(node.reads_docstrings for node in members)
        encoded = to_json([taint, reads_docstrings, dict(sorted(values.items())), sorted(children)])
        node_id = digest(encoded)[:20]
        self._store.put("node:" + node_id, encoded)
        self._ids.update(dict.fromkeys(members, node_id))


class Freshness:
    def __init__(self, store: Store, values: Inputs) -> None:
        self.edits = Edits(store, values)
        self._store = store
        self.inputs = values
        self._nodes: dict[str, Any] = {}
        self._checked: dict[str, Staleness | None] = {}
        self._answers: dict[tuple[str, ...], Staleness | None] = {}

    def forget(self) -> None:
        """Call when an import may resolve differently than before."""
        self._checked.clear()
        self._answers.clear()

    def check(self, roots: Iterable[str]) -> Staleness | None:
        """None unless something has changed that may matter."""
        key = tuple(roots)
        if key not in self._answers:
            self._answers[key] = self._check(key)
        return self._answers[key]

    def _check(self, roots: Iterable[str]) -> Staleness | None:
        path: list[tuple[str, Iterator[str]]] = [("", iter(roots))]
        self._checked[""] = None
        while path:
            node_id, children = path[-1]
            found = self._checked[node_id]
            for child in children if found is None or found.impact < Impact.UNKNOWN else ():
                if child not in self._checked:
                    self._checked[child], grandchildren = self._check_own_inputs(child)
                    path.append((child, iter(grandchildren)))
                    break
                if self._checked[child] is not found:
                    found = self._checked[node_id] = merged(found, self._checked[child])
            else:
                path.pop()
                if path:
                    self._checked[path[-1][0]] = merged(self._checked[path[-1][0]], found)
        return None if found is None or found.is_harmless else found

    def prefetch(self, node_ids: Iterable[str]) -> None:
        """One query is quicker than one for each."""
        wanted = {"node:" + node_id: node_id for node_id in node_ids if node_id not in self._nodes}
        if not wanted:
            return
        found = self._store.get_many(list(wanted))
        self._nodes.update(
            zip(map(wanted.__getitem__, found), json.loads(b"[%s]" % b",".join(found.values())), strict=True)
        )

    def _node(self, node_id: str) -> Any:
        if self._nodes.get(node_id) is None:
            self._nodes[node_id] = self._store.get_json("node:" + node_id)
        return self._nodes[node_id]

    def _check_own_inputs(self, node_id: str) -> tuple[Staleness | None, list[str]]:
        stored = self._node(node_id)
        if stored is None:
            return Staleness("part of its record has left the cache"), []
        taint, reads_docstrings, values, children = stored
        if taint:
            return Staleness(taint, permanent=True), []
        return self.check_values(values.items(), reads_docstrings), children

    def check_values(self, values: Iterable[Sequence[str]], reads_docstrings: bool) -> Staleness | None:
        found = _READS_DOCSTRINGS if reads_docstrings else None
        for key, value in values:
            now = self.inputs.value(key)
            if not key.startswith(MODULE):
                if now != value:
                    return Staleness(describe(key))
            elif now != hash_in(value):
                name = key.removeprefix(MODULE)
                impact, words, rebound = self.edits.since(name, value)
                if impact is Impact.UNKNOWN:
                    return Staleness(describe(key))
                if impact:
                    found = merged(
                        found, Staleness(describe(key), False, impact, frozenset([name]), words, rebound)
                    )
        return found

    def leading_to(
        self, roots: Mapping[str, list[str]], is_sought: Callable[[str, Mapping[str, str]], bool]
    ) -> list[str]:
        """The keys whose roots lead to a node that is sought, by its taint and its inputs."""
        parents: dict[str, list[str]] = {node_id: [] for ids in roots.values() for node_id in ids}
        pending, found = list(parents), []
        while pending:
            node_id = pending.pop()
            taint, _, values, children = self._node(node_id) or ("it has left the cache", False, {}, [])
            found += [node_id] * is_sought(taint, values)
            for child in children:
                pending += [child] * (child not in parents)
                parents.setdefault(child, []).append(node_id)
        leading = set(found)
        while found:
            found += (new := set(parents[found.pop()]) - leading)
            leading |= new
        return [key for key, ids in roots.items() if not leading.isdisjoint(ids)]

    def flattened(self, roots: Iterable[str]) -> tuple[set[tuple[str, str]], bool] | None:
        """Every input that the roots lead to, and whether docstrings are read. None if one is unwatchable."""
        pending, values, reads_docstrings = list(set(roots)), set(), False
        seen = set(pending)
        while pending:
            stored = self._node(pending.pop())
            if stored is None or stored[0]:
                return None
            reads_docstrings |= stored[1]
            values.update(stored[2].items())
            pending += (new := set(stored[3]) - seen)
            seen |= new
        return values, reads_docstrings
