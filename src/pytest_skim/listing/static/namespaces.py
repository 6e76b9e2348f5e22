"""The names of a module or class that pytest could make something of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_skim.scan.reading.machine import Machine
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.values import UNBOUND, Either, Lazy, Mark, gap_in

_BEARING_ON_IDS = ("parametrize", "usefixtures", "anyio")


def visible(
    machine: Machine, module: Module, names: Mapping[str, Any], is_wanted: Callable[[str], bool]
) -> dict[str, Any]:
    """Their values, less the unwanted ones that lead to code under test, which is slow to evaluate."""

    def value_of(name: str, value: Any) -> Any:
        if name.startswith("pytest") or is_wanted(name):
            return machine.force(value)
        value = machine.force(value, imports_only=True)
        return UNBOUND if isinstance(value, Lazy) and not value.may_serve_tests else machine.force(value)

    found = {}
    for name, value in list(names.items()):
        if isinstance(value, Lazy):
            value = machine.apart(module, lambda: value_of(name, value))  # noqa: B023
        if value is not UNBOUND:
            found[name] = value
    return found


class Marks(NamedTuple):
    sure: Sequence[Mark] = ()  # the closest first
    possible: Sequence[str] = ()
    doubt: str = ""  # why there may be any others, or ones that bear on ids

    def then(self, outer: Marks) -> Marks:
        return Marks([*self.sure, *outer.sure], [*self.possible, *outer.possible], self.doubt or outer.doubt)


def marks_in(names: Mapping[str, Any]) -> Marks:
    value, marks = names.get("pytestmark", []), Marks()
    for mark in value if type(value) is list and gap_in(value) is None else [value]:
        possible = _possible(mark)
        if isinstance(mark, Mark):
            marks = marks.then(Marks([mark]))
        elif all(isinstance(one, Mark) and one.name not in _BEARING_ON_IDS for one in possible):
            marks = marks.then(Marks(possible=[one.name for one in possible]))
        else:
            marks = marks._replace(
                doubt=f"its marks are not known: {getattr(mark, 'why', 'they are computed')}"
            )
    return marks


def _possible(value: Any) -> list[Any]:
    if (gap := gap_in(value)) is not None:
        parts: Sequence[Any] | None = gap.candidates
    else:
        parts = value if type(value) is list else value.options if isinstance(value, Either) else None
    return (
        [value]
        if parts is None
        else [one for part in parts if part is not UNBOUND for one in _possible(part)]
    )
