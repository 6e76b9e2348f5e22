"""Runs pytest on a suite, and measures the whole process."""

from __future__ import annotations

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from benchmarks.suites import Suite

_COUNT = re.compile(r"(\d+) (passed|failed|skipped|deselected|xfailed|xpassed|error)")


class Disagreement(Exception):
    """skim and plain pytest gave different answers, so no time is worth reporting."""


@dataclass
class Run:
    seconds: float
    peak_mb: float
    exit_code: int
    output: str

    @property
    def ids(self) -> list[str]:
        """What `--collect-only -q` printed, with memory addresses levelled."""
        listing = re.sub(r"0x[0-9a-f]{8,}", "0x", self.output.split("\n\n")[0])
        return [line for line in listing.splitlines() if "::" in line]

    @property
    def counts(self) -> dict[str, int]:
        return {kind: int(count) for count, kind in _COUNT.findall(self.output.strip().splitlines()[-1])}


def run(suite: Suite, *arguments: str, module: str = "pytest", env: Mapping[str, str] | None = None) -> Run:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    # Some suites take parameters from sets, whose order follows the hash seed.
    environment |= {"PYTHONHASHSEED": "1", **(env or {})}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [suite.python, "-m", module, *arguments],
            cwd=suite.repo,
            env=environment,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Run(seconds, peak_mb, process.returncode, output.read())


def collect(suite: Suite, *arguments: str, env: Mapping[str, str] | None = None) -> Run:
    return run(suite, *suite.paths, "--collect-only", "-q", *arguments, env=env)


def empty_cache(suite: Suite) -> None:
    shutil.rmtree(suite.repo / ".pytest_cache", ignore_errors=True)


def require_same(what: str, plain: Run, skim: Run) -> None:
    if (plain.exit_code, plain.ids) != (skim.exit_code, skim.ids):
        odd = sorted(set(plain.ids) ^ set(skim.ids))[:5]
        raise Disagreement(
            f"{what}: pytest has {len(plain.ids)} ids and exit code {plain.exit_code}, "
            f"skim has {len(skim.ids)} and {skim.exit_code}; ids on one side only: {odd}"
        )


def interleaved(rounds: int, contenders: Mapping[str, Callable[[], Run]]) -> dict[str, Run]:
    """Each contender's median time and memory, with the output of its last run."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            runs[name].append(contender())
    return {
        name: Run(
            statistics.median(one.seconds for one in series),
            statistics.median(one.peak_mb for one in series),
            series[-1].exit_code,
            series[-1].output,
        )
        for name, series in runs.items()
    }
