"""Builds listings from what a pytest run has collected and from the records of the rest."""

from __future__ import annotations

import collections
import itertools
import os
import shlex
import sys
from collections.abc import Sequence

import pytest

from pytest_skim.compat.collection import named_paths
from pytest_skim.compat.config import markers_allowed_in_expressions
from pytest_skim.compat.plugins import Changes
from pytest_skim.listing import answer, order
from pytest_skim.listing.arguments import Arguments, Words, read_arguments
from pytest_skim.listing.conditions import conditions_of
from pytest_skim.listing.hooks import Hooks, may_edit_arguments, may_read_paths, may_set_exit_code
from pytest_skim.listing.model import Entry, Listing, Stretch
from pytest_skim.plan.selection import Selection
from pytest_skim.plan.verdict import ANOTHER_PROCESS
from pytest_skim.records import inputs
from pytest_skim.records.model import Holder, Tests
from pytest_skim.session.describe import describe
from pytest_skim.session.files import File
from pytest_skim.session.run import Collection
from pytest_skim.session.selecting import selection_of
from pytest_skim.session.workspace import Workspace

# A conftest with only these hooks affects nothing outside its folder during collection.
_LOCAL_HOOKS = (
    "pytest_runtest",
    "pytest_report",
    "pytest_terminal_summary",
    "pytest_generate_tests",
    "pytest_pycollect",
    "pytest_collect_",
    "pytest_ignore_collect",
    "pytest_assert",
    "pytest_fixture",
    "pytest_pyfunc_call",
)
# These act alike whether their conftest is among the first or is found on the way.
_TIMELESS_HOOKS = (
    *_LOCAL_HOOKS,
    "pytest_configure",
    "pytest_unconfigure",
    "pytest_collection_modifyitems",
    "pytest_addoption",
    "pytest_sessionfinish",
)


def entry_of(file: File) -> Entry | None:
    """None for a file with no record, or with no test that reaches deselection."""
    record = file.record
    if record is None or not record.present:
        return None
    return Entry(
        file.key, file.name, record.source, record.tests, record.present, record.stored_at, record.interleaves
    )


