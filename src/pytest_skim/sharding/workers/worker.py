"""A worker's side of `--skim-dist`: its own loop over the tests."""

from __future__ import annotations

import collections
import queue
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat import xdist as compat
from pytest_skim.plan.verdict import Reason
from pytest_skim.sharding.gate import Gate
from pytest_skim.sharding.names import function_of, is_positional
from pytest_skim.sharding.share import Share
from pytest_skim.sharding.workers.queued import QueuedFiles

_clock = time.perf_counter  # before any test can freeze it


class _Unknown(pytest.Item):
    """Stands for a next test that is not imported yet, so that the fixtures above it stay alive."""

    module = cls = instance = function = None

    def runtest(self) -> None:
        raise NotImplementedError


class Worker:
    """Holds its last test back until it knows what follows, since that test's teardown depends on it.

    No file is imported under another's own fixtures. Where there are any, the held test runs first.
    """

    def __init__(self, config: pytest.Config, share: Share, gate: Callable[[], Gate | None]) -> None:
        self._share = share
        self._gate = gate
        self._line = compat.WorkerEnd(config)
        self._queued: QueuedFiles | None = None
        self._commands: queue.SimpleQueue[tuple[str, Mapping[str, Any]]] = queue.SimpleQueue()
        self._waiting: collections.deque[int] = collections.deque()  # indices into `session.items`
        self._lock = threading.Lock()  # execnet's thread takes from `_waiting` too
        self._must_stop = False
        self._held: int | None = None
        self._last: pytest.Item | None = None  # unless it was told that nothing follows

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        gate = self._gate()
        objection = gate.objection(Reason.QUEUED) if gate else ""
        self._queued = None if objection else QueuedFiles(session, self._share, gate)
        sizes = self._queued.sizes if self._queued else {}
        self._line.send(
            "walked", sizes=sizes, walk=digest_text(*sorted(self._share.files)), objection=objection
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if self._queued is None:
            return None
        self._session, session.items = session, []
        self._line.listen(self._receive)
        try:
            while not self._is_stopping:
                command, details = self._commands.get()
                if command == "import":
                    self._import(self._queued, **details)
                elif command == "finish":
                    self._run_held(following=None)
                self._run_waiting()
            self._tear_down(towards=None)
        except (Exception, SystemExit) as error:  # xdist overlooks these in a worker with no test pending
            self._line.send("aborted", cause=f"{type(error).__name__}: {error}")
            raise
        return True

    @property
    def _is_stopping(self) -> bool:
        return bool(self._must_stop or self._session.shouldfail or self._session.shouldstop)

    def _receive(self, command: str, details: Mapping[str, Any]) -> None:
        with self._lock:
            if command == "give":
                self._line.send("gave", indices=self._give())
                return
            if command == "run":
                self._waiting.extend(details["indices"])
        self._must_stop |= command == "stop"
        self._commands.put((command, details))

    def _give(self) -> list[int]:
        """The later half, but never the next test, which the running one has been told of."""
        waiting, items = list(self._waiting), self._session.items
        half = set(waiting[(len(waiting) + 1) // 2 :])
        ids = [item.nodeid for item in items]
        staying = {function_of(test) for index, test in enumerate(ids) if index not in half}
        whole = staying & set(map(function_of, filter(is_positional, ids)))
        given = [index for index in waiting if index in half and function_of(ids[index]) not in whole]
        gone = set(given)
        self._waiting = collections.deque(index for index in waiting if index not in gone)
        return given

    def _import(self, queued: QueuedFiles, file: str, and_run: bool) -> None:
        folder = queued.folder_of(file)
        if folder and compat.has_fixtures_outside(self._session, folder):
            unknown = _Unknown.from_parent(folder, name="unknown")
            self._run_held(unknown)
            self._tear_down(towards=unknown)
            if self._is_stopping:
                return
        started, first = _clock(), len(self._session.items)
        items = queued.take(file)
        self._session.items += items
        self._session.testscollected = len(self._session.items)
        with self._lock:
            self._waiting.extend(range(first, first + len(items)) if and_run else ())
        self._line.send("imported", ids=[item.nodeid for item in items], seconds=_clock() - started)

    def _run_waiting(self) -> None:
        items = self._session.items
        while not self._is_stopping:
            with self._lock:
                if not self._waiting:
                    return
                index = self._waiting.popleft() if self._held is None else None
                following = items[self._waiting[0]] if self._waiting else None
            if index is None:
                self._run_held(following)
            elif following is None:
                self._held = index
                self._line.send("holding", is_holding=True)
            else:
                self._run(index, following)

    def _run_held(self, following: pytest.Item | None) -> None:
        if self._held is not None:
            index, self._held = self._held, None
            self._line.send("holding", is_holding=False)
            self._run(index, following)

    def _run(self, index: int, following: pytest.Item | None) -> None:
        item = self._session.items[index]
        self._tear_down(towards=item)
        self._line.begin_test(index)
        started, self._last = _clock(), item if following else None
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        self._line.end_test(index, _clock() - started)

    def _tear_down(self, towards: pytest.Item | None) -> None:
        """A second teardown of the last test, for when the test that was to follow it does not come."""
        last, session = self._last, self._session
        if last is None or not compat.needs_teardown(session, towards):
            return
        self._line.send("tearing_down", test=last.nodeid)
        with compat.filtered_warnings(session.config, last), compat.reopened(last):
            call = pytest.CallInfo.from_call(
                lambda: last.ihook.pytest_runtest_teardown(item=last, nextitem=towards),
                "teardown",
                (pytest.exit.Exception, KeyboardInterrupt),
            )
            if call.excinfo is not None:
                report = last.ihook.pytest_runtest_makereport(item=last, call=call)
                last.ihook.pytest_runtest_logreport(report=report)
            compat.tear_down(session, towards)  # a hook may have failed before pytest's own
        self._line.send("tearing_down", test=None)
