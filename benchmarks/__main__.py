"""Measure skim against plain pytest and its peers. Needs `uv` on PATH, and Linux or macOS."""

from __future__ import annotations

import sys

from benchmarks import page, suites
from benchmarks.runs import Disagreement, collect
from benchmarks.scenarios import SCENARIOS

_QUICK_SUITES = ["click", "drf"]
_QUICK_SCENARIOS = ["full", "word", "mark", "list", "edit", "restore", "fresh"]
# Where really running every test takes minutes and not hours.
_ONLY = {"fresh-run": ["click", "fastapi"]}


def main() -> int:
    parser = suites.command_line("benchmarks", __doc__, rounds=5)
    parser.add_argument("--python", default=sys.executable, help="the interpreter for suites that are built")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument(
        "--quick", action="store_true", help="two small suites and one round; implies --no-write"
    )
    parser.add_argument("--no-write", action="store_true", help="print the tables, and leave docs/ alone")
    options = parser.parse_args()
    known = {suite.name: suite for suite in suites.chosen(options, _QUICK_SUITES if options.quick else None)}
    for suite in known.values():
        suite.prepare(options.python)
        if not any(suite.repo.rglob("*-pytest-*.pyc")):
            collect(suite)
    for scenario in options.scenario or (_QUICK_SCENARIOS if options.quick else SCENARIOS):
        print(f"\n## {scenario}\n\n{SCENARIOS[scenario].__doc__}\n")
        for index, name in enumerate(name for name in known if name in _ONLY.get(scenario, known)):
            try:
                lines = page.table(
                    {name: SCENARIOS[scenario](known[name], 1 if options.quick else options.rounds)}
                )
            except Disagreement as disagreement:
                print(f"{name}: {disagreement}", file=sys.stderr)
                return 1
            print(*lines[2 if index else 0 :], sep="\n", flush=True)
            if not (options.quick or options.no_write):
                page.write(scenario, lines)
    return 0


sys.exit(main())
