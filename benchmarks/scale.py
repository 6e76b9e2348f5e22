"""The generated monorepo at two sizes: how time, memory and the cache grow."""

from __future__ import annotations

import dataclasses
import itertools
import shutil
import sys

from benchmarks import monorepo, page, suites
from benchmarks.rows import Row, judged
from benchmarks.runs import Disagreement, Run, interleaved, list_ids, run, word_run
from benchmarks.suites import Suite

# Every size has this test.
_WORD, _FILE = "test_rule_0_3x", "services/service0/check_3.py"


def _cache_mb(suite: Suite) -> float:
    return sum(path.stat().st_size for path in suite.cache.rglob("*") if path.is_file()) / 2**20


def measure(suite: Suite, files: int, rounds: int) -> Row:
    """Plain pytest would take many minutes, so the oracles are the floor and the generator's own ids."""
    shutil.rmtree(suite.repo, ignore_errors=True)  # every size starts with no cache and no bytecode
    monorepo.generate(suite.repo, files)
    runs = {"first scan": run(suite, *suite.paths, "-v", "--skim-name", _WORD)}
    caches = {"cache MB, scanned": _cache_mb(suite)}
    runs["first list"] = list_ids(suite)
    caches["cache MB, listed"] = _cache_mb(suite)
    jobs = itertools.count()
    contenders = {
        "floor": lambda: run(suite, _FILE, "-v", "-k", _WORD),
        "-k": lambda: word_run(suite, "--skim"),
        "list from records": lambda: list_ids(suite, env={"CI_JOB_ID": str(next(jobs))}),
    }
    runs |= interleaved(rounds, contenders)
    list_ids(suite)
    runs |= interleaved(rounds, {"list repeated": lambda: list_ids(suite)})
    judged(runs["floor"], {f"skim {name}": runs[name] for name in ("first scan", "-k")})
    expected = sorted(monorepo.ids(files))
    for name in ("first list", "list from records", "list repeated"):
        if sorted(runs[name].ids) != expected:
            raise Disagreement(
                f"{name}: {len(runs[name].ids)} ids, which are not the {len(expected)} generated"
            )
        runs[name].correct = 1
    return runs | caches


def _growth(small: Run | float, large: Run | float) -> str:
    if isinstance(small, Run):
        return f"**{large.seconds / small.seconds:.1f}**<br><sub>{large.peak_mb / small.peak_mb:.1f}</sub>"
    return f"**{large / small:.1f}**"


def main() -> None:
    parser = suites.command_line("benchmarks.scale", __doc__, rounds=3, default=None)
    parser.add_argument("--files", type=int, nargs=2, default=[10_000, 100_000], metavar=("SMALL", "LARGE"))
    page.add_option(parser)
    options = parser.parse_args()
    if any(files <= 0 or files % monorepo.FILES_PER_SERVICE for files in options.files):
        parser.error(f"--files takes multiples of {monorepo.FILES_PER_SERVICE}")
    pattern = suites.load(options.home)["monorepo"]
    suite = dataclasses.replace(
        pattern, home=pattern.home.with_name("scale"), word=_WORD, generated_files=monorepo.FILES_PER_SERVICE
    )
    suite.prepare(sys.executable)
    run(suite, _FILE)  # or the first size would pay for rewriting the plugins
    rows, measured = {}, []
    for files in options.files:
        try:
            measured.append(measure(suite, files, options.rounds))
        except Disagreement as disagreement:
            sys.exit(f"{files:,} files: {disagreement}")
        row = {name: cell if isinstance(cell, Run) else f"{cell:.1f}" for name, cell in measured[-1].items()}
        print(*page.table({f"{files:,} files": row})[2 if rows else 0 :], sep="\n", flush=True)
        rows[f"{files:,} files"] = row
    small, large = measured
    rows["growth"] = {name: _growth(small[name], large[name]) for name in small}
    print(page.table(rows)[-1])
    if not options.no_write:
        page.write("scale", page.table(rows), keep_others=False)


if __name__ == "__main__":
    main()
