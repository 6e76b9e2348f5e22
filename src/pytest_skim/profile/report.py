"""A measurement with its comparison and checks: all that `skim profile` shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_skim.profile import baselines
from pytest_skim.profile.comparison import Comparison, compare
from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.gates import Check, Gate, forbid
from pytest_skim.profile.measure import Command, measure
from pytest_skim.profile.model import Profile


@dataclass
class Report:
    profile: Profile
    comparison: Comparison | None
    checks: list[Check]

    def to_json(self) -> str:
        details = {**vars(self.profile), "comparison": self.comparison, "checks": self.checks}
        return baselines.to_json(details.pop("summary"), **details)


def take(
    command: Command, rounds: int, baseline: Path | None, gates: Sequence[Gate], forbidden: Sequence[str]
) -> Report:
    before = baseline and baselines.load(baseline)
    traces = measure(command, rounds)
    if (gates or forbidden) and traces[0].settings.is_distributed:
        raise ProfileError("with -n only the workers collect, and no gate can see them: add -n0")
    measured = [trace.round for trace in traces]
    if before and any(gate.is_timing and gate.is_exceeded(before.rounds, measured) for gate in gates):
        traces += measure(command, rounds)  # a busy moment passes, and a regression stays
    from pytest_skim.profile.analysis import analyse  # late, so that pytest starts sooner

    profile = analyse(command, traces, tries_skim=rounds == 1 and not baseline and not forbidden)
    checks = [forbid(module, profile.summary) for module in forbidden]
    if not baseline or not before:
        return Report(profile, None, checks)
    comparison = compare(baseline.stem, before, profile.summary)
    return Report(
        profile, comparison, [gate.check(before, profile.summary, comparison) for gate in gates] + checks
    )
