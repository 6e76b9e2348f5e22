"""Live items -> the Tests of a record."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

import pytest

from pytest_skim.collect.selecting import plain_names
from pytest_skim.compat.collection import keywords_of
from pytest_skim.record.model import Group, Tests

# No -m expression can name this. It tells the self-check which tests a hook has taken out.
_REMOVED = " removed"


def describe(items: Iterable[pytest.Item], present: Container[pytest.Item]) -> Tests:
    groups: list[Group] = []
    previous: Any = None
    for item in items:
        name, node_id = item.name, item.nodeid
        # All that `-k` and `-m` see, bar the name. Asking pytest for each item would cost far more.
        likeness = (
            item.parent,
            getattr(item, "originalname", name),
            id(getattr(item.obj, "__func__", item.obj)) if type(item) is pytest.Function else item,
            [mark.name for mark in item.own_markers],
            item.extra_keyword_matches,
            node_id[: -len(name)] if node_id.endswith(name) else "",
            item in present,
        )
        if likeness != previous:
            previous = likeness
            marks = sorted({mark.name for mark in item.iter_markers()})
            keywords = keywords_of(item)
            if "[" in name:
                keywords.discard(name)
            marks += [] if item in present else [_REMOVED]
            groups.append(Group(likeness[5], plain_names(item), sorted(keywords), marks, []))
        groups[-1].names.append(name)
    return Tests.of(groups)
