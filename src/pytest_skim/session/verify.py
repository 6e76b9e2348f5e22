"""`--skim-verify`: collect with and without skipping, in separate processes, and compare."""

from __future__ import annotations

import collections
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest

from pytest_skim import split_at_dashes
from pytest_skim.records.model import ADDRESS
from pytest_skim.text import printable

_REPORT_TO = "SKIM_VERIFY_REPORT"
_SHOWN = 10


class _Reporter:
    def __init__(self, path: str) -> None:
        self._path = path
        self._errors: list[str] = []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        ids = [ADDRESS.sub("0x", item.nodeid) for item in session.items]
        Path(self._path).write_text(json.dumps({"test": ids, "error in": self._errors}), encoding="ascii")


def verify(config: pytest.Config, environment: dict[str, str]) -> int | None:
    """The exit code; None in the two child processes, which go on to collect."""
    if path := os.environ.pop(_REPORT_TO, None):
        config.pluginmanager.register(_Reporter(path))
        return None
    # Skipping goes first: the other run records what it sees, which could hide a difference.
    skimmed, plain = (_collect(config, environment, switch) for switch in ("--skim", "--no-skim"))
    if skimmed is None or plain is None:
        return pytest.ExitCode.USAGE_ERROR
    differences = [
        *_missing(plain, skimmed, "only without skipping"),
        *_missing(skimmed, plain, "only with skipping"),
    ]
    if not differences:
        tests, errors = map(len, plain.values())
        print(f"skim: verified: {tests} tests and {errors} errors, with skipping and without")
        return pytest.ExitCode.OK
    print("skim: skipping changes what is collected", *differences, sep="\n  ")
    print("Add the files that these depend on to skim_always. --skim-explain lists the skipped ones.")
    return pytest.ExitCode.TESTS_FAILED


def _collect(config: pytest.Config, environment: dict[str, str], switch: str) -> dict[str, Any] | None:
    options, rest = split_at_dashes([str(word) for word in config.invocation_params.args])
    arguments = [*options, switch, "--collect-only", "-qq", *rest]
    start = ["-m", "pytest"] if _was_started_as_module() else ["-P", "-m", "pytest"]
    flags = ["-O"] * sys.flags.optimize
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        done = subprocess.run(
            [sys.executable, *flags, *start, *arguments],
            cwd=config.invocation_params.dir,
            env={"PYTHONHASHSEED": "1", **environment, _REPORT_TO: str(report)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if report.exists() and done.returncode not in (
            pytest.ExitCode.USAGE_ERROR,
            pytest.ExitCode.INTERNAL_ERROR,
        ):
            collected: dict[str, Any] = json.loads(report.read_bytes())
            return collected
    if switch == "--skim":
        print(done.stdout.decode(errors="replace"), file=sys.stderr)
    print(f"skim: cannot verify: pytest {switch} ended with exit code {done.returncode}", file=sys.stderr)
    return None


def _was_started_as_module() -> bool:
    """`python -m pytest` has the current folder on `sys.path`, and `pytest` does not."""
    return getattr(sys.modules["__main__"], "__spec__", None) is not None


def _missing(expected: dict[str, Any], got: dict[str, Any], label: str) -> list[str]:
    lines = [
        printable(f"{label}: {kind} {name}")
        for kind in expected
        for name in (collections.Counter(expected[kind]) - collections.Counter(got[kind])).elements()
    ]
    return lines[:_SHOWN] + [f"{label}: {len(lines) - _SHOWN} more"] * (len(lines) > _SHOWN)
