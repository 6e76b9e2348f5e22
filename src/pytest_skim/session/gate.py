"""Where a run that takes only part of the suite, such as a shard, has its say on each file."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import pytest

from pytest_skim.observe.observation import Observation
from pytest_skim.plan.verdict import Exclusion
from pytest_skim.session.files import File

if TYPE_CHECKING:
    from pytest_skim.session.skipper import Skipper


class Gate(Protocol):
    """A file that it turns away is skipped like any other, so `Review` can still bring it back."""

    def exclusion(self, file: File) -> Exclusion | None:
        """Called for each file in its turn."""

    def reconsider(self, hooks: str) -> list[File]:
        """Called after the walk. Returns the files that it no longer turns away."""

    def guessed_effect(self, file: File) -> str:
        """For a file that it turns away, where records do not show what it would do."""

    @property
    def has_unobserved(self) -> bool:
        """Whether it has turned away such files, and they may have filled something."""

    def missed_by(self, file: File, seen: Observation) -> str:
        """What a file that was just collected has missed of those files' imports, if anything."""


MAKE_GATE: pytest.StashKey[Callable[[Skipper], Gate]] = pytest.StashKey()
