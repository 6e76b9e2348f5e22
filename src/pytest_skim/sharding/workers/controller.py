"""The controller's side of `--skim-dist`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Mapping
from typing import Any

import pytest

from pytest_skim.compat.xdist import ControllerEnd
from pytest_skim.session.workspace import Workspace
from pytest_skim.sharding.durations import Durations
from pytest_skim.sharding.share import Share
from pytest_skim.sharding.weights import weigh
from pytest_skim.sharding.workers.fallback import against_queue
from pytest_skim.sharding.workers.headcount import usable_workers
from pytest_skim.sharding.workers.scheduler import Scheduler
from pytest_skim.text import printable
from pytest_skim.userfiles import counted, some_of


class Controller:
    """The first worker to have walked the tree names the files, or the reason to leave the run to xdist."""

    def __init__(
        self,
        config: pytest.Config,
        share: Share,
        workspace: Workspace | None,
        durations: Durations,
        is_unsplit: Callable[[str], bool],
    ) -> None:
        self._config = config
        self._share = share
        self._workspace = workspace
        self._durations = durations
        self._splits_files = config.option.dist not in ("loadfile", "loadscope")
        self._started = self._wanted = 0
        self._walk: str | None = None  # a digest of the files that the first worker came to
        self._weights: dict[str, int] = {}
        self._has_announced = False
        self.objection = against_queue(config) if workspace else "skim was loaded after the first conftest"
        self.queues = not self.objection  # the workers may still object
        if self.queues:
            self._line = ControllerEnd(config, self._handle)
            self._scheduler = Scheduler(self._line, lambda file: self._splits_files and not is_unsplit(file))

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._wanted = len(specs)
        # Workers that are named one by one, or remote, may differ from each other.
        if self._workspace and not self.objection and self._config.option.numprocesses:
            with contextlib.suppress(Exception):  # it is only a guess
                usable = usable_workers(
                    self._config, self._share, self._workspace, len(specs), self._splits_files
                )
                # After a fallback, xdist's scheduler waits for as many workers as the option has.
                del specs[usable:], self._config.option.tx[usable:]
        self._started = len(specs)

    def pytest_configure_node(self, node: Any) -> None:
        if self.queues:
            self._line.listen_to(node)

    @pytest.hookimpl(tryfirst=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and not self.objection:
            self._scheduler.crashed.add(node)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._session = session
        if self.objection:
            return (yield)
        try:
            result = yield
        finally:
            unfinished = self._scheduler.close()
            if self._weights:
                session.testscollected = sum(map(len, self._scheduler.ids.values()))
        if unfinished:
            message = f"too many workers died, so tests of {counted(len(unfinished), 'file')} did not run"
            self._line.report_collection_error(unfinished[0], f"{message}: {some_of(unfinished)}")
        return result

    def _handle(self, node: Any, event: str, details: Mapping[str, Any]) -> None:
        if event == "walked":
            self._walked(node, **details)
        elif event == "aborted":
            name = node.gateway.id
            self._line.report_collection_error(name, f"worker {name} stopped with {details['cause']}")
        elif node is None or node in self._scheduler.nodes:
            getattr(self._scheduler, event)(node, **details)
        if not self.objection:
            self._scheduler.schedule()
            if event in ("walked", "imported", "woke"):
                self._count_tests(node)

    def _walked(self, node: Any, sizes: dict[str, int], walk: str, objection: str) -> None:
        if self._walk is None:
            self._walk, self.objection = walk, objection
            if not objection:
                self._take_over(sizes)
        if bool(objection) != bool(self.objection) or (not objection and walk != self._walk):
            name = node.gateway.id
            self._line.report_collection_error(
                name, f"worker {name} found other test files or hooks than the first"
            )
            node.shutdown()
        elif not objection and node in self._scheduler.nodes:
            self._scheduler.ready(node)

    def _take_over(self, sizes: dict[str, int]) -> None:
        self._weights = {name: weight.total for name, weight in weigh(sizes, self._durations).items()}
        self._scheduler.fill(sorted(self._weights, key=self._weights.__getitem__, reverse=True))
        self._line.use_scheduler(self._scheduler)
        self._line.ignore_collections()
        terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._config.option.verbose >= 0:
            terminal.write_line(f"{counted(self._started, 'worker')} [{counted(len(sizes), 'file')}]\n")

    def _count_tests(self, node: Any) -> None:
        """The terminal's progress needs a total. Until the last file is imported, that is a guess."""
        ids = self._scheduler.ids
        known, to_come = sum(map(len, ids.values())), len(self._weights) - len(ids)
        if to_come:
            weight = sum(map(self._weights.__getitem__, ids)) or 1
            guess = known * sum(self._weights.values()) // weight
            self._session.testscollected = max(guess, known + to_come)
        elif not self._has_announced and node is not None:
            self._session.testscollected, self._has_announced = known, True
            everything = [test for file in self._weights for test in ids[file]]
            self._config.hook.pytest_xdist_node_collection_finished(node=node, ids=everything)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.objection:
            line = f"skim: --skim-dist falls back to stock xdist, as {self.objection}"
            terminalreporter.write_line(printable(line))
        elif self._started < self._wanted:
            line = f"skim: started {self._started} of {self._wanted} workers, as the tests are too few"
            terminalreporter.write_line(line)
