"""Submodules that code reaches through their package, and that some other import has loaded."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from pytest_skim.compat.importing import is_being_imported
from pytest_skim.observe import objects
from pytest_skim.observe.observation import Observation
from pytest_skim.records.locate import attributes


class Borrowing:
    def __init__(self) -> None:
        self._with_their_package: dict[str, bool] = {}

    def of(self, seen: Observation) -> list[str]:
        found = set[str]()
        for function in (function for function in seen.functions if function.path):
            names = function.code.co_names
            for name in names:
                value = function.namespace.get(name, sys.modules.get(name) if name in seen.imports else None)
                if objects.is_module(value):
                    found.update(self._below(attributes(value), names))
        own = tuple(f"{name}." for name in (seen.name, *seen.imports))
        return sorted(name for name in found if not any(one.startswith(f"{name}.") for one in own))

    def _below(self, package: dict[str, object], names: tuple[str, ...]) -> Iterator[str]:
        for last in package.keys() & names if "__path__" in package else ():
            name = f"{package.get('__name__')}.{last}"
            if objects.is_module(module := package[last]) and sys.modules.get(name) is module:
                if "__getattr__" not in package and not self._comes_with(package, name):
                    yield name
                yield from self._below(attributes(module), names)

    def _comes_with(self, package: dict[str, object], name: str) -> bool:
        """A module goes last in `sys.modules` as its import ends."""
        if is_being_imported(package):
            return True
        if name not in self._with_their_package:
            pair = (one for one in list(sys.modules) if one in (name, package.get("__name__")))
            self._with_their_package[name] = next(pair) == name
        return self._with_their_package[name]
