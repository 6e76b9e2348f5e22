"""A listing: the order of a whole collection, and the conditions under which it holds."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_skim.cache.database import Store, to_json
from pytest_skim.cache.hashes import digest_text
from pytest_skim.listing.arguments import Arguments, Words
from pytest_skim.records.inputs import CONFIG_FILES
from pytest_skim.records.installed import Installed, interpreter_identity
from pytest_skim.records.places import Places

_READ_BY_PYTEST = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")


class Entry(NamedTuple):
    """One file's tests."""

    key: str
    name: str  # its portable path
    source: str  # its content hash
    tests: str  # the key of its Tests
    count: int  # type: ignore[assignment]
    recorded_at: float = 0
    interleaves: bool = False


class Stretch(NamedTuple):
    """Consecutive tests of one entry."""

    key: str
    start: int
    stop: int


class Listing(NamedTuple):
    root: str  # from the working folder
    entries: Sequence[Entry]
    order: Sequence[Stretch]
    # What is still to select. In a general listing that is addopts' part, which the command line overrides.
    selection: Words
    is_general: bool
    markers: Sequence[str] | None  # where -m may name only these
    has_own_exit_code: bool  # a hook may change the exit code
    # It answers for a path within it if all these folders lie above that path. None: for no other path.
    anchors: Sequence[str] | None = None
    named_folders: Sequence[str] = ()
    conditions: Sequence[Sequence[str]] = ()  # inputs and their values
    modules: Mapping[str, Sequence[str]] = {}  # each one's content hash, and then its functions that ran
    ignored_inputs: Sequence[str] = ()


class ListingStore:
    """Where the listings for one way of starting pytest are kept."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self.name = name

    @staticmethod
    def name_for(
        arguments: Arguments, installed: Installed, search_path: Sequence[str], environment: Mapping[str, str]
    ) -> str:
        places = Places(os.getcwd(), installed)
        launchers = os.path.dirname(sys.executable)
        folders = (os.path.abspath(entry) for entry in search_path)
        return digest_text(
            interpreter_identity(environment),
            installed.identity,
            [places.portable(folder) for folder in folders if folder != launchers],
            [environment.get(name) for name in _READ_BY_PYTEST],
            list(arguments.others),
            _depth_in_project(),
        )

    def general(self, paths: Sequence[str]) -> str:
        return f"listing:{self.name}:{digest_text(*paths)}"

    def pinned(self, arguments: Arguments) -> str:
        return f"listing:{self.name}:only:{digest_text(*arguments.given)}"

    def has(self, key: str) -> bool:
        return self._store.has(key)

    def listings(self, key: str) -> Iterator[Listing]:
        """The newest, and the one before it, which may be another branch's."""
        for slot in (key, key + ":before"):
            if (fields := self._store.get_json(slot)) is not None:
                listing = Listing(*fields)
                yield listing._replace(
                    entries=[Entry(*entry) for entry in listing.entries],
                    selection=Words(*listing.selection),
                    order=[Stretch(*stretch) for stretch in listing.order],
                )

    def put(self, key: str, listing: Listing) -> None:
        old, new = self._store.get(key), to_json(listing)
        if old != new:
            self._store.put(key, new)
            if old is not None:
                self._store.put(key + ":before", old)


def _depth_in_project() -> str:
    """Tells apart the folders of one checkout, which may share a cache."""
    here = folder = os.getcwd()
    below = ""
    while True:
        if any(os.path.exists(os.path.join(folder, name)) for name in CONFIG_FILES):
            below = here[len(folder) :]
        if os.path.exists(os.path.join(folder, ".git")):
            return here[len(folder) :]
        folder, name = os.path.split(folder)
        if not name:
            return below
