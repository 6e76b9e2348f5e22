"""Shards and `--skim-dist` against plain pytest and stock xdist. Needs `uv` on PATH, and Linux."""

from __future__ import annotations

import argparse
import json
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import suites
from benchmarks.runs import Disagreement, Run, collect, interleaved, run
from benchmarks.suites import Suite

SHARDS = range(1, 9)


def _shard(number: int) -> str:
    return f"--skim-shard={number}/{len(SHARDS)}"


def _cache(scratch: Path, name: object) -> dict[str, str]:
    return {"SKIM_CACHE_DIR": str(scratch / f"cache-{name}")}


def _with_cpu_seconds(start: Callable[[], Run]) -> Run:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = start()
    result.seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return result


def collection(suite: Suite, scratch: Path, rounds: int) -> str:
    """The CPU time of all shards' collections, with empty caches, and then with caches that differ."""
    plain = _with_cpu_seconds(lambda: collect(suite))
    # Every other shard keeps its cache for the second pass.
    caches = {"empty": SHARDS, "mixed": [n if n % 2 else f"new-{n}" for n in SHARDS]}
    figures = []
    for label, names in caches.items():
        shards = [
            _with_cpu_seconds(lambda n=n, name=name: collect(suite, _shard(n), env=_cache(scratch, name)))
            for n, name in zip(SHARDS, names, strict=True)
        ]
        ids = sorted(test for shard in shards for test in shard.ids)
        if ids != sorted(plain.ids):
            odd = sorted(set(ids) ^ set(plain.ids))[:5]
            raise Disagreement(f"{suite.name}: {len(plain.ids)} ids, and {len(ids)} in shards; {odd}")
        total = sum(shard.seconds for shard in shards)
        figures.append(f"{label} caches {total:.1f} s ({total / plain.seconds:.2f})")
    return f"{len(plain.ids)} ids agree; plain {plain.seconds:.1f} s; " + ", ".join(figures)


def balance(suite: Suite, scratch: Path, rounds: int) -> str:
    """Real runs of all shards, two at a time. Each round is planned from the durations of the one before."""
    durations, receipts = scratch / "durations", [scratch / f"{n}.json" for n in SHARDS]
    durations.write_text(json.dumps({"format": "skim-durations", "version": 1, "imports": {}, "tests": {}}))

    def seconds_of(number: int) -> float:
        options = f"--skim-durations={durations}", f"--skim-receipt={receipts[number - 1]}"
        return run(suite, *suite.paths, "-q", _shard(number), *options, env=_cache(scratch, number)).seconds

    figures = []
    for _ in range(rounds + 1):
        with ThreadPoolExecutor(2) as pool:
            seconds = list(pool.map(seconds_of, SHARDS))
        arguments = [*map(str, receipts), "--json", f"--save-durations={durations}"]
        findings = json.loads(run(suite, "receipts", *arguments, module="pytest_skim").output)["findings"]
        if odd := [finding["cause"] for finding in findings if finding["code"] != "not-passed"]:
            raise Disagreement(f"{suite.name}: {odd}")
        figures.append(f"{max(seconds):.1f} s against {statistics.mean(seconds):.1f} s")
    return f"slowest and mean by size: {figures[0]}; by durations: {', '.join(figures[1:])}"


def first_test(suite: Suite, scratch: Path, rounds: int) -> str:
    """With 4 workers: the time to the first test, and the sum of the workers' peak memory by then."""
    report = scratch / "first.json"
    env = {"FIRST_TEST_REPORT": str(report), **_cache(scratch, "first")}
    (scratch / "first_test.py").write_bytes(Path(__file__).with_name("first_test.py").read_bytes())
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(scratch), os.environ.get("PYTHONPATH")]))

    def until_first_test(*arguments: str) -> Run:
        report.unlink(missing_ok=True)
        started = time.time()
        result = run(suite, *suite.paths, "-q", "-n4", "-p", "first_test", *arguments, env=env)
        seen = json.loads(report.read_text())
        return Run(seen["at"] - started, seen["peak_mb"], result.exit_code, result.output)

    runs = interleaved(rounds, {"xdist": until_first_test, "skim": lambda: until_first_test("--skim-dist")})
    return ", ".join(
        f"{name} {result.seconds:.1f} s and {result.peak_mb:.0f} MB" for name, result in runs.items()
    )


def whole_run(suite: Suite, scratch: Path, rounds: int) -> str:
    """With 2 workers."""

    def whole(name: str, *arguments: str) -> Run:
        receipt = f"--skim-receipt={scratch / name}"
        return run(suite, *suite.paths, "-q", "-n2", receipt, *arguments, env=_cache(scratch, "whole"))

    runs = interleaved(
        rounds, {"xdist": lambda: whole("xdist"), "skim": lambda: whole("skim", "--skim-dist")}
    )
    stock, skim = (
        sorted((test["id"], test["outcome"]) for test in json.loads((scratch / name).read_text())["tests"])
        for name in runs
    )
    if stock != skim or runs["xdist"].exit_code != runs["skim"].exit_code:
        raise Disagreement(f"{suite.name}: outcomes on one side only: {sorted(set(stock) ^ set(skim))[:10]}")
    times = ", ".join(f"{name} {result.seconds:.1f} s" for name, result in runs.items())
    return f"{len(stock)} outcomes agree; {times}"


MEASURES = {"collection": collection, "balance": balance, "first-test": first_test, "whole-run": whole_run}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spread", description=__doc__)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("suites", nargs="+", metavar="SUITE", help="names from suites.toml")
    parser.add_argument("--home", type=Path, default=Path(".benchmarks"), help="where the suites are built")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    known = suites.load(options.home)
    if unknown := set(options.suites) - set(known):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    for suite in map(known.__getitem__, options.suites):
        suite.prepare(sys.executable)
        collect(suite)  # for a warm __pycache__
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"{suite.name}: {MEASURES[options.measure](suite, Path(scratch), options.rounds)}", flush=True
            )


if __name__ == "__main__":
    main()
