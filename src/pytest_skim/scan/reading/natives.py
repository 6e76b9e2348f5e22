"""The real objects that evaluation may hold, and the few that it may call. None has a side effect."""

from __future__ import annotations

import ast
import builtins
import datetime
import decimal
import fractions
import itertools
import math
import operator
import re
import string
import sys
import textwrap
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pytest_skim.scan.reading.values import UNBOUND, Gap, Keywords, Symbol, Undecided, settled

MAX_ELEMENTS = 200_000
_MODULES = {
    module.__name__: module
    for module in (builtins, datetime, decimal, fractions, itertools, math, operator, re, string, textwrap)
}  # fmt: skip
_CONSTANTS = {"sys.version_info": tuple(sys.version_info), "sys.platform": sys.platform}
_IGNORING_ORDER = (len, sorted, set, frozenset, min, max, any, all, bool)
_PURE = (
    *_IGNORING_ORDER, abs, bytearray, bytes, chr, complex, dict, divmod, enumerate, filter, float, hex, int,
    list, map, object, ord, range, repr, reversed, round, slice, str, sum, tuple, zip, dict.fromkeys,
    itertools.chain, itertools.chain.from_iterable, itertools.combinations, itertools.pairwise,
    itertools.combinations_with_replacement, itertools.permutations, itertools.product, itertools.zip_longest,
    datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone,
    decimal.Decimal, fractions.Fraction, re.compile, re.escape, textwrap.dedent,
)  # fmt: skip
_DATA = (str, bytes, int, float, tuple, list, dict, set, frozenset)
_COLLECTIONS: Any = (list, tuple, set, frozenset, type({}.keys()), type({}.values()), type({}.items()))
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_, ast.BitXor: operator.xor, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.MatMult: operator.matmul, ast.USub: operator.neg, ast.UAdd: operator.pos,
    ast.Invert: operator.invert, ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt,
    ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Subscript: operator.getitem,
    ast.In: lambda one, many: one in many, ast.NotIn: lambda one, many: one not in many,
}  # fmt: skip
MUTATORS = frozenset({
    "add", "append", "clear", "difference_update", "discard", "extend", "insert", "intersection_update",
    "pop", "popitem", "remove", "reverse", "setdefault", "sort", "symmetric_difference_update", "update",
})  # fmt: skip


def builtin(name: str) -> Any:
    return UNBOUND if name.startswith("_") else getattr(builtins, name, UNBOUND)


def by_name(dotted_name: str) -> Any:
    module, _, name = dotted_name.rpartition(".")
    if module in _MODULES and not name.startswith("_"):
        value = getattr(_MODULES[module], name, UNBOUND)
        return UNBOUND if isinstance(value, types.ModuleType) else value
    return _CONSTANTS.get(dotted_name, UNBOUND)


def attribute(value: Any, name: str) -> Any:
    if name.startswith("_") and name != "__name__":
        raise Undecided(f"{name} is read at import")
    return _attempt(getattr, value, name)


def is_pure(function: Any) -> bool:
    if isinstance(function, types.MethodDescriptorType):
        return function.__objclass__ in (str, bytes)
    return any(function == pure for pure in _PURE) or type(getattr(function, "__self__", None)) in _DATA


def call(function: Any, arguments: Sequence[Any], keywords: Keywords) -> Any:
    """An iterator is read to its end, and returned as an iterator over a list."""
    owner = getattr(function, "__self__", None)
    makes_text = function in (str, repr) or isinstance(owner, str | bytes)
    makes_text |= isinstance(function, types.MethodDescriptorType)
    any_order = function in _IGNORING_ORDER or isinstance(owner, set | frozenset)
    if type(settled(owner)) is set and function.__name__ == "pop":
        raise Undecided("the order of a set is not fixed")
    if function.__name__ != "append":
        check([*arguments, *keywords.values()], as_text=makes_text, any_order=any_order and not keywords)
    result = _attempt(function, *arguments, **keywords)
    if isinstance(result, Iterator):
        return iter(_bounded(_attempt(list, itertools.islice(result, MAX_ELEMENTS + 1))))
    return _bounded(result) if isinstance(result, range) else result


def operate(kind: type, *operands: Any) -> Any:
    first, last = operands[0], settled(operands[-1])
    if kind not in (ast.In, ast.NotIn):
        settled(first)
    if kind is ast.Mod:
        check(operands, as_text=True)
    elif kind in (ast.Pow, ast.LShift) and isinstance(last, int) and isinstance(first, int):
        _bounded(range(min(abs(last) * first.bit_length(), sys.maxsize)))
    elif kind is ast.Mult:
        for sized, count in (operands, operands[::-1]):
            if hasattr(sized, "__len__") and isinstance(count, int):
                _bounded(range(min(len(sized) * count, sys.maxsize)))
    elif issubclass(kind, ast.cmpop):
        check(operands, any_order=True)
    return _attempt(_OPERATORS[kind], *operands)


def formatted(value: Any, conversion: int, specification: str) -> str:
    check([value], as_text=True)
    convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(conversion)
    return str(_attempt(lambda: format(convert(value) if convert else value, specification)))


def check(values: Sequence[Any], as_text: bool = False, any_order: bool = False) -> None:
    """Refuse what a real operation would silently get wrong, at any depth."""
    pending: list[Any] = list(values)
    for count, value in enumerate(pending):
        if count > MAX_ELEMENTS:
            raise Undecided("a value is too large")
        if isinstance(value, Symbol):
            if as_text or isinstance(value, Gap):
                value.refuse()
        elif isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, _COLLECTIONS):
            if isinstance(value, set | frozenset) and len(value) > 1 and not any_order:
                raise Undecided("the order of a set is not fixed")
            pending += value
        elif as_text and type(value) not in _DATA and " at 0x" in repr(value):
            raise Undecided("a text holds a memory address")


def _bounded(sized: Any) -> Any:
    if _attempt(len, sized) > MAX_ELEMENTS:
        raise Undecided("a value is too large")
    return sized


def _attempt(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        if function is not re.compile:
            return function(*arguments, **keywords)
        with warnings.catch_warnings(action="ignore"):
            return function(*arguments, **keywords)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        MemoryError,
        TypeError,
        ValueError,
        re.error,
    ) as error:
        raise Undecided(f"an expression cannot be evaluated ({type(error).__name__})") from None
