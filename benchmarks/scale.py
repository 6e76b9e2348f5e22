"""The generated monorepo at two sizes: how time, memory and the cache grow."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path

from benchmarks import page, suites
from benchmarks.runs import Disagreement, Run, empty_cache, interleaved, run


def measure(suite: suites.Suite, rounds: int) -> dict[str, Run | float]:
    """Plain pytest would take many minutes, so the generator's own count is the oracle."""
    word = "-v", "-k", suite.word
    empty_cache(suite)
    row = {"first scan": run(suite, *suite.paths, "-v", "--skim-name", suite.word)}
    row["first list"] = run(suite, "list", *suite.paths, module="pytest_skim")
    if (count := len(row["first list"].ids)) != suite.generated_files:
        raise Disagreement(f"{count} ids in {suite.generated_files} files")
    (file,) = {test.partition("::")[0] for test in row["first scan"].ids}
    contenders = {
        "floor": lambda: run(suite, file, *word),
        "-k": lambda: run(suite, *suite.paths, *word, "--skim"),
        "list": lambda: run(suite, "list", *suite.paths, module="pytest_skim"),
    }
    row |= interleaved(rounds, contenders)
    if row["-k"].outcomes != row["floor"].outcomes or row["list"].ids != row["first list"].ids:
        raise Disagreement("the answers differ between runs")
    cache = (suite.repo / ".pytest_cache" / "d" / "skim").iterdir()
    return row | {"cache MB": sum(path.stat().st_size for path in cache) / 2**20}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--home", type=Path, default=Path(".benchmarks"), help="where the suites are built")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    small = suites.load(options.home)["monorepo"]
    rows = {}
    for files in (10_000, 100_000):
        suite = dataclasses.replace(
            small, home=small.home.with_name(f"monorepo-{files}"), generated_files=files
        )
        suite.prepare(sys.executable)
        rows[f"{files:,} files"] = measure(suite, options.rounds)
        print(*page.table(rows), sep="\n", flush=True)
    page.write("scale", page.table(rows))


if __name__ == "__main__":
    main()
