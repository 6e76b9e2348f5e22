"""`--skim-floor`: stops a run that has selected too few tests, and fails one in which none passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skim.guard.narrowing import RUN_NOTHING, narrowings
from pytest_skim.text import printable
from pytest_skim.userfiles import counted, some_of

if TYPE_CHECKING:
    from pytest_skim.sharding.share import Share

BELOW_FLOOR = pytest.StashKey[bool]()
FLOOR_OF_ALL_SHARDS = pytest.StashKey[int]()
OPTION = "--skim-floor"


def share_of(config: pytest.Config) -> Share | None:
    """The part of the suite that a shard or a changed-file run has."""
    return getattr(config.pluginmanager.get_plugin("skim-portion"), "share", None)


class Floor:
    """Under xdist only the controller has one."""

    def __init__(self, minimum: int, origin: str) -> None:
        self._minimum = minimum
        self._origin = origin
        self._skipped: list[str] = []
        self._broken: list[str] = []
        self._advice: list[str] = []
        self._has_passed = self._has_skipped = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session, self._share = session, share_of(session.config)
        share, config = self._share, session.config
        if share and share.reach and not share.reach.everything and self._origin != OPTION:
            self._minimum = 0  # the project's floor is meant for the whole suite
        if share and share.shard and share.shard.total > 1:
            if self._minimum and vars(config.option)["skim_receipt"] is None:
                self._advice = [
                    "skim: the floor is for all shards together: it needs --skim-receipt and `skim receipts`"
                ]
            config.stash[FLOOR_OF_ALL_SHARDS], self._minimum = self._minimum, 0

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            (self._broken if report.failed else self._skipped).append(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        config = session.config
        stops_anyway = self._broken and not config.option.continue_on_collection_errors
        if not stops_anyway and not config.pluginmanager.has_plugin("dsession"):
            self._check(len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._check(len(ids))

    def _check(self, selected: int) -> None:
        if selected >= self._minimum:
            return
        shortfall = (
            f"skim: {counted(selected, 'test')} selected, below the floor of {self._minimum} ({self._origin})"
        )
        self._advice = [f"skim: likely cause: {cause}" for cause in self._likely_causes()]
        self._advice.append("skim: `skim audit` lists the tests on disk that are not collected")
        # pytest has an exit code of its own for no test at all, but a changed-file run clears that.
        if not selected and not (self._share and self._share.reach):
            self._advice.insert(0, shortfall)
            return
        self._session.config.stash[BELOW_FLOOR] = True
        self._session.shouldfail = shortfall
        raise self._session.Failed(shortfall)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_skipped |= report.skipped
        self._has_passed |= report.passed and report.when == "call"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        proves_nothing = self._minimum and self._has_skipped and not self._has_passed
        runs_tests = not any(map(vars(session.config.option).get, RUN_NOTHING))
        if proves_nothing and runs_tests and session.exitstatus == pytest.ExitCode.OK:
            session.config.stash[BELOW_FLOOR] = True
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._advice = [f"skim: no test passed, so the floor is not met ({self._origin}); -rsx shows why"]

    def _likely_causes(self) -> list[str]:
        config = self._session.config
        causes = [str(given) for given in narrowings(config) if given.option not in RUN_NOTHING.values()]
        if self._broken:
            causes.append(f"could not be collected: {some_of(self._broken)}")
        if self._skipped:
            causes.append(f"skipped at import: {some_of(self._skipped)}")
        folder = config.invocation_params.dir
        if config.args_source is config.ArgsSource.INVOCATION_DIR and folder != config.rootpath:
            causes.append(f"pytest was started in {folder}, not in {config.rootpath}")
        return causes or ["tests were deleted, or python_files, testpaths or an ignore rule hides them"]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._advice:
            terminalreporter.write_line(printable(line), red=True)
