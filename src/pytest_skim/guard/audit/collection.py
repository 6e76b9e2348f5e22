"""What plain pytest collects, as `probe.py` sees it in a process of its own."""

from __future__ import annotations

import functools
import os
import pickle
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_skim import userfiles
from pytest_skim.guard.findings import Code, Place
from pytest_skim.guard.narrowing import Narrowing
from pytest_skim.session.launch import Python

ACCEPT = "skim_audit_accept"
REPORT_VARIABLE = "SKIM_AUDIT_REPORT"
MARKS_VARIABLE = "SKIM_AUDIT_MARKS"
_OPTIONS = (
    "-p", "pytest_skim.guard.audit.probe", "--collect-only", "-qq", "--maxfail=0",
    "-W", "ignore:No files were found in testpaths",  # a finding, and a crash where warnings are errors
)  # fmt: skip
_LAST_LINES = 15


class Rule(NamedTuple):
    """Why pytest passed over a path or a test."""

    code: Code
    detail: str = ""  # a pattern, a name or a message
    place: Place = Place()
    narrowing: Narrowing | None = None


@dataclass
class Collection:
    """Paths start at `root`, with forward slashes. A definition is named like a test, without parameters."""

    root: Path
    has_settings: bool  # whether pytest took any from its configuration file
    is_config_chosen: bool  # with -c
    settings: dict[str, list[str]]
    narrowings: list[Narrowing]
    optimize: int
    config_file: str = ""
    environment: dict[str, str] = field(default_factory=dict)  # for the inventory
    start_paths: set[str] = field(default_factory=set)
    selected: list[str] = field(default_factory=list)
    marked: dict[str, tuple[str, str]] = field(default_factory=dict)  # "skip" or "xfail", and why
    definitions: dict[str, str] = field(default_factory=dict)  # where each collected function is written
    modules: set[str] = field(default_factory=set)  # the files that pytest took for test modules
    imported: set[str] = field(default_factory=set)
    conftests: set[str] = field(default_factory=set)
    ignored: dict[str, Rule] = field(default_factory=dict)  # files and folders
    stopped: dict[str, Rule] = field(default_factory=dict)  # those that failed, or skipped themselves
    barred: dict[str, Rule] = field(default_factory=dict)  # classes
    dropped: dict[Rule, list[str]] = field(default_factory=dict)  # tests

    def relative(self, path: str | Path) -> str:
        return _relative(path, self.root)

    @staticmethod
    def is_own(file: str) -> bool:
        return not file.startswith("../") and "site-packages" not in file


class CannotCollect(userfiles.Problem):
    def __init__(self, exit_code: int, output: str) -> None:
        last_lines = "".join(f"\n  {line}" for line in output.strip().splitlines()[-_LAST_LINES:])
        super().__init__(f"pytest ended with exit code {exit_code} before it had collected{last_lines}")
        self.exit_code = exit_code


def collect(arguments: Sequence[str], with_marks: bool) -> Collection:
    with tempfile.TemporaryDirectory() as folder:
        report, log = Path(folder, "report"), Path(folder, "log")
        variables = {REPORT_VARIABLE: str(report), MARKS_VARIABLE: "1" if with_marks else ""}
        with log.open("wb") as output:
            exit_code = subprocess.call(
                Python.like_this_process().pytest(*_OPTIONS, *arguments),
                env={"PYTHONHASHSEED": "1", **os.environ, **variables},  # ids may follow a set's order
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        if not report.exists():
            raise CannotCollect(exit_code, userfiles.read(log))
        collection: Collection = pickle.loads(report.read_bytes())  # our own child's, from a private folder
    return collection


@functools.cache
def _relative(path: str | Path, root: Path) -> str:
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:  # on another drive
        return str(path)


def name_of(test_id: str) -> str:
    return test_id.partition("::")[2]


def function_of(test_id: str) -> str:
    """The id without parameters. A folder's name may have a bracket too."""
    file, separator, name = test_id.partition("::")
    return file + separator + name.partition("[")[0]
