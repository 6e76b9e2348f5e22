"""The self-contained page, and the plot of a trend. Both come from templates that escape everything."""

from __future__ import annotations

import math
from collections.abc import Mapping

import jinja2

from pytest_skim.profile import text
from pytest_skim.profile.model import PHASES, ImportNode, Summary
from pytest_skim.profile.render import phrases
from pytest_skim.profile.report import Report
from pytest_skim.text import printable

_MOST_FILES = 2000
_BY_PLUGIN = ("plugins", "conftests", "hooks")
_COLOURS = {
    "interpreter": "#8d99a6",
    "pytest": "#5f7f9e",
    "plugins": "#a27bd1",
    "conftests": "#3aa6a0",
    "Django set-up": "#1f7a5c",
    "URLconf": "#58bfd6",
    "migrations": "#b5562f",
    "folder walk": "#b3935f",
    "rewriting": "#d9669b",
    "compiling": "#e79ac0",
    "imports": "#4c8fe0",
    "test files": "#6cb35a",
    "parametrization": "#eba23a",
    "hooks": "#7a6fd6",
    "gc": "#e0604f",
    "tests": "#3c8d5a",
    "exit": "#a39a91",
    "profiler": "#c3c8ce",
}


def page(report: Report) -> str:
    profile = report.profile
    parts = [
        (phase.name, part) for phase in profile.account if phase.name in _BY_PLUGIN for part in phase.parts
    ]
    return _render(
        "page.html",
        **vars(report),
        phases=[phase for phase in profile.account if phase.seconds >= 0.0005],
        parts=sorted(parts, key=lambda pair: -pair[1].seconds),
        files=profile.files[:_MOST_FILES],
        tree=_compact(profile.import_tree),
    )


def trend_plot(runs: Mapping[str, Summary]) -> str:
    return _render("trend.svg", runs=runs)


def _render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": text.duration,
        "megabytes": text.megabytes,
        "printable": printable,
        "ticks": _ticks,
    }
    return environment.get_template(template).render(
        phrases=phrases, meanings=PHASES, colours=_COLOURS, **values
    )


def _ticks(limit: float) -> list[float]:
    """Round values from 0 up to `limit`, for an axis."""
    unit = 10 ** math.floor(math.log10(limit / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if limit / (unit * factor) <= 10)
    return [round(step * number, 6) for number in range(int(limit / step) + 1)]


def _compact(node: ImportNode) -> list[object]:
    return [node.name, node.where, node.phase, round(node.seconds, 5), [*map(_compact, node.children)]]
