"""The names of a module or class that pytest could make something of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pytest_skim.listing.static.reading.machine import Machine
from pytest_skim.listing.static.reading.modules import Module
from pytest_skim.listing.static.reading.values import UNBOUND, Lazy, Mark, Unknown, gap_in, options_of


def visible(machine: Machine, module: Module, names: Mapping[str, Any], is_wanted: Callable[[str], bool]) -> dict[str, Any]:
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


def marks_in(value: Any) -> tuple[list[Mark], str]:
    """The marks that a `pytestmark` is sure to hold, and why it may hold others."""
    marks, doubt = [], ""
    for mark in value if type(value) is list and gap_in(value) is None else [value]:
        if isinstance(mark, Mark):
            marks.append(mark)
        else:
            doubt = f"pytestmark: {mark.why}" if isinstance(mark, Unknown) else "pytestmark is computed"
    return marks, doubt


def is_perhaps(value: Any, kind: Any) -> bool:
    return any(isinstance(option, kind) for option in options_of(value))
