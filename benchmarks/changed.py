"""`--skim-changed` beside pytest-testmon, after seeded breaks. A test that newly fails must be chosen.

Each tool starts every break from its traces of the unedited suite. What plain pytest and testmon did is
kept in the suite's folder, so a second run measures only skim again.
"""

from __future__ import annotations

import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import checkouts, page, peers, suites
from benchmarks.breaking import BODY, COMMENT, KINDS, Breaks
from benchmarks.runs import Run, interleaved, run
from benchmarks.suites import Suite

Outcomes = dict[str, Any]
TOOLS = ("skim", "testmon")


class Trial:
    def __init__(self, suite: Suite, folder: Path) -> None:
        self._suite, self._folder = suite, folder
        self._cache = checkouts.ScratchCache(folder)
        self._data = folder / "testmon"
        self._testmon = peers.environment(suite, "pytest-testmon") | {
            "TESTMON_DATAFILE": f"{self._data}/data"
        }
        self._kept_in = suite.home / "breaks.json"
        self._kept = json.loads(self._kept_in.read_text()) if self._kept_in.exists() else {}

    def _run(self, *arguments: str, env: dict[str, str] | None = None, paths: Sequence[str] = ()) -> Run:
        suite, file = self._suite, self._folder / "outcomes.json"
        file.write_text('{"ran": [], "failed": []}')
        environment = {
            "SKIM_OUTCOMES": str(file),
            "DATABASE_NAME": str(suite.home / "database"),
            **(env or {}),
        }
        shutil.rmtree(suite.repo / ".pytest_cache", ignore_errors=True)
        words = *(paths or suite.run or suite.paths), "-q", "--tb=no", "-p", "outcomes", *arguments
        return run(suite, *words, env=environment)

    def _outcomes(self, *arguments: str, **options: Any) -> Outcomes:
        done = self._run(*arguments, **options)
        found = json.loads((self._folder / "outcomes.json").read_text())
        return found | {"seconds": done.seconds, "exit_code": done.exit_code, "output": done.output[-600:]}

    def _once(self, key: str, measure: Callable[[], Outcomes]) -> Outcomes:
        if key not in self._kept:
            self._kept[key] = measure()
            self._kept_in.write_text(json.dumps(self._kept))
        return self._kept[key]

    def overhead(self, rounds: int) -> dict[str, Run | float]:
        """Of a full run that has records, and whose traces are all made anew."""

        def testmon() -> Run:
            shutil.rmtree(self._data, ignore_errors=True)
            self._data.mkdir()
            return self._run("--testmon-noselect", env=self._testmon)

        self._run("--skim-trace", env=self._cache.env)
        skim = lambda: self._run("--skim-trace", env=self._cache.env)  # noqa: E731
        runs = interleaved(rounds, {"pytest": self._run, "--skim-trace": skim, "testmon": testmon})
        return runs | {
            f"{name} / pytest": runs[name].seconds / runs["pytest"].seconds for name in [*runs][1:]
        }

    def results(self, count: int, seed: str) -> Iterator[tuple[str, str, dict[str, Outcomes]]]:
        """For each break: its kind, its place, and what plain pytest and each tool did."""
        self.before = self._once("unedited", self._outcomes)  # which also makes a database
        survey = self._once("survey", lambda: self._outcomes(env={"SURVEY": "1"}))
        breaks = list(self._breaks(survey, count, seed))
        if any(f"testmon {kind} {place}" not in self._kept for kind, place, _ in breaks):
            self._data.mkdir(exist_ok=True)
            self._run("--testmon-noselect", env=self._testmon)
            shutil.copytree(self._data, self._folder / "testmon before")
        self._run("--skim-trace", env=self._cache.env)
        self._cache.save()
        for kind, place, texts in breaks:
            with checkouts.edited(texts):
                found = {"pytest": self._kept[f"pytest {kind} {place}"]}
                found["testmon"] = self._once(f"testmon {kind} {place}", self._with_testmon)
                self._cache.restore()
                found["skim"] = self._outcomes("--skim-changed=HEAD", env=self._cache.env)
                for tool in TOOLS:
                    found[tool]["missed"] = self._fail_alone(_left_out(found, tool, self.before), place)
            yield kind, place, found

    def _fail_alone(self, tests: list[str], place: str) -> list[str]:
        """Any other has failed only because an earlier failure left something behind."""
        options = [word for word in self._suite.run if word.startswith("-")]
        key = f"alone {place} {zlib.crc32(repr(tests).encode())}"
        return tests and self._once(key, lambda: self._outcomes(paths=[*tests, *options]))["failed"]

    def _with_testmon(self) -> Outcomes:
        shutil.rmtree(self._data)
        shutil.copytree(self._folder / "testmon before", self._data)
        return self._outcomes("--testmon-forceselect", env=self._testmon)

    def _breaks(self, survey: Outcomes, count: int, seed: str) -> Iterator[tuple[str, str, dict[Path, str]]]:
        """An edit that stops the collection tells nothing, and is passed over."""
        breaks = Breaks(self._suite.repo, survey)
        edits = {kind: breaks.of(kind, seed) for kind in (*KINDS, COMMENT)}
        for kind in itertools.chain([COMMENT], itertools.cycle(KINDS)):
            for place, texts in edits[kind]:
                with checkouts.edited(texts):
                    plain = self._once(f"pytest {kind} {place}", self._outcomes)
                if plain["ran"]:
                    yield kind, place, texts
                    count -= kind != COMMENT
                    break
            if not count:
                return


