"""Which shard runs which file. A pure function of file sizes and durations, so all machines agree."""

from __future__ import annotations

import collections
import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from pytest_skim.cache.hashes import digest_text
from pytest_skim.sharding.names import function_of, is_positional
from pytest_skim.sharding.weights import Weight

# A file is split when it exceeds a shard's share by this much, in percent. Its size says little.
_SLACK_IF_MEASURED, _SLACK_IF_ESTIMATED = 2, 50


class Plan(NamedTuple):
    total: int
    shards: dict[str, list[int]]  # for each file that was foreseen, the shard of each of its pieces
    test_weights: dict[str, dict[str, int]]  # of the files with several pieces

    @property
    def fingerprint(self) -> str:
        weights = sorted((name, sorted(tests.items())) for name, tests in self.test_weights.items())
        return digest_text(self.total, sorted(self.shards.items()), weights)[:16]

    def shards_of(self, file: str) -> list[int]:
        """A file that nobody foresaw goes by its name, which needs no agreement on any other file."""
        return self.shards.get(file) or [spot(file, self.total) + 1]

    def divide(self, file: str, tests: Iterable[str]) -> dict[str, int]:
        """The shard of each test, given all that the file has."""
        shards = self.shards_of(file)
        pieces = _pieces(set(tests), self.test_weights.get(file, {}), len(shards))
        return {test: shard for shard, piece in zip(shards, pieces, strict=True) for test in piece}


def spot(name: str, count: int) -> int:
    return int(digest_text(name), 16) % count


def make_plan(
    total: int,
    weights: Mapping[str, Weight],
    is_unsplit: Callable[[str], bool],
    together: Collection[str] = (),
) -> Plan:
    """Longest first, each to the shard with the least so far.

    Measured files go before the others, some of which a conftest may keep from being collected at all.
    """
    plan = Plan(total, {}, {})
    whole = sum(weight.total for weight in weights.values())
    loads = [(0, 0, shard) for shard in range(1, total + 1)]
    parts = {name: [w.total] if is_unsplit(name) else _parts(w, whole, total) for name, w in weights.items()}
    if tied := weights.keys() & together:
        plan.shards.update({name: [1] for name in tied})
        heapq.heapreplace(loads, (sum(weights[name].total for name in tied), len(tied), 1))
    for name in sorted(
        weights.keys() - tied, key=lambda name: (weights[name].tests is None, -max(parts[name]), name)
    ):
        lightest = [heapq.heappop(loads) for _ in parts[name]]
        plan.shards[name] = [shard for _, _, shard in lightest]
        for (load, files, shard), part in zip(lightest, parts[name], strict=True):
            heapq.heappush(loads, (load + part, files + 1, shard))
        if len(lightest) > 1:
            plan.test_weights[name] = dict(weights[name].tests or {})
    return plan


def _parts(weight: Weight, whole: int, total: int) -> list[int]:
    """The weights of a file's pieces. Each piece pays for the import."""
    slack = _SLACK_IF_ESTIMATED if weight.tests is None else _SLACK_IF_MEASURED
    if weight.run * total * 100 <= whole * (100 + slack):
        return [weight.total]
    count = -(-weight.run * total // whole)
    if weight.tests is None:
        return [weight.run // count] * count
    pieces = _pieces(weight.tests, weight.tests, min(count, len(weight.tests)))
    return [weight.load + sum(map(weight.tests.__getitem__, piece)) for piece in pieces]


def _pieces(tests: Collection[str], known: Mapping[str, int], count: int) -> list[list[str]]:
    """The order in which the tests came has no say: it can differ between processes."""
    usual = sum(known.values()) // len(known) if known else 1

    def weigh(group: Iterable[str]) -> int:
        return sum(known.get(test, usual) for test in group)

    groups = list(_groups(sorted(tests), weigh, weigh(tests) // (2 * count)))
    groups.sort(key=lambda group: (group[0] not in known, -weigh(group)))
    pieces: list[list[str]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]
    for group in groups:
        load, index = loads[0]
        pieces[index] += group
        heapq.heapreplace(loads, (load + weigh(group), index))
    return pieces


def _groups(
    tests: list[str], weigh: Callable[[list[str]], int], limit: int, depth: int = 2
) -> Iterator[list[str]]:
    """Classes, and the cases of a function, stay together unless they weigh more than the limit."""
    groups = collections.defaultdict(list)
    for test in tests:
        groups[tuple(function_of(test).split("::")[:depth])].append(test)
    for key, group in groups.items():
        if weigh(group) <= limit or len(group) == 1:
            yield group
        elif len(key) == depth:
            yield from _groups(group, weigh, limit, depth + 1)
        elif any(map(is_positional, group)):
            yield group
        else:
            yield from ([test] for test in group)
