"""Live items -> the Tests of a record."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

import pytest

from pytest_skim.compat.collection import keywords_of, may_join_other_files, will_be_remade
from pytest_skim.compat.identity import address
from pytest_skim.records.model import REMOVED, Group, Tests
from pytest_skim.session.selecting import plain_names


class Description(NamedTuple):
    """The last two are as in a `Record`."""

    tests: Tests
    interleaves: bool
    is_remade: bool


def describe(
    items: Iterable[pytest.Item],
    present: Container[pytest.Item],
    place: Callable[[str, int], list[Any]],
    with_keywords: bool = True,
) -> Description:
    """`place` makes a `Group.definition`."""
    groups: list[Group] = []
    previous: Any = None
    interleaves = is_remade = False
    for item in items:
        name, node_id = item.name, item.nodeid
        # All that `-k` and `-m` see, bar the name. Asking pytest for each item would cost far more.
        likeness = (
            item.parent,
            getattr(item, "originalname", name),
            address(getattr(item.obj, "__func__", item.obj)) if type(item) is pytest.Function else item,
            [mark.name for mark in item.own_markers],
            item.extra_keyword_matches,
            node_id[: -len(name)] if name and node_id.endswith(name) else item,
            item in present,
        )
        if likeness != previous:
            previous = likeness
            marks = sorted({mark.name for mark in item.iter_markers()})
            keywords = keywords_of(item) if with_keywords else set()
            if "[" in name:
                keywords.discard(name)
            marks += [] if item in present else [REMOVED]
            interleaves = interleaves or may_join_other_files(item)
            is_remade = is_remade or will_be_remade(item, marks)
            definition = place(*definition_of(item))
            prefix, whole_id = (likeness[5], "") if isinstance(likeness[5], str) else ("", node_id)
            groups.append(Group(prefix, plain_names(item), sorted(keywords), marks, [], definition, whole_id))
        groups[-1].names.append(name)
    return Description(Tests.of(groups), interleaves, is_remade)


def definition_of(item: pytest.Item) -> tuple[str, int]:
    """As `item.location`, which is slow, but with lines from 1. Line 0 is unknown."""
    code = (
        getattr(inspect.unwrap(item.function), "__code__", None)
        if isinstance(item, pytest.Function)
        else None
    )
    if code is not None:
        return code.co_filename, code.co_firstlineno
    path, line, _ = item.reportinfo()
    return str(path), 0 if line is None else line + 1
