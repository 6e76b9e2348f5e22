"""What files and tests are expected to cost. Whole numbers, so that every machine adds them up alike."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import NamedTuple

from pytest_skim.sharding.durations import Durations
from pytest_skim.sharding.names import steady

_BYTES_FOR_ANY_FILE = 200
# What pytest spends on a test outside its setup, call and teardown.
_MICROSECONDS_FOR_ANY_TEST = 500


class Weight(NamedTuple):
    """In microseconds, or in bytes where no file has a duration."""

    run: int
    load: int = 0
    tests: Mapping[str, int] | None = None  # None where it is only estimated

    @property
    def total(self) -> int:
        return self.run + self.load


def weigh(sizes: Mapping[str, int], durations: Durations) -> dict[str, Weight]:
    """A file without durations is estimated from its size, at the rate of those that have them."""
    padded = {name: size + _BYTES_FOR_ANY_FILE for name, size in sizes.items()}
    known = {}
    for name, seconds in durations.by_file().items():
        if name in sizes:
            tests: dict[str, int] = collections.Counter()
            for test, taken in seconds.items():
                tests[steady(test)] += round(taken * 1e6) + _MICROSECONDS_FOR_ANY_TEST
            known[name] = Weight(sum(tests.values()), round(durations.imports.get(name, 0) * 1e6), tests)
    time, size = sum(weight.total for weight in known.values()), sum(padded[name] for name in known)
    return {
        name: known.get(name) or Weight(padded[name] * (time or 1) // (size if time else 1)) for name in sizes
    }
