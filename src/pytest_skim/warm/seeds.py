"""A random generator that was seeded by chance gets a new seed in each run. Any other keeps its state."""

from __future__ import annotations

import random
import sys
import weakref
from types import FrameType
from typing import Any


class Seeds:
    def __init__(self) -> None:
        self._by_chance: weakref.WeakSet[random.Random] = weakref.WeakSet([_shared()])
        self._made_by: list[tuple[weakref.ref[random.Random], str]] = []
        self._state: tuple[Any, ...] = ()

    def note(self, frame: FrameType, importer: FrameType) -> bool:
        """For a call of `seed` or of the system's `getrandbits`. Returns whether it cannot be renewed."""
        generator, module = frame.f_locals.get("self"), str(importer.f_globals.get("__name__"))
        if not isinstance(generator, random.Random):
            return False
        if frame.f_code.co_name == "getrandbits":  # as for NumPy's `default_rng()`
            return "-packages" not in importer.f_code.co_filename and module != "__main__"
        if frame.f_locals.get("a") is not None:
            self._by_chance.discard(generator)
        elif not isinstance(generator, random.SystemRandom):
            self._by_chance.add(generator)
            self._made_by.append((weakref.ref(generator), module))
        return False

    def drawn_by(self) -> set[str]:
        """The modules that made a generator just to take numbers from it as they loaded."""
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
