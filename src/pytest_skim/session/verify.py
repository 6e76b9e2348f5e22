"""Collect with skim and with plain pytest, in separate processes, and compare.

`--skim-verify` does so once, and `skim doctor` with an empty cache and with a filled one.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_skim import split_at_dashes
from pytest_skim.records.model import ADDRESS
from pytest_skim.session.blockers import DIAGNOSIS_VARIABLE, Diagnosing
from pytest_skim.session.collected import REPORT_VARIABLE, ChoiceReporter, Reporter
from pytest_skim.session.launch import Python
from pytest_skim.text import printable

_SHOWN = 10
_PLUGIN_NAMES = ("skim", "pytest_skim.plugin")
_REQUIREMENT = re.compile(r"pytest[-_.]skim(?![\w.-])", re.IGNORECASE)
NO_FLOOR = "--skim-floor=0"  # a floor sets an exit code that pytest does not give, by design
FAILURES = (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)
_UNEVENTFUL = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Collected(NamedTuple):
    tests: Counter[str]
    errors: Counter[str]
    left_out: Counter[str]
    exit_code: int
    output: str
    seconds: float


class CannotCollect(Exception):
    def __init__(self, label: str, exit_code: int, output: str) -> None:
        super().__init__(f"{label} ended with exit code {exit_code}")
        self.exit_code, self.output = exit_code, output


def verify(config: pytest.Config, environment: dict[str, str]) -> int | None:
    """The exit code; None in a child process, which goes on to collect."""
    if path := os.environ.pop(REPORT_VARIABLE, None):
        config.pluginmanager.register(Reporter(path) if config.option.skim else ChoiceReporter(path))
        if path := os.environ.pop(DIAGNOSIS_VARIABLE, None):
            config.pluginmanager.register(Diagnosing(config, path))
        return None
    collector = Collector(config, environment)
    no_floor = [NO_FLOOR] if config.pluginmanager.has_plugin("skim-guards") else []
    try:
        # Skipping goes first: a run that imports everything could hide a difference.
        skimmed, plain = collector.with_skim(*no_floor), collector.without_skim()
        if skimmed.exit_code in FAILURES and plain.exit_code in FAILURES:
            raise CannotCollect("pytest --skim", skimmed.exit_code, skimmed.output)
        options = config.option
        if options.skim_name or options.skim_shard is not None or options.skim_changed is not None:
            plain = _narrowed(plain, collector.with_skim(*no_floor, switch="--no-skim"))
    except CannotCollect as problem:
        print(f"{problem.output}\nskim: cannot verify: {problem}", file=sys.stderr)
        return pytest.ExitCode.USAGE_ERROR
    if not (found := differences(plain, skimmed)):
        tests, errors = plain.tests.total(), plain.errors.total()
        print(f"skim: verified: {tests} tests and {errors} errors, with skipping and without")
        return pytest.ExitCode.OK
    print("skim: skipping changes what is collected", *found, sep="\n  ")
    print("Add the files that these depend on to skim_always. --skim-explain lists the skipped ones.")
    return pytest.ExitCode.TESTS_FAILED


def differences(plain: Collected, skimmed: Collected) -> list[str]:
    found = [
        *_missing(plain, skimmed, "only without skipping"),
        *_missing(skimmed, plain, "only with skipping"),
    ]
    if skimmed.exit_code != plain.exit_code:
        found.append(f"exit code {skimmed.exit_code} with skipping, and {plain.exit_code} without")
    return found


def _narrowed(plain: Collected, choice: Collected) -> Collected:
    """pytest knows no name, shard or change. A run that imports every file shows what these leave out."""
    tests = plain.tests - choice.left_out
    # Whether an empty choice is a failure depends on its kind.
    exit_code = choice.exit_code if not tests and plain.exit_code in _UNEVENTFUL else plain.exit_code
    return plain._replace(tests=tests, exit_code=exit_code)


class Collector:
    """Starts pytest with the arguments of `config`, and with `added` ones, which overrule those."""

    def __init__(self, config: pytest.Config, environment: Mapping[str, str]) -> None:
        self._config = config
        self._environment = environment
        self._given = [str(word) for word in config.invocation_params.args]

    def with_skim(self, *added: str, switch: str = "--skim") -> Collected:
        return self._collect(
            f"pytest {switch}", self._given, [*added, switch, "--skim-verify"], self._environment
        )

    def without_skim(self, *added: str) -> Collected:
        """`-p skim` overrules `-p no:skim` wherever it stands, so it is taken out of all three places."""
        config, environment = self._config, self._environment
        own = [*added, *(f"-pno:{name}" for name in _PLUGIN_NAMES), "-p", "pytest_skim.baseline"]
        required = config.getini("required_plugins")
        settings = {
            "addopts": _without_plugin(config.getini("addopts")),
            "required_plugins": [name for name in required if not _REQUIREMENT.match(name)],
        }
        for name, words in settings.items():
            if words != config.getini(name):
                own += ["-o", f"{name}={shlex.join(words)}"]
        from_variable = shlex.split(environment.get("PYTEST_ADDOPTS", ""))
        if (words := _without_plugin(from_variable)) != from_variable:
            environment = {**environment, "PYTEST_ADDOPTS": shlex.join(words)}
        return self._collect("pytest without skim", _without_plugin(self._given), own, environment)

    def _collect(
        self, label: str, given: list[str], added: Sequence[str], environment: Mapping[str, str]
    ) -> Collected:
        options, rest = split_at_dashes(given)
        with tempfile.TemporaryDirectory() as folder:
            path, started = Path(folder, "report.json"), time.perf_counter()
            done = subprocess.run(
                Python.like_this_process().pytest(*options, *added, "--collect-only", "-qq", *rest),
                cwd=self._config.invocation_params.dir,
                env={"PYTHONHASHSEED": "1", **environment, REPORT_VARIABLE: str(path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            seconds, output = time.perf_counter() - started, done.stdout.decode(errors="replace")
            if not path.exists():
                raise CannotCollect(label, done.returncode, output)
            report = json.loads(path.read_bytes())
        found = {kind: Counter(ADDRESS.sub("0x", name) for name in names) for kind, names in report.items()}
        return Collected(**found, exit_code=done.returncode, output=output, seconds=seconds)


def _without_plugin(words: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for word in words:
        if kept[-1:] == ["-p"] and word.strip() in _PLUGIN_NAMES:
            kept.pop()
        elif not (word.startswith("-p") and word[2:].strip() in _PLUGIN_NAMES):
            kept.append(word)
    return kept


def _missing(expected: Collected, got: Collected, label: str) -> list[str]:
    lacking = {"test": expected.tests - got.tests, "error in": expected.errors - got.errors}
    lines = [printable(f"{label}: {kind} {name}") for kind in lacking for name in lacking[kind].elements()]
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"{label}: {len(lines) - _SHOWN} more"]
    return lines
