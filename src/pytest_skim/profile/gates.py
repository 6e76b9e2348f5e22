"""The checks of `--compare-fail` and `--forbid`."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pytest_skim.profile.comparison import Comparison
from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.graph import is_within
from pytest_skim.profile.model import Round, Summary
from pytest_skim.profile.text import MEGABYTE, change, duration, megabytes
from pytest_skim.userfiles import counted, some_of

_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "min": min,
    "max": max,
    "mean": statistics.mean,
    "median": statistics.median,
}
_FIELDS = [*_STATISTICS, "modules", "memory"]
_MOST_CAUSES = 3
_NOTABLE_DRIFT = 0.02
_NOTABLE_SHARE = 0.2  # of the growth: less than this is not named as a cause


@dataclass
class Check:
    name: str
    passed: bool
    message: str
    causes: list[str]


@dataclass
class Gate:
    """A limit on growth: in percent of the baseline, or in seconds, modules or megabytes."""

    field: str
    limit: float
    is_relative: bool

    @classmethod
    def parse(cls, text: str) -> Gate:
        match = re.fullmatch(r"(\w+):(\d+\.?\d*|\.\d+)(%?)", text)
        if not match or match[1] not in _FIELDS:
            fields = ", ".join(_FIELDS)
            raise ProfileError(f"--compare-fail takes FIELD:N or FIELD:N%, not {text!r}; fields: {fields}")
        return cls(match[1], float(match[2]), bool(match[3]))

    def __str__(self) -> str:
        return f"{self.field}:{self.limit:g}{'%' if self.is_relative else ''}"

    @property
    def is_timing(self) -> bool:
        return self.field in _STATISTICS

    def check(self, before: Summary, after: Summary, comparison: Comparison) -> Check:
        if self.is_timing:
            return self._check_time(before, after, comparison)
        if self.field == "memory":
            return self._check_memory(before, after, comparison)
        new = sum(map(len, comparison.new_modules.values()))
        passed = new <= self._allowance(len(before.origins))
        return Check(
            str(self), passed, counted(new, "new module"), [] if passed else _brought(comparison.new_modules)
        )

    def is_exceeded(self, before: Sequence[Round], after: Sequence[Round]) -> bool:
        """A busy moment only ever adds time, so growth is real only if the fastest round shows it too."""
        old, new = _at_one_pace(before, after)
        return all(self._grew(statistic(old), statistic(new)) for statistic in (_STATISTICS[self.field], min))

    def _allowance(self, before: float, unit: int = 1) -> float:
        return self.limit * (before / 100 if self.is_relative else unit)

    def _grew(self, before: float, after: float, unit: int = 1) -> bool:
        return after - before > self._allowance(before, unit)

    def _check_time(self, before: Summary, after: Summary, comparison: Comparison) -> Check:
        old, new = map(_STATISTICS[self.field], _at_one_pace(before.rounds, after.rounds))
        message = change(old, new, duration)
        if abs(drift := _pace(before.rounds) / _pace(after.rounds) - 1) > _NOTABLE_DRIFT:
            message += (
                f", allowing for a machine that ran {abs(drift):.0%} {'faster' if drift > 0 else 'slower'}"
            )
        if not self.is_exceeded(before.rounds, after.rounds):
            if self._grew(old, new):
                message += ", taken for noise as the fastest round is within the limit"
            return Check(str(self), True, message, [])
        notable = (new - old) * _NOTABLE_SHARE
        lines = [line for line in comparison.lines[:_MOST_CAUSES] if line.growth > notable]
        phases = [phase for phase in comparison.phases if phase.growth > notable]
        causes = [f"{line.name} grew by {duration(line.growth)}: {line.code}" for line in lines]
        causes += [f"the phase '{phase.name}' grew by {duration(phase.growth)}" for phase in phases]
        return Check(str(self), False, message, causes)

    def _check_memory(self, before: Summary, after: Summary, comparison: Comparison) -> Check:
        if not before.memory or not after.memory:
            raise ProfileError(f"{self} cannot be checked: memory is not measured on Windows")
        message = change(before.memory, after.memory, megabytes)
        if not self._grew(before.memory, after.memory, MEGABYTE):
            return Check(str(self), True, message, [])
        causes = [
            f"{path} grew by {megabytes(growth)}"
            for path, size in after.memory_by_file.items()
            if (growth := size - before.memory_by_file.get(path, 0))
            > (after.memory - before.memory) * _NOTABLE_SHARE
        ]
        return Check(str(self), False, message, causes + _brought(comparison.new_modules))


def _pace(rounds: Sequence[Round]) -> float:
    return statistics.median(one.pace for one in rounds)


def _at_one_pace(before: Sequence[Round], after: Sequence[Round]) -> list[list[float]]:
    return [[one.at_pace(_pace(before)) for one in rounds] for rounds in (before, after)]


def forbid(package: str, summary: Summary) -> Check:
    found = defaultdict(list)
    for module, place in summary.origins.items():
        if is_within(module, package):
            found[place].append(module)
    return Check(
        f"forbid {package}", not found, "it was imported" if found else "it was not imported", _brought(found)
    )


def broken_runs(before: Summary, after: Summary) -> list[Check]:
    """A run that breaks off is quick and imports little, so it would pass any gate."""
    if after.exit_code in (0, before.exit_code):
        return []
    return [Check("exit code", False, f"pytest ended with {after.exit_code} in the later run", [])]


def _brought(modules: Mapping[str, list[str]]) -> list[str]:
    causes = [
        f"{place} brought in {some_of(sorted(names, key=_prominence))}" for place, names in modules.items()
    ]
    if len(causes) > _MOST_CAUSES:
        causes[_MOST_CAUSES:] = [f"and {counted(len(causes) - _MOST_CAUSES, 'more place')}"]
    return causes


def _prominence(module: str) -> tuple[bool, int]:
    return module.startswith("_"), module.count(".")
