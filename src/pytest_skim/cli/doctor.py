"""`skim doctor`: whether skim gives pytest's answer here, what it saves, and what is in its way."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import pytest

from pytest_skim import pyproject_of
from pytest_skim.cli import CHECK_FAILED, OK
from pytest_skim.cli.parsing import Parser
from pytest_skim.compat.config import settings_only
from pytest_skim.doctor.report import lines
from pytest_skim.doctor.trial import Trial
from pytest_skim.plugin import pytest_addoption
from pytest_skim.session.verify import CannotCollect
from pytest_skim.text import printable

CANNOT_COMPARE = 2
_INTERRUPTED = 130  # as a shell reports it
_CHOICES = ("skim_name", "skim_shard", "skim_changed")


class _Parser(Parser):
    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        super().exit(status and CANNOT_COMPARE, message)


def main(arguments: Sequence[str]) -> int:
    parser = _Parser(
        prog="skim doctor",
        usage="%(prog)s [-h] [-- PYTEST ARGS]",
        description="Compare skim with plain pytest on this project, time both, and name what blocks "
        "skipping. It runs no test, and leaves skim's cache alone.",
        epilog="Exit code 0: the same results; 1: they differ; 2: bad input, or pytest cannot collect.",
    )
    _, words = parser.parse_with_pytest_arguments(arguments)
    try:
        with settings_only(words, pytest_addoption) as config, tempfile.TemporaryDirectory() as folder:
            for name in _CHOICES:
                if getattr(config.known_args_namespace, name):
                    flag = "--" + name.replace("_", "-")
                    raise pytest.UsageError(f"plain pytest has no {flag}; check it with pytest --skim-verify")
            findings = Trial(config, Path(folder), _announce).run()
            _print(lines(findings, config, _shown(pyproject_of(config.rootpath, config.inipath))))
    except (pytest.UsageError, pytest.fail.Exception, OSError) as error:
        return _fail("", str(error).removeprefix("skim: "))
    except CannotCollect as problem:
        return _fail(problem.output, f"nothing to compare: {problem}")
    except KeyboardInterrupt:
        return _INTERRUPTED
    return CHECK_FAILED if findings.differences else OK


def _announce(words: Sequence[str]) -> None:
    if sys.stderr.isatty():
        print(printable(f"collecting: {shlex.join(words)}"), file=sys.stderr, flush=True)


def _shown(path: str) -> str:
    return os.path.basename(path) if os.path.dirname(path) == os.getcwd() else path


def _print(text: Iterator[str]) -> None:
    print(*map(printable, text), sep="\n")


def _fail(output: str, message: str) -> int:
    print(
        *map(printable, f"{output.rstrip()}\nskim: {message}".strip().splitlines()), sep="\n", file=sys.stderr
    )
    return CANNOT_COMPARE
