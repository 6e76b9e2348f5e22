"""Measure `skim profile` itself. Needs this checkout installed with its extras `profile` and `test`."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import runs, suites

PLANTED_SECONDS = 0.4
COMPARISONS = 20
ENVIRONMENT = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONHASHSEED": "1"}

SLEEP = f"import time\ntime.sleep({PLANTED_SECONDS})\n"
SPIN = f"""\
import time
def spin():
    end = time.perf_counter() + {PLANTED_SECONDS}
    while time.perf_counter() < end:
        pass
    return [1]
"""
TEST = "\ndef test_it(): pass\n"
PLANTED_PROJECT = {
    "pytest.ini": "[pytest]\naddopts = -p slow_plugin",
    "busy.py": SPIN,
    "settings.py": SLEEP,
    "shared.py": SLEEP,
    "slow_plugin.py": SLEEP,
    "conftest.py": "import settings",
    "test_first.py": "import shared" + TEST,
    "test_second.py": "import shared" + TEST,
    "test_body.py": "import busy\nbusy.spin()" + TEST,
    "test_cases.py": "import busy, pytest\n@pytest.mark.parametrize('x', busy.spin())\ndef test_it(x): pass",
}
PLANTED_CAUSES = {
    "import in a conftest": "conftest.py:1",
    "import shared by two files": "test_first.py:1",
    "module body": "test_body.py:2",
    "plugin": "slow_plugin.py:2",
    "parameter generator": "test_cases.py:2",
}

Row = dict[str, str]


def profile(folder: Path, *arguments: object) -> tuple[subprocess.CompletedProcess[str], dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "profile.json")
        command = [sys.executable, "-m", "pytest_skim", "profile", "--json", output, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
        if not output.exists():
            sys.exit(done.stderr)
        return done, json.loads(output.read_text())


def write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text)


def planted(folder: Path) -> Iterator[Row]:
    """Five planted causes: is each named in the terminal report, and how far off is its time?"""
    write(folder, PLANTED_PROJECT)
    done, result = profile(folder)
    seconds = {entry["where"]: entry["seconds"] for entry in result["blame"]}
    for cause, where in PLANTED_CAUSES.items():
        error = seconds.get(where, 0) / PLANTED_SECONDS - 1
        yield {"cause": cause, "named": str(f" s  {where} " in done.stdout), "error": f"{error:+.1%}"}


def gates(folder: Path) -> Iterator[Row]:
    """`median:10%` and `modules:0` against one baseline of 5 rounds."""
    tests = "".join(f"def test_{number}(): assert {number}\n" for number in range(20))
    write(folder, {"pytest.ini": "[pytest]", **{f"test_{number}.py": tests for number in range(20)}})
    _, baseline = profile(folder, "--save", "main")

    def alarms(change: str, conftest: str, times: int) -> Row:
        write(folder, {"conftest.py": conftest})
        gate = ["--compare-fail", "median:10%", "--compare-fail", "modules:0"]
        failures = sum(profile(folder, *gate)[0].returncode == 1 for _ in range(times))
        return {"change": change, "alarms": f"{failures} of {times}"}

    yield alarms("none", "", COMPARISONS)
    yield alarms("25% slower", f"import time; time.sleep({baseline['seconds'] / 4})", 2)
    yield alarms("one new import", "import colorsys", 1)


def cost(suite: suites.Suite, rounds: int) -> Row:
    """Medians of interleaved runs against `pytest --collect-only -qq`."""
    plain, process, command, unaccounted = [], [], [], []
    for _ in range(rounds):
        plain.append(runs.collect(suite, "-q").seconds)
        started = time.perf_counter()
        _, result = profile(suite.repo, "--python", suite.python, "--", *suite.paths)
        command.append(time.perf_counter() - started)
        process.append(result["seconds"])
        unaccounted.append(abs(1 - sum(result["phases"].values()) / result["seconds"]))
    usual = statistics.median(plain)
    return {
        "pytest": f"{usual:.2f} s",
        "measured process": f"{statistics.median(process) / usual - 1:+.0%}",
        "whole command": f"{statistics.median(command) / usual - 1:+.0%}",
        "phases miss the wall time by": f"{max(unaccounted):.2%}",
    }


def page(suite: suites.Suite, rounds: int) -> Row:
    """The size of the page, and the median time until Chromium has loaded and painted it."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        path = Path(scratch, "page.html")
        profile(suite.repo, "--python", suite.python, "--html", path, "--", *suite.paths)
        browser, times = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(rounds):
            tab, started = browser.new_page(), time.perf_counter()
            tab.goto(path.as_uri())
            tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            times.append(time.perf_counter() - started)
        return {
            "size": f"{path.stat().st_size / 2**20:.2f} MB",
            "opens in": f"{statistics.median(times):.2f} s",
        }


ON_A_NEW_PROJECT = {"planted": planted, "gates": gates}
ON_EACH_SUITE = {"cost": cost, "page": page}
SCENARIOS = ON_A_NEW_PROJECT | ON_EACH_SUITE


def rows(scenario: str, chosen: list[suites.Suite], rounds: int) -> Iterator[Row]:
    if scenario in ON_A_NEW_PROJECT:
        with tempfile.TemporaryDirectory() as folder:
            yield from ON_A_NEW_PROJECT[scenario](Path(folder))
        return
    for suite in chosen:
        if not suite.python.exists():
            suite.prepare(sys.executable)
        if not any(suite.repo.rglob("*-pytest-*.pyc")):
            runs.collect(suite)
        yield {"suite": suite.name, **ON_EACH_SUITE[scenario](suite, rounds)}


def main() -> None:
    parser = suites.command_line("benchmarks.profiler", __doc__, rounds=5)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    options = parser.parse_args()
    chosen = suites.chosen(options)
    for scenario in options.scenario or SCENARIOS:
        print(f"\n## {scenario}\n\n{SCENARIOS[scenario].__doc__}\n")
        for number, row in enumerate(rows(scenario, chosen, options.rounds)):
            if number == 0:
                print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
            print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
