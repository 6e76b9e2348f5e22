"""Where a run that takes only part of the suite, such as a shard, has its say on each file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

import pytest

from pytest_skim.plan.verdict import Exclusion, Reason
from pytest_skim.session.files import File

if TYPE_CHECKING:
    from pytest_skim.session.skipper import Skipper


class Gate(Protocol):
    """A file that it turns away is skipped like any other, so `Review` can still bring it back."""

    @property
    def queues(self) -> bool:
        """Whether a worker imports the files later, each when its turn comes."""

    def exclusion(self, file: File) -> Exclusion | None:
        """Called for each file in its turn."""

    def guessed_effect(self, file: File) -> str:
        """For a file that it turns away, and that has no record."""

    def objections(self) -> Mapping[Reason, str]:
        """Why the hooks registered so far need the files that it would turn away."""

    def after_item_hooks(self, removed_tests: bool) -> str:
        """What shows that turning files away has changed the result, if anything does."""


MAKE_GATE: pytest.StashKey[Callable[[Skipper], Gate]] = pytest.StashKey()
