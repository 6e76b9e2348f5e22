"""Runs pytest on a suite, and measures the whole process."""

from __future__ import annotations

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.suites import Suite

_COUNT = re.compile(r"(\d+) (passed|failed|skipped|deselected|xfailed|xpassed|error)")
_OUTCOME = re.compile(r"(?m)^(\S.*?::.*?) (?:<- \S+ )?(PASSED|FAILED|SKIPPED|XFAIL|XPASS|ERROR)\b")
_OF_A_WORKER = re.compile(r"(?m)^\[gw\d+\] \[ *\d+%\] ([A-Z]+) (.*?) *$")
# A contender gets no further round once it has had this much.
_ENOUGH_SECONDS = float(os.environ.get("BENCHMARK_SECONDS", 60))
# A process inherits its parent's peak memory, so a small one starts it.
_LAUNCH = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - started, usage.ru_maxrss, os.waitstatus_to_exitcode(status), file=sys.stderr)
"""


class Disagreement(Exception):
    """skim and plain pytest gave different answers, so no time is worth reporting."""


@dataclass
class Run:
    seconds: float
    peak_mb: float
    exit_code: int
    output: str
    modules: int = 0  # in `sys.modules` at exit, summed over its processes
    correct: float | None = None  # its share of pytest's ids

    @property
    def outcomes(self) -> list[tuple[str, str]]:
        """What `-v` printed."""
        if "test session starts" not in self.output[:200]:
            return []
        text = re.sub(r"0x[0-9a-f]{8,}", "0x", self.output)
        return sorted((test, outcome) for outcome, test in _OF_A_WORKER.findall(text)) or _OUTCOME.findall(
            text
        )

    @property
    def ids(self) -> list[str]:
        """What `-v` or `--collect-only -q` printed, with memory addresses levelled."""
        if outcomes := self.outcomes:
            return [node_id for node_id, _ in outcomes]
        listing = re.sub(r"0x[0-9a-f]{8,}", "0x", self.output.split("\n\n")[0])
        return [line for line in listing.splitlines() if "::" in line]

    @property
    def counts(self) -> dict[str, int]:
        return {kind: int(count) for count, kind in _COUNT.findall(self.output.strip().splitlines()[-1])}


def megabytes(maxrss: int) -> float:
    return maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def run(suite: Suite, *arguments: str, module: str = "pytest", env: Mapping[str, str] | None = None) -> Run:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    counts = suite.home / "module-counts"
    counts.write_text("")
    # Some suites take parameters from sets, whose order follows the hash seed.
    environment |= {"PYTHONHASHSEED": "1", "SKIM_BENCHMARK_COUNTS": str(counts), **(env or {})}
    own = [suite.repo / "src" if (suite.repo / "src").is_dir() else suite.repo] if suite.checkout else []
    folders = [*own, environment.get("PYTHONPATH"), Path(__file__).with_name("probes")]
    environment["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, folders)))
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LAUNCH, suite.python, "-m", module, *arguments],
            cwd=suite.repo,
            env=environment,
            stdout=output,
            stderr=subprocess.PIPE,
            check=True,
        )
        seconds, peak, exit_code = done.stderr.split()
        output.seek(0)
        modules = sum(map(int, counts.read_text().split()))
        return Run(float(seconds), megabytes(int(peak)), int(exit_code), output.read(), modules)


def collect(suite: Suite, *arguments: str, env: Mapping[str, str] | None = None) -> Run:
    return run(suite, *suite.paths, "--collect-only", "-q", *arguments, env=env)


def word_run(suite: Suite, *arguments: str, env: Mapping[str, str] | None = None) -> Run:
    return run(suite, *suite.paths, *word_options(suite), *arguments, env=env)


def word_options(suite: Suite) -> list[str]:
    return [*(["--collect-only", "-q"] if suite.only_collects else ["-v"]), "-k", suite.word]


def list_ids(suite: Suite, *arguments: str, env: Mapping[str, str] | None = None) -> Run:
    return run(suite, "list", *suite.paths, *arguments, module="pytest_skim", env=env)


def imported_files(skim: Run) -> tuple[int, int]:
    """How many test files it imported and how many there are, by the run's summary line."""
    imported, files = re.findall(r"skim: imported ([\d,]+) of ([\d,]+)", skim.output)[-1]
    return int(imported.replace(",", "")), int(files.replace(",", ""))


def imported_share(skim: Run) -> float:
    imported, files = imported_files(skim)
    return imported / files


def empty_cache(suite: Suite) -> None:
    shutil.rmtree(suite.repo / ".pytest_cache", ignore_errors=True)


def require_same(what: str, plain: Run, skim: Run) -> None:
    if (plain.exit_code, plain.ids, plain.outcomes) != (skim.exit_code, skim.ids, skim.outcomes):
        odd = sorted(set(plain.outcomes or plain.ids) ^ set(skim.outcomes or skim.ids))[:5]
        raise Disagreement(
            f"{what}: pytest has {len(plain.ids)} ids and exit code {plain.exit_code}, "
            f"skim has {len(skim.ids)} and {skim.exit_code}; ids on one side only: {odd}"
        )


def interleaved(
    rounds: int, contenders: Mapping[str, Callable[[], Run]], begun: Mapping[str, Run] | None = None
) -> dict[str, Run]:
    """Each contender's median. `begun` has first rounds."""
    runs: dict[str, list[Run]] = {name: [begun[name]] if name in (begun or {}) else [] for name in contenders}
    for number in range(rounds):
        for name, contender in contenders.items():
            if len(runs[name]) == number and sum(one.seconds for one in runs[name]) < _ENOUGH_SECONDS:
                runs[name].append(contender())
    return {name: median(series) for name, series in runs.items()}


def median(series: list[Run]) -> Run:
    """The median time and memory, with the output of the last run."""
    return replace(
        series[-1],
        seconds=statistics.median(one.seconds for one in series),
        peak_mb=statistics.median(one.peak_mb for one in series),
    )
