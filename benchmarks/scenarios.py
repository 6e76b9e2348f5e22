"""The scenarios of one process. Each gives one table row, after comparing its answers with pytest's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from pathlib import Path

from benchmarks import checkouts, monorepo, peers, rewrites
from benchmarks.rows import Row, judged, ratio
from benchmarks.runs import (
    Disagreement,
    Run,
    collect,
    empty_cache,
    interleaved,
    list_ids,
    require_same,
    run,
    word_options,
    word_run,
)
from benchmarks.suites import Suite

_NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
_serial = itertools.count()


def _floor(suite: Suite, expected: Run, *selection: str) -> Callable[[], Run]:
    files = sorted({node_id.partition("::")[0] for node_id in expected.ids})
    return lambda: run(suite, *files, *(selection or word_options(suite)))


def _fill(suite: Suite) -> None:
    """Quick where the cache is filled already."""
    collect(suite, "--skim", "-k", suite.word)


@functools.cache
def plain_word_run(suite: Suite) -> Run:
    return word_run(suite)


def agreement(suite: Suite, rounds: int) -> Row:
    """Tests under four selections. Ids and exit code are pytest's, with an empty cache and a filled one."""
    selections = {
        "no selection": [],
        "`-k` a name": ["-k", suite.word],
        "`-k` a parameter id": ["-k", suite.id_word],
        "`-m`": ["-m", suite.mark],
    }
    plain = {name: collect(suite, *selection) for name, selection in selections.items()}
    for name, selection in selections.items():
        empty_cache(suite)
        require_same(f"{name}, empty cache", plain[name], collect(suite, "--skim", *selection))
    for name, selection in selections.items():
        skim = collect(suite, "--skim", *selection)
        require_same(f"{name}, filled cache", plain[name], skim)
        require_same(f"{name}, list", plain[name], list_ids(suite, *selection))
        if skim.counts != plain[name].counts:
            raise Disagreement(f"{name}: pytest counts {plain[name].counts}, skim {skim.counts}")
    return {name: f"{len(result.ids):,}" for name, result in plain.items()}


def word(suite: Suite, rounds: int) -> Row:
    """A real run with `-k`. `skim name` is `--skim-name` with an empty cache."""
    expected = plain_word_run(suite)
    _fill(suite)
    by_name = ["--skim-name", suite.word, "--cache-clear", "-o", "cache_dir=.pytest_cache/by-name"]
    contenders = {
        "pytest": lambda: word_run(suite),
        "fastcollect": lambda: word_run(suite, env=peers.environment(suite, "pytest-fastcollect")),
        "floor": _floor(suite, expected),
        "skim": lambda: word_run(suite, "--skim"),
        "skim name": lambda: run(suite, *suite.paths, *word_options(suite)[:-2], *by_name),
    }
    runs = judged(expected, interleaved(rounds, contenders, begun={"pytest": expected}))
    return runs | ratio(runs, "skim", "floor") | ratio(runs, "skim name", "floor")


def mark(suite: Suite, rounds: int) -> Row:
    """A collection with `-m`."""
    selection = "-m", suite.mark
    expected = collect(suite, *selection)
    _fill(suite)
    contenders = {
        "pytest": lambda: collect(suite, *selection),
        "floor": _floor(suite, expected, "--collect-only", "-q", *selection),
        "skim": lambda: collect(suite, "--skim", *selection),
    }
    runs = judged(expected, interleaved(rounds, contenders, begun={"pytest": expected}))
    return runs | ratio(runs, "skim", "floor")


def restore(suite: Suite, rounds: int) -> Row:
    """The first `-k` run with a cache from a checkout at another path."""
    expected = plain_word_run(suite)
    _fill(suite)
    with checkouts.other_checkout(suite) as other, checkouts.moved_away(suite) as first:

        def restored() -> Run:
            checkouts.restore_cache(first, other)
            return word_run(other, "--skim")

        floor = _floor(other, expected)
        floor(), restored()  # for __pycache__
        runs = judged(expected, interleaved(rounds, {"floor": floor, "skim": restored}))
    return runs | ratio(runs, "skim", "floor")


