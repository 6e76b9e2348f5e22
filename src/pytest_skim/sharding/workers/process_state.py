"""The working folder and the environment of a late import, whatever tests have made of them since."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping

from pytest_skim.sharding.gate import ImportState


class ProcessState:
    """What an import changes holds for later imports, and for tests unless one has set it otherwise."""

    def __init__(self) -> None:
        self._folder = ""
        self._variables: dict[str, str | None] = {}

    @contextlib.contextmanager
    def of(self, state: ImportState) -> Iterator[None]:
        folder, variables = _working_folder(), dict(os.environ)
        os.chdir(self._folder or state.folder)
        _set_environment({**state.environment, **self._variables})
        first_folder, first = _working_folder(), dict(os.environ)
        try:
            yield
        finally:
            last = dict(os.environ)
            changes = {name: last.get(name) for name in {*first, *last} if first.get(name) != last.get(name)}
            self._variables.update(changes)
            kept = {name: value for name, value in changes.items() if variables.get(name) == first.get(name)}
            _set_environment({**variables, **kept})
            if _working_folder() != first_folder:
                self._folder = _working_folder()
            if folder and folder != first_folder:
                os.chdir(folder)


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # a test has deleted it
        return ""


def _set_environment(variables: Mapping[str, str | None]) -> None:
    for name in {*os.environ, *variables}:
        if (value := variables.get(name)) is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value
