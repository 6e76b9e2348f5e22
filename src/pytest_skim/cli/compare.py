"""`skim compare [RUN ...]`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from pytest_skim.cli import CHECK_FAILED, OK, USAGE_ERROR
from pytest_skim.cli.parsing import Parser
from pytest_skim.profile import baselines, files
from pytest_skim.profile.comparison import compare
from pytest_skim.profile.errors import ProfileError, require_extra, tell
from pytest_skim.profile.gates import Gate, broken_runs
from pytest_skim.profile.model import Summary

JSON_VERSION = 1


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="skim compare", description="Saved profiles side by side, and their trend.")
    add = parser.add_argument
    add(
        "runs",
        nargs="*",
        metavar="RUN",
        help="a baseline's name, number or file; default: all that are saved",
    )
    add(
        "--compare-fail",
        action="append",
        default=[],
        metavar="EXPR",
        help="exit 1 if the last run exceeds the first by more than this, as in `skim profile`",
    )
    add("--plot", type=Path, metavar="FILE", help="draw the trend as SVG")
    add("--json", action="store_true", help="print JSON")
    add(
        "--storage",
        type=Path,
        default=baselines.DEFAULT_STORAGE,
        metavar="DIR",
        help="where baselines are; default: %(default)s",
    )
    try:
        return _compare(parser.parse_intermixed_args(arguments))
    except ProfileError as error:
        tell(error)
        return USAGE_ERROR


def _compare(options: argparse.Namespace) -> int:
    gates = [Gate.parse(text) for text in options.compare_fail]
    runs = _load(baselines.Storage(options.storage), options.runs)
    if gates and len(runs) < 2:
        raise ProfileError("--compare-fail needs two different runs")
    (name, first), last = next(iter(runs.items())), next(reversed(runs.values()))
    comparison = compare(name, first, last) if len(runs) > 1 else None
    checks = [gate.check(first, last, comparison) for gate in gates if comparison]
    checks += broken_runs(first, last) if gates else []
    if options.plot:
        require_extra("jinja2", "--plot")
        from pytest_skim.profile.render.html import trend_plot

        files.write(options.plot, trend_plot(runs))
    if options.json:
        document = {"version": JSON_VERSION, "runs": runs, "comparison": comparison, "checks": checks}
        print(json.dumps(baselines.plain(document), indent=1))
    else:
        require_extra("rich", "the terminal report")
        from pytest_skim.profile.render.terminal import show_runs

        show_runs(runs, comparison, checks)
    return OK if all(check.passed for check in checks) else CHECK_FAILED


def _load(storage: baselines.Storage, names: list[str]) -> dict[str, Summary]:
    paths = [storage.find(name) for name in names] or storage.saved() or [storage.find("")]
    stems_differ = len({path.stem for path in paths}) == len(set(paths))
    return {path.stem if stems_differ else str(path): baselines.load(path) for path in paths}
