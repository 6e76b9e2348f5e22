"""The queue of files, behind the interface of an xdist scheduler."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pytest_skim.compat.xdist import ControllerEnd
from pytest_skim.sharding.workers.state import Job, WorkerState

_WORTH_SHARING_SECONDS = 0.5
_LOOK_AGAIN_SECONDS = 0.1
_DEATHS_PER_IMPORT = 2  # the first may have been bad luck, such as a lack of memory


class Scheduler:
    """An idle worker gets the next job. When there is none, it imports the file of the busiest worker,
    and that one gives back half of its waiting tests, which become a job.
    A worker that holds its last test back counts as idle, and runs it once it has a job or none can come.

    Every test that has not finished is in exactly one place: a job in the queue, the job that a
    worker is importing, or a worker's pending tests. So a dead worker's can be put back.
    """

    def __init__(self, line: ControllerEnd, may_split: Callable[[str], bool]) -> None:
        self._line = line
        self._may_split = may_split
        self._workers: dict[Any, WorkerState] = {}
        self._queue: collections.deque[Job] = collections.deque()
        self._import_seconds: dict[str, float] = {}
        self._unshareable: set[str] = set()
        self._timer: threading.Timer | None = None
        self.crashed: set[Any] = set()
        self.collection_is_completed = False  # the files are known, that is
        self.ids: dict[str, Sequence[str]] = {}  # of the files that have been imported, or given up

    # What xdist calls.

    @property
    def nodes(self) -> list[Any]:
        return list(self._workers)

    @property
    def has_pending(self) -> bool:
        return bool(self._queue) or any(worker.is_busy for worker in self._workers.values())

    @property
    def tests_finished(self) -> bool:
        return self.collection_is_completed and not self.has_pending

    def add_node(self, node: Any) -> None:
        self._workers[node] = WorkerState(node)

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        worker = self._workers[node]
        del worker.pending[item_index]
        if not worker.pending:
            self.schedule()

    def mark_test_pending(self, item: str) -> None:
        """pytest-rerunfailures asks for this after a crash."""
        self._queue.appendleft(Job(next(file for file, ids in self.ids.items() if item in ids), [item]))
        self.schedule()

    def remove_node(self, node: Any) -> str | None:
        """Returns the test that the worker died in."""
        worker = self._workers.pop(node)
        has_died = node in self.crashed or not self._line.is_stopping
        culprit, waiting = worker.tearing_down, list(worker.pending)
        if waiting and not culprit and not worker.is_holding:
            (culprit,) = worker.ids([waiting.pop(0)])
        self._queue.extendleft(worker.jobs(waiting))
        if worker.importing:
            self._put_back(worker.importing, is_to_blame=has_died and not culprit)
        self.schedule()
        return culprit if has_died else None

    def schedule(self) -> None:
        if self._line.is_stopping:
            return
        workers = self._workers.values()
        idle, starting = (
            [worker for worker in workers if worker.wants_work],
            sum(not s.is_ready for s in workers),
        )
        while idle and self._queue:
            file = self._queue[0].file
            worker = max(
                idle, key=lambda worker: (not worker.has_finished, file in worker.files, not worker.pending)
            )
            if worker.pending and len(self._queue) <= starting:
                return  # the last jobs are for those that have none
            self._assign(worker, self._queue.popleft())
            idle = [worker for worker in idle if worker.wants_work]
        for worker in idle:
            if not worker.has_finished and not self._find_work_to_share(worker) and worker.pending:
                worker.has_finished = True
                self._line.send(worker.node, "finish")

    # What the workers say.

    def fill(self, files: Iterable[str]) -> None:
        self._queue.extend(map(Job, files))
        self.collection_is_completed = True

    def ready(self, node: Any) -> None:
        self._workers[node].is_ready = True

    def imported(self, node: Any, ids: Sequence[str], seconds: float) -> None:
        worker = self._workers[node]
        job, worker.importing = worker.importing, None
        assert job is not None
        worker.add_file(job.file, ids)
        if job.tests is None:
            self.ids[job.file], self._import_seconds[job.file] = ids, seconds
            worker.begin(worker.files[job.file])
            return
        if sorted(ids) != sorted(self.ids[job.file]):  # random parameters, say
            self._unshareable.add(job.file)
        self._assign(worker, job)

    def gave(self, node: Any, indices: Sequence[int]) -> None:
        worker = self._workers[node]
        worker.is_asked_to_give = False
        if indices:
            self._queue.extendleft(worker.jobs(indices))
            worker.give_up(indices)
        elif worker.pending:
            self._unshareable.add(worker.file)

    def holding(self, node: Any, is_holding: bool) -> None:
        self._workers[node].is_holding = is_holding

    def tearing_down(self, node: Any, test: str | None) -> None:
        self._workers[node].tearing_down = test

    def woke(self, node: None) -> None:
        self._timer = None

    def close(self) -> list[str]:
        """Returns the files with tests that never ran."""
        if self._timer is not None:
            self._timer.cancel()
        return sorted({job.file for job in self._queue})

    def _assign(self, worker: WorkerState, job: Job) -> None:
        if job.tests is None or job.file not in worker.files:
            worker.importing = job
            self._line.send(worker.node, "import", file=job.file, and_run=job.tests is None)
            return
        indices = worker.find(job.file, job.tests)
        if lost := len(job.tests) - len(indices):
            message = (
                f"{lost} tests of {job.file} did not run: their worker died, and another gives them other ids"
            )
            self._line.report_collection_error(job.file, message)
        if indices:
            worker.begin(indices)
            self._line.send(worker.node, "run", indices=indices)

    def _put_back(self, job: Job, is_to_blame: bool) -> None:
        if job.tests is not None and not job.tests:  # it only wanted to help
            self._unshareable.add(job.file)
        elif job.deaths + is_to_blame < _DEATHS_PER_IMPORT:
            self._queue.appendleft(job._replace(deaths=job.deaths + is_to_blame))
        else:
            self.ids.setdefault(job.file, [])
            self._line.report_collection_error(
                job.file, f"{_DEATHS_PER_IMPORT} workers died importing {job.file}"
            )

    def _find_work_to_share(self, helper: WorkerState) -> bool:
        """Returns whether there may be some, now or soon."""
        busy = [
            worker
            for worker in self._workers.values()
            if len(worker.pending) > 2
            and worker.file not in self._unshareable
            and self._may_split(worker.file)
        ]
        for worker in sorted(busy, key=WorkerState.seconds_waiting, reverse=True):
            is_imported = worker.file in helper.files
            cost = 0 if is_imported else 2 * self._import_seconds[worker.file]
            if worker.is_asked_to_give or worker.seconds_waiting() < max(cost, _WORTH_SHARING_SECONDS):
                continue
            if is_imported:
                worker.is_asked_to_give = True
                self._line.send(worker.node, "give")
            else:
                self._assign(helper, Job(worker.file, ()))
            return True
        if busy and self._timer is None:  # a slow test makes no event
            self._timer = threading.Timer(_LOOK_AGAIN_SECONDS, self._line.post, ["woke"])
            self._timer.daemon = True
            self._timer.start()
        return bool(busy) or any(
            worker.importing or worker.is_asked_to_give for worker in self._workers.values()
        )
