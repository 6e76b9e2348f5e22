"""Knows the random generators that were only ever seeded by chance.

One state of such a generator is as likely as another, so drawing from it changes nothing for later imports.
"""

from __future__ import annotations

import contextlib
import functools
import random
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from pytest_skim.compat.patching import replaced

_by_chance: weakref.WeakValueDictionary[int, random.Random] = weakref.WeakValueDictionary()


def is_seeded_by_chance(value: object) -> bool:
    return id(value) in _by_chance


def _noting(stock: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(stock)
    def noted(generator: random.Random, *arguments: Any, **options: Any) -> None:
        __tracebackhide__ = True
        if [*arguments, options.get("a", options.get("state"))][0] is not None:
            _by_chance.pop(id(generator), None)
        elif "gauss_next" not in vars(generator):  # it is being made
            _by_chance[id(generator)] = generator
        stock(generator, *arguments, **options)

    return noted


@contextlib.contextmanager
def seeding() -> Iterator[None]:
    with replaced(random.Random, "seed", _noting), replaced(random.Random, "setstate", _noting):
        yield
