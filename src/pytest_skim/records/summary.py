"""A folder's records in brief: enough to skip most of its files without decoding a record of each."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_skim.records.model import Holder, Import, Outcome, Record


class FolderSummary(NamedTuple):
    """Of the newest record of each file. Files whose records differ only in their row share an outline."""

    stored_at: float
    vocabulary: str  # of all these files
    outlines: Sequence[Sequence[Any]]
    rows: Mapping[str, Sequence[Any]]  # by name: the outline's number, source, trace, horizon and effects

    @classmethod
    def of(cls, newest: Mapping[str, Record]) -> FolderSummary:
        usual = {name: record for name, record in newest.items() if "::" not in name and _is_usual(record)}
        outlines: dict[str, tuple[int, Record]] = {}
        rows = {}
        for name, record in usual.items():
            outline, own = _outline(record), record.imported
            number, _ = outlines.setdefault(json.dumps(outline), (len(outlines), outline))
            rows[name] = number, own.source, own.trace, own.horizon, own.effects
        words = {word for record in usual.values() for word in record.vocabulary.split()}
        stored_at = max((record.stored_at for record in usual.values()), default=0)
        return cls(stored_at, " ".join(sorted(words)), [outline for _, outline in outlines.values()], rows)

    def outline(self, number: int) -> Record:
        return Record.decode(self.outlines[number])._replace(vocabulary=self.vocabulary)


def _is_usual(record: Record) -> bool:
    """It neither uses nor has an effect that another file could notice without asking for it."""
    if record.outcome != Outcome.PASSED or record.imported.unwatchable or record.reads:
        return False
    return not any(Holder.parse(key).reaches_tests for key in record.imported.effects)


def _outline(record: Record) -> Record:
    own = record.imported
    shared = Import(
        versions=own.versions,
        inputs=own.inputs,
        imports=own.imports,
        submodules=own.submodules,
        inherits=own.inherits,
        borrowed=own.borrowed,
    )
    return Record(
        imported=shared,
        import_state=record.import_state,
        hooks=record.hooks,
        outcome=record.outcome,
        tests="",
        claims=record.claims,
        stored_at=0,
        collected=record.collected,
        deselected=record.deselected,
        is_surveyed=record.is_surveyed,
    )
