"""Arguments -> entries."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cache.source import read_whole
from pytest_skim.compat.parameters import MERGES_OVERLAPPING_ARGUMENTS
from pytest_skim.listing.static.clashes import clashes
from pytest_skim.listing.static.finder import Finder, is_above
from pytest_skim.listing.static.model import Entry, Listing
from pytest_skim.listing.static.options import Options
from pytest_skim.listing.static.results import Results
from pytest_skim.listing.static.selector import Selector, is_named
from pytest_skim.listing.static.walk import File, Target, Walker, targets_of

_FROM_EARLIER_RUNS = {"lf": "--lf", "stepwise": "--stepwise", "stepwise_skip": "--stepwise-skip"}


class Answer(NamedTuple):
    entries: Sequence[Entry]
    errors: Sequence[str]


class Lister:
    def __init__(self, options: Options, store: Store) -> None:
        self._options = options
        self._context = options.context()
        self._finder = Finder(self._context)
        self._results = Results(self._context, store)

    def answer(self) -> Answer:
        """Raises pytest.UsageError."""
        try:
            return self._answer()
        finally:
            self._results.save()

    def _answer(self) -> Answer:
        targets, doubt = self._targets()
        walker = Walker(self._options, self._finder, self._results.effects)
        visits = [(target, file) for target in targets for file in walker.files(target, targets)]
        effects = {conftest: self._results.effects(conftest) for conftest in ("", *walker.conftests)}
        selector = Selector(
            self._options.values,
            {mark for one in effects.values() for mark in one.marks},
            _first(one.puts_back for one in effects.values()),
        )
        doubt = doubt or _first(one.on_all for one in effects.values())
        doubt = doubt or _first(
            f"{flag} depends on earlier runs"
            for name, flag in _FROM_EARLIER_RUNS.items()
            if getattr(self._options.values, name, False)
        )
        modules = list(dict.fromkeys(file.path for _, file in visits if file.is_module))
        listings = self._results.listings(modules)
        clashing = clashes(modules, self._finder) if self._context.import_mode != "importlib" else {}
        entries = [
            self._own_entry(path or self._context.root, e.adds_files)
            for path, e in effects.items()
            if e.adds_files
        ]
        for target, file in visits:
            listing = listings.get(file.path, Listing())
            doubt = doubt or listing.spreads
            entries += self._entries(target, file, listing, selector, clashing.get(file.path, doubt))
        errors = [
            f"{self._finder.label(path)}: {listings[path].error}" for path in modules if listings[path].error
        ]
        return Answer(entries, errors)

    def _targets(self) -> tuple[list[Target], str]:
        """The arguments, and why pytest may treat them otherwise."""
        options, finder = self._options, self._finder
        takes_value = dict(self._results.effects("").takes_value)
        # As in pytest, the conftests near the arguments may declare options.
        for argument in (
            [*options.paths({}), ".", *options.config.getini("testpaths")] if self._context.given else ()
        ):
            path = os.path.abspath(argument.partition("::")[0])
            for folder in (path, os.path.join(path, "tests"), os.path.join(path, "test")):
                for conftest in finder.conftests(folder):
                    takes_value |= self._results.effects(conftest).takes_value
        targets = targets_of(options.paths(takes_value), options, finder)
        by_path: dict[str, list[Target]] = {}
        for target in dict.fromkeys(targets):
            by_path.setdefault(target.path, []).append(target)
        folders = [target for target in dict.fromkeys(targets) if os.path.isdir(target.path)]
        merged = [
            target
            for target in dict.fromkeys(targets)
            if not any(
                other != target and other.covers(target) for other in (*folders, *by_path[target.path])
            )
        ]
        if merged != targets and not MERGES_OVERLAPPING_ARGUMENTS:
            return merged, "this version of pytest has its own way with arguments that overlap"
        return targets if options.values.keepduplicates else merged, ""

    def _entries(
        self, target: Target, file: File, listing: Listing, selector: Selector, doubt: str
    ) -> Iterator[Entry]:
        file_id = self._finder.label(file.path)
        near = [
            self._results.effects(one) for one in ("", *self._finder.conftests(os.path.dirname(file.path)))
        ]
        hidden = listing.hidden or _first(effects.adds_names for effects in near if file.is_module)
        if file.is_doctest and b">>>" in (read_whole(file.path) or b""):
            hidden = hidden or "only a run shows its doctests"
        elif not file.is_module and not file.is_doctest:
            hidden = file.doubt or _first(effects.adds_files for effects in near)
            if not hidden:
                raise pytest.UsageError(f"not found: {file.path}")
        doubt = doubt or file.doubt or _first(effects.on_folder for effects in near)
        if not is_above(self._context.root, file.path):
            doubt = doubt or "it is outside the rootdir, where pytest shortens ids"
        folders = self._names_above(file.path)
        for test in listing.tests:
            yield from selector.entries(test, file_id, folders, target.names, doubt)
        is_found = target.names and any(
            is_named(target.names, "::".join(test.names) + case, test)
            for test in listing.tests
            for case in test.cases
        )
        if target.names and not is_found and not (hidden or doubt):
            raise pytest.UsageError(f"not found: {file.path}::{target.names}")
        if target.names and not is_found:
            yield Entry(f"{file_id}::{target.names}", file_id, 1, (), hidden or doubt)
        elif hidden and not selector.rejects_file(file_id) and not self._names_a_function(target, listing):
            yield self._own_entry(file.path, hidden)

    def _names_a_function(self, target: Target, listing: Listing) -> bool:
        return any("::".join(test.names) == target.names.partition("[")[0] for test in listing.tests)

    def _own_entry(self, path: str, reason: str) -> Entry:
        label = self._finder.label(path)
        return Entry(label, label, 1, (), reason)

    def _names_above(self, path: str) -> list[str]:
        """The file's name and its folders', less the outermost folder that pytest makes a node of."""
        limit, names = self._context.conftest_limit or self._context.root, []
        while (parent := os.path.dirname(path)) != path and not is_above(parent, limit):
            names.append(os.path.basename(path))
            path = parent
        return names[::-1] or [os.path.basename(path)]


def _first(reasons: Iterator[str]) -> str:
    return next(filter(None, reasons), "")
