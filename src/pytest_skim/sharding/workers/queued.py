"""A worker's files: walked past during collection, and imported when their turn comes."""

from __future__ import annotations

import collections
import contextlib
import sys
from collections.abc import Iterator

import pytest

from pytest_skim.compat import shortcuts
from pytest_skim.compat.xdist import filtered_warnings
from pytest_skim.plan.verdict import Reason
from pytest_skim.session.files import File
from pytest_skim.session.selecting import deselect_by_name
from pytest_skim.sharding.gate import Gate, ImportState
from pytest_skim.sharding.share import Share, path_of
from pytest_skim.sharding.tree import size_of
from pytest_skim.sharding.workers.process_state import ProcessState


class QueuedFiles:
    """Some files were imported during the walk after all. Their tests have been through the hooks."""

    def __init__(self, session: pytest.Session, share: Share, gate: Gate | None) -> None:
        self._session = session
        self._share = share
        self._gate = gate
        self._collected: dict[str, list[pytest.Item]] = collections.defaultdict(list)
        self._waiting: dict[str, list[tuple[File, ImportState]]] = collections.defaultdict(list)
        self._process_state = ProcessState()
        paths = {}
        for item in session.items:
            path = str(path_of(item))
            self._collected[share.meet(path)].append(item)
            paths[share.meet(path)] = path
        for file, state in gate.passed_over() if gate else ():
            # Even one that this worker's records rule out: another worker's may not.
            self._waiting[share.meet(file.path)].append((file, state))
            if file.verdict.reason is Reason.QUEUED:
                paths[share.meet(file.path)] = file.path
        self.sizes = {name: size_of(path) or 0 for name, path in paths.items()}

    def folder_of(self, name: str) -> pytest.Collector | None:
        """None if there is nothing to import."""
        return self._waiting[name][0][0].parent if self._waiting[name] else None

    def take(self, name: str) -> list[pytest.Item]:
        session, config = self._session, self._session.config
        items: list[pytest.Item] = []
        if not self._waiting[name]:
            return self._collected.pop(name, [])
        with shortcuts.in_modules(), filtered_warnings(config, None):
            for file, state in self._waiting.pop(name):
                with _as_in_the_walk(state), self._process_state.of(state):
                    assert self._gate is not None  # it has passed these over
                    self._gate.stand_in_for_earlier(file)
                    items += session.genitems(file.node)
                    self._gate.stand_in_for_skipped([file])
            earlier, session.items = session.items, items  # some hooks look there
            try:
                with self._process_state.of(state):
                    config.hook.pytest_collection_modifyitems(session=session, config=config, items=items)
            finally:
                items, session.items = session.items, earlier
            deselect_by_name(config, items)
            self._share.keep_own(config, items)
        return self._collected.pop(name, []) + items


@contextlib.contextmanager
def _as_in_the_walk(state: ImportState) -> Iterator[None]:
    """Later folders have since gone to the front of `sys.path`, and taken over the name `conftest`."""
    path, conftest = list(sys.path), sys.modules.get("conftest")
    earlier = set(state.path)
    sys.path[:] = [*state.path, *(entry for entry in path if entry not in earlier)]
    before = set(sys.path)
    if state.conftest is not None:
        sys.modules["conftest"] = state.conftest
    try:
        yield
    finally:
        sys.path[:] = [*(entry for entry in sys.path if entry not in before), *path]
        if conftest is not None:
            sys.modules["conftest"] = conftest
