"""The report as GitHub-flavoured Markdown, for a CI summary."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_skim.profile.render import phrases
from pytest_skim.profile.report import Report
from pytest_skim.profile.text import duration, megabytes
from pytest_skim.text import printable

_MOST_ROWS = 10


def markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    profile, comparison = report.profile, report.comparison
    yield f"## {phrases.headline(profile)}"
    yield f"{phrases.totals(profile)}."
    yield from (f"> {_text(problem)}" for problem in phrases.problems(profile)[:_MOST_ROWS] + profile.notes)
    if comparison:
        yield f"Against {_code(comparison.baseline)}: {_text(phrases.differences(comparison))}."
        yield from (f"> {_text(warning)}" for warning in comparison.warnings)
    yield from _table(
        "Checks",
        ["check", "result", "cause"],
        [
            [
                _code(one.name),
                f"{'passed' if one.passed else '**failed**'}: {_text(one.message)}",
                "<br>".join(map(_text, one.causes)),
            ]
            for one in report.checks
        ],
    )
    yield from _table(
        "Advice",
        ["saves", "change", "why"],
        [[duration(one.saves), _code(one.change), _text(one.reason)] for one in profile.advice[:_MOST_ROWS]],
    )
    yield from _table(
        "Lines to blame",
        ["time", "line", "code", "leads to", "shared"],
        [
            [
                duration(one.seconds),
                _code(one.where),
                _code(one.code),
                _code(one.chain[-1].where) if one.chain else "",
                _text(phrases.sharing(one)),
            ]
            for one in profile.blame[:_MOST_ROWS]
        ],
    )
    yield from _table(
        "Should not happen at import",
        ["line", "what it does"],
        [[_code(one.where), _text(phrases.effect(one))] for one in profile.effects[:_MOST_ROWS]],
    )
    yield from _table(
        "Where the time goes",
        ["time", "phase", "modules", "memory", "largest parts"],
        [
            [
                duration(one.seconds),
                one.name,
                f"{one.modules:,}",
                megabytes(one.memory),
                _text(phrases.largest_parts(one)),
            ]
            for one in profile.account
            if one.seconds >= 0.005
        ],
    )


def _table(title: str, header: list[str], rows: Sequence[list[str]]) -> Iterator[str]:
    if rows:
        yield f"### {title}"
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@]", r"\\\g<0>", printable(text))


def _code(text: str) -> str:
    """A fence that is longer than any run of backticks inside it keeps everything literal."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    inner = printable(text).replace("|", "\\|")
    return f"{fence} {inner} {fence}" if "`" in text else f"`{inner}`" if text else ""
