"""The scenarios that divide a suite: among shards, and among xdist's workers."""

from __future__ import annotations

import collections
import functools
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import peers
from benchmarks.rows import Row, judged, ratio, share
from benchmarks.runs import Disagreement, Run, collect, interleaved, median, megabytes, run
from benchmarks.suites import Suite

SHARDS = range(1, 9)
_SPLIT_NOTE = re.compile(r"(?m)^\[pytest-split\].*")


def _shard(number: int) -> str:
    return f"--skim-shard={number}/{len(SHARDS)}"


def _empty_cache_in(scratch: str) -> dict[str, str]:
    """The suite's own cache stays filled for the other scenarios."""
    return {"SKIM_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}


def _require_each_once(what: str, expected: Run, ids: list[str]) -> None:
    wanted, got = collections.Counter(expected.ids), collections.Counter(ids)
    if wanted != got:
        odd = sorted((wanted - got) + (got - wanted))[:5]
        raise Disagreement(
            f"{what}: pytest has {wanted.total()} ids, skim {len(ids)}; lost or doubled: {odd}"
        )


def _all_shards(suite: Suite, expected: Run, cache: Callable[[], dict[str, str]]) -> tuple[Run, Run]:
    """The slowest of them, and their sum."""
    shards = [collect(suite, _shard(number), env=cache()) for number in SHARDS]
    _require_each_once("shards", expected, [test for one in shards for test in one.ids])
    seconds, modules = sum(one.seconds for one in shards), sum(one.modules for one in shards)
    whole = Run(seconds, max(one.peak_mb for one in shards), 0, "", modules, correct=1)
    return max(shards, key=lambda one: one.seconds), whole


def shard(suite: Suite, rounds: int) -> Row:
    """The collection of one shard in 8. skim's is its slowest, and `all` sums its 8."""
    expected = suite.collection = suite.collection or collect(suite)
    split = peers.environment(suite, "pytest-split")
    collect(suite, "--skim", "-k", suite.word)  # fills the cache, unless it is
    contenders = {
        "pytest": lambda: collect(suite),
        "pytest-split": lambda: collect(suite, f"--splits={len(SHARDS)}", "--group=1", env=split),
    }
    runs = interleaved(rounds, contenders, begun={"pytest": expected})
    runs["pytest-split"].output = _SPLIT_NOTE.sub("", runs["pytest-split"].output).lstrip()
    with tempfile.TemporaryDirectory() as scratch:
        runs["skim"], cold = _all_shards(suite, expected, lambda: _empty_cache_in(scratch))
    runs["skim cached"], cached = _all_shards(suite, expected, dict)
    for result in runs.values():
        result.correct = share(result.ids, expected.ids)
    runs |= {"all": cold, "all cached": cached}
    return runs | ratio(runs, "all", "pytest") | ratio(runs, "all cached", "pytest")


def _dry_run(suite: Suite, cache: dict[str, str], *arguments: str) -> tuple[Run, Run]:
    """Up to the first test, and to the end. Memory and modules are summed over the workers."""
    with tempfile.TemporaryDirectory() as scratch:
        env = {"SKIM_BENCHMARK_NOTES": scratch, **cache}
        started = time.time()
        whole = run(suite, *suite.paths, "-q", "-n2", "-p", "dry_run", *arguments, env=env)
        workers = [json.loads(path.read_text()) for path in Path(scratch).glob("*.json")]
    if not workers:
        raise Disagreement(f"no worker finished:\n{whole.output}")
    ids = "\n".join(sorted(test for worker in workers for test in worker["ids"]))

    def until(moment: str, seconds: float) -> Run:
        peak, modules = (sum(worker[moment][key] for worker in workers) for key in ("peak", "modules"))
        return Run(seconds, megabytes(peak), whole.exit_code, f"{ids}\n\n{whole.output}", modules)

    workers = [worker for worker in workers if worker["ids"]]  # not those of a run that started again
    first = min(worker["first"]["at"] for worker in workers)
    return until("first", first - started), until("last", whole.seconds)


def xdist(suite: Suite, rounds: int) -> Row:
    """2 workers that skip their tests: the time to the first test, and to the last."""
    expected = suite.collection or collect(suite)
    starts: dict[str, list[Run]] = {"xdist": [], "skim": [], "skim cached": []}
    cache: dict[str, str] = {}

    def to_the_last(name: str, *arguments: str) -> Run:
        if name == "skim":
            cache.update(_empty_cache_in(scratch))
        if name == "skim cached":  # this one checks each worker's records against the other's effects
            _dry_run(suite, cache, *arguments)
        first, last = _dry_run(suite, cache, *arguments)
        starts[name].append(first)
        return last

    contenders = {
        "xdist last": lambda: to_the_last("xdist"),
        "skim last": lambda: to_the_last("skim", "--skim-dist"),
        "cached last": lambda: to_the_last("skim cached", "--skim-dist"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        ends = interleaved(rounds, contenders)
    runs = {name: median(series) for name, series in starts.items()} | ends
    for name in ("skim", "skim cached"):
        _require_each_once("--skim-dist", expected, runs[name].ids)
    for result in runs.values():
        result.correct = share(expected.ids, result.ids)
    falls_back = "yes" if "falls back to stock xdist" in runs["skim"].output else "no"
    row = runs | ratio(runs, "xdist", "skim") | ratio(runs, "xdist", "skim cached")
    return row | {"falls back": falls_back}


def xdist_run(suite: Suite, rounds: int) -> Row:
    """All tests really run, with 2 workers."""
    with tempfile.TemporaryDirectory() as scratch:
        receipt, cache = Path(scratch, "receipt.json"), _empty_cache_in(scratch)

        def whole(*arguments: str) -> Run:
            result = run(suite, *suite.paths, "-q", "-n2", f"--skim-receipt={receipt}", *arguments, env=cache)
            tests = json.loads(receipt.read_text())["tests"]
            result.output = "\n".join(sorted(f"{test['id']} {test.get('outcome')}" for test in tests))
            return result

        runs = interleaved(rounds, {"xdist": whole, "skim": lambda: whole("--skim-dist")})
    return judged(runs["xdist"], runs) | ratio(runs, "xdist", "skim")


def balance(suite: Suite, rounds: int) -> Row:
    """All 8 shards really run, one at a time: planned by size, then by the durations of that run."""
    row: Row = {}
    with tempfile.TemporaryDirectory() as scratch:
        durations = Path(scratch, "durations")
        durations.write_text(
            json.dumps({"format": "skim-durations", "version": 1, "imports": {}, "tests": {}})
        )
        receipts = {number: f"{scratch}/{number}.json" for number in SHARDS}

        def whole(number: int) -> Run:
            options = _shard(number), f"--skim-durations={durations}", f"--skim-receipt={receipts[number]}"
            return run(suite, *suite.paths, "-q", *options, env=_empty_cache_in(scratch))

        shards = {_shard(number): functools.partial(whole, number) for number in SHARDS}
        for plan, times in (("size", 1), ("durations", rounds)):
            seconds = [result.seconds for result in interleaved(times, shards).values()]
            arguments = [*receipts.values(), "--json", f"--save-durations={durations}"]
            findings = json.loads(run(suite, "receipts", *arguments, module="pytest_skim").output)["findings"]
            if odd := [finding["cause"] for finding in findings if finding["code"] != "not-passed"]:
                raise Disagreement(f"the shards do not add up: {odd}")
            row[f"slowest and mean, by {plan}"] = f"{max(seconds):.1f} s, {statistics.mean(seconds):.1f} s"
        longest, seconds_taken = max(
            json.loads(durations.read_text())["tests"].items(), key=lambda test: test[1]
        )
    return row | {"longest test": f"{seconds_taken:.1f} s, {longest.rpartition('::')[2]}"}
