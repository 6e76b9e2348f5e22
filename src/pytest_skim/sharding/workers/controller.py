"""The controller's side of `--skim-dist`."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Mapping
from typing import Any

import pytest

from pytest_skim.compat.xdist import ControllerEnd
from pytest_skim.sharding.plan import Plan
from pytest_skim.sharding.share import Part
from pytest_skim.sharding.workers.pool import Pool
from pytest_skim.sharding.workers.scheduler import Scheduler
from pytest_skim.speedups.gcpause import Pause
from pytest_skim.userfiles import counted, some_of


class Controller:
    """Each worker imports its own part of the files. No test runs before all of them have."""

    def __init__(
        self, config: pytest.Config, make_plan: Callable[[int], Plan], may_split: Callable[[str], bool]
    ) -> None:
        self._config = config
        self._make_plan = make_plan
        self._line = ControllerEnd(config, self._handle)
        self._pool = Pool(may_split)
        self.scheduler = Scheduler(config, self._line, self._pool)
        self._started = 0

    @pytest.hookimpl(trylast=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._started, plan = len(specs), self._make_plan(len(specs))
        for number in range(1, len(specs) + 1):
            own = frozenset(name for name, numbers in plan.shards.items() if number in numbers)
            self.scheduler.parts.append(Part(own, frozenset(plan.shards), number - 1, len(specs)))

    def part_for(self, node: Any) -> Part:
        self._line.listen_to(node)
        return self.scheduler.starts(node)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self) -> Scheduler:
        return self.scheduler

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if not error:
            self.scheduler.has_ended(node)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._session = session
        try:
            result = yield
        finally:
            unfinished = self.scheduler.close()
        if unfinished and not self.scheduler.is_abandoned:
            message = f"too many workers died, so tests of {counted(len(unfinished), 'file')} did not run"
            self._line.report_collection_error(unfinished[0], f"{message}: {some_of(unfinished)}")
        if hasattr(self._config, "_syrupy"):
            from pytest_skim.compat.syrupy import join_collections

            join_collections(self._config)
        return result

    def _handle(self, node: Any, details: Mapping[str, Any]) -> None:
        scheduler = self.scheduler
        if node is None:
            scheduler.woke()
            return
        scheduler.is_abandoned |= details["starts_again"]
        with Pause().holding():  # every worker waits for this
            is_complete = scheduler.collected(node, *json.loads(details["tests"]))
        if is_complete and not scheduler.is_abandoned:
            self._announce(node)
        scheduler.schedule()

    def _announce(self, node: Any) -> None:
        ids = [test for of_file in self._pool.ids.values() for test in of_file]
        self._session.testscollected = len(ids)
        self._line.end_status_line()
        terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._config.option.verbose >= 0:
            terminal.write_line(f"{counted(self._started, 'worker')} [{counted(len(ids), 'item')}]\n")
        self._config.hook.pytest_xdist_node_collection_finished(node=node, ids=ids)
