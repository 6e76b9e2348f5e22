"""`skim list --static` against rtest and plain pytest. Needs `uv` on PATH, and Linux or macOS."""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks import peers, suites
from benchmarks.runs import Disagreement, Run, collect, interleaved, run

HEADER = """\
| suite | functions | missed | missed by rtest | functions complete | ids complete | cold | warm | rtest |
|---|---:|---:|---:|---:|---:|---:|---:|---:|"""


def functions_of(ids: Iterable[str]) -> set[str]:
    return {node_id.partition("[")[0] for node_id in ids}


def listed(suite: suites.Suite, cache: str, *options: str) -> Run:
    arguments = ["list", "--static", *options, *suite.paths]
    return run(suite, *arguments, module="pytest_skim", env={"SKIM_CACHE_DIR": cache})


def complete_ids(name: str, expected: set[str], tests: list[dict]) -> set[str]:
    """Each must be pytest's, and a function with no marked entry must have all of pytest's."""
    complete = {test["id"] for test in tests if test["complete"]}
    whole = functions_of(complete) - functions_of(test["id"] for test in tests if not test["complete"])
    lacking = {node_id for node_id in expected - complete if node_id.partition("[")[0] in whole}
    if wrong := sorted(complete - expected | lacking):
        raise Disagreement(f"{name}: {len(wrong)} ids are wrong or lacking, such as {wrong[:5]}")
    return complete


def measure(suite: suites.Suite, expected: set[str], rounds: int) -> tuple[str, bool]:
    """A row of the table, and whether skim finds at least as many functions as rtest."""

    def cold() -> Run:
        shutil.rmtree(cache, ignore_errors=True)
        return listed(suite, cache)

    with tempfile.TemporaryDirectory() as scratch:
        cache = str(Path(scratch, "cache"))
        runs = interleaved(
            rounds,
            {
                "cold": cold,
                "warm": lambda: listed(suite, cache),
                "rtest": lambda: run(
                    suite,
                    "--collect-only",
                    *suite.paths,
                    module="rtest",
                    env=peers.environment(suite, "rtest"),
                ),
            },
        )
        tests = json.loads(listed(suite, cache, "--json").output)["tests"]
    functions, complete = functions_of(expected), complete_ids(suite.name, expected, tests)
    missed = len(functions - functions_of(test["id"] for test in tests))
    missed_by_rtest = len(functions - functions_of(map(str.strip, runs["rtest"].output.splitlines())))
    cells = [suite.name, *(f"{count:,}" for count in (len(functions), missed, missed_by_rtest))]
    cells += [f"{len(functions_of(complete)) / len(functions):.0%}", f"{len(complete) / len(expected):.0%}"]
    cells += [f"{one.seconds:.1f}" for one in runs.values()]
    return f"| {' | '.join(cells)} |", missed <= missed_by_rtest


def main() -> int:
    parser = suites.command_line("benchmarks.static_list", __doc__, rounds=3)
    options = parser.parse_args()
    print(HEADER)
    all_met = True
    for suite in suites.chosen(options):
        suite.prepare(sys.executable)
        row, is_met = measure(suite, set(collect(suite).ids), options.rounds)
        print(row, flush=True)
        all_met &= is_met
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
