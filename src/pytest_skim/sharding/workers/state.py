"""What the controller knows of one worker."""

from __future__ import annotations

import collections
import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple


class Job(NamedTuple):
    file: str
    tests: Sequence[str] | None = None  # None for all, of a file that nobody has imported yet
    deaths: int = 0  # of workers, as they imported the file


class WorkerState:
    """A worker numbers its tests in the order in which it imports them. So does this."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.is_ready = False
        self.tests: list[tuple[str, str]] = []  # file and id
        self.files: dict[str, range] = {}
        self.importing: Job | None = None
        self.pending: dict[int, None] = {}  # in order, so the first one is running
        self.is_holding = False  # its last test, which has not begun
        self.has_finished = False  # it was told that nothing follows, so its session fixtures end
        self.is_asked_to_give = False
        self.tearing_down: str | None = None  # the test whose wider fixtures are ending
        self._began, self._batch = 0.0, 0

    @property
    def is_busy(self) -> bool:
        return bool(self.pending or self.importing or self.is_asked_to_give)

    @property
    def wants_work(self) -> bool:
        is_free = not self.pending or (self.is_holding and len(self.pending) == 1 and not self.has_finished)
        is_engaged = self.importing or self.is_asked_to_give or self.node.shutting_down
        return self.is_ready and is_free and not is_engaged

    @property
    def file(self) -> str:
        """The one that its pending tests are from, but for one that it held back."""
        return self.tests[next(reversed(self.pending))][0]

    def jobs(self, indices: Sequence[int]) -> list[Job]:
        runs = itertools.groupby(indices, lambda index: self.tests[index][0])
        return [Job(file, self.ids(list(run))) for file, run in runs]

    def add_file(self, file: str, ids: Sequence[str]) -> None:
        self.files[file] = range(len(self.tests), len(self.tests) + len(ids))
        self.tests += [(file, test) for test in ids]

    def ids(self, indices: Sequence[int]) -> list[str]:
        return [self.tests[index][1] for index in indices]

    def find(self, file: str, ids: Sequence[str]) -> list[int]:
        """The indices of those that it has. An id can occur twice."""
        indices = collections.defaultdict(list)
        for index in reversed(self.files[file]):
            indices[self.tests[index][1]].append(index)
        return [indices[test].pop() for test in ids if indices[test]]

    def begin(self, indices: Sequence[int]) -> None:
        self.pending.update(dict.fromkeys(indices))
        self.has_finished = False
        self._began, self._batch = time.monotonic(), len(self.pending)

    def give_up(self, indices: Sequence[int]) -> None:
        self._batch -= len(indices)
        for index in indices:
            del self.pending[index]

    def seconds_waiting(self) -> float:
        """How long the tests behind the running one will take, at the pace so far."""
        waiting = len(self.pending) - 1
        return waiting * (time.monotonic() - self._began) / (self._batch - waiting) if waiting > 0 else 0
