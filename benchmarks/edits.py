"""What the first `-k` collection costs after each kind of edit, and what filling the cache costs."""

from __future__ import annotations

import functools
import itertools
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import checkouts, page, rewrites, suites
from benchmarks.checkouts import ScratchCache
from benchmarks.rows import Row
from benchmarks.runs import Disagreement, Run, collect, imported_files, interleaved, require_same, run
from benchmarks.suites import Suite

FILLING = "filling"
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


def filling(suite: Suite, cache: ScratchCache, rounds: int) -> Row:
    def from_empty() -> Run:
        cache.empty()
        return collect(suite, "--skim", env=cache.env)

    runs = interleaved(rounds, {"pytest": lambda: collect(suite), "skim": from_empty})
    plain, skim = runs.values()
    require_same(FILLING, plain, skim)
    return {
        "pytest --co": f"{plain.seconds:.2f} s, {plain.peak_mb:,.0f} MB",
        "skim filling": f"{skim.seconds:.2f} s, {skim.peak_mb:,.0f} MB",
        "time / pytest": skim.seconds / plain.seconds,
        "memory / pytest": skim.peak_mb / plain.peak_mb,
    }


def after_edits(
    suite: Suite, cache: ScratchCache, expected: Run, kinds: list[str], rounds: int
) -> dict[str, Row]:
    files = list(dict.fromkeys(node_id.partition("::")[0] for node_id in expected.ids))
    places = Places(suite.repo / suite.edit, suite.idle_function, _conftest(suite), suite.repo / files[0])
    selection = "-k", suite.word
    for arguments in ((), selection, selection):
        settled = collect(suite, "--skim", *arguments, env=cache.env)
    unedited, total = imported_files(settled)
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
        rounds, {f"{side} {kind}": functools.partial(sides[side], kind) for kind in kinds for side in sides}
    )
    return {
        kind: {
            "edit": kind,
            "files imported": f"{imported_files(runs[f'skim {kind}'])[0]:,} of {total:,}",
            "with no edit": f"{unedited:,}",
            **{side: f"{runs[f'{side} {kind}'].seconds:.2f} s" for side in sides},
            "skim / floor": runs[f"skim {kind}"].seconds / runs[f"floor {kind}"].seconds,
        }
        for kind in kinds
    }


def measure(suite: Suite, kinds: list[str], rounds: int) -> tuple[dict[str, Row], Row | None]:
    """The rows of the edits, and that of filling."""
    conftest, edits = _conftest(suite), [kind for kind in kinds if kind != FILLING]
    # A fixture joins a conftest that was there before. A new conftest would be another kind of edit.
    missing = {conftest: "import pytest\n"} if "fixture" in kinds and not conftest.exists() else {}
    with tempfile.TemporaryDirectory() as scratch, checkouts.edited(missing):
        cache = ScratchCache(Path(scratch))
        expected = collect(suite, "-k", suite.word)  # it warms __pycache__ too
        if expected.exit_code:
            raise Disagreement(f"plain pytest fails before any edit:\n{expected.output}")
        filled = filling(suite, cache, rounds) if FILLING in kinds else None
        return after_edits(suite, cache, expected, edits, rounds) if edits else {}, filled


def main() -> int:
    parser = suites.command_line("benchmarks.edits", __doc__, rounds=5)
    known = [*KINDS, FILLING]
    parser.add_argument("--kinds", default=",".join(known), help="default: %(default)s")
    options = parser.parse_args()
    kinds = options.kinds.split(",")
    if unknown := set(kinds) - set(known):
        parser.error(f"no such kind: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    fillings, has_header, has_failed = {}, False, False
    for suite in suites.chosen(options):
        suite.prepare(sys.executable)
        try:
            rows, filled = measure(suite, kinds, options.rounds)
        except Disagreement as disagreement:
            print(f"{suite.name}: {disagreement}", file=sys.stderr)
            has_failed = True
            continue
        for row in rows.values():
            print(*page.table({suite.name: row})[2 if has_header else 0 :], sep="\n", flush=True)
            has_header = True
        if filled:
            fillings[suite.name] = filled
    if fillings:
        print("", *page.table(fillings), sep="\n")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
