"""Which test files read a file while they were collected, as their records show."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable

from pytest_skim.records import inputs
from pytest_skim.session.workspace import Workspace


class Recorded:
    """Names start at the rootdir."""

    def __init__(self, workspace: Workspace, tests: Iterable[str]) -> None:
        self._freshness = workspace.freshness
        self._roots: dict[str, list[str]] = {}
        self.unknown: list[str] = []  # they may read anything
        for name in tests:
            source = workspace.hashes.content(workspace.places.local(name))
            records = [record for record in workspace.records.records(name) if record.source == source]
            if records:
                self._roots[name] = records[0].inputs
            else:
                self.unknown.append(name)
        self.unknown += self._freshness.leading_to(self._roots, lambda taint, _: bool(taint))

    def readers(self, name: str) -> list[str]:
        folder = posixpath.dirname(name) or "."
        keys = [kind + name for kind in (inputs.FILE, inputs.PROBE, inputs.MODULE)]
        keys += [kind + folder for kind in (inputs.LISTING, inputs.LONG_LISTING)]
        return self._having(keys)

    def has_read(self, name: str) -> bool:
        """Listing its folder, or asking whether it exists, does not show what a file is for."""
        return bool(self._having([inputs.FILE + name]))

    def _having(self, keys: list[str]) -> list[str]:
        return self._freshness.leading_to(self._roots, lambda _, values: any(key in values for key in keys))
