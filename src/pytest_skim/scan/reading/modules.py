"""A module's namespace."""

from __future__ import annotations

import functools
import re
from typing import Any

from pytest_skim.records.locate import Location
from pytest_skim.scan.reading.source import Source
from pytest_skim.scan.reading.values import MUTABLE, Gap, Symbol, Unknown, gap_in

_TEST_CODE = re.compile(
    r"\n *+(?:(?:lazy )?(?:import|from) (?:_?pytest|unittest\b)"
    r"|(?:async )?def test|class Test|class .*TestCase\b|@[\w.]*fixture\b)"
)


class Module(Symbol):
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__  # type: ignore[assignment]

    def __init__(self, name: str, location: Location, label: str, installed: bool, source: Source) -> None:
        self.name = name
        self.location = location
        self.label = label  # its path from the rootdir
        self.installed = installed
        self.source = source
        self.package = name if location.folders else name.rpartition(".")[0]
        self.why = f"the module {name} is used as a value"
        self.names: dict[str, Any] = {}
        self.has_started = False
        self.is_collected = False
        self.skip = ""  # why importing it may skip the test file
        self.doubt = ""  # why its names may not hold what its statements show
        self.hidden = ""  # why it may have more names

    @functools.cached_property
    def supports_tests(self) -> bool:
        """Whether it is a test or a helper of tests, as opposed to code under test."""
        return self.is_collected or bool(_TEST_CODE.search("\n" + self.source.text))

    @property
    def is_eager(self) -> bool:
        """Elsewhere, a definition is evaluated only when it is used."""
        return self.is_collected or (
            not self.installed and (self.supports_tests or self.source.changes_an_import)
        )

    def as_global(self, name: str, value: Any) -> Any:
        """Functions can change globals in calls that are not followed."""
        if name in self.source.declared_global:
            return Unknown(f"a function assigns {name}")
        return self.as_shared(name, value)

    def as_shared(self, name: str, value: Any) -> Any:
        is_watched = name != "__all__" or self.supports_tests
        if type(value) in MUTABLE and is_watched and self.source.changes_in_a_function(name):
            empty(value, f"a function changes {name}")
        return value


def empty(container: Any, why: str, added: list[Any] | None = None) -> None:
    """Forget what a container holds. `added` is all that it may have gained, if that is known."""
    gap = gap_in(container)
    held = list(container) if gap is None else gap.candidates
    gap = Gap(why, None if held is None or added is None else held + added)
    container.clear()
    container.extend([gap]) if isinstance(container, list) else container.update({gap: None})
