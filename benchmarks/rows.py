"""What scenarios make their table rows of."""

from __future__ import annotations

from benchmarks.runs import Run, require_same

Row = dict[str, Run | float | str]


def share(ids: list[str], among: list[str]) -> float:
    """The share of `ids` that are among the others."""
    return len(set(ids) & set(among)) / max(len(set(ids)), 1)


def judged(expected: Run, runs: dict[str, Run]) -> dict[str, Run]:
    """Gives each its share of correct ids. skim's runs must be right altogether."""
    for name, result in runs.items():
        if name.startswith("skim"):
            require_same(name, expected, result)
        result.correct = share(expected.ids, result.ids)
    return runs


def ratio(runs: dict[str, Run], over: str, under: str) -> Row:
    return {f"{over} / {under}": runs[over].seconds / runs[under].seconds}
