"""`--skim-verify`: collect with skim and with plain pytest, in separate processes, and compare."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_skim import split_at_dashes
from pytest_skim.records.model import ADDRESS
from pytest_skim.session.collected import REPORT_VARIABLE, ChoiceReporter, Reporter
from pytest_skim.session.launch import Python
from pytest_skim.text import printable

_SHOWN = 10
_PLUGIN_NAMES = ("skim", "pytest_skim.plugin")
_REQUIREMENT = re.compile(r"pytest[-_.]skim(?![\w.-])", re.IGNORECASE)
_FAILURES = (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)
_UNEVENTFUL = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class _Collected(NamedTuple):
    tests: Counter[str]
    errors: Counter[str]
    left_out: Counter[str]
    exit_code: int
    output: str


class _CannotVerify(Exception):
    def __init__(self, label: str, exit_code: int, output: str) -> None:
        super().__init__(f"{output}\nskim: cannot verify: {label} ended with exit code {exit_code}")


def verify(config: pytest.Config, environment: dict[str, str]) -> int | None:
    """The exit code; None in a child process, which goes on to collect."""
    if path := os.environ.pop(REPORT_VARIABLE, None):
        config.pluginmanager.register(Reporter(path) if config.option.skim else ChoiceReporter(path))
        return None
    try:
        # Skipping goes first: a run that imports everything could hide a difference.
        skimmed = _with_skim(config, environment, "--skim")
        plain = _without_skim(config, environment)
        if skimmed.exit_code in _FAILURES and plain.exit_code in _FAILURES:
            raise _CannotVerify("pytest --skim", skimmed.exit_code, skimmed.output)
        options = config.option
        if options.skim_name or options.skim_shard is not None or options.skim_changed is not None:
            plain = _narrowed(plain, _with_skim(config, environment, "--no-skim"))
    except _CannotVerify as problem:
        print(problem, file=sys.stderr)
        return pytest.ExitCode.USAGE_ERROR
    differences = [
        *_missing(plain, skimmed, "only without skipping"),
        *_missing(skimmed, plain, "only with skipping"),
    ]
    if skimmed.exit_code != plain.exit_code:
        differences.append(f"exit code {skimmed.exit_code} with skipping, and {plain.exit_code} without")
    if not differences:
        tests, errors = plain.tests.total(), plain.errors.total()
        print(f"skim: verified: {tests} tests and {errors} errors, with skipping and without")
        return pytest.ExitCode.OK
    print("skim: skipping changes what is collected", *differences, sep="\n  ")
    print("Add the files that these depend on to skim_always. --skim-explain lists the skipped ones.")
    return pytest.ExitCode.TESTS_FAILED


def _narrowed(plain: _Collected, choice: _Collected) -> _Collected:
    """pytest knows no name, shard or change. A run that imports every file shows what these leave out."""
    tests = plain.tests - choice.left_out
    # Whether an empty choice is a failure depends on its kind.
    exit_code = choice.exit_code if not tests and plain.exit_code in _UNEVENTFUL else plain.exit_code
    return plain._replace(tests=tests, exit_code=exit_code)


def _with_skim(config: pytest.Config, environment: Mapping[str, str], switch: str) -> _Collected:
    # A floor sets an exit code that pytest does not give, by design.
    no_floor = ["--skim-floor=0"] if config.pluginmanager.has_plugin("skim-guards") else []
    return _collect(config, f"pytest {switch}", _arguments(config), [switch, *no_floor], environment)


def _without_skim(config: pytest.Config, environment: Mapping[str, str]) -> _Collected:
    """`-p skim` overrules `-p no:skim` wherever it stands, so it is taken out of all three places."""
    added = [*(f"-pno:{name}" for name in _PLUGIN_NAMES), "-p", "pytest_skim.baseline"]
    required = config.getini("required_plugins")
    settings = {
        "addopts": _without_plugin(config.getini("addopts")),
        "required_plugins": [name for name in required if not _REQUIREMENT.match(name)],
    }
    for name, words in settings.items():
        if words != config.getini(name):
            added += ["-o", f"{name}={shlex.join(words)}"]
    from_variable = shlex.split(environment.get("PYTEST_ADDOPTS", ""))
    if (words := _without_plugin(from_variable)) != from_variable:
        environment = {**environment, "PYTEST_ADDOPTS": shlex.join(words)}
    return _collect(config, "pytest without skim", _without_plugin(_arguments(config)), added, environment)


def _without_plugin(words: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for word in words:
        if kept[-1:] == ["-p"] and word.strip() in _PLUGIN_NAMES:
            kept.pop()
        elif not (word.startswith("-p") and word[2:].strip() in _PLUGIN_NAMES):
            kept.append(word)
    return kept


def _arguments(config: pytest.Config) -> list[str]:
    return [str(word) for word in config.invocation_params.args]


def _collect(
    config: pytest.Config, label: str, given: list[str], added: Sequence[str], environment: Mapping[str, str]
) -> _Collected:
    options, rest = split_at_dashes(given)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        done = subprocess.run(
            Python.like_this_process().pytest(*options, *added, "--collect-only", "-qq", *rest),
            cwd=config.invocation_params.dir,
            env={"PYTHONHASHSEED": "1", **environment, REPORT_VARIABLE: str(path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = done.stdout.decode(errors="replace")
        if not path.exists():
            raise _CannotVerify(label, done.returncode, output)
        report = json.loads(path.read_bytes())
    found = {kind: Counter(ADDRESS.sub("0x", name) for name in names) for kind, names in report.items()}
    return _Collected(**found, exit_code=done.returncode, output=output)


def _missing(expected: _Collected, got: _Collected, label: str) -> list[str]:
    lacking = {"test": expected.tests - got.tests, "error in": expected.errors - got.errors}
    lines = [printable(f"{label}: {kind} {name}") for kind in lacking for name in lacking[kind].elements()]
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"{label}: {len(lines) - _SHOWN} more"]
    return lines
