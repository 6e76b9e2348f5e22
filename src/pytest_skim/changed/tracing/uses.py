"""The numbered uses of one process, and the functions of the project that have run in it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable
from types import CodeType
from typing import Any

from pytest_skim.changed.model import SHARED
from pytest_skim.observe.observation import Function


class Uses:
    def __init__(self) -> None:
        self.keys: list[str] = []
        self.inherits: dict[int, set[int]] = collections.defaultdict(set)
        self._numbers: dict[str, int] = {}

    def number(self, key: str) -> int:
        if key not in self._numbers:
            self._numbers[key] = self._add(key)
        return self._numbers[key]

    def shared(self, description: str, inherited: Iterable[int] = ()) -> int:
        """A new one, whatever it is called."""
        number = self._add(SHARED + description)
        self.inherits[number].update(inherited)
        return number

    def _add(self, key: str) -> int:
        self.keys.append(key)
        number = len(self.keys) - 1
        return number if self.keys[number] is key else self.keys.index(key)  # another thread came between


class Traced(Function):
    """A function of the project."""

    def __init__(self, code: CodeType, namespace: dict[str, Any], path: str, number: int) -> None:
        super().__init__(code, namespace, path, "")
        self.number = number
        self.is_called_by_pytest = False
        self.beneath = {number}  # the uses within those of its calls that were watched
        self.fills_a_cache = False  # so that its calls are watched in every test

    @functools.cached_property
    def owner(self) -> str:
        """The namespace of a method's class."""
        return f"{self.path}::{self.code.co_qualname.rpartition('.')[0]}"
