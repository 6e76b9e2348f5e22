"""Listing + selection -> what `skim list` prints."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_skim.listing.arguments import Words
from pytest_skim.listing.model import Entry, Listing
from pytest_skim.plan.expression import ExpressionError
from pytest_skim.plan.selection import Selection
from pytest_skim.records.edits import Edits
from pytest_skim.records.model import Group
from pytest_skim.records.store import RecordStore

JSON_VERSION = 1
NO_TESTS_COLLECTED = 5


class Unanswerable(Exception):
    """Only pytest can tell."""


class Chosen(NamedTuple):
    entry: Entry
    group: Group


def exit_code_for(has_tests: bool) -> int:
    return 0 if has_tests else NO_TESTS_COLLECTED


def selection_from(words: Words, markers: Sequence[str] | None = None) -> Selection:
    try:
        selection = Selection(*words.settled)
    except ExpressionError:
        raise Unanswerable from None
    if not selection.is_decided_by_names or not (markers is None or selection.marks_named <= set(markers)):
        raise Unanswerable
    return selection


def chosen(listing: Listing, selection: Selection, records: RecordStore) -> Iterator[Chosen]:
    """The selected tests in pytest's order, each group with only the names that are selected."""
    entries = {entry.key: entry for entry in listing.entries}
    divided: dict[str, list[Group]] = {}
    for key, start, stop in listing.order:
        entry = entries[key]
        if (groups := divided.get(key)) is None:
            if (tests := records.tests(entry.tests)) is None:
                raise Unanswerable
            groups = tests.present()
        if stop - start != entry.count:
            divided[key] = groups
            groups = list(_between(groups, start, stop))
        for group in groups:
            if names := selection.selected_names(group):
                yield Chosen(entry, group if names is group.names else group._replace(names=names))


def _between(groups: Sequence[Group], start: int, stop: int) -> Iterator[Group]:
    for group in groups:
        if start < len(group.names) and stop > 0:
            yield group._replace(names=group.names[max(start, 0) : stop])
        start, stop = start - len(group.names), stop - len(group.names)


def ids_of(tests: Sequence[Chosen]) -> list[str]:
    return [test_id for _, group in tests for test_id in group.ids()]


def as_text(listing: Listing, selection: Selection, records: RecordStore) -> bytes:
    entries = {entry.key: entry for entry in listing.entries}
    if selection.is_everything and all(
        stop - start == entries[key].count for key, start, stop in listing.order
    ):
        ready = [records.lines(entries[stretch.key].tests) for stretch in listing.order]
        if None not in ready:
            return b"".join(filter(None, ready))
    return b"".join([group.lines() for _, group in chosen(listing, selection, records)])


def as_json(
    tests: Sequence[Chosen], edits: Edits | None, exit_code: int, errors: Sequence[Sequence[str]] = ()
) -> bytes:
    quoted = json.encoder.encode_basestring_ascii
    rows = []
    for entry, group in tests:
        path, line, content_hash = group.definition
        if edits and line and (content_hash or not path):
            line = edits.line_now(path or entry.name, content_hash or entry.source, line)
        rest = json.dumps({"file": path or entry.name, "line": line or None, "marks": group.marks})[1:]
        rows += [f'\n{{"id": {quoted(test_id)}, {rest}' for test_id in group.ids()]
    failures = [{"id": node_id, "message": message} for node_id, message in errors]
    head = json.dumps({"version": JSON_VERSION, "exit_code": exit_code, "errors": failures})[:-1]
    return f'{head}, "tests": [{",".join(rows)}\n]}}\n'.encode()
