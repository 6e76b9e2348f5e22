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

from pytest_skim.compat.identity import address
from pytest_skim.compat.patching import replaced

_by_chance: weakref.WeakValueDictionary[int, random.Random] = weakref.WeakValueDictionary()
_NEAR = 4096  # serial numbers that start at a drawn one stay this close to it
_LARGE = 100 * _NEAR  # below this, too many other numbers would be near
_MOST_DRAWS = 8
_drawn: dict[int, str] = {}


def is_seeded_by_chance(value: object) -> bool:
    return address(value) in _by_chance


def draw_of(number: int) -> str:
    """How the number comes from one that was drawn by chance, if it may. A wrong match only looks changed."""
    for draw, source in _drawn.items() if number > _LARGE else ():
        if 0 <= number - draw < _NEAR:
            return f"{source} + {number - draw}"
    return ""


def _drawing(stock: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(stock)
    def drawn(generator: random.Random, *arguments: Any, **options: Any) -> int:
        __tracebackhide__ = True
        number = stock(generator, *arguments, **options)
        if is_seeded_by_chance(generator) and number > _LARGE and len(_drawn) < _MOST_DRAWS:
            _drawn[number] = f"drawn from {arguments} {options}"
        return number

    return drawn


def _noting(stock: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(stock)
    def noted(generator: random.Random, *arguments: Any, **options: Any) -> None:
        __tracebackhide__ = True
        if [*arguments, options.get("a", options.get("state"))][0] is not None:
            _by_chance.pop(address(generator), None)
        elif "gauss_next" not in vars(generator):  # it is being made
            _by_chance[address(generator)] = generator
        stock(generator, *arguments, **options)

    return noted


@contextlib.contextmanager
def seeding() -> Iterator[None]:
    with (
        replaced(random.Random, "seed", _noting),
        replaced(random.Random, "setstate", _noting),
        replaced(random.Random, "randrange", _drawing),
    ):
        yield
