"""What removing imports would free, against a search of the whole graph."""

import random
from types import SimpleNamespace

from pytest_skim.profile.graph import ImportGraph, is_within
from pytest_skim.profile.trace import Edge, Site

MODULES = ["a", "a.b", "a.b.c", "a_b", "ab", "b", "b.a", "c", "d", "e"]
FILES = ["file one", "file two"]


def needed(edges):
    edges = [*edges, *(Edge(name, name.rpartition(".")[0], None) for name in MODULES if "." in name)]
    reached = set(FILES)
    while more := {edge.module for edge in edges if edge.importer in reached} - reached:
        reached |= more
    return reached


def test_random_graphs():
    choose = random.Random(1)
    for _ in range(500):
        edges = [
            Edge(choose.choice(MODULES + FILES * 2), choose.choice(MODULES), Site("x.py", line))
            for line in range(choose.randint(3, 25))
        ]
        graph = ImportGraph(SimpleNamespace(spans=[], edges=edges, loaded=dict.fromkeys(MODULES, "")))
        removed = choose.sample(edges, 3)

        assert graph.freed_by(removed) == needed(edges) - needed(set(edges) - set(removed))
        assert set(graph.edges_into("a")) == {
            edge for edge in edges if is_within(edge.module, "a") and not is_within(edge.importer, "a")
        }
