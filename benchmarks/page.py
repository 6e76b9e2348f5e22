"""Writes results into docs/benchmarks.md, and draws the chart from its table."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks.runs import Run

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
_CHARTED = {"pytest": "#8a8f98", "fastcollect": "#d9a441", "floor": "#c4c9d1", "skim": "#1f7a5c"}


def _cell(value: Run | float | str) -> str:
    if not isinstance(value, Run):
        return value if isinstance(value, str) else f"**{value:.2f}**"
    seconds = f"{value.seconds:.{max(0, 2 - math.floor(math.log10(value.seconds)))}f} s"
    details = [f"{value.peak_mb:,.0f} MB", f"{value.modules:,.0f}"]
    if value.correct is not None:
        details.append(f"{math.floor(value.correct * 100)}%")
    return f"{seconds}<br><sub>{', '.join(details)}</sub>"


def table(rows: Mapping[str, Mapping[str, Run | float | str]], subject: str = "suite") -> list[str]:
    columns = next(iter(rows.values()))
    body = [f"| {name} | {' | '.join(map(_cell, row.values()))} |" for name, row in rows.items()]
    return [f"| {subject} | {' | '.join(columns)} |", f"|---|{'---:|' * len(columns)}", *body]


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-write", action="store_true", help="print the tables, and leave docs/ alone")


def write(name: str, lines: list[str], keep_others: bool = True, page: Path = PAGE) -> None:
    """Under the line `<!-- name -->`, if the page has one. Rows of other suites may stay."""
    text = page.read_text()
    block = re.search(rf"(?m)^<!-- {re.escape(name)} -->\n((?:\|.*\n)*)", text)
    if block is None:
        return
    old = block[1].splitlines() if keep_others else []
    rows = {line.split(" | ")[0]: line for line in (old[2:] if old[:1] == lines[:1] else []) + lines[2:]}
    new = "".join(f"{line}\n" for line in (*lines[:2], *rows.values()))
    page.write_text(text[: block.start(1)] + new + text[block.end(1) :])
    if name == "word":
        PAGE.with_name("benchmarks.svg").write_text(_chart(new.splitlines()))


def _chart(lines: list[str]) -> str:
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    left, width, bar = 80, 500, 13
    parts = [_text(left, 16, "A run with -k. Each suite has its own scale.", 'font-weight="bold"')]
    for index, (tool, colour) in enumerate(_CHARTED.items()):
        parts += _box(left + 110 * index, 27, 11, colour), _text(left + 110 * index + 16, 37, tool)
    y = 50
    for row in rows:
        seconds = {tool: float(row[header.index(tool)].split()[0]) for tool in _CHARTED}
        parts.append(_text(left - 8, y + 2 * bar + 4, row[0], 'text-anchor="end"'))
        for tool, colour in _CHARTED.items():
            length = round(width * seconds[tool] / max(seconds.values()))
            share = re.search(r"(\d+)%", row[header.index(tool)])
            lost = f", {share[1]}% of the tests" if share and share[1] != "100" else ""
            label = _text(left + length + 5, y + 9, f"{seconds[tool]:g} s{lost}", 'font-size="10"')
            parts += _box(left, y, length, colour), label
            y += bar
        y += 12
    style = f'width="740" height="{y}" font-family="sans-serif" font-size="12"'
    page = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {style}>', page, *parts, "</svg>\n"])


def _box(x: int, y: int, width: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="11" fill="{colour}"/>'


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{words}</text>'
