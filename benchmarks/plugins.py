"""Popular plugins, each really used: whether skim gives pytest's result, and whether it still skips files.

Run it with the Python that has the plugins, as `nox -s plugins` does.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import page

# Each of four files has these, and the plugin's own test.
_COMMON = "import pytest\n\ndef test_{name}_plain(): pass\n\ndef test_{name}_fails(): assert 0\n"
_NAMES = ["apple", "birch", "cedar", "daisy"]


def _texts(pattern: str) -> Callable[[Path], object]:
    return lambda root: {path.name: path.read_text() for path in sorted(root.glob(pattern))}


def _in_json(pattern: str, pick: Callable[[dict], list]) -> Callable[[Path], object]:
    return lambda root: sorted(
        {str(one) for p in root.glob(pattern) for one in pick(json.loads(p.read_text()))}
    )


@dataclass
class Use:
    test: str = ""  # `{name}` is the file's word
    arguments: list[str] = field(default_factory=list)  # `{run}` differs among shards
    files: dict[str, str] = field(default_factory=dict)
    output: Callable[[Path], object] = lambda root: None  # what its files say after a run, or all shards
    prepare: list[str] | None = None  # the arguments of a plain run that comes first
    needs: list[str] = field(default_factory=list)  # other plugins


_ASYNC = "@pytest.mark.{0}\nasync def test_{{name}}_own(): pass"
USES = {
    "allure-pytest": Use(
        "import allure\n@allure.feature('{name}')\ndef test_{name}_own(): pass",
        ["--alluredir=out"],
        output=_in_json("out/*-result.json", lambda result: [(result["fullName"], result["status"])]),
    ),
    "anyio": Use("@pytest.fixture\ndef anyio_backend(): return 'asyncio'\n" + _ASYNC.format("anyio")),
    "hypothesis": Use(
        "from hypothesis import given, strategies as st\n@given(st.booleans())\ndef test_{name}_own(x): pass"
    ),
    "inline-snapshot": Use(
        "from inline_snapshot import snapshot\ndef test_{name}_own(): assert '{name}' == snapshot('{name}')"
    ),
    "pytest-asyncio": Use(_ASYNC.format("asyncio")),
    "pytest-bdd": Use(
        "from pytest_bdd import given, scenario\n@given('a tree')\ndef tree(): pass\n"
        "@scenario('tree.feature', 'Grows')\ndef test_{name}_own(): pass",
        files={"tree.feature": "Feature: Trees\n  Scenario: Grows\n    Given a tree\n"},
    ),
    "pytest-benchmark": Use("def test_{name}_own(benchmark): benchmark.pedantic(int)", ["--benchmark-skip"]),
    "pytest-cases": Use(
        "from pytest_cases import parametrize_with_cases\ndef case_one(): return 1\n"
        "@parametrize_with_cases('x', cases='.')\ndef test_{name}_own(x): assert x"
    ),
    "pytest-cov": Use(
        arguments=["--cov=.", "--cov-report=json:out/{run}.json"],
        output=_in_json(
            "out/*.json", lambda c: [(f, n) for f, one in c["files"].items() for n in one["executed_lines"]]
        ),
    ),
    "pytest-dependency": Use(
        "@pytest.mark.dependency()\ndef test_{name}_first(): pass\n"
        "@pytest.mark.dependency(depends=['test_{name}_first'])\ndef test_{name}_own(): pass",
        ["--dist=loadfile"],  # stock xdist would part the two
    ),
    "pytest-django": Use(
        "@pytest.mark.django_db(transaction=True)\ndef test_{name}_last(): pass\n"
        "def test_{name}_own(admin_user): pass",
        ["--ds=settings"],
        {
            "settings.py": "INSTALLED_APPS = ['django.contrib.auth', 'django.contrib.contenttypes']\n"
            "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\nSECRET_KEY = 'example'\n"
            "PASSWORD_HASHERS = ['django.contrib.auth.hashers.MD5PasswordHasher']"
        },
    ),
    "pytest-env": Use("import os\ndef test_{name}_own(): assert os.environ['SOIL']", ["-o", "env=SOIL=clay"]),
    "pytest-html": Use(
        arguments=["--html=out/{run}.html"],
        needs=["pytest-metadata"],
        output=lambda root: {
            i for t in _texts("out/*.html")(root).values() for i in re.findall(r"::test\w+", t)
        },
    ),
    "pytest-instafail": Use(arguments=["--instafail"]),
    "pytest-json-report": Use(
        arguments=["--json-report", "--json-report-file=out/{run}.json"],
        needs=["pytest-metadata"],
        output=_in_json("out/*.json", lambda report: [(t["nodeid"], t["outcome"]) for t in report["tests"]]),
    ),
    "pytest-metadata": Use(
        "def test_{name}_own(metadata): assert metadata['soil']", ["--metadata", "soil", "clay"]
    ),
    "pytest-mock": Use("def test_{name}_own(mocker): mocker.patch('os.getlogin')"),
    "pytest-order": Use("@pytest.mark.order(0)\ndef test_{name}_own(): pass"),
    "pytest-randomly": Use(arguments=["--randomly-seed=7"]),
    "pytest-repeat": Use("@pytest.mark.repeat(2)\ndef test_{name}_own(): pass"),
    "pytest-rerunfailures": Use(
        "TRIES = []\n@pytest.mark.flaky(reruns=1)\ndef test_{name}_own(): TRIES.append(1); assert TRIES[1:]"
    ),
    "pytest-split": Use(arguments=["--splits=2", "--group=1"]),
    "pytest-sugar": Use(arguments=["--force-sugar"]),
    "pytest-timeout": Use("@pytest.mark.timeout(60)\ndef test_{name}_own(): pass"),
    "pytest-xdist": Use("def test_{name}_own(worker_id): assert worker_id != 'master'", ["-n", "1"]),
    "syrupy": Use(
        "def test_{name}_own(snapshot): assert '{name}' == snapshot",
        ["--snapshot-update"],
        output=_texts("__snapshots__/*"),
        prepare=["--snapshot-update"],
    ),
}


class Project:
    def __init__(self, root: Path, plugin: str) -> None:
        self._root, self._use = root, USES[plugin]
        names = {plugin, "pytest-xdist", *self._use.needs}
        points = [p for name in names for p in metadata.distribution(name).entry_points]
        self._plugins = [word for p in sorted(points) if p.group == "pytest11" for word in ("-p", p.name)]
        tests = {f"test_{name}.py": (_COMMON + self._use.test).format(name=name) for name in _NAMES}
        tests["test_birch.py"] += "\n@pytest.mark.slow\ndef test_birch_slow(): pass\n"
        for name, text in {"pytest.ini": "[pytest]\nmarkers = slow", **tests, **self._use.files}.items():
            (root / name).write_text(textwrap.dedent(text) + "\n")
        if self._use.prepare:
            self._pytest(self._use.prepare)

    def _pytest(self, arguments: list[str]) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "pytest", *self._plugins, "--junitxml=junit.xml", *arguments]
        environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(command, cwd=self._root, env=environment, capture_output=True, text=True)

    def run(self, *runs: list[str], is_ordered: bool = False) -> tuple[object, bool]:
        """The result of these runs together, and whether each skipped files."""
        shutil.rmtree(self._root / "out", ignore_errors=True)
        exit_code, tests, skips = 0, [], True
        for number, arguments in enumerate(runs):
            done = self._pytest([*(word.format(run=number) for word in self._use.arguments), *arguments])
            if done.returncode not in (0, 1, 5):
                sys.exit(f"{' '.join(done.args)}\n{done.stdout}{done.stderr}")
            cases = ElementTree.parse(self._root / "junit.xml").iter("testcase")
            tests += [(case.get("name"), [part.tag for part in case]) for case in cases if case.get("name")]
            exit_code = max(exit_code, done.returncode)
            skips &= re.search(r"skim: imported [0-3] of 4", done.stdout) is not None
        return (exit_code, tests if is_ordered else sorted(tests), self._use.output(self._root)), skips


def measure(plugin: str) -> dict[str, str]:
    skim, row = ["-p", "skim", "--skim"], {"version": metadata.version(plugin)}
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        plain, project = Project(Path(first), plugin), Project(Path(second), plugin)
        whole, _ = plain.run([])
        shards = [[*skim, f"--skim-shard={n}/2", "-o", f"skim_cache_dir=.cache{n}"] for n in (1, 2)]
        results = {"shards": (whole, project.run(*shards)), "all": (whole, project.run(skim))}
        for name, words in {"`-k`": ["-k", "cedar"], "`-m`": ["-m", "slow"]}.items():
            results[name] = plain.run(words, is_ordered=True)[0], project.run(skim + words, is_ordered=True)
        results["`--skim-dist`"] = plain.run(["-n2"])[0], project.run([*skim, "-n2", "--skim-dist"])
    for name, (expected, (got, skips)) in results.items():
        if got != expected:
            print(f"{plugin}, {name}:\n  pytest {expected}\n  skim   {got}", file=sys.stderr)
        if name != "all" or got != expected:
            row[name] = "DIFFERENT" if got != expected else "skips" if skips else "imports all"
    return row


def main() -> int:
    parser = argparse.ArgumentParser(prog="benchmarks.plugins", description=__doc__)
    parser.add_argument(
        "plugins", nargs="*", metavar="PLUGIN", help="default: all that load under pytest 9.2"
    )
    page.add_option(parser)
    options = parser.parse_args()
    if unknown := set(options.plugins) - set(USES):
        parser.error(f"no such plugin in the table: {', '.join(sorted(unknown))}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        names = options.plugins or [name for name in USES if name != "pytest-cases"]
        found = zip(names, pool.map(measure, names), strict=True)
        rows = {f"{name} {row.pop('version')}": row for name, row in found}
    lines = page.table(rows, subject="plugin")
    print(*lines, sep="\n")
    if any("DIFFERENT" in line for line in lines):
        return 1
    if not options.no_write:
        page.write(
            "plugins", lines, keep_others=bool(options.plugins), page=page.PAGE.with_name("plugins.md")
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
