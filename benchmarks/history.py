"""Twenty commits' worth of edits to one suite: how many of the `-k` runs after them stay fast."""

from __future__ import annotations

import argparse
import ast
import contextlib
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import checkouts, suites
from benchmarks.runs import Disagreement, collect, run

COMMITS = 20
# A run is fast if it imports at most this share of the test files.
FAST = 0.3
# Each commit makes one of these edits, and half of them also add a test.
KINDS = ["body"] * 4 + ["docstring", "function", "function", "constant", "keyword", "import"]


def _functions(source: str) -> list[ast.FunctionDef]:
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return [node for node in nodes if node.body[-1].lineno > node.lineno and not node.args.kwarg]


def _edited(source: str, kind: str, number: int, generator: random.Random) -> str:
    function = generator.choice(_functions(source))
    if kind == "body":
        return checkouts.with_statement(source, function.name, number)
    if kind == "docstring":
        return re.sub(r'"""(?=\w)', f'"""({number}) ', source, count=1)
    if kind == "function":
        return checkouts.with_function(source, f"_added_{number}")
    if kind == "keyword":
        tree = ast.parse(source)
        (node,) = (n for n in ast.walk(tree) if type(n) is type(function) and n.lineno == function.lineno)
        node.args.kwonlyargs.append(ast.arg(f"option_{number}"))
        node.args.kw_defaults.append(ast.Constant(None))
        return ast.unparse(tree)
    return f"{source}\n{f'_LIMIT_{number} = {number}' if kind == 'constant' else 'import heapq'}\n"


def history(suite: suites.Suite, seed: int) -> Iterator[tuple[str, float]]:
    """Each commit's description, and the share of the files that the run after it imports."""
    generator = random.Random(seed)
    files = sorted((suite.repo / (suite.package or Path(suite.edit).parent)).rglob("*.py"))
    modules = [path for path in files if "test" not in str(path.relative_to(suite.repo))]
    modules = [path for path in modules if _functions(path.read_text())]
    tests = sorted({suite.repo / test.partition("::")[0] for test in collect(suite, "--skim").ids})
    with contextlib.ExitStack() as originals:
        for number in range(COMMITS):
            kind, module, test = map(generator.choice, (KINDS, modules, tests))
            source = originals.enter_context(checkouts.kept(module))
            module.write_text(_edited(source, kind, number, generator))
            if has_test := generator.random() < 0.5:
                source = originals.enter_context(checkouts.kept(test))
                test.write_text(checkouts.with_function(source, f"{suite.word}_{number}"))
            arguments = [*suite.paths, "-q", "-k", suite.word]
            # The check records what it sees, so it gets a copy of the cache as the run finds it.
            copy = checkouts.cache_copy(suite)
            if (check := run(suite, *arguments, "--skim-verify", env=copy)).exit_code:
                raise Disagreement(check.output)
            summary = re.findall(r"skim: imported (\d+) of (\d+)", run(suite, *arguments, "--skim").output)
            description = f"{kind} in {module.relative_to(suite.repo)}{' and a test' * has_test}"
            yield description, int(summary[0][0]) / int(summary[0][1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.history", description=__doc__)
    parser.add_argument("suite", nargs="?", default="networkx")
    parser.add_argument("--home", type=Path, default=Path(".benchmarks"), help="where the suites are built")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    suite = suites.load(options.home)[options.suite]
    suite.prepare(sys.executable)
    fast = 0
    for description, share in history(suite, options.seed):
        fast += share <= FAST
        print(f"{share:4.0%} imported after: {description}", flush=True)
    print(f"{fast} of {COMMITS} runs stayed fast, and --skim-verify was clean on each")


if __name__ == "__main__":
    main()
