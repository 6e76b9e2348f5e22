"""What is measured. Each scenario gives one table row, after comparing its answers with pytest's."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from benchmarks import monorepo
from benchmarks.runs import Disagreement, Run, collect, empty_cache, interleaved, require_same, run
from benchmarks.suites import Suite

Row = dict[str, float | str]


def agreement(suite: Suite, rounds: int) -> Row:
    """Ids and exit code under four selections, with an empty cache and a filled one."""
    selections = {
        "all": [],
        "word": ["-k", suite.word],
        "id word": ["-k", suite.id_word],
        "mark": ["-m", suite.mark],
    }
    plain = {name: collect(suite, *selection) for name, selection in selections.items()}
    for name, selection in selections.items():
        empty_cache(suite)
        require_same(f"{name}, empty cache", plain[name], collect(suite, "--skim", *selection))
    for name, selection in selections.items():
        skim = collect(suite, "--skim", *selection)
        require_same(f"{name}, filled cache", plain[name], skim)
        if skim.counts != plain[name].counts:
            raise Disagreement(f"{name}: pytest counts {plain[name].counts}, skim {skim.counts}")
    return {f"tests: {name}": str(len(result.ids)) for name, result in plain.items()}


def select(suite: Suite, rounds: int) -> Row:
    """A real `-k` run against the floor: plain pytest handed only the files that match."""
    word = ["-k", suite.word]
    expected = collect(suite, *word)
    empty_cache(suite)
    require_same("--skim-name", expected, collect(suite, "--skim-name", suite.word))
    collect(suite, "--skim")
    require_same("-k", expected, collect(suite, "--skim", *word))
    plain = run(suite, *suite.paths, "-q", *word)
    by_name = ["--skim-name", suite.word, "-o", "skim_cache_dir=.pytest_cache/d/by-name", "--cache-clear"]
    floor = floor_of(suite, expected)
    times = interleaved(
        rounds, {"floor": floor, "skim": lambda: run(suite, *suite.paths, "-q", "--skim", *word)}
    )
    cold = interleaved(rounds, {"floor": floor, "skim": lambda: run(suite, *suite.paths, "-q", *by_name)})
    if (times["skim"].exit_code, times["skim"].counts) != (plain.exit_code, plain.counts):
        raise Disagreement(f"-k: pytest counts {plain.counts}, skim {times['skim'].counts}")
    return {
        "pytest s": plain.seconds,
        "floor s": times["floor"].seconds,
        "skim s": times["skim"].seconds,
        "skim / floor": times["skim"].seconds / times["floor"].seconds,
        "memory / floor": times["skim"].peak_mb / times["floor"].peak_mb,
        "--skim-name, empty cache / floor": cold["skim"].seconds / cold["floor"].seconds,
    }


def floor_of(suite: Suite, selected: Run) -> Callable[[], Run]:
    files = sorted({node_id.partition("::")[0] for node_id in selected.ids})
    return lambda: run(suite, *files, "-q", "-k", suite.word)


def everything(suite: Suite, rounds: int) -> Row:
    """A collection with no selection: the run that fills the cache, and the one after it."""

    def filling() -> Run:
        empty_cache(suite)
        return collect(suite, "--skim")

    times = interleaved(
        rounds,
        {"pytest": lambda: collect(suite), "filling": filling, "filled": lambda: collect(suite, "--skim")},
    )
    require_same("filling", times["pytest"], times["filling"])
    require_same("filled", times["pytest"], times["filled"])
    if suite.generated_files:
        _require_no_test_free_import(suite)
    return {
        "pytest s": times["pytest"].seconds,
        "filling s": times["filling"].seconds,
        "filled s": times["filled"].seconds,
        "filling / pytest": times["filling"].seconds / times["pytest"].seconds,
        "pytest / filled": times["pytest"].seconds / times["filled"].seconds,
    }


def _require_no_test_free_import(suite: Suite) -> None:
    empty_cache(suite)
    for line in collect(suite, "--skim-explain").output.splitlines():
        if line.startswith("import ") and not Path(line.split()[1]).name.startswith(monorepo.TEST_PREFIX):
            raise Disagreement(f"a file without tests was imported: {line}")


SCENARIOS: dict[str, Callable[[Suite, int], Row]] = {
    "agreement": agreement,
    "select": select,
    "everything": everything,
}
