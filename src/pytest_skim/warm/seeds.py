"""A random generator that was seeded by chance gets a new seed in each run. Any other keeps its state."""

from __future__ import annotations

import random
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any


class Seeds:
    def __init__(self) -> None:
        self._by_chance: weakref.WeakSet[random.Random] = weakref.WeakSet([_shared()])
        self._made_by: list[tuple[Callable[[], object], str]] = []
        self._state: tuple[Any, ...] = ()

    def note(self, frame: FrameType, module: str) -> None:
        """For a call of `seed` or of the system's `getrandbits`, as NumPy's `default_rng()` makes."""
        generator = frame.f_locals.get("self")
        if not isinstance(generator, random.Random):
            return
        if frame.f_code.co_name == "getrandbits":
            self._made_by.append((lambda: None, module))
        elif frame.f_locals.get("a") is not None:
            self._by_chance.discard(generator)
        elif not isinstance(generator, random.SystemRandom):
            self._by_chance.add(generator)
            self._made_by.append((weakref.ref(generator), module))

    def drawn_by(self) -> set[str]:
        """The modules that have taken random numbers which no new seed can replace."""
        return {module for generator, module in self._made_by if generator() is None}

    def before_fork(self) -> None:
        self._state = random.getstate()

    def renew(self) -> None:
        random.setstate(self._state)  # a fork seeds it anew, however it was seeded
        for generator in self._by_chance:
            generator.seed()
        numpy: Any = sys.modules.get("numpy.random.mtrand")
        if numpy is not None and getattr(numpy._rand._bit_generator, "_seed_seq", None) is not None:
            numpy.seed()


def _shared() -> random.Random:
    return random.seed.__self__  # type: ignore[attr-defined,no-any-return]
