"""syrupy deletes the snapshots that no test used, so it must know of the tests that were not collected."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest

from pytest_skim.compat.patching import replaced


def session_of(config: pytest.Config) -> Any:
    return getattr(config, "_syrupy", None)


def add_deselected(config: pytest.Config, files: Iterable[tuple[pytest.Module, bool]]) -> None:
    """Each file comes with whether it has tests. One stands for them all, as syrupy asks only for paths."""
    session = session_of(config)
    for node, has_tests in files:
        if hasattr(session, "collect_module"):
            session.collect_module(node.path)
        if has_tests:
            session.collect_items(
                [pytest.Function.from_parent(node, name="deselected", callobj=lambda: None)]
            )


def only_snapshots_of(files: Callable[[], Iterable[Path]]) -> AbstractContextManager[object]:
    """Any other snapshot may be in use in another shard, and is never called unused."""

    def restricted(discover: Callable[[Any], None]) -> Callable[[Any], None]:
        def post_init(report: Any) -> None:
            discover(report)
            own, found = {(path.parent, path.stem) for path in files()}, report.discovered
            for location in [collection.location for collection in found]:
                path = Path(location)
                # A file for the module, or a folder for it with a file for each snapshot.
                if own.isdisjoint([(path.parent.parent, path.stem), (path.parents[2], path.parent.name)]):
                    del found._snapshot_collections[location]

        return post_init

    return replaced(importlib.import_module("syrupy.report").SnapshotReport, "__post_init__", restricted)


def join_collections(config: pytest.Config) -> None:
    """The controller takes the first worker's collection for that of all."""
    reports = [one for one in getattr(session_of(config), "_worker_reports", ()) if "collected" in one]
    tests = {}
    for report in reports:
        collected = report["collected"]
        if isinstance(collected, bytes):
            collected = importlib.import_module("syrupy.session").decompress_json(collected)
        tests.update({test["nodeid"]: test for test in collected})
    for report in reports:
        report["collected"] = list(tests.values())
