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
    "skim_shard": "--skim-shard",
    "skim_changed": "--skim-changed",
    "lf": "--last-failed",
    "stepwise": "--stepwise",
    **RUN_NOTHING,
}
DESTS = {option: dest for dest, option in _OPTIONS.items()}


class Origin(enum.StrEnum):
    VARIABLE = "PYTEST_ADDOPTS"
    ADDOPTS = "addopts"
    COMMAND = "the command line"
    PLUGIN = "a conftest or plugin"


class Narrowing(NamedTuple):
    option: str
    value: str
    origin: str

    def __str__(self) -> str:
        """This goes into logs and stored files, so a value that may come from a variable stays out."""
        is_quoted = self.value and self.origin in (Origin.ADDOPTS, Origin.COMMAND)
        value = f" {shlex.quote(self.value)}" if is_quoted else ""
        return f"{self.option}{value} {'on' if self.origin == Origin.COMMAND else 'in'} {self.origin}"


def options_by_origin(config: pytest.Config) -> dict[Origin, dict[str, Any]]:
    from pytest_skim.compat.outcomes import options_in

    return {
        Origin.VARIABLE: options_in(config, shlex.split(os.environ.get(Origin.VARIABLE, ""))),
        Origin.ADDOPTS: options_in(config, config.getini("addopts")),
        Origin.COMMAND: options_in(config, list(map(str, config.invocation_params.args))),
    }


def narrowings(config: pytest.Config) -> list[Narrowing]:
    given = options_by_origin(config)
    found = []
    for dest, option in _OPTIONS.items():
        for value in _values(vars(config.option), dest):
            origin = next((name for name in given if value in _values(given[name], dest)), Origin.PLUGIN)
            found.append(Narrowing(option, "" if value is True else str(value), origin))
    return found


def _values(options: dict[str, Any], dest: str) -> list[Any]:
    value = options.get(dest)
    return value if isinstance(value, list) else [value] if value else []
