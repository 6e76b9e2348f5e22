"""Restates a listing's conditions as the paths and commands that a memo checks."""

from __future__ import annotations

import glob
import json
import os
import sys
from collections.abc import Iterator

from pytest_skim.listing import memo
from pytest_skim.listing.model import Listing
from pytest_skim.record import inputs
from pytest_skim.record.places import Places

# The memo holds for one command line, folder and environment.
_COVERED = (inputs.OPTION, inputs.WORKING_FOLDER, inputs.ROOT, inputs.VARIABLE, inputs.ENVIRONMENT)
_SECOND_NS = 10**9
# A file changed this recently may change again without its times moving.
_FINE_TICK_NS, _COARSE_TICK_NS = _SECOND_NS // 25, 2 * _SECOND_NS


class _NeedsFullCheck(Exception):
    pass


class Basis:
    """Made before the conditions are checked, so that it cannot miss a change in between."""

    def __init__(self, listing: Listing, places: Places) -> None:
        self._listing = listing
        self._places = places
        names = (
            key.removeprefix(inputs.COMMAND)
            for key, _ in listing.conditions
            if key.startswith(inputs.COMMAND)
        )
        commands = [tuple(json.loads(name)[1:]) for name in names]
        self._is_possible = all(argv in memo.REPEATABLE and hasattr(os, "posix_spawnp") for argv in commands)
        self._commands = [(argv, memo.output_of(argv)) for argv in commands if self._is_possible]

    def remember(
        self, cache: str, words: list[str], answer: tuple[bytes, int], since_ns: int, also: list[str]
    ) -> None:
        """`since_ns` is when the check began."""
        if not self._is_possible or not memo.can_find(cache):
            return
        try:
            paths = {path for key, _ in self._listing.conditions for path in self._paths(key)}
        except _NeedsFullCheck:
            return
        paths.update(also, self._places.installed.records, map(os.path.abspath, sys.path))
        stamps = {path: memo.stamp(path) for path in sorted(paths)}
        times = (time for stamp in stamps.values() for time in stamp[:2])
        if all(since_ns - time > (_FINE_TICK_NS if time % _SECOND_NS else _COARSE_TICK_NS) for time in times):
            memo.write(cache, words, stamps, self._commands, answer)

    def _paths(self, key: str) -> Iterator[str]:
        kind, colon, name = key.partition(":")
        kind, path = kind + colon, self._places.local(name)
        if kind == inputs.LONG_LISTING or (kind == inputs.VARIABLE and name in memo.RESTLESS_VARIABLES):
            raise _NeedsFullCheck
        if kind == inputs.CONFIGURATION:
            yield from (path for _, path in inputs.configuration_paths(path))
        elif kind == inputs.GLOB:
            yield from self._folders_of_glob(name)
        elif kind not in (*_COVERED, inputs.COMMAND):
            yield path
            if kind in (inputs.ENTRY, inputs.PROBE):  # a new entry, or another link
                yield os.path.dirname(path)

    def _folders_of_glob(self, pattern: str) -> Iterator[str]:
        root, parts = self._places.root, pattern.split("/")
        for length in range(1, len(parts) + 1):
            found = glob.glob("/".join(parts[:length]), root_dir=root, recursive=True)
            yield from (os.path.normpath(os.path.join(root, path)) for path in found)
        yield root
