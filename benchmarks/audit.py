"""`skim audit` against one plain collection. Needs `uv` on PATH, and Linux or macOS."""

from __future__ import annotations

import json
import sys

from benchmarks import suites
from benchmarks.runs import Disagreement, collect, interleaved, run

TARGET = 1.3


def measure(suite: suites.Suite, rounds: int) -> tuple[float, float]:
    """The median seconds of a plain collection, and of an audit."""
    runs = interleaved(
        rounds,
        {
            "plain": lambda: collect(suite),
            "audit": lambda: run(suite, "audit", "--json", "--", *suite.paths, module="pytest_skim"),
        },
    )
    collected, audited = len(runs["plain"].ids), json.loads(runs["audit"].output)["selected"]
    if collected != audited:
        raise Disagreement(f"{suite.name}: pytest has {collected} tests, and the audit {audited}")
    return runs["plain"].seconds, runs["audit"].seconds


def main() -> int:
    parser = suites.command_line("benchmarks.audit", __doc__, rounds=5)
    options = parser.parse_args()
    print("| suite | pytest --co -q | skim audit | ratio |\n|---|---:|---:|---:|")
    worst = 0.0
    for suite in suites.chosen(options):
        suite.prepare(sys.executable)
        collect(suite)  # for a warm __pycache__
        plain, audit = measure(suite, options.rounds)
        print(f"| {suite.name} | {plain:.2f} | {audit:.2f} | {audit / plain:.2f} |", flush=True)
        worst = max(worst, audit / plain)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
