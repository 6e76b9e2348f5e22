"""Traces: what each test of a run used, and the project as that run saw it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

# A use is one of these with a name after it, or the key of an input.
RAN = "ran:"  # "path::qualified name"
LISTED = "listed:"  # a module that was asked for by name, so that any of its names may be looked up
NAMED = "named:"  # by code that has no file
UNTRACED = "untraced:"  # what the test does that cannot be followed
SHARED = "shared:"  # a fixture, a cache or an import, which stands for the uses that it inherits


class Mentions(NamedTuple):
    """Of one function."""

    names: list[str]
    modules: list[str]  # that it has in hand
    listed: list[str]  # those that it hands on, or looks through


class Project(NamedTuple):
    modules: dict[str, list[str]]  # each one's content hash, and the key of its values if they were taken
    files: dict[str, Sequence[Any]] = {}  # noqa: RUF012 - the records of the test files that were imported
    unrecorded: Sequence[str] = ()  # modules that were loaded before the tests, and have neither
    asked_for: Sequence[str] = ()  # modules that a library has imported
    by_string: Sequence[str] = ()  # "path::name" for what a dotted string outside any test leads to
    library_names: str = ""  # the key of the names that libraries' code has mentioned


class Run(NamedTuple):
    """One process's traces refer to uses by their place in this list."""

    project: str  # its key
    uses: list[str]
    values: dict[str, str]  # of the inputs
    inherits: dict[str, list[int]]  # for a use's number, those of the uses that come with it
    mentions: str  # the key of each function's


class Traces(NamedTuple):
    """Of tests of one file from one run."""

    run: str  # its key
    stored_at: float
    uses: list[int]  # of any of the tests
    masks: list[str]  # in hex, with a bit for each of those
    tests: dict[str, int]  # each id with the place of its mask

    @classmethod
    def of(cls, tests: dict[str, tuple[int, ...]]) -> Traces:
        places = {trace: place for place, trace in enumerate(dict.fromkeys(tests.values()))}
        uses = sorted(set[int]().union(*places))
        bits = {use: 1 << bit for bit, use in enumerate(uses)}
        masks = [f"{sum(map(bits.__getitem__, trace)):x}" for trace in places]
        return cls("", 0, uses, masks, {test: places[trace] for test, trace in tests.items()})

    def users(self, uses: Iterable[int]) -> dict[str, int]:
        """The tests that have one of these uses, each with the first of them."""
        bits = {use: 1 << bit for bit, use in enumerate(self.uses)}
        wanted = [(use, bits[use]) for use in uses if use in bits]
        any_of = sum(bit for _, bit in wanted)
        masks = (int(mask, 16) & any_of for mask in self.masks) if wanted else ()
        first = {
            place: next(use for use, bit in wanted if mask & bit) for place, mask in enumerate(masks) if mask
        }
        return {test: first[place] for test, place in self.tests.items() if place in first} if first else {}

    def without(self, tests: Iterable[str]) -> Traces:
        left = {test: self.tests[test] for test in sorted(self.tests.keys() - tests)}
        places = {old: new for new, old in enumerate(sorted(set(left.values())))}
        masks = [self.masks[old] for old in places]
        return self._replace(masks=masks, tests={test: places[old] for test, old in left.items()})


def newest(traces: Iterable[Traces]) -> list[Traces]:
    """Each test keeps its latest trace."""
    found, seen = [], set[str]()
    for one in sorted(traces, key=lambda one: -one.stored_at):
        found.append(one if seen.isdisjoint(one.tests) else one.without(seen))
        seen.update(one.tests)
    return [one for one in found if one.tests]
