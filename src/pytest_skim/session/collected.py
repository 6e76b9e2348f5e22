"""Writes down what a process of `--skim-verify` has collected. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import json

import pytest

REPORT_VARIABLE = "SKIM_VERIFY_REPORT"


class Reporter:
    def __init__(self, path: str) -> None:
        self._path = path
        self._errors: list[str] = []
        self._made: list[pytest.Item] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        kept = set(session.items)
        report = {
            "tests": [item.nodeid for item in session.items],
            "errors": self._errors,
            "left_out": [item.nodeid for item in self._made if item not in kept],
        }
        with open(self._path, "w", encoding="ascii") as file:
            json.dump(report, file)


class ChoiceReporter(Reporter):
    """Also names the tests that were left out. Its hook sees every test, so it is not for a skipping run."""

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._made.append(item)
