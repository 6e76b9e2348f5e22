"""Whether, and how, to divide the stale files among several processes."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Iterator, Sequence

from pytest_skim.listing.model import Listing
from pytest_skim.scan.helper import spare_cores

_SAMPLE = 12
_LONGEST_TURN_SECONDS = 30
# Sharing takes two more start-ups, and each process imports the common modules again.
_START_UPS_TO_SAVE = 4
# A file costs as much as collecting this many of its tests.
_TESTS_PER_FILE = 40


def _processes() -> int:
    return spare_cores() + 1


class Pace:
    """Projects the time that the remaining stale files will take from those so far."""

    def __init__(self, earlier: Listing) -> None:
        self._files = len(earlier.entries)
        self._is_possible = _processes() > 1 and not any(entry.interleaves for entry in earlier.entries)
        self._start_up = time.process_time()
        self._seen = 0
        self._seconds: list[float] = []
        self._last_stale_at: float | None = None
        self._is_decided = False

    def favours_sharing(self, is_stale: bool) -> bool:
        """Call as each file's turn comes."""
        now = time.monotonic()
        if self._last_stale_at is not None:
            self._seconds.append(now - self._last_stale_at)
        self._last_stale_at = now if is_stale else None
        self._seen += 1
        if self._is_possible and not self._is_decided and is_stale and len(self._seconds) >= _SAMPLE:
            # The slowest one has probably imported what all of them need.
            slowest = max(self._seconds)
            to_come = (sum(self._seconds) - slowest) * (self._files - self._seen) / self._seen
            saving = to_come * (1 - 1 / _processes())
            self._is_decided = saving > _START_UPS_TO_SAVE * (self._start_up + slowest / 2)
        return self._is_decided


@contextlib.contextmanager
def turn_to_write(lock: str) -> Iterator[None]:
    """Two shares may have files of one folder, whose records are one entry of the cache."""
    deadline = time.monotonic() + _LONGEST_TURN_SECONDS
    while time.monotonic() < deadline:
        try:
            os.mkdir(lock)
            break
        except FileExistsError:
            time.sleep(0.01)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.rmdir(lock)


def shares(keys: Sequence[str], earlier: Listing) -> list[list[str]]:
    """Neighbours stay together: they tend to import the same modules."""
    counts = {entry.key: entry.count for entry in earlier.entries}
    ends = list(itertools.accumulate(counts.get(key, 0) + _TESTS_PER_FILE for key in keys))
    parts: list[list[str]] = [[] for _ in range(_processes())]
    for key, end in zip(keys, ends, strict=True):
        parts[(end - 1) * len(parts) // ends[-1]].append(key)
    return [part for part in parts if part]
