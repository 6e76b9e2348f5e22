"""Hands each worker the tests of its own files, behind the interface of an xdist scheduler."""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Any

import pytest

from pytest_skim.compat.xdist import ControllerEnd
from pytest_skim.sharding.share import Part
from pytest_skim.sharding.workers.pool import Pool, Test

_AHEAD_SECONDS, _MOST_AHEAD = 0.2, 200  # of tests that a worker is sent before it needs them
_LOOK_AGAIN_SECONDS = 0.25
_WORTH_A_WORKER = 3  # times what it takes to start one


class Worker:
    def __init__(self, node: Any, part: Part) -> None:
        self.node, self.part = node, part
        self.tests: list[Test | None] | None = None  # in its own order, once it has collected
        self.position = 0  # how many of those it has taken or passed
        self.pending: list[int] = []  # the first one is running
        self.finished = 0
        self.last_seconds = float("inf")
        self.since = time.monotonic()
        self.start_seconds = 0.0  # until its first test had ended, session fixtures included

    def pace(self) -> float:
        """Seconds for a test, after the first."""
        return (time.monotonic() - self.since) / self.finished if self.finished else 0


class Scheduler:
    """No worker imports a file once it has run a test. So when one has finished and another has much left,
    a new process takes its place and its id, imports the later half of those files, and shares them.
    """

    def __init__(self, config: pytest.Config, line: ControllerEnd, pool: Pool) -> None:
        self.config = config  # pytest-rerunfailures looks for it
        self.parts: list[Part] = []  # for the workers that start next
        self.collection_is_completed = self.is_abandoned = False
        self._line, self._pool = line, pool
        self._workers: dict[Any, Worker] = {}
        self._ready: list[Any] = []
        self._retired: list[Any] = []
        self._shared: set[str] = set()  # files for which a worker has been started
        self._timer: threading.Timer | None = None
        self._successor_of: Any = None

    # What xdist calls.

    @property
    def nodes(self) -> list[Any]:
        return list(self._ready)

    @property
    def has_pending(self) -> bool:
        return bool(self._pool.free) or any(worker.pending for worker in self._workers.values())

    @property
    def tests_finished(self) -> bool:
        return self.is_abandoned or (self.collection_is_completed and not self._pool.free)

    def add_node(self, node: Any) -> None:
        self._ready.append(node)

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        worker = self._workers[node]
        worker.pending.remove(item_index)
        if not worker.finished:
            worker.start_seconds, worker.since = time.monotonic() - worker.since, time.monotonic()
        worker.finished, worker.last_seconds = worker.finished + 1, duration
        self._feed(worker)

    def mark_test_pending(self, item: str) -> None:
        """pytest-rerunfailures asks for this after a crash."""
        self._pool.put_back([self._culprit])

    def remove_node(self, node: Any) -> str | None:
        """Returns the test that the worker died in."""
        worker = self._workers.pop(node)
        with contextlib.suppress(ValueError):
            self._ready.remove(node)
        if worker.tests is None:
            self.parts.append(worker.part)
            return None
        waiting = [test for index in worker.pending if (test := worker.tests[index])]
        self._pool.put_back(waiting[1:], node)
        if not waiting:
            return None
        self._culprit = waiting[0]
        return waiting[0].id

    # What the controller calls.

    def starts(self, node: Any) -> Part:
        """One that replaces a dead worker gets the files that no other will come to."""
        if self._successor_of is not None:
            node.workerinput["workerid"] = self._successor_of.workerinput["workerid"]
        part = self.parts.pop(0) if self.parts else Part(frozenset(test.file for test in self._orphans()))
        self._workers[node] = Worker(node, part)
        return part

    def has_ended(self, node: Any) -> None:
        """Of its own accord."""
        self._retired.append(node)
        self._look_again()

    def collected(self, node: Any, files: list[str], ids: list[str]) -> bool:
        """Returns whether all tests are now known, for the first time."""
        self._workers[node].tests = self._pool.add(files, ids)
        is_last = not self.parts and all(worker.tests is not None for worker in self._workers.values())
        is_news, self.collection_is_completed = (
            is_last and not self.collection_is_completed,
            self.collection_is_completed or is_last,
        )
        return is_news

    def schedule(self) -> None:
        if not self.collection_is_completed or self.is_abandoned or self._line.is_stopping:
            return
        if not any(worker.tests is None for worker in self._workers.values()):
            self._give_up(self._orphans())
        for worker in self._workers.values():
            self._feed(worker)
        if self._retired and self._pool.free:
            self._find_work_to_share()
            self._look_again()

    def woke(self) -> None:
        self._timer = None
        self.schedule()

    def close(self) -> list[str]:
        """Returns the files with tests that never ran."""
        if self._timer is not None:
            self._timer.cancel()
        unknown = (file for part in self.parts for file in part.files)
        return sorted({*unknown, *(test.file for test in self._pool.free)})

    def _feed(self, worker: Worker) -> None:
        """A worker runs a test only when it knows the next one, or that there is none."""
        tests, node = worker.tests, worker.node
        if tests is None or node.shutting_down or self._line.is_stopping:
            return
        ahead = min(2 + int(_AHEAD_SECONDS / (worker.last_seconds + 1e-4)), 2 + worker.finished, _MOST_AHEAD)
        if len(worker.pending) > max(1, ahead // 2):
            return
        new: list[int] = []
        while len(worker.pending) + len(new) < ahead and worker.position < len(tests):
            if (test := tests[worker.position]) and self._pool.is_open_to(test, node):
                self._pool.take(test, node)
                new.append(worker.position)
            worker.position += 1
        worker.pending += new
        with contextlib.suppress(OSError):  # the news of its death is on the way
            if new:
                node.send_runtest_some(new)
        if worker.position == len(tests):
            node.shutdown()

    def _orphans(self) -> list[Test]:
        workers = (w for w in self._workers.values() if w.tests is not None and not w.node.shutting_down)
        covered = {test for w in workers for test in self._pool.open_among(w.tests[w.position :], w.node)}  # type: ignore[index]
        return [test for test in self._pool.free if test not in covered]

    def _give_up(self, tests: list[Test]) -> None:
        for test in tests:
            self._pool.take(test, None)
        for file in sorted({test.file for test in tests}):
            message = f"tests of {file} did not run: their worker died, and another gives them other ids"
            self._line.report_collection_error(file, message)

    def _find_work_to_share(self) -> None:
        for worker in list(self._workers.values()):
            waiting = list(self._pool.open_among((worker.tests or [])[worker.position :], None))
            files = {test.file for test in waiting[len(waiting) // 2 :]} - self._shared
            seconds = sum(test.file in files for test in waiting) * worker.pace()
            if self._retired and files and seconds > _WORTH_A_WORKER * worker.start_seconds:
                self._shared |= files
                self.parts.append(Part(frozenset(files)))
                self._successor_of = self._retired.pop()
                self._line.start_another(self._successor_of)
                self._successor_of = None

    def _look_again(self) -> None:
        if self._timer is None:  # a slow test makes no event
            seconds = _LOOK_AGAIN_SECONDS + len(self._pool.free) / 20_000
            self._timer = threading.Timer(seconds, self._line.wake)
            self._timer.daemon = True
            self._timer.start()
