"""Restates a listing's conditions as the paths and commands that a memo checks."""

from __future__ import annotations

import glob
import json
import os
import sys
from collections.abc import Iterator, Sequence

from pytest_skim.listing import memo
from pytest_skim.listing.model import Listing
from pytest_skim.records import inputs
from pytest_skim.records.commands import Commands
from pytest_skim.records.places import Places

# The memo holds for one command line, folder and environment.
_COVERED = (inputs.OPTION, inputs.WORKING_FOLDER, inputs.ROOT, inputs.VARIABLE)
_SECOND_NS = 10**9
# A file changed this recently may change again without its times moving.
_FINE_TICK_NS, _COARSE_TICK_NS = _SECOND_NS // 25, 2 * _SECOND_NS


class _NeedsFullCheck(Exception):
    pass


def _argv(name: str) -> tuple[str, ...]:
    return tuple(json.loads(name)[1:])


class NotedCommands(Commands):
    """Checks a command once for all listings, and only when a check gets that far."""

    def __init__(self, allowed: Sequence[str], places: Places) -> None:
        super().__init__(allowed, places, os.environ)
        self._outputs: dict[str, str] = {}
        self.for_memo: dict[str, bytes] = {}

    def output(self, name: str) -> str:
        if name not in self._outputs:
            # The memo has its own form. It goes first, so that it cannot miss a change in between.
            if _argv(name) in memo.REPEATABLE and hasattr(os, "posix_spawnp"):
                self.for_memo[name] = memo.output_of(_argv(name))
            self._outputs[name] = super().output(name)
        return self._outputs[name]


class Basis:
    """What a listing rests on, once its conditions have been found to hold."""

    def __init__(self, listing: Listing, places: Places, commands: NotedCommands) -> None:
        self._listing = listing
        self._places = places
        self._noted = commands.for_memo

    def remember(
        self, cache: str, words: list[str], answer: tuple[bytes, int], since_ns: int, also: list[str]
    ) -> None:
        """`since_ns` is when the check began."""
        keys = [key for key, _ in self._listing.conditions]
        keys += [inputs.MODULE + path for path in self._listing.modules]
        commands = [key.removeprefix(inputs.COMMAND) for key in keys if key.startswith(inputs.COMMAND)]
        if not self._noted.keys() >= set(commands) or not memo.can_find(cache):
            return
        try:
            paths = {path for key in keys for path in self._paths(key)}
        except _NeedsFullCheck:
            return
        paths.update(also, self._places.installed.records, map(os.path.abspath, sys.path))
        stamps = {path: memo.stamp(path) for path in sorted(paths)}
        times = (time for stamp in stamps.values() for time in stamp[:2])
        if all(since_ns - time > (_FINE_TICK_NS if time % _SECOND_NS else _COARSE_TICK_NS) for time in times):
            memo.write(cache, words, stamps, [(_argv(name), self._noted[name]) for name in commands], answer)

    def _paths(self, key: str) -> Iterator[str]:
        kind, colon, name = key.partition(":")
        kind, path = kind + colon, self._places.local(name)
        if kind in (inputs.LONG_LISTING, inputs.MACHINE, inputs.SYSTEM_FILE, inputs.ENVIRONMENT) or (
            kind == inputs.VARIABLE and name in memo.RESTLESS_VARIABLES
        ):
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