def fresh(suite: Suite, rounds: int) -> Row:
    """No `__pycache__`. A `-k` run and a collection with an empty cache; then one with a restored cache."""
    with checkouts.other_checkout(suite) as first, checkouts.other_checkout(suite) as second:

        def cold(start: Callable[..., Run]) -> Run:
            empty_cache(first)
            return start(first, "--skim", env=_NO_BYTECODE)

        def restored() -> Run:
            checkouts.restore_cache(first, second)
            return collect(second, "--skim", env=_NO_BYTECODE)

        selecting = {
            "pytest -k": lambda: word_run(first, env=_NO_BYTECODE),
            "skim -k": lambda: cold(word_run),
        }
        runs = interleaved(rounds, selecting)
        judged(runs["pytest -k"], runs)
        whole = {
            "skim --co": lambda: cold(collect),
            "skim restored": restored,
            "warm pytest": lambda: collect(suite),
        }
        collections = interleaved(rounds, whole)
        runs |= judged(collections["warm pytest"], collections)
    return runs | ratio(runs, "pytest -k", "skim -k") | ratio(runs, "skim restored", "warm pytest")


def fresh_run(suite: Suite, rounds: int) -> Row:
    """No `__pycache__` and an empty cache: all tests really run."""
    with checkouts.other_checkout(suite) as other:

        def whole(*arguments: str) -> Run:
            empty_cache(other)
            return run(other, *suite.paths, "-v", *arguments, env=_NO_BYTECODE)

        runs = interleaved(rounds, {"pytest": whole, "skim": lambda: whole("--skim")})
    return judged(runs["pytest"], runs) | ratio(runs, "skim", "pytest")


def full(suite: Suite, rounds: int) -> Row:
    """A collection with no selection: the run that fills the cache, and the one after it."""

    def filling() -> Run:
        empty_cache(suite)
        return collect(suite, "--skim-explain" if suite.generated_files else "--skim")

    contenders = {
        "pytest": lambda: collect(suite),
        "skim filling": filling,
        "skim": lambda: collect(suite, "--skim"),
    }
    runs = interleaved(rounds, contenders)
    for line in runs["skim filling"].output.splitlines():
        if line.startswith("import ") and not Path(line.split()[1]).name.startswith(monorepo.TEST_PREFIX):
            raise Disagreement(f"a file without tests was imported: {line}")
    suite.collection = runs["pytest"]
    return (
        judged(runs["pytest"], runs) | ratio(runs, "skim filling", "pytest") | ratio(runs, "pytest", "skim")
    )


def listing(suite: Suite, rounds: int) -> Row:
    """All ids. `skim records` has a new environment each time, and `skim edited` a new test in one file."""
    expected = suite.collection or collect(suite)
    list_ids(suite)
    contenders = {
        "pytest": lambda: collect(suite),
        "skim": lambda: list_ids(suite),
    }
    runs = interleaved(rounds, contenders, begun={"pytest": expected})
    runs |= interleaved(
        rounds, {"skim records": lambda: list_ids(suite, env={"CI_JOB_ID": str(next(_serial))})}
    )
    judged(expected, runs)
    list_ids(suite)  # back in the usual environment
    name = plain_word_run(suite).ids[0].partition("::")[0]
    with checkouts.kept(suite.repo / name) as source:

        def after_edit() -> Run:
            added = f"test_added_{next(_serial)}"
            (suite.repo / name).write_text(rewrites.with_function(source, added))
            result = list_ids(suite)
            result.output = (
                result.output.replace(f"{name}::{added}\n", "", 1) if added in result.output else ""
            )
            return result

        runs |= interleaved(rounds, {"skim edited": after_edit})
    judged(expected, {"skim edited": runs["skim edited"]})
    return runs | ratio(runs, "pytest", "skim edited")
