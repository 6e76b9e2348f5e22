"""Leaves a listing behind after an ordinary run that has collected everything."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skim import JOB_VARIABLE
from pytest_skim.compat.config import is_started_from_command_line
from pytest_skim.session.run import Collection

if TYPE_CHECKING:
    from pytest_skim.listing.arguments import Arguments

# What these select or reorder depends on earlier runs, on git or on other files.
_UNREPEATABLE = ("lf", "failedfirst", "newfirst", "stepwise", "pyargs", "loadgroup", "splits")
_OWN_SELECTIONS = ("skim_name", "skim_shard", "skim_changed", "skim_dist")


def observer_for(config: pytest.Config) -> Observer:
    if JOB_VARIABLE not in os.environ:
        return Observer(config)
    from pytest_skim.listing.worker import Worker

    return Worker(config)


class Printer:
    """Registered after the terminal, so it sees the tests just before they are printed."""

    def __init__(self) -> None:
        self.items: Sequence[pytest.Item] | None = None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.items = list(session.items)


class Observer:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._printer = Printer()
        self._walked: set[str] = set()
        self._opened: set[str] = set()
        self._has_errors = False
        self._search_path = [entry for entry in sys.path if isinstance(entry, str)]
        # `pytest.main` may have been given plugins that `skim list` would not load.
        self._is_repeatable = is_started_from_command_line()

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(self._printer)
        os.environ.pop(JOB_VARIABLE, None)  # or a pytest that the project starts would see it too
        if start := getattr(config, "workerinput", {}).get("skim_start"):
            self._search_path, self._is_repeatable = start

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["skim_start"] = self._search_path, self._is_repeatable

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._has_errors |= report.failed

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Directory):
            self._walked.add(str(collector.path))
        elif isinstance(collector, pytest.File):
            self._opened.add(str(collector.path))

    def begin(self, collection: Collection) -> None:
        """The walk is about to start."""

    def end(self, collection: Collection) -> None:
        """The records are written, and the cache is still open."""
        printed, self._printer.items = self._printer.items, None
        if (
            printed is None
            or not self._is_repeatable
            or not self._may_store()
            or collection.skipper.has_skipped_tests()
        ):
            return
        from pytest_skim.listing.arguments import read_arguments
        from pytest_skim.listing.model import ListingStore

        workspace = collection.skipper.workspace
        arguments = read_arguments(
            [str(word) for word in self._config.invocation_params.args], are_accepted=True
        )
        listings = ListingStore(workspace.store, self._store_name(collection, arguments))
        key = listings.general(arguments.paths)
        # An editor that runs one file would fill the cache with listings that nobody asks for.
        if any(map(os.path.isfile, arguments.paths)) or (
            listings.has(key + ":tried") and not collection.recorder.has_news
        ):
            return
        from pytest_skim.listing.assembly import Assembly

        workspace.store.put(key + ":tried", b"")  # a failure would only repeat itself
        assembly = Assembly(collection, arguments)
        listing = assembly.unselected(printed, None) if assembly.selects_by_names_alone else None
        listing = listing and assembly.storable(listing, self._walked, self._opened, is_selected=False)
        # Only a run with --collect-only shows which exit code a hook then gives.
        if listing and listing.is_general and not listing.has_own_exit_code:
            listings.put(key, listing)

    def _may_store(self) -> bool:
        config = self._config
        options = vars(config.option)
        return not (
            self._has_errors
            or any(options.get(name) for name in _UNREPEATABLE + _OWN_SELECTIONS)
            or options.get("randomly_seed") == "last"
            or any(
                str(word).startswith("@")
                for word in (*config.invocation_params.args, *config.getini("addopts"))
            )
            or os.getcwd() != str(config.invocation_params.dir)
        )

    def _store_name(self, collection: Collection, arguments: Arguments) -> str:
        from pytest_skim.listing.model import ListingStore

        search_path = list(self._search_path)
        for folder in map(str, self._config.getini("pythonpath")):  # newer pytests have added these by then
            if search_path[:1] == [folder] and pytest.version_tuple >= (8, 4):
                del search_path[0]
        return ListingStore.name_for(
            arguments, collection.skipper.workspace.places.installed, search_path, collection.environment
        )
