"""Measure skim against plain pytest and its peers. Needs `uv` on PATH, and Linux or macOS."""

from __future__ import annotations

import sys

from benchmarks import edits, page, scenarios, spread, suites, warm
from benchmarks.runs import Disagreement, collect

SCENARIOS = {
    "agreement": scenarios.agreement,
    "full": scenarios.full,
    "word": scenarios.word,
    "edit": edits.edit,
    "warm": warm.warm,
    "warm-peers": warm.warm_peers,
    "mark": scenarios.mark,
    "list": scenarios.listing,
    "restore": scenarios.restore,
    "fresh": scenarios.fresh,
    "shard": spread.shard,
    "xdist": spread.xdist,
    "fresh-run": scenarios.fresh_run,
    "xdist-run": spread.xdist_run,
    "balance": spread.balance,
}
# These really run every test, which takes hours on some suites. Naming a scenario and a suite overrides it.
_ONLY = {
    "fresh-run": ["click", "fastapi"],
    "xdist-run": ["fastapi"],
    "balance": ["networkx"],
    "warm-peers": ["networkx"],
}
_QUICK_SUITES = ["click", "drf"]
_QUICK_SCENARIOS = [name for name in SCENARIOS if name != "agreement" and name not in _ONLY]


def main() -> int:
    parser = suites.command_line("benchmarks", __doc__, rounds=5)
    parser.add_argument("--python", default=sys.executable, help="the interpreter for suites that are built")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument(
        "--quick", action="store_true", help="two small suites and one round; implies --no-write"
    )
    page.add_option(parser)
    options = parser.parse_args()
    known = {suite.name: suite for suite in suites.chosen(options, _QUICK_SUITES if options.quick else None)}
    for suite in known.values():
        suite.prepare(options.python)
        if not any(suite.repo.rglob("*-pytest-*.pyc")):
            collect(suite)
    only = {} if options.scenario and options.suites else _ONLY
    for scenario in options.scenario or (_QUICK_SCENARIOS if options.quick else SCENARIOS):
        print(f"\n## {scenario}\n\n{SCENARIOS[scenario].__doc__}\n")
        for index, name in enumerate(name for name in known if name in only.get(scenario, known)):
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
