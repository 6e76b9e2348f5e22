"""The pytest process's side of `skim list`."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_skim import JOB_VARIABLE
from pytest_skim.compat.plugins import Changes
from pytest_skim.listing import answer, order, progress
from pytest_skim.listing.arguments import read_arguments
from pytest_skim.listing.assembly import Assembly, described_without_records, entry_of
from pytest_skim.listing.hooks import Hooks
from pytest_skim.listing.job import Job, Mode
from pytest_skim.listing.model import Entry, Listing, ListingStore
from pytest_skim.listing.observer import Observer
from pytest_skim.plan.selection import Deferred, Selection
from pytest_skim.plan.verdict import ANOTHER_PROCESS
from pytest_skim.records import inputs
from pytest_skim.records.edits import TOP_LEVEL
from pytest_skim.session import reasons
from pytest_skim.session.files import File
from pytest_skim.session.run import Collection
from pytest_skim.session.settings import flush_store
from pytest_skim.session.skipper import Skipper
from pytest_skim.speedups.upcoming import likely_test_files

_UNEVENTFUL = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
# Records cannot tell what these select, or in which order. Other options only forbid storing the listing.
_NEED_PYTEST = ("skim_name", "skim_shard", "skim_changed", "failedfirst", "newfirst")
_ALL_NEEDED = "the list depends on all of them"


def _for_its_order(listing: Listing, files: Sequence[File] = ()) -> Listing:
    """No input has this value, so it serves only as the next process's earlier order.

    Those of `files` that were stale without an edit will probably be so again, and count as unrecorded.
    """
    stale = {f.key for f in files if f.facts.staleness and f.latest and f.latest.source == f.source_hash}
    entries = [entry._replace(recorded_at=0) if entry.key in stale else entry for entry in listing.entries]
    return listing._replace(entries=entries, is_general=True, conditions=[(inputs.ROOT, "")])


class Worker(Observer):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._job = Job.read(os.environ[JOB_VARIABLE])
        self._mode = self._job.mode
        self._arguments = read_arguments(self._job.arguments)
        self._collection: Collection | None = None
        self._earlier: Listing | None = None
        self._errors: list[tuple[str, str]] = []
        self._reply: dict[str, Any] = {}
        self._answer: bytes | list[answer.Chosen] | None = None  # text, or the tests for JSON
        self._to_store: Listing | None = None
        self._total = self._imported = 0

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        super().pytest_collectreport(report)
        if report.failed:
            self._errors.append((report.nodeid, report.longreprtext))

    def begin(self, collection: Collection) -> None:
        self._collection, skipper = collection, collection.skipper
        self._listings = ListingStore(skipper.workspace.store, self._job.listings)
        self._earlier = self._earlier_listing()
        skipper.before_import, skipper.may_filter_functions = self._before_import, False
        hooks = self._hooks_so_far()
        self._mode = self._sufficient_mode(hooks, skipper.selection)
        if self._mode is Mode.EVERYTHING:
            skipper.objection = skipper.objection or _ALL_NEEDED
        elif self._mode is Mode.REFRESH:
            self._only_refresh(skipper, hooks)
        if self._job.shows_progress:
            self._total = sum(1 for _ in likely_test_files(self._config))

    def _earlier_listing(self) -> Listing | None:
        keys = self._listings.general(self._arguments.paths), self._listings.pinned(self._arguments)
        known = (listing for key in keys for listing in self._listings.listings(key))
        return next((listing for listing in known if all(entry.key for entry in listing.entries)), None)

    def _hooks_so_far(self) -> Hooks:
        """Not kept: the walk loads more conftests."""
        assert self._collection is not None
        return Hooks(self._collection.skipper.workspace)

    def _sufficient_mode(self, hooks: Hooks, selection: Selection) -> Mode:
        needs_pytest = (
            hooks.after_selection
            or any(map(vars(self._config.option).get, _NEED_PYTEST))
            or not selection.is_decided_by_names
            or any("::" in word for word in self._config.args)
        )
        mode = Mode.SELECT if needs_pytest and self._job.mode is Mode.REFRESH else self._job.mode
        will_be_tried = hooks.are_untried and mode is Mode.REFRESH and not self._job.start
        return Mode.EVERYTHING if hooks.before_selection is Changes.REORDERS and not will_be_tried else mode

    def _only_refresh(self, skipper: Skipper, hooks: Hooks) -> None:
        skipper.objection = skipper.objection or reasons.order_dependence(skipper.workspace, Selection())
        is_order_unknown = hooks.before_selection is Changes.REORDERS or (
            hooks.before_selection is Changes.SORTS and self._earlier is None
        )
        skipper.selection = Deferred(skipper.selection, takes_all=is_order_unknown)
        skipper.also_needed, skipper.is_leaving_the_rest = self._neighbours, self._is_full
        if self._earlier is not None and hooks.before_selection is Changes.SORTS:
            # Out of turn, they could miss or upset an effect, which costs a restart.
            edits, entries = skipper.workspace.validity.edits, self._earlier.entries
            edited = {
                entry.key
                for entry in entries
                if (edit := edits.since(entry.name, entry.source)) and edit.touches([TOP_LEVEL])
            }
            changed = edited | {entry.key for entry in entries if not entry.recorded_at}
            walk = {entry.key: turn for turn, entry in enumerate(entries)}
            skipper.needed |= changed | order.neighbours(self._earlier, changed, walk, edited)

    def _is_full(self) -> bool:
        is_in_vain = self._job.start and self._earlier is None  # the cache keeps nothing
        return self._imported >= self._job.most_files and not is_in_vain

    def _before_import(self, file: File) -> None:
        self._imported += file.turn >= self._job.start
        if self._job.shows_progress:
            progress.report(self._job.place + ".progress", file.turn, self._total)

    def _neighbours(self, files: Sequence[File]) -> list[File]:
        """The files without which a sorting hook's order cannot be told."""
        if self._earlier is None or self._hooks_so_far().before_selection is not Changes.SORTS:
            return []
        changed = order.changed_keys(self._earlier, filter(None, map(entry_of, files)))
        changed.update(file.key for file in files if file.items and file.record is None)
        if self._hooks_so_far().may_sort_by_line:
            changed.update(
                file.key for file in files if file.record and file.record.source != file.source_hash
            )
        needed = changed | order.neighbours(self._earlier, changed, {file.key: file.turn for file in files})
        return [file for file in files if file.key in needed]

    def end(self, collection: Collection) -> None:
        printed, skipper = self._printer.items, collection.skipper
        if printed is None:
            return
        assembly = Assembly(collection, self._arguments)
        is_partial = collection.skipper.has_skipped_tests()
        is_by_name = (
            assembly.selects_by_names_alone
            and not (is_partial and self._mode is Mode.SELECT)
            and not vars(self._config.option)["skim_name"]
        )
        listing = assembly.unselected(printed, self._earlier) if is_by_name else None
        left = self._left_to_the_next()
        if listing is not None and left:
            self._to_store = _for_its_order(listing)
            self._reply = {"start": left[0].turn}
            return
        if listing is None and (is_partial or left):
            if self._mode is Mode.REFRESH:
                self._reply = {"mode": Mode.EVERYTHING if is_by_name else Mode.SELECT}
                return
            if assembly.hooks.before_selection is Changes.REORDERS or any(
                file.interleaves or (file.record and file.record.interleaves)
                for file in skipper.files
                if file.is_imported
            ):
                self._reply = {"mode": Mode.EVERYTHING}
                return
        is_selected = listing is None
        listing = listing or assembly.selected(printed)
        selection = answer.selection_from(listing.selection)
        records = skipper.workspace.records
        self._answer = (
            list(answer.chosen(listing, selection, records))
            if self._job.as_json
            else answer.as_text(listing, selection, records)
        )
        if self._may_store():
            self._to_store = assembly.storable(listing, self._walked, self._opened, is_selected)
            if self._to_store is None and not is_selected:
                self._to_store = _for_its_order(listing, skipper.files)

    def _left_to_the_next(self) -> list[File]:
        skipped = self._collection.skipper.skipped if self._collection else ()
        return [file for file in skipped if file.verdict.reason is ANOTHER_PROCESS.reason]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._session = session
        if self._reply:
            return
        if self._answer is not None:
            self._give(self._answer, int(exitstatus))
        elif self._collection and (self._collection.skipper.has_skipped_tests() or self._left_to_the_next()):
            self._reply = {"mode": Mode.EVERYTHING}
        elif self._printer.items is not None:
            tests = described_without_records(self._printer.items, str(self._config.rootpath))
            chosen = [answer.Chosen(Entry("", "", "", "", 0), group) for group in tests.groups()]
            self._give(chosen if self._job.as_json else tests.lines, int(exitstatus))

    def _give(self, tests: bytes | list[answer.Chosen], for_the_run: int) -> None:
        exit_code = answer.exit_code_for(bool(tests)) if for_the_run in _UNEVENTFUL else for_the_run
        messages = [f"ERROR collecting {node_id}\n{message}" for node_id, message in self._errors]
        if (
            exit_code not in (*_UNEVENTFUL, pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)
            and not messages
        ):
            messages.append(f"skim: pytest ended with exit code {exit_code}")
        edits = None
        if self._collection is not None:
            skipper = self._collection.skipper
            edits, fault = skipper.workspace.validity.edits, skipper.fault
            problem = (
                f"internal fault, please report it: {fault!r}" if fault else skipper.workspace.store.problem
            )
            messages += [f"skim: warning: {problem}"] * bool(problem)
        output = tests if isinstance(tests, bytes) else answer.as_json(tests, edits, exit_code, self._errors)
        Path(self._job.place + ".out").write_bytes(output)
        self._reply = {"exit_codes": [exit_code, for_the_run], "messages": "\n".join(messages)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        Path(self._job.place + ".json").write_text(json.dumps(self._reply), encoding="ascii")
        listing = self._to_store
        if (
            listing
            and self._collection
            and ("start" in self._reply or self._session.exitstatus in _UNEVENTFUL)
        ):
            listings = self._listings
            listings.put(
                listings.general(self._arguments.paths)
                if listing.is_general
                else listings.pinned(self._arguments),
                listing,
            )
            flush_store(self._config, self._collection.skipper.workspace.store)
