"""The tests that workers have collected, and which of them has taken each. Pure."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from pytest_skim.sharding.names import function_of, is_positional


class Test(NamedTuple):
    file: str
    id: str
    occurrence: int  # an id can occur twice


class Pool:
    """A file that several workers have imported is shared among them. Each takes tests in its own order."""

    def __init__(self, may_split: Callable[[str], bool]) -> None:
        self.free: dict[Test, None] = {}
        self.ids: dict[str, list[str]] = {}  # of each file, as the first worker gave them
        self._may_split = may_split
        self._units: dict[Test, Hashable] = {}  # of the tests that stay with others
        self._takers: dict[Hashable, Hashable] = {}

    def add(self, files: Sequence[str], ids: Sequence[str]) -> list[Test | None]:
        """One worker's collection. None stands for a test of a file that has other ids here than before."""
        counts: dict[str, int] = {}
        by_file, tests = collections.defaultdict(list), []
        for file, test in zip(files, ids, strict=True):
            occurrence = counts[file + test] = counts.get(file + test, -1) + 1
            tests.append(Test(file, test, occurrence))
            by_file[file].append(tests[-1])
        differing = set()
        for file, own in by_file.items():
            if file not in self.ids:
                self._add_file(file, own)
            elif sorted(self.ids[file]) != sorted(test.id for test in own):
                differing.add(file)
        return [None if test.file in differing else test for test in tests]

    def _add_file(self, file: str, tests: list[Test]) -> None:
        self.ids[file] = [test.id for test in tests]
        self.free.update(dict.fromkeys(tests))
        if not self._may_split(file):
            self._units.update(dict.fromkeys(tests, file))
        elif whole := {function_of(test.id) for test in tests if is_positional(test.id)}:
            functions = ((test, function_of(test.id)) for test in tests)
            self._units.update({test: (file, function) for test, function in functions if function in whole})

    def is_open_to(self, test: Test | None, worker: Hashable) -> bool:
        return test in self.free and self._takers.get(self._units.get(test), worker) == worker

    def take(self, test: Test, worker: Hashable) -> None:
        del self.free[test]
        if test in self._units:
            self._takers[self._units[test]] = worker

    def put_back(self, tests: Sequence[Test], worker: Hashable = None) -> None:
        """Those that a worker did not come to before it died."""
        self.free.update(dict.fromkeys(tests))
        self._takers = {unit: taker for unit, taker in self._takers.items() if taker != worker}

    def open_among(self, tests: Sequence[Test | None], worker: Hashable) -> Iterator[Test]:
        return (test for test in tests if test is not None and self.is_open_to(test, worker))
