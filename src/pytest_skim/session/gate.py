"""Where a run that takes only part of the suite, such as a shard, has its say on each file."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import pytest

from pytest_skim.session.files import File

if TYPE_CHECKING:
    from pytest_skim.session.skipper import Skipper


class Gate(Protocol):
    """A file that it turns away is skipped like any other, so `Review` can still bring it back."""

    wants_lasting_records: bool  # confirming facts can cost more than the imports did

    def decide(self, file: File, judge: Callable[[File], None]) -> None:
        """Set the file's verdict. `judge` sets the one that it would have without a gate."""

    def reconsider(self) -> None:
        """All conftests have loaded: overturn the verdicts that one of them rules out."""

    def after_item_hooks(self, removed_tests: bool) -> str:
        """What shows that turning files away has changed the result, if anything does."""


MAKE_GATE: pytest.StashKey[Callable[[Skipper], Gate]] = pytest.StashKey()