class Assembly:
    def __init__(self, collection: Collection, arguments: Arguments) -> None:
        self._collection = collection
        self._skipper = collection.skipper
        self._workspace = collection.skipper.workspace
        self._config = self._workspace.config
        self._arguments = arguments
        self.hooks = Hooks(self._workspace)
        self._other_files: set[str] = set()
        self._is_in_walk_order = False

    @property
    def selects_by_names_alone(self) -> bool:
        """Whether records show what a selection leaves."""
        selection = selection_of(self._config)
        return (
            self.hooks.after_selection is Changes.NONE
            and not any(f.is_remade or (f.record and f.record.is_remade) for f in self._skipper.files)
            and selection.is_decided_by_names
            and len({file.key for file in self._skipper.files}) == len(self._skipper.files)
            and not any("::" in word for word in self._config.args)
        )

    def unselected(self, printed: Sequence[pytest.Item], earlier: Listing | None) -> Listing | None:
        """Every test in the order before deselection, if that can be told."""
        entries, seen = self._entries()
        walk = sorted(entries.values())
        listed = [entry for _, entry in walk]
        if not self._collection.skipper.has_skipped_tests():
            stretches: list[Stretch] | None = seen
        else:
            stretches = self._with_skipped(listed, seen, earlier)
        if stretches is None:
            return None
        self._is_in_walk_order = stretches == list(map(order.whole, listed)) and not self._reorders(listed)
        listing = self._listing(listed, stretches, Words(*selection_of(self._config).text[:3]))
        live = listing._replace(order=seen)
        expected = [item.nodeid for _, items in self._collection.review.order for item in items]
        is_faithful = self._ids(live, Selection()) == expected and (
            (
                len(printed) == len(expected)
                and selection_of(self._config).is_everything
                and [item.nodeid for item in printed] == expected
            )
            or self._ids(live, selection_of(self._config)) == [item.nodeid for item in printed]
        )
        return listing if is_faithful else None

    def _ids(self, listing: Listing, selection: Selection) -> list[str]:
        return answer.ids_of(list(answer.chosen(listing, selection, self._workspace.records)))

    def selected(self, printed: Sequence[pytest.Item]) -> Listing:
        """Just the tests that pytest has printed."""
        self._other_files = {str(item.path) for item in printed}
        entry = self._described("", "", printed)
        return self._listing([entry], [order.whole(entry)], Words())

    def _listing(self, entries: Sequence[Entry], stretches: Sequence[Stretch], words: Words) -> Listing:
        return Listing(
            root=os.path.relpath(self._workspace.places.root, self._config.invocation_params.dir),
            entries=entries,
            order=stretches,
            selection=words,
            is_general=False,
            markers=markers_allowed_in_expressions(self._config),
            has_own_exit_code=may_set_exit_code(self._workspace),
        )

    def _entries(self) -> tuple[dict[str, tuple[tuple[int, int], Entry]], list[Stretch]]:
        """Each entry with its place in the walk, and the order of the tests that were collected."""
        review, files = self._collection.review, self._skipper.files
        entries = {
            file.key: ((file.position, index), entry)
            for index, file in enumerate(files)
            if (entry := self._entry(file)) is not None
        }
        others: dict[str, list[pytest.Item]] = {}
        runs: list[tuple[str, int]] = []
        for file, items in review.order:
            if file is not None:
                runs.append((file.key, len(items)))
            for path, run in itertools.groupby(items if file is None else (), lambda item: str(item.path)):
                others.setdefault(path, []).extend(tests := list(run))
                runs.append((self._workspace.places.portable(path) + "::other", len(tests)))
        positions = {item: index for index, item in enumerate(review.collected if others else ())}
        for path, items in others.items():
            name = self._workspace.places.portable(path)
            place = min(positions.get(item, sys.maxsize) for item in items), len(files)
            entries[name + "::other"] = place, self._described(name + "::other", name, items)
        self._other_files = set(others)
        counts: collections.Counter[str] = collections.Counter()
        seen = []
        for key, count in runs:
            seen.append(Stretch(key, counts[key], counts[key] + count))
            counts[key] += count
        return entries, seen

    def _entry(self, file: File) -> Entry | None:
        entry = entry_of(file)
        if file.tests is None or (entry and entry.tests == file.tests.key):
            return entry
        # What it gave now counts: the same tests can come in another order.
        key = self._workspace.records.add_tests(file.tests)
        return (
            Entry(file.key, file.name, file.source_hash, key, file.present, 0, file.interleaves)
            if file.present
            else None
        )

    def _described(self, key: str, name: str, items: Sequence[pytest.Item]) -> Entry:
        tests, interleaves, _ = describe(items, set(items), self._place)
        return Entry(key, name, "", self._workspace.records.add_tests(tests), len(items), 0, interleaves)

    def _place(self, path: str, line: int) -> list[object]:
        name = self._workspace.places.portable(path)
        return [name, line, self._workspace.inputs.value(inputs.MODULE + name)]

    def _reorders(self, entries: Sequence[Entry]) -> bool:
        return self.hooks.before_selection >= Changes.SORTS or any(entry.interleaves for entry in entries)

    def _with_skipped(
        self, entries: list[Entry], seen: list[Stretch], earlier: Listing | None
    ) -> list[Stretch] | None:
        skipped = (
            file for file in self._skipper.skipped if file.verdict.reason is not ANOTHER_PROCESS.reason
        )
        if any(file.record is None and file.verdict.has_tests for file in skipped):
            return None
        if not self._reorders(entries):
            walk, collected = list(map(order.whole, entries)), {stretch.key for stretch in seen}
            return walk if seen == [stretch for stretch in walk if stretch.key in collected] else None
        if earlier is None or self.hooks.before_selection is Changes.REORDERS:
            return None
        if self.hooks.before_selection is not Changes.SORTS:
            return order.in_place(earlier, entries)
        changed = order.changed_keys(earlier, entries)
        if any(entry.interleaves and entry.key in changed for entry in (*earlier.entries, *entries)):
            return None
        return order.spliced(earlier, entries, seen)

    def storable(
        self, listing: Listing, walked: set[str], opened: set[str], is_selected: bool
    ) -> Listing | None:
        """With its conditions, and general if it holds for any selection."""
        walked = walked | self._skipper.folders.passed_over
        found = conditions_of(self._skipper, self._collection.recorder, walked, self._other_files | opened)
        if found is None:
            return None
        listing = listing._replace(
            conditions=found.values,
            modules=found.modules,
            ignored_inputs=self._workspace.settings.ignored_inputs,
        )
        if is_selected or found.reads_options or (implicit := self._implicit_selection()) is None:
            return listing
        folders = [
            self._workspace.places.portable(str(path))
            for path in named_paths(self._skipper.session)
            if path.is_dir()
        ]
        anchors = self._anchors(found.import_roots)
        return listing._replace(
            selection=implicit, is_general=True, anchors=anchors, named_folders=sorted(folders)
        )

    def _implicit_selection(self) -> Words | None:
        """addopts' selection, provided that nothing but the command line has added to it."""
        words = [
            *self._config.getini("addopts"),
            *shlex.split(self._collection.environment.get("PYTEST_ADDOPTS", "")),
        ]
        implicit, own = read_arguments(words), self._arguments
        if not (implicit.is_plain and own.is_plain) or (
            own.selection != Words() and may_edit_arguments(self._workspace)
        ):
            return None
        is_complete = implicit.selection.then(own.selection).settled == selection_of(self._config).text[:3]
        return implicit.selection if is_complete else None

    def _anchors(self, import_roots: set[str]) -> list[str] | None:
        """The folders and files whose effects go beyond themselves."""
        workspace, config = self._workspace, self._config
        has_own_paths = config.args_source is config.ArgsSource.ARGS and not self._arguments.paths
        if (
            not self._is_in_walk_order
            or config.inipath is None
            or has_own_paths
            or len(self._arguments.paths) > 1
        ):
            return None
        if self.hooks.before_selection or may_read_paths(workspace):
            return None
        files = self._skipper.files
        read = {key for file in files if file.record for key, change in file.record.reads.items() if change}
        steps = self._skipper.effects.earlier.with_effects
        anchors = {files[step.turn].name for step in steps if not read.isdisjoint(step.record.effects)}
        first_folders = {workspace.places.portable(folder) for folder in self._skipper.first_search_path}
        anchors |= {
            folder for folder in import_roots - first_folders if not folder.startswith(("$", "/", ".."))
        }
        for conftest in workspace.plugins.conftests():
            if not conftest.is_initial and not all(
                hook.startswith(_TIMELESS_HOOKS) for hook in conftest.hooks
            ):
                return None
            name = workspace.places.portable(conftest.folder)
            is_local = (
                all(hook.startswith(_LOCAL_HOOKS) for hook in conftest.hooks) and not conftest.names_plugins
            )
            is_local = is_local and not _has_effects(workspace, f"{name}/conftest.py")
            if not is_local and not workspace.places.is_above_root(conftest.folder):
                anchors.add(name)
        return sorted(anchors)


def _has_effects(workspace: Workspace, conftest: str) -> bool:
    record = workspace.validity.module(conftest)
    holders = map(Holder.parse, record.effects if record else ())
    return conftest in workspace.import_state.reshaping or any(holder.reaches_tests for holder in holders)


def described_without_records(items: Sequence[pytest.Item], root: str) -> Tests:
    """For a run in which skim is idle."""

    def place(path: str, line: int) -> list[object]:
        name = os.path.relpath(path, root) if path.startswith(os.path.join(root, "")) else path
        return [name.replace(os.sep, "/"), line, ""]

    return describe(items, set(items), place, with_keywords=False).tests