def _row(results: list[tuple[str, str, dict[str, Outcomes]]], before: Outcomes) -> dict[str, str]:
    total, breaks = len(before["ran"]), [found for kind, _, found in results if kind != COMMENT]
    row = {"tests": f"{total:,}", "breaks": str(len(breaks))}
    row["with new failures"] = str(sum(bool(_newly_failing(found, before)) for found in breaks))
    for title, cell in {
        "breaks with a miss": lambda tool: str(sum(bool(found[tool]["missed"]) for found in breaks)),
        "with a knock-on failure left out": lambda tool: str(
            sum(len(_left_out(found, tool, before)) > len(found[tool]["missed"]) for found in breaks)
        ),
        "chosen after a body, median": lambda tool: _share(results, tool, [BODY], total),
        "after the others": lambda tool: _share(results, tool, set(KINDS) - {BODY}, total),
        "after a comment": lambda tool: _share(results, tool, [COMMENT], total),
        "time / pytest, median": lambda tool: (
            f"{statistics.median(one[tool]['seconds'] / one['pytest']['seconds'] for one in breaks):.2f}"
        ),
    }.items():
        row[title] = " / ".join(map(cell, TOOLS))
    return row


def _share(results: list[tuple[str, str, dict[str, Outcomes]]], tool: str, kinds: Any, total: int) -> str:
    counts = [len(found[tool]["ran"]) for kind, _, found in results if kind in kinds]
    return f"{statistics.median(counts) / total:.1%}" if counts else ""


def _newly_failing(found: dict[str, Outcomes], before: Outcomes) -> set[str]:
    return set(found["pytest"]["failed"]) - set(before["failed"])


def _left_out(found: dict[str, Outcomes], tool: str, before: Outcomes) -> list[str]:
    return sorted(_newly_failing(found, before) - set(found[tool]["ran"]))


def _commit(repo: Path) -> None:
    (repo / ".gitignore").write_text("__pycache__\n.pytest_cache\ntest-media\ntest-static\n")
    git = ["git", "-C", str(repo), "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "unedited"]):
        subprocess.run([*git, *words], check=True)


def main() -> int:
    parser = suites.command_line(
        "benchmarks.changed", __doc__, rounds=3, default="click drf networkx wagtail"
    )
    parser.add_argument("-n", "--breaks", type=int, default=40, help="in each suite; default: %(default)s")
    parser.add_argument("--overhead", action="store_true", help="time a traced full run instead")
    parser.add_argument("--seed", type=int, default=1)
    page.add_option(parser)
    options, rows, has_missed = parser.parse_args(), {}, False
    for original in suites.chosen(options, ["click", "drf", "networkx", "wagtail"]):
        original.prepare(sys.executable)
        with checkouts.other_checkout(original) as suite, tempfile.TemporaryDirectory() as scratch:
            _commit(suite.repo)
            trial, results = Trial(suite, Path(scratch)), []
            if options.overhead:
                rows[suite.name] = trial.overhead(options.rounds)
                continue
            for kind, place, found in trial.results(options.breaks, f"{options.seed} {suite.name}"):
                results.append((kind, place, found))
                missed = found["skim"]["missed"]
                counts = ", ".join(f"{tool} {len(found[tool]['ran'])}" for tool in TOOLS)
                failing = len(_newly_failing(found, trial.before))
                print(f"{suite.name} {kind} {place}: {failing} fail, {counts}", file=sys.stderr, flush=True)
                if missed:
                    print(f"MISSED {len(missed)}: {missed[:3]}\n{found['skim']['output']}", flush=True)
                    has_missed = True
            rows[suite.name] = _row(results, trial.before)
    print(*(lines := page.table(rows)), sep="\n")
    if not options.no_write:
        page.write("tracing" if options.overhead else "changed", lines)
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
