"""What a project says about its changed files: `skim_changed_ignore` and `skim_changed_map`."""

from __future__ import annotations

import pytest

from pytest_skim.session.settings import Globs, setting
from pytest_skim.userfiles import Problem, words


class Rules:
    """Names start at the rootdir."""

    def __init__(self, config: pytest.Config) -> None:
        self.is_ignored = Globs.from_setting(config, "skim_changed_ignore").match
        self._map = [_parse(line) for line in setting(config, "skim_changed_map")]

    def targets(self, name: str) -> list[str] | None:
        """The globs of the files that count as changed with this one. None if no line is about it."""
        lines = [targets for sources, targets in self._map if sources.match(name)]
        return [glob for targets in lines for glob in targets] if lines else None


def _parse(line: str) -> tuple[Globs, list[str]]:
    sources, arrow, targets = line.partition("->")
    try:
        if arrow and sources.strip():
            return Globs(words(sources)), words(targets)
    except ValueError:
        pass
    raise Problem(f"skim_changed_map: write each line as GLOB -> GLOB..., not {line!r}")
