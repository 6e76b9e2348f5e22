"""Sentences that several formats share."""

from __future__ import annotations

from pytest_skim.profile.comparison import Change, Comparison
from pytest_skim.profile.model import Blame, Effect, Profile, Share
from pytest_skim.profile.text import MEGABYTE, change, duration, megabytes
from pytest_skim.userfiles import counted, some_of

_NOTICEABLE = 0.01


def headline(profile: Profile) -> str:
    summary = profile.summary
    rounds = f" (median of {len(summary.rounds)} rounds)" if len(summary.rounds) > 1 else ""
    return f"{'The run' if summary.runs_tests else 'Start-up'} took {duration(summary.median)}{rounds}"


def totals(profile: Profile) -> str:
    summary = profile.summary
    facts = [
        f"{counted(summary.tests, 'test')} from {counted(len(profile.files), 'file')}",
        counted(sum(phase.modules for phase in profile.account), "module"),
    ]
    if summary.memory:
        facts.append(megabytes(summary.memory))
    return f"{', '.join(facts)}; {profile.caches}"


def problems(profile: Profile) -> list[str]:
    lines = [f"{path}: {message}" for path, message in profile.errors.items()]
    if code := profile.summary.exit_code:
        errors = f", after {counted(len(lines), 'collection error')}" if lines else ""
        lines.insert(0, f"pytest exited with code {code}{errors}.")
    return lines


def largest_parts(phase: Share) -> str:
    return ", ".join(
        f"{part.name} {part.seconds:.2f}" for part in phase.parts[:3] if part.seconds >= _NOTICEABLE
    )


def sharing(entry: Blame) -> str:
    """Whether fixing this line alone is worth it."""
    if entry.saves is None or (not entry.also_imported_by and entry.saves > 0.8 * entry.seconds):
        return ""
    others = (
        f"also imported by {some_of(entry.also_imported_by, 1)}"
        if entry.also_imported_by
        else "others need the rest"
    )
    return f"alone it saves {duration(entry.saves) if entry.saves >= _NOTICEABLE else 'nothing'}: {others}"


def effect(one: Effect) -> str:
    action = {"socket": "opens a socket to", "subprocess": "starts", "sleep": "sleeps"}[one.kind]
    return f"{action} {one.detail}".strip() + (f" ({one.count} times)" if one.count > 1 else "")


def differences(comparison: Comparison) -> str:
    median, new = comparison.median, sum(map(len, comparison.new_modules.values()))
    return (
        f"{change(median.before, median.after, duration)}, "
        f"{counted(new, 'new module')}, {len(comparison.dropped_modules):,} dropped, "
        f"{round(comparison.memory.growth / MEGABYTE):+,} MB"
    )


def notable(changes: list[Change]) -> list[Change]:
    return [one for one in changes if abs(one.growth) >= _NOTICEABLE]
