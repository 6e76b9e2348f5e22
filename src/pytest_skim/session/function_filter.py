"""Within an imported file, the functions and classes that need not be made into tests."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

import pytest

from pytest_skim.compat.collection import parameter_scopes
from pytest_skim.plan.selection import Selection
from pytest_skim.records.model import Group, Tests


def is_divisible(items: Sequence[pytest.Item]) -> bool:
    """Whether each function gives the same tests, in the same order, without the others."""
    for _, run in itertools.groupby(items, lambda item: (item.parent, getattr(item, "originalname", None))):
        first = next(run)
        if not isinstance(first, pytest.Function) or parameter_scopes(first) - {"function"}:
            return False
        if any(hasattr(home, "pytest_generate_tests") for home in (first.module, first.cls)):
            return False
        for mark in first.iter_markers("parametrize"):
            # One function's values may decide what is left for the next.
            if any(isinstance(value, Iterator) for value in (*mark.args, *mark.kwargs.values())):
                return False
    return True


def _node_ids(group: Group) -> Iterator[str]:
    """Of its function, and of the classes around that."""
    node_id = group.id_prefix + group.plain_names[-1]
    for _ in group.plain_names[1:]:
        yield node_id
        node_id = node_id.rpartition("::")[0]


class FunctionFilter:
    def __init__(self, recorded: Tests, selection: Selection) -> None:
        self._groups = recorded.groups()
        self._unselected = {node_id for group in self._groups for node_id in _node_ids(group)}
        for group in self._groups:
            if selection.selected_names(group):
                self._unselected.difference_update(_node_ids(group))
            if group.whole_id:
                self._unselected.clear()
        self._spared: set[str] = set()

    def spares(self, collector: pytest.Collector, name: str) -> bool:
        node_id = f"{collector.nodeid}::{name}"
        if node_id in self._unselected:
            self._spared.add(node_id)
        return node_id in self._spared

    @functools.cached_property
    def count(self) -> int:
        """Of the tests that were not made. Ask once the file is collected."""
        return sum(
            len(group.names) for group in self._groups if not self._spared.isdisjoint(_node_ids(group))
        )

    def expected(self) -> Tests:
        return Tests.of([group for group in self._groups if self._spared.isdisjoint(_node_ids(group))])
