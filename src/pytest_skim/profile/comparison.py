"""What changed between two profiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_skim.profile.model import Summary


@dataclass
class Change:
    name: str
    code: str
    before: float
    after: float

    @property
    def growth(self) -> float:
        return self.after - self.before


@dataclass
class Comparison:
    baseline: str
    warnings: list[str]
    median: Change
    memory: Change
    phases: list[Change]  # here and in `lines`, the one that grew most comes first
    lines: list[Change]
    new_modules: dict[str, list[str]]  # by the place that brought them in
    dropped_modules: list[str]


def compare(name: str, before: Summary, after: Summary) -> Comparison:
    known = before.origins.keys()
    new = {
        place: [module for module in modules if module not in known]
        for place, modules in after.modules.items()
    }
    phases = [Change(phase, "", before.phases.get(phase, 0), now) for phase, now in after.phases.items()]
    return Comparison(
        baseline=name,
        warnings=list(_warnings(before, after)),
        median=Change("median", "", before.median, after.median),
        memory=Change("memory", "", before.memory, after.memory),
        phases=sorted(phases, key=lambda change: -change.growth),
        lines=_lines(before, after),
        new_modules={
            place: new[place] for place in sorted(new, key=lambda place: -len(new[place])) if new[place]
        },
        dropped_modules=sorted(known - after.origins.keys()),
    )


def _lines(before: Summary, after: Summary) -> list[Change]:
    """Lines are matched by file and code, as an edit above them changes their numbers."""
    changes: dict[tuple[str, str], Change] = defaultdict(lambda: Change("", "", 0, 0))
    for summary in (before, after):
        for cost in summary.costs:
            change = changes[cost.where.rpartition(":")[0], cost.code]
            change.name, change.code = cost.where, cost.code
            if summary is before:
                change.before += cost.seconds
            else:
                change.after += cost.seconds
    return sorted(changes.values(), key=lambda change: -change.growth)


def _warnings(before: Summary, after: Summary) -> Iterator[str]:
    differences = [
        f"{key} was {value}, is {after.machine.get(key)}"
        for key, value in before.machine.items()
        if value != after.machine.get(key)
    ]
    if differences:
        yield f"The machines differ, so timings may not be comparable: {'; '.join(differences)}."
    if (before.arguments, before.runs_tests) != (after.arguments, after.runs_tests):
        yield "The two runs had different arguments."
    if before.warm != after.warm:
        yield f"Caches were cold in the {'baseline' if after.warm else 'later run'} only."
    if before.exit_code != after.exit_code:
        yield f"pytest's exit code was {before.exit_code}, and is {after.exit_code}."
