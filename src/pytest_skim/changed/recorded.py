"""Which test files read a file while they were collected, as their records show."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable

from pytest_skim.records import inputs
from pytest_skim.records.store import Evicted
from pytest_skim.session.workspace import Workspace


class Recorded:
    """Names start at the rootdir."""

    def __init__(self, workspace: Workspace, tests: Iterable[str]) -> None:
        self._keys: dict[str, set[str]] = {}
        self.unknown: list[str] = []  # they may read anything
        for name in tests:
            source = workspace.hashes.content(workspace.places.local(name))
            record = next((r for r in workspace.records.records(name) if r.source == source), None)
            try:
                used = list(workspace.validity.behind([(name, record.imported)])) if record else []
            except Evicted:
                used = []
            self._keys[name] = {key for path, one in used for key in (inputs.MODULE + path, *one.inputs)}
            if not used or any(one.unwatchable for _, one in used):
                self.unknown.append(name)

    def readers(self, name: str) -> list[str]:
        folder = posixpath.dirname(name) or "."
        keys = [kind + name for kind in (inputs.FILE, inputs.PROBE, inputs.MODULE)]
        keys += [kind + folder for kind in (inputs.LISTING, inputs.LONG_LISTING)]
        return self._having(keys)

    def has_read(self, name: str) -> bool:
        """Listing its folder, or asking whether it exists, does not show what a file is for."""
        return bool(self._having([inputs.FILE + name]))

    def _having(self, keys: list[str]) -> list[str]:
        return [name for name, own in self._keys.items() if not own.isdisjoint(keys)]
