"""Measure skim against plain pytest on real suites. Needs `uv` on PATH, and Linux or macOS."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from benchmarks import suites
from benchmarks.runs import Disagreement, collect
from benchmarks.scenarios import SCENARIOS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="names from suites.toml; default: all")
    parser.add_argument("--home", type=Path, default=Path(".benchmarks"), help="where the suites are built")
    parser.add_argument("--python", default=sys.executable, help="the interpreter for suites that are built")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    known = suites.load(options.home)
    if unknown := set(options.suites) - set(known):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    chosen = [known[name] for name in options.suites or known]
    for suite in chosen:
        suite.prepare(options.python)
        if not any(suite.repo.rglob("*-pytest-*.pyc")):
            collect(suite)
    for name in options.scenario or SCENARIOS:
        print(f"\n## {name}\n\n{SCENARIOS[name].__doc__}\n")
        for suite in chosen:
            try:
                row = SCENARIOS[name](suite, options.rounds)
            except Disagreement as disagreement:
                print(f"{suite.name}: {disagreement}", file=sys.stderr)
                return 1
            if suite is chosen[0]:
                print(f"| suite | {' | '.join(row)} |\n|---|{'---:|' * len(row)}")
            cells = [value if isinstance(value, str) else f"{value:.2f}" for value in row.values()]
            print(f"| {suite.name} | {' | '.join(cells)} |", flush=True)
    return 0


sys.exit(main())
