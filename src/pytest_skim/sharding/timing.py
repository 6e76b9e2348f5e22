"""How long each test file took to import and collect."""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import Any

import pytest

from pytest_skim.sharding.names import file_of

_MESSAGE = "skim-imports"


class ImportTimer:
    """In every process of a run. The controller gathers what xdist's workers measured."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.seconds: dict[str, float] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, object, object]:
        __tracebackhide__ = True
        started = time.perf_counter()
        report = yield
        if not isinstance(collector, pytest.Directory | pytest.Session):
            name = file_of(collector.nodeid)
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - started
        return report

    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_MESSAGE] = self.seconds

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        for name, seconds in getattr(node, "workeroutput", {}).get(_MESSAGE, {}).items():
            self.seconds[name] = min(seconds, self.seconds.get(name, seconds))
