"""`--skim-receipt`: watches a run, and writes its receipt."""

from __future__ import annotations

import collections
import datetime
import os
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat import outcomes as compat
from pytest_skim.guard import environment
from pytest_skim.guard.floor import BELOW_FLOOR, FLOOR_OF_ALL_SHARDS, share_of
from pytest_skim.guard.narrowing import RUN_NOTHING, narrowings
from pytest_skim.guard.receipt import OUTCOMES, SKIPS, Change, Ending, Receipt, ShardPart, Test
from pytest_skim.sharding import git
from pytest_skim.sharding.durations import is_plausible
from pytest_skim.sharding.names import file_of
from pytest_skim.sharding.timing import ImportTimer
from pytest_skim.userfiles import Problem

_MAX_WARNINGS_ERROR = 6  # since pytest 9.1
# What chooses among a file's tests: options by their `dest`, and settings.
_CHOOSING_OPTIONS = (
    "keyword",
    "markexpr",
    "deselect",
    "skim_name",
    "lf",
    "stepwise",
    "stepwise_skip",
    "doctestmodules",
)
_CHOOSING_SETTINGS = ("python_files", "python_classes", "python_functions")


class Witness:
    """The receipt says "unfinished" on disk from before the first conftest until pytest has its exit
    code. So a process that dies leaves no pass behind, neither its own nor an earlier run's.
    """

    def __init__(self, config: pytest.Config, path: Path, nonce: str, timer: ImportTimer) -> None:
        self._timer = timer
        self._config = config
        self._path = path
        self._process = os.getpid()
        self._receipt = Receipt(
            nonce=nonce,
            argv=[str(word) for word in config.invocation_params.args],
            commit=None,
            dirty=None,
            started=_now(),
            environment=environment.interpreter(),
        )
        self._note_checkout()
        self._packages: dict[str, str] = {}
        self._has_collected = self._was_interrupted = self._worker_crashed = False
        # An id can be selected twice, and run on two workers at once.
        self._waiting: dict[str, list[Test]] = {}
        self._running: dict[tuple[str, object], str] = {}
        self._seconds: dict[tuple[str, object], float] = collections.defaultdict(float)
        self._save()

    def _note_checkout(self) -> None:
        receipt, root = self._receipt, self._config.rootpath
        try:
            receipt.commit = git.commit(root)
            if receipt.commit:
                receipt.root = git.prefix(root) or ""
                receipt.dirty = git.is_dirty(root, but_for=self._path)
        except git.Refused as refusal:
            receipt.git_error = str(refusal)

    def pytest_sessionstart(self) -> None:
        if vars(self._config.option)["skim_shard"] is not None:
            self._packages = environment.packages()
        self._receipt.narrowed_by = [str(narrowing) for narrowing in narrowings(self._config)]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._receipt.collection_errors.append(report.nodeid)
        elif report.skipped:
            self._receipt.collection_skips.append(report.nodeid)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if not self._config.pluginmanager.has_plugin("dsession"):
            self._select([item.nodeid for item in session.items])
        return (yield)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self._has_collected:
            self._select(ids)

    def _select(self, ids: Sequence[str]) -> None:
        self._has_collected = True
        self._receipt.tests = [Test(id=test_id) for test_id in ids]
        for test in reversed(self._receipt.tests):
            self._waiting.setdefault(test["id"], []).append(test)
        self._receipt.counts = {"selected": len(ids)}
        self._save()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        key = report.nodeid, getattr(report, "node", None)
        if str(report.outcome) == "rerun":  # pytest-rerunfailures: only the last attempt counts
            self._running.pop(key, None)
            return
        self._seconds[key] += report.duration
        if (outcome := _outcome(report)) and self._running.get(key) not in ("failed", "error"):
            self._running[key] = outcome
        crashed = compat.is_worker_crash(report)
        self._worker_crashed |= crashed
        if (crashed or report.when == "teardown") and key in self._running:
            seconds = _plausible(self._seconds.pop(key))
            self._finish(Test(id=report.nodeid, outcome=self._running.pop(key), seconds=seconds))

    def _finish(self, test: Test) -> None:
        if self._waiting.get(test["id"]):
            self._waiting[test["id"]].pop().update(test)
        else:
            self._receipt.tests.append(test)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[Any]) -> None:
        # Subclasses of KeyboardInterrupt are how pytest and xdist stop after errors.
        self._was_interrupted = excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)

    def close(self, exit_code: int | None) -> None:
        """`exit_code` is None when an exception leaves pytest."""
        receipt = self._receipt
        if receipt.ended or os.getpid() != self._process:  # a test's forked child may get this far
            return
        outcomes = collections.Counter(test["outcome"] for test in receipt.tests if "outcome" in test)
        shown = compat.summary_counts(self._config) or outcomes
        receipt.counts = {
            "selected": receipt.counts.get("selected", len(receipt.tests)),
            "finished": outcomes.total(),
            **{kind: shown.get(kind, 0) for kind in OUTCOMES},
        }
        receipt.import_seconds = {name: _plausible(seconds) for name, seconds in self._timer.seconds.items()}
        receipt.ended, receipt.exit_code = _now(), exit_code
        receipt.ending = self._ending(exit_code, outcomes)
        self._save()

    def _ending(self, code: int | None, outcomes: collections.Counter[str]) -> Ending:
        """What happened outranks the exit code, which any conftest can set to 0."""
        receipt, codes = self._receipt, pytest.ExitCode
        runs_tests = self._has_collected and not any(map(vars(self._config.option).get, RUN_NOTHING))
        share = share_of(self._config)
        may_be_empty = share is not None and share.may_be_empty
        endings = {
            Ending.INTERNAL_ERROR: code in (None, codes.INTERNAL_ERROR),
            Ending.INTERRUPTED: self._was_interrupted,
            Ending.COLLECTION_ERROR: receipt.collection_errors,
            Ending.USAGE_ERROR: code == codes.USAGE_ERROR,
            Ending.BELOW_FLOOR: self._config.stash.get(BELOW_FLOOR, False),
            Ending.WORKER_CRASHED: self._worker_crashed,
            Ending.FAILED_ASSERTION: outcomes["failed"],
            Ending.FIXTURE_ERROR: outcomes["error"],
            Ending.NOTHING_COLLECTED: self._has_collected and not receipt.tests and not may_be_empty,
            Ending.TOO_MANY_WARNINGS: code == _MAX_WARNINGS_ERROR,
            Ending.OTHER_FAILURE: code not in (codes.OK, codes.INTERRUPTED),
            Ending.NOT_RUN: code == codes.OK and not runs_tests,
            Ending.NOTHING_TO_RUN: code == codes.OK and not receipt.tests,
            Ending.NOTHING_PASSED: code == codes.OK and receipt.ids(*SKIPS) == receipt.ids(),
            Ending.PASSED: code == codes.OK and not receipt.ids(None),
        }
        return next((ending for ending, applies in endings.items() if applies), Ending.INTERRUPTED)

    def _note_share(self) -> None:
        share, options = share_of(self._config), vars(self._config.option)
        if share is None:
            return
        affected = share.files - share.reach.unaffected if share.reach else share.files
        if share.reach:
            with_tests = {file_of(test) for test in self._receipt.ids()}
            spared = (share.files - affected) | (share.traced.left_out.keys() - with_tests)
            counts = len(share.files - spared), len(spared)
            self._receipt.changed = Change(base=share.reach.base, affected=counts[0], unaffected=counts[1])
        if share.shard and share.plan:
            choosing = [options.get(name) or None for name in _CHOOSING_OPTIONS]
            choosing += [*map(self._config.getini, _CHOOSING_SETTINGS), share.named_tests]
            self._receipt.shard = ShardPart(
                number=share.shard.number,
                total=share.shard.total,
                plan=share.plan.fingerprint,
                selection=digest_text(*choosing, share.reach and share.reach.base)[:16],
                packages=self._packages,
                floor=self._config.stash.get(FLOOR_OF_ALL_SHARDS, 0),
                files={name: share.plan.shards_of(name) for name in sorted(affected)},
                left_to_others=sorted(share.left_to_others),
            )
            if share.reach:
                self._receipt.shard["unaffected"] = sorted(
                    share.files - affected | share.traced.in_split_files
                )
            if share.selected:
                self._receipt.shard["selected"] = share.selected

    def _save(self) -> None:
        self._note_share()
        try:
            self._receipt.save(self._path)
        except Problem as problem:
            raise pytest.UsageError(f"skim: --skim-receipt: {problem}") from None


def _outcome(report: pytest.TestReport) -> str | None:
    is_expected = hasattr(report, "wasxfail")
    if report.failed:
        return "error" if report.when in ("setup", "teardown") else "failed"
    if report.skipped:
        return "xfailed" if is_expected else "skipped"
    if report.when == "call":
        return "xpassed" if is_expected else "passed"
    return None


def _plausible(seconds: float) -> float:
    """The project may have tampered with the clock."""
    return round(seconds, 5) if is_plausible(seconds) else 0


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
