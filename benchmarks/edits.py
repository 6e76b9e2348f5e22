"""What the first `-k` collection costs after each kind of edit."""

from __future__ import annotations

import functools
import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import checkouts, rewrites
from benchmarks.checkouts import ScratchCache
from benchmarks.rows import Row
from benchmarks.runs import Disagreement, Run, collect, imported_files, interleaved, require_same, run
from benchmarks.scenarios import plain_word_run
from benchmarks.suites import Suite

_serial = itertools.count(1)


@dataclass
class Places:
    module: Path  # most tests import it
    idle_function: str
    conftest: Path
    test_file: Path  # the word selects one of its tests


def _rewritten(path: Path, rewrite: Callable[..., str], *arguments: object) -> dict[Path, str]:
    return {path: rewrite(path.read_bytes().decode(), *arguments)}


def _new_module(at: Places, number: int) -> dict[Path, str]:
    name = f"_added_{number}"
    importer = _rewritten(at.module, rewrites.at_the_top, f"from .{name} import added_{number}\n")
    return importer | {at.module.with_stem(name): rewrites.with_function("", f"added_{number}")}


# From the places and a number that makes the edit a fresh one: the new texts.
KINDS: dict[str, Callable[[Places, int], dict[Path, str]]] = {
    "none": lambda at, n: {},
    "body": lambda at, n: _rewritten(at.module, rewrites.with_statement, at.idle_function, n),
    "function": lambda at, n: _rewritten(at.module, rewrites.with_function, f"added_{n}"),
    "method": lambda at, n: _rewritten(at.module, rewrites.with_method, f"added_{n}"),
    "constant": lambda at, n: _rewritten(at.module, rewrites.at_the_top, f"ADDED_{n} = {n}\n"),
    "module": _new_module,
    "fixture": lambda at, n: _rewritten(at.conftest, rewrites.with_fixture, f"added_{n}"),
    "test": lambda at, n: _rewritten(at.test_file, rewrites.with_function, f"test_added_{n}"),
}


def _conftest(suite: Suite) -> Path:
    """The nearest that applies to all tests, or the place for one."""
    tests = Path(suite.paths[0])
    candidates = [suite.repo / folder / "conftest.py" for folder in (tests, *tests.parents)]
    return next(filter(Path.exists, candidates), candidates[0])


def _after_edits(suite: Suite, cache: ScratchCache, expected: Run, rounds: int) -> Row:
    files = list(dict.fromkeys(node_id.partition("::")[0] for node_id in expected.ids))
    places = Places(suite.repo / suite.edit, suite.idle_function, _conftest(suite), suite.repo / files[0])
    selection = "-k", suite.word
    for _ in range(2):
        settled = collect(suite, "--skim", *selection, env=cache.env)
    cache.save()

    def floor(kind: str) -> Run:
        with checkouts.edited(KINDS[kind](places, next(_serial))):
            result = run(suite, *files, "--collect-only", "-q", *selection)
        if (result.exit_code, sorted(result.ids)) != (expected.exit_code, sorted(expected.ids)):
            raise Disagreement(f"{kind}: the floor has other tests than the whole suite:\n{result.output}")
        return result

    def skim(kind: str) -> Run:
        cache.restore()  # so that it meets this edit alone, and not the undoing of the last
        with checkouts.edited(KINDS[kind](places, next(_serial))):
            result = collect(suite, "--skim", *selection, env=cache.env)
        require_same(kind, expected, result)
        return result

    sides = {"floor": floor, "skim": skim}
    runs = interleaved(
        rounds, {f"{side} {kind}": functools.partial(sides[side], kind) for kind in KINDS for side in sides}
    )
    row: Row = {"test files": f"{imported_files(settled)[1]:,}"}
    for kind in KINDS:
        result = runs[f"skim {kind}"]
        ratio = result.seconds / runs[f"floor {kind}"].seconds
        row[kind] = f"**{ratio:.2f}**<br><sub>{result.seconds:.2f} s, {imported_files(result)[0]:,}</sub>"
    return row


def edit(suite: Suite, rounds: int) -> Row:
    """The first collection with `-k` after each edit, against the floor, with the files imported."""
    conftest = _conftest(suite)
    expected = Run(0, 0, 0, "\n".join(plain_word_run(suite).ids))
    # A fixture joins a conftest that was there before. A new conftest would be another kind of edit.
    missing = {} if conftest.exists() else {conftest: "import pytest\n"}
    with tempfile.TemporaryDirectory() as scratch, checkouts.edited(missing):
        cache = ScratchCache(Path(scratch))
        cache.start_from(suite.cache)
        return _after_edits(suite, cache, expected, rounds)
