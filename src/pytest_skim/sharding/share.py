"""The files and tests that are this run's, under `--skim-shard` and `--skim-changed`."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.plan.verdict import Exclusion, Reason
from pytest_skim.sharding.names import file_name, function_of, steady
from pytest_skim.sharding.plan import Plan, spot
from pytest_skim.sharding.shard import Shard


class Reach(NamedTuple):
    """What a change can affect. A file that is not known to be out of its reach runs."""

    base: str  # the commit that it is measured from
    changes: int
    everything: str = ""  # why no file is out of reach
    unaffected: frozenset[str] = frozenset()
    chains: dict[str, str] = {}  # noqa: RUF012 - never changed
    has_traces: bool = False  # they then decide among the tests of the other files
    has_all_traces: bool = False  # from a run with --skim-trace
    before: dict[str, str] = {}  # noqa: RUF012 - each changed file's content hash at the base
    mapped: dict[str, str] = {}  # noqa: RUF012 - files that count as changed, each with the cause


class Traced(NamedTuple):
    """What traces have decided in one process, or in all."""

    left_out: dict[str, int]  # how many selected tests of each file
    ways: dict[str, str]  # why each test runs, for --skim-explain
    in_split_files: set[str]  # this shard's tests that were left out, and that other shards may expect


class Part(NamedTuple):
    """The files that one worker imports, under `--skim-dist`."""

    files: frozenset[str]
    planned: frozenset[str] = frozenset()  # those of all workers. Any other goes by its name
    place: int = -1
    workers: int = 1

    def has(self, name: str) -> bool:
        return name in self.files or (name not in self.planned and spot(name, self.workers) == self.place)


Unaffected = Callable[[list[pytest.Item]], Iterable[pytest.Item]]


def path_of(item: pytest.Item) -> Path:
    """The file that it was collected from."""
    node: Any = item
    while node is not None and not isinstance(node, pytest.File):
        node = node.parent
    return (node or item).path


class Share:
    """A plugin in each process that collects. Under xdist the controller's gathers what the workers saw."""

    def __init__(self, root: Path, shard: Shard | None, plan: Plan | None, reach: Reach | None) -> None:
        self.root = root
        self.shard = shard
        self.plan = plan
        self.reach = reach
        self.part: Part | None = None
        self.ties: tuple[set[str], set[str]] = set(), set()  # files that stay whole, and that stay together
        self.files: set[str] = set()  # all that pytest came to
        self.left_to_others: set[str] = set()  # selected tests of the files that this shard has a piece of
        self.named_tests: list[str] = []  # the arguments with "::"
        self.selected = ""  # a digest of all shards' tests, if this one has collected them
        self.traced = Traced({}, {}, set())
        self._names: dict[str, str] = {}
        self._ids: dict[str, dict[pytest.Item, str]] = collections.defaultdict(dict)

    def pack(self) -> tuple[Any, ...]:
        """Plain data for a worker, which may have neither git nor the durations."""
        return tuple(part and tuple(part) for part in (self.shard, self.plan, self.reach, self.ties))

    @classmethod
    def unpack(cls, root: Path, packed: tuple[Any, ...]) -> Share:
        shard, plan, reach, ties = packed
        share = cls(root, shard and Shard(*shard), plan and Plan(*plan), reach and Reach(*reach))
        share.ties = ties
        return share

    def meet(self, path: str | os.PathLike[str]) -> str:
        """Note a file of the suite, and give its name."""
        path = os.fspath(path)
        if path not in self._names:
            self._names[path] = file_name(path, self.root)
            self.files.add(self._names[path])
        return self._names[path]

    def names_of(self, items: Iterable[pytest.Item]) -> list[str]:
        """Of their files."""
        names, by_parent = [], dict[object, str]()
        for item in items:
            if (name := by_parent.get(item.parent)) is None:
                name = self.meet(path_of(item))
                by_parent.update(
                    {item.parent: name} if isinstance(item.parent, pytest.File | pytest.Class) else {}
                )
            names.append(name)
        return names

    def exclusion(self, path: str) -> Exclusion | None:
        name = self.meet(path)
        is_anothers = self.part is not None and not self.part.has(name)
        return self.against(name) or (
            Exclusion(Reason.OTHER_WORKER, "another worker has it") if is_anothers else None
        )

    def whole_files(self) -> list[Path]:
        """Those of which no other shard has a test."""
        split = self.plan.test_weights if self.plan else ()
        whole = self.files.difference(split, self.traced.left_out)
        return [self.root / name for name in whole if not self.against(name)]

    def is_split(self, name: str) -> bool:
        return self.plan is not None and name in self.plan.test_weights

    def against(self, name: str) -> Exclusion | None:
        """Why none of a file's tests is this run's, if none is."""
        if self.reach and name in self.reach.unaffected:
            return Exclusion(Reason.UNAFFECTED, "no change reaches it")
        if self.plan and self.shard and self.shard.number not in (shards := self.plan.shards_of(name)):
            return Exclusion(Reason.OTHER_SHARD, f"it is in shard {' and '.join(map(str, sorted(shards)))}")
        return None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self.meet(collector.path)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Sees a split file's tests before `--lf`, which differs between machines, takes any out."""
        __tracebackhide__ = True
        report = yield
        name = self._names.get(str(collector.path), "")
        if self.plan and name in self.plan.test_weights:
            found = (node for node in report.result if isinstance(node, pytest.Item))
            self._ids[name].update({item: steady(item.nodeid) for item in found})
        return report

    def note_selected(self, items: list[pytest.Item], with_cases: bool) -> None:
        """Cases may have random ids, so they are only counted unless the selection goes by their ids."""
        name = steady if with_cases else function_of
        self.selected = digest_text(sorted(name(item.nodeid) for item in items))[:16]

    def keep_own(self, config: pytest.Config, items: list[pytest.Item], unaffected: Unaffected) -> None:
        """Call after every hook that chooses among the tests."""
        by_file = collections.defaultdict(list)
        for item, name in zip(items, self.names_of(items), strict=True):
            by_file[name].append(item)
        foreign = {item for name, tests in by_file.items() for item in self._foreign(name, tests)}
        foreign.update(unaffected([item for item in items if item not in foreign]))
        if foreign:
            config.hook.pytest_deselected(items=[item for item in items if item in foreign])
            items[:] = [item for item in items if item not in foreign]

    def _foreign(self, name: str, items: list[pytest.Item]) -> list[pytest.Item]:
        if self.against(name):
            return items
        if not self.plan or not self.shard or name not in self.plan.test_weights:
            return []
        ids, shards = self._ids[name], self.plan.shards_of(name)
        owners = self.plan.divide(name, ids.values())

        def owner(item: pytest.Item) -> int:  # a hook may have made the test
            return owners[ids[item]] if item in ids else shards[spot(function_of(item.nodeid), len(shards))]

        foreign = [item for item in items if owner(item) != self.shard.number]
        self.left_to_others.update(steady(item.nodeid) for item in foreign)
        return foreign

    @property
    def may_be_empty(self) -> bool:
        """Whether a run without tests is no failure: they are elsewhere, or need not run."""
        is_one_of_several = self.shard is not None and self.shard.total > 1 and bool(self.files)
        return is_one_of_several or self.leaves_out_unaffected

    @property
    def leaves_out_unaffected(self) -> bool:
        has_files = self.reach is not None and not self.files.isdisjoint(self.reach.unaffected)
        return has_files or bool(self.traced.left_out)
