"""Answers from a stored listing. It imports neither pytest nor the project."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_skim.cache.database import Store
from pytest_skim.cache.files import FileHashes
from pytest_skim.listing import answer
from pytest_skim.listing.arguments import Arguments, Words, for_pytest
from pytest_skim.listing.cache_folders import Home, homes
from pytest_skim.listing.memoizing import Basis, NotedCommands
from pytest_skim.listing.model import Listing, ListingStore
from pytest_skim.records import inputs
from pytest_skim.records.edits import Edits
from pytest_skim.records.installed import Installed
from pytest_skim.records.locate import Locator
from pytest_skim.records.places import Places
from pytest_skim.records.store import RecordStore


class Recalled(NamedTuple):
    output: bytes | None  # None if pytest has to run
    exit_code: int
    listings: str
    has_pinned: bool = False  # these arguments have needed pytest's own selection before
    remember: Callable[[list[str]], None] = lambda question: None  # to call once the output is written


def recall(arguments: Arguments, as_json: bool) -> Recalled:
    result = None
    for home in homes(arguments.given) if "--cache-clear" not in arguments.given else ():
        store = Store(Path(home.cache))
        try:
            result = _Recall(store, home, arguments).attempt(as_json)
        except Exception:  # an entry of the wrong shape. pytest will give the answer, and the warning
            continue
        finally:
            store.close()
        if result.output is not None or result.has_pinned:
            break
    if result is None:
        installed = Installed(FileHashes(Store(Path(os.devnull))))
        return Recalled(None, 0, ListingStore.name_for(arguments, installed, sys.path, os.environ))
    return result


class _Recall:
    def __init__(self, store: Store, home: Home, arguments: Arguments) -> None:
        self._started_ns = time.time_ns()
        self._store = store
        self._home = home
        self._arguments = arguments
        self._hashes = FileHashes(store)
        self._installed = Installed(self._hashes)
        self._commands: dict[str, NotedCommands] = {}  # by root
        self._listings = ListingStore(
            store, ListingStore.name_for(arguments, self._installed, sys.path, os.environ)
        )

    def attempt(self, as_json: bool) -> Recalled:
        for listing in self._candidates():
            values = self._inputs(listing)
            edits = Edits(self._store, values)
            if _holds(listing, values, edits):
                with contextlib.suppress(answer.Unanswerable):
                    result = self._answer(listing, edits, as_json)
                    basis = Basis(listing, values.places, self._commands[listing.root])
                    remember = functools.partial(self._remember, basis, result)
                    return Recalled(*result, self._listings.name, remember=remember)
        return Recalled(
            None, 0, self._listings.name, self._listings.has(self._listings.pinned(self._arguments))
        )

    def _answer(self, listing: Listing, edits: Edits, as_json: bool) -> tuple[bytes, int]:
        words = listing.selection.then(self._arguments.selection if listing.is_general else Words())
        selection, records = answer.selection_from(words, listing.markers), RecordStore(self._store, "")
        if as_json:
            tests = list(answer.chosen(listing, selection, records))
            exit_code = answer.exit_code_for(bool(tests))
            output = answer.as_json(tests, edits, exit_code)
        else:
            output = answer.as_text(listing, selection, records)
            exit_code = answer.exit_code_for(bool(output))
        if exit_code and listing.has_own_exit_code:
            raise answer.Unanswerable
        return output, exit_code

    def _candidates(self) -> Iterator[Listing]:
        listings, paths = self._listings, self._arguments.paths
        yield from listings.listings(listings.general(paths))
        yield from listings.listings(listings.pinned(self._arguments))
        for wider in _wider(paths):
            for listing in listings.listings(listings.general(wider)):
                yield from filter(None, [_narrowed(listing, paths, self._places(listing))])

    def _places(self, listing: Listing) -> Places:
        return Places(os.path.abspath(listing.root), self._installed)

    def _inputs(self, listing: Listing) -> inputs.Inputs:
        places, words = self._places(listing), for_pytest(self._arguments.given)
        return inputs.Inputs(
            places,
            self._hashes,
            Locator(),
            self._commands.setdefault(listing.root, NotedCommands(self._home.commands, places)),
            dict(os.environ),
            listing.ignored_inputs,
            lambda flag: inputs.spelling(flag, words),
        )

    def _remember(self, basis: Basis, result: tuple[bytes, int], question: list[str]) -> None:
        paths = [os.path.abspath(path) for path in self._arguments.paths]
        folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]
        also = [path for folder in folders for _, path in inputs.configuration_paths(folder)]
        basis.remember(self._home.cache, question, result, self._started_ns, also)
        # After a restore or an edit, the next call need not hash and parse the same files.
        if self._store.has_changes or self._hashes.has_many_changes:
            self._hashes.save()
            self._store.flush()


def _holds(listing: Listing, values: inputs.Inputs, edits: Edits) -> bool:
    return all(values.value(key) == value for key, value in listing.conditions) and not any(
        (edit := edits.since(path, source)) and edit.touches(ran)
        for path, (source, *ran) in listing.modules.items()
    )


def _wider(paths: Sequence[str]) -> Iterator[list[str]]:
    """Arguments whose listing may hold these paths."""
    if paths and not any(os.path.isabs(path) or path.startswith(os.pardir) for path in paths):
        folder = os.path.commonpath(paths)
        while folder not in ("", os.curdir):
            yield [folder]
            folder = os.path.dirname(folder)
        yield from ([os.curdir], [])


def _narrowed(listing: Listing, paths: Sequence[str], places: Places) -> Listing | None:
    """The listing of some paths within a wider one, where pytest is sure to give the same tests."""
    names = [places.portable(os.path.abspath(path)) for path in paths]
    if (
        listing.anchors is None
        or not all(any(_is_within(name, anchor) for name in names) for anchor in listing.anchors)
        or not all(any(_is_within(name, top) for top in listing.named_folders) for name in names)
        or sum(_is_within(one, other) for one in names for other in names) != len(names)
        or any(_has_own_configuration(places.local(name), places.root) for name in names)
    ):
        return None
    files = {entry.key: entry.name for entry in listing.entries}
    parts = [[stretch for stretch in listing.order if _is_within(files[stretch.key], name)] for name in names]
    return listing._replace(order=[stretch for part in parts for stretch in part]) if all(parts) else None


def _is_within(name: str, folder: str) -> bool:
    return folder == os.curdir or f"{name}/".startswith(f"{folder}/")


def _has_own_configuration(path: str, root: str) -> bool:
    while len(path) > len(root):
        if any(os.path.exists(os.path.join(path, name)) for name in inputs.CONFIG_FILES):
            return True
        path = os.path.dirname(path)
    return path != root
