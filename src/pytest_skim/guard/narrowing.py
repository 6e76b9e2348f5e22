"""The options that make a run smaller than the suite, and where each was given."""

from __future__ import annotations

import enum
import os
import shlex
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # the audit reads narrowings in a process that needs no pytest
    import pytest

PATH = "the path"
# Options by their `dest`.
RUN_NOTHING = {"collectonly": "--collect-only", "setuponly": "--setup-only", "setupplan": "--setup-plan"}
_OPTIONS = {
    "file_or_dir": PATH,
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "skim_name": "--skim-name",
    "lf": "--last-failed",
    "stepwise": "--stepwise",
    **RUN_NOTHING,
}


class Origin(enum.StrEnum):
    VARIABLE = "PYTEST_ADDOPTS"
    ADDOPTS = "addopts"
    COMMAND = "the command line"


class Narrowing(NamedTuple):
    option: str
    value: str
    origin: str

    def __str__(self) -> str:
        """This goes into logs and stored files, so a variable's value stays out."""
        value = f" {shlex.quote(self.value)}" if self.value and self.origin != Origin.VARIABLE else ""
        return f"{self.option}{value} {'on' if self.origin == Origin.COMMAND else 'in'} {self.origin}"


def added_options(config: pytest.Config) -> dict[Origin, dict[str, Any]]:
    """The options that pytest adds to the command line. The first origin overrides the second."""
    from pytest_skim.compat.outcomes import options_in

    return {
        Origin.VARIABLE: options_in(config, shlex.split(os.environ.get(Origin.VARIABLE, ""))),
        Origin.ADDOPTS: options_in(config, config.getini("addopts")),
    }


def narrowings(config: pytest.Config) -> list[Narrowing]:
    added = added_options(config)
    found = []
    for dest, option in _OPTIONS.items():
        for value in _values(vars(config.option), dest):
            origin = next((name for name in added if value in _values(added[name], dest)), Origin.COMMAND)
            found.append(Narrowing(option, "" if value is True else str(value), origin))
    return found


def _values(options: dict[str, Any], dest: str) -> list[Any]:
    value = options.get(dest)
    return value if isinstance(value, list) else [value] if value else []
