"""Reports for the terminal. Names are passed to rich as `Text`, so that none is read as markup."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pytest_skim.profile.comparison import Comparison
from pytest_skim.profile.gates import Check
from pytest_skim.profile.model import PHASES, Blame, Profile, Summary
from pytest_skim.profile.render import phrases
from pytest_skim.profile.report import Report
from pytest_skim.profile.text import duration, megabytes
from pytest_skim.text import printable
from pytest_skim.userfiles import counted, some_of

# These limits keep the report on one screen. The other formats have everything.
_PHASES, _BLAME_LINES, _EFFECTS, _ADVICE, _PROBLEMS = 7, 16, 3, 3, 4
_BAR = 20
_INDENT = " " * 10
_WIDTH_OF_LOGS = 120


def show_report(report: Report) -> None:
    console, profile = _console(), report.profile
    console.print(_line((phrases.headline(profile), "bold")))
    console.print(_line(phrases.totals(profile), wrap=True))
    for problem in phrases.problems(profile)[:_PROBLEMS] + profile.notes:
        console.print(_line((problem, "yellow"), wrap=True))
    _section(console, "Where the time goes", _account(profile, console))
    _section(console, "Lines to blame", _blame(profile.blame))
    _section(console, "Should not happen at import", _effects(profile))
    _section(console, "Advice, by the time it would save", _advice(profile))
    _verdict(console, report.comparison, report.checks)


def show_runs(runs: Mapping[str, Summary], comparison: Comparison | None, checks: Sequence[Check]) -> None:
    console = _console()
    console.print(_side_by_side(runs))
    slowest, width = max(run.median for run in runs.values()), max(map(len, runs))
    trend = (
        _line(_seconds(run.median), f"{name:{width}}  ", (_bar(run.median / slowest * 2, console), "cyan"))
        for name, run in runs.items()
    )
    _section(console, "Trend", trend)
    _verdict(console, comparison, checks)


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for names that its encoding lacks
    width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else _WIDTH_OF_LOGS
    return Console(width=width, highlight=False)


def _line(*parts: str | tuple[str, str], wrap: bool = False) -> Text:
    styled = [
        (printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1]) for part in parts
    ]
    return Text.assemble(*styled, no_wrap=not wrap)


def _section(console: Console, title: str, lines: Iterable[Text]) -> None:
    for number, line in enumerate(lines):
        if number == 0:
            console.print(Text(f"\n{printable(title)}", "bold"))
        # A line that may wrap is left to the terminal, so that a command can be copied whole.
        console.print(
            line, no_wrap=True, overflow="ellipsis" if line.no_wrap else "ignore", crop=bool(line.no_wrap)
        )


def _seconds(seconds: float) -> tuple[str, str]:
    return f"{duration(seconds):>8}  ", "bold"


def _bar(share: float, console: Console) -> str:
    return ("#" if console.options.ascii_only else "━") * round(share * _BAR)


def _account(profile: Profile, console: Console) -> Iterator[Text]:
    phases = sorted(profile.account, key=lambda phase: -phase.seconds)
    shown = [phase for phase in phases[:_PHASES] if phase.seconds >= 0.01 * profile.seconds]
    for phase in shown:
        bar = _bar(phase.seconds / phases[0].seconds / 2, console)
        growth = (
            f"{phase.modules:+6,} modules {round(phase.memory / 2**20):+5,} MB"
            if phase.modules > 0 or phase.memory > 2**20
            else ""
        )
        yield _line(
            _seconds(phase.seconds),
            f"{phase.name:15} {phase.seconds / profile.seconds:4.0%} ",
            (f"{bar:{_BAR // 2}}", "cyan"),
            (f"{growth:23}  {phrases.largest_parts(phase)}".rstrip(), "dim"),
        )
    rest = phases[len(shown) :]
    named = ", ".join(f"{phase.name} {phase.seconds:.2f}" for phase in rest if phase.seconds >= 0.005)
    yield _line(
        _seconds(sum(phase.seconds for phase in rest)), "the rest", (f": {named}" if named else "", "dim")
    )


def _blame(entries: list[Blame]) -> Iterator[Text]:
    room = _BLAME_LINES
    for entry in entries:
        within = f"  (part of {entry.within})" if entry.within else ""
        lines = [_line(_seconds(entry.seconds), (entry.where, "cyan"), f"  {entry.code}", (within, "dim"))]
        if entry.chain:
            end, skipped = entry.chain[-1], "... > " if len(entry.chain) > 1 else ""
            lines.append(
                _line((f"{_INDENT}> {skipped}{end.where} ({duration(end.seconds)})  {end.code}", "dim"))
            )
        if sharing := phrases.sharing(entry):
            lines.append(_line((f"{_INDENT}{sharing}", "dim")))
        room -= len(lines)
        if room < 0:
            return
        yield from lines


def _effects(profile: Profile) -> Iterator[Text]:
    for effect in profile.effects[:_EFFECTS]:
        yield _line(_INDENT, (effect.where, "cyan"), f"  {phrases.effect(effect)}")
    if rest := profile.effects[_EFFECTS:]:
        yield _line((f"{_INDENT}and at {some_of([effect.where for effect in rest], 1)}", "dim"))


def _advice(profile: Profile) -> Iterator[Text]:
    for advice in profile.advice[:_ADVICE]:
        yield _line(_seconds(advice.saves), (advice.change, "green"), wrap=True)
        yield _line((f"{_INDENT}{advice.reason}", "dim"))
    if rest := profile.advice[_ADVICE:]:
        yield _line(
            _seconds(sum(advice.saves for advice in rest)),
            (f"from {counted(len(rest), 'more change')}: see --html FILE", "dim"),
        )


def _verdict(console: Console, comparison: Comparison | None, checks: Sequence[Check]) -> None:
    lines = []
    if comparison:
        lines += [_line(f"  {phrases.differences(comparison)}", wrap=True)]
        lines += [_line((f"  {warning}", "yellow"), wrap=True) for warning in comparison.warnings]
    for check in checks:
        outcome = ("  passed ", "green") if check.passed else ("  FAILED ", "bold red")
        lines += [_line(outcome, f"{check.name}: {check.message}", wrap=True)]
        lines += [_line(f"         {cause}", wrap=True) for cause in check.causes]
    _section(console, f"Against {comparison.baseline}" if comparison else "Checks", lines)


def _side_by_side(runs: Mapping[str, Summary]) -> Table:
    table = Table("", box=None, pad_edge=False)
    for name in runs:
        table.add_column(_line(name, wrap=True), justify="right", overflow="fold")
    summaries = list(runs.values())
    rows = {
        "date": [run.created[:10] for run in summaries],
        "commit": [run.commit[:8] + ("+" if run.dirty else "") for run in summaries],
        "tests": [f"{run.tests:,}" for run in summaries],
        "modules": [f"{len(run.origins):,}" for run in summaries],
        "memory": [megabytes(run.memory) for run in summaries],
        "rounds": [str(len(run.rounds)) for run in summaries],
        "min": [duration(min(run.times)) for run in summaries],
        "median": [duration(run.median) for run in summaries],
    }
    for phase in PHASES:
        if any(run.phases.get(phase, 0) >= 0.005 for run in summaries):
            rows[f"  {phase}"] = [duration(run.phases.get(phase, 0)) for run in summaries]
    for label, cells in rows.items():
        table.add_row(label, *map(_line, cells), style="bold" if label == "median" else "")
    return table
