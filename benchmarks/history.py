"""Twenty commits' worth of edits to a suite: how many of the `-k` runs after them stay fast."""

from __future__ import annotations

import ast
import contextlib
import itertools
import random
import statistics
import sys
from pathlib import Path

from benchmarks import checkouts, page, rewrites, suites
from benchmarks.rows import Row, judged, ratio
from benchmarks.runs import Disagreement, Run, collect, imported_share, median, require_same, run, word_run
from benchmarks.suites import Suite

# A run is fast if it imports at most this share of the test files.
FAST = 0.1
# What a commit draws from, with the odds.
MODULES = {1: 5, 2: 3, 3: 1, 4: 1}
EDITS_IN_A_MODULE = {1: 6, 2: 3, 3: 1}
SOURCE_EDITS = {
    rewrites.body: 10,
    rewrites.docstring: 2,
    rewrites.function: 2,
    rewrites.method: 1,
    rewrites.keyword: 2,
    rewrites.constant: 1,
    rewrites.new_import: 1,
    rewrites.new_class: 1,
}
TEST_FILES = {0: 3, 1: 5, 2: 2}
TEST_EDITS = {rewrites.test: 4, rewrites.parametrized_test: 2, rewrites.body: 3}
NEW_TEST_FILES = {0: 9, 1: 1}


class Author(contextlib.ExitStack):
    """Makes seeded commits, and takes them all back at the end."""

    def __init__(self, suite: Suite, tests: list[Path], seed: int) -> None:
        super().__init__()
        self._dice = random.Random(seed)
        self._serial = itertools.count(1)
        self._repo, self._tests = suite.repo, tests
        files = sorted((suite.repo / (suite.package or Path(suite.edit).parent)).rglob("*.py"))
        sources = (path for path in files if "tests" not in path.relative_to(suite.repo).parts)
        # Large modules are edited more often, and they are the ones that most tests import.
        self._modules = {path: path.stat().st_size for path in sources}

    def commit(self) -> str:
        """What it changed."""
        changes = []
        for _ in range(self._draw(MODULES)):
            module = self._draw(self._modules)
            changes += [self._edit(module, SOURCE_EDITS) for _ in range(self._draw(EDITS_IN_A_MODULE))]
        for _ in range(self._draw(TEST_FILES)):
            changes.append(self._edit(self._dice.choice(self._tests), TEST_EDITS))
        for _ in range(self._draw(NEW_TEST_FILES)):
            neighbour = self._dice.choice(self._tests)
            new = neighbour.with_stem(f"{neighbour.stem}_{next(self._serial)}")
            self.callback(new.unlink)
            new.write_bytes(rewrites.new_test_file(neighbour.read_bytes().decode()).encode())
            changes.append(f"new file {new.relative_to(self._repo)}")
        return ", ".join(filter(None, changes))

    def _draw(self, odds: dict):
        return self._dice.choices(list(odds), list(odds.values()))[0]

    def _edit(self, path: Path, odds: dict[rewrites.Edit, int]) -> str:
        source = self.enter_context(checkouts.kept(path))
        for _ in range(20):  # not every file has a place for every edit
            edit = self._draw(odds)
            with contextlib.suppress(IndexError, SyntaxError):
                ast.parse(edited := edit(source, next(self._serial), self._dice))
                path.write_bytes(edited.encode())
                return f"{edit.__name__} in {path.relative_to(self._repo)}"
        return ""


def history(suite: Suite, commits: int, seed: int) -> Row:
    files = {test.partition("::")[0] for test in collect(suite, "--skim").ids}
    tests = sorted(suite.repo / name for name in files if name.endswith(".py"))
    plain = expected = word_run(suite)
    after: list[Run] = []
    with Author(suite, tests, seed) as author:
        for _ in range(commits):
            description = author.commit()
            # The check gets the cache as the run found it.
            copy = checkouts.cache_copy(suite)
            after.append(skim := word_run(suite, "--skim"))
            if (check := run(suite, *suite.paths, "-k", suite.word, "--skim-verify", env=copy)).exit_code:
                raise Disagreement(f"after {description}:\n{check.output}")
            if (skim.exit_code, skim.outcomes) != (expected.exit_code, expected.outcomes):
                expected = word_run(suite)  # the commit itself may have changed them
                require_same(f"after {description}", expected, skim)
            print(f"{imported_share(skim):4.0%} imported, {skim.seconds:.2f} s: {description}", flush=True)
    runs = judged(plain, {"pytest": plain}) | {
        "skim median": median(after),
        "skim slowest": max(after, key=lambda one: one.seconds),
    }
    runs["skim median"].correct = runs["skim slowest"].correct = 1
    shares = [imported_share(one) for one in after]
    return {
        "stayed fast": f"{sum(share <= FAST for share in shares)} of {commits}",
        "files imported, mean": f"{statistics.mean(shares):.0%}",
        **runs,
        **ratio(runs, "pytest", "skim median"),
    }


def main() -> None:
    parser = suites.command_line("benchmarks.history", __doc__, default="networkx")
    parser.add_argument("--commits", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    page.add_option(parser)
    options = parser.parse_args()
    for suite in suites.chosen(options, ["networkx"]):
        suite.prepare(sys.executable)
        try:
            lines = page.table({suite.name: history(suite, options.commits, options.seed)})
        except Disagreement as disagreement:
            sys.exit(f"{suite.name}: {disagreement}")
        print(*lines, sep="\n", flush=True)
        if not options.no_write:
            page.write("history", lines)


if __name__ == "__main__":
    main()
