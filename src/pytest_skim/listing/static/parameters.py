"""A test function's cases: marks and fixtures -> ids."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pytest

from pytest_skim.compat.parameters import IdRules, Rejected
from pytest_skim.listing.static.fixtures import Closure, Holder
from pytest_skim.listing.static.model import Context
from pytest_skim.scan.reading import natives
from pytest_skim.scan.reading.machine import Machine
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.values import (
    Builtin,
    Definition,
    Mark,
    Param,
    Stream,
    Symbol,
    Undecided,
    Unknown,
    elements,
    gap_in,
    options_of,
    settled,
)

REJECTED = "pytest would reject"


class Axis(NamedTuple):
    """One call of `parametrize`."""

    ids: Sequence[str | None] = ()  # empty if they are not known
    marks: Sequence[Sequence[str]] = ()
    doubt: str = ""
    has_open_marks: bool = False


class Cases(NamedTuple):
    ids: Sequence[str] = ("",)
    marks: Sequence[Sequence[str]] = ()
    doubt: str = ""
    has_open_marks: bool = False
    fixtures: Sequence[str] = ()


class Expander:
    def __init__(self, machine: Machine, context: Context) -> None:
        self._machine = machine
        self._context = context
        self._rules = IdRules(context.settings)
        self._axes: dict[tuple[str, int], tuple[Any, Axis]] = {}

    def cases(
        self, module: Module, marks: Sequence[Mark], requests: Sequence[str], holders: Sequence[Holder]
    ) -> Cases:
        try:
            given = [
                _Parametrize(*mark.arguments, **mark.keywords) for mark in marks if mark.name == "parametrize"
            ]
            used = [_text(name) for mark in marks if mark.name == "usefixtures" for name in mark.arguments]
        except (Undecided, TypeError) as error:
            why = str(error) if isinstance(error, Undecided) else f"{REJECTED} its parameters"
            return Cases(doubt=why, has_open_marks=True)
        named = [name for one in given for name in one.names]
        direct = {name for one in given for name in one.direct}
        closure = Closure(holders, [*used, *requests], direct, self._context.settings["usefixtures"])
        axes = [
            axis
            for name in closure.names
            if name not in direct
            for axis in self._of_fixture(name, closure, name in named, module)
        ]
        if len(axes) > 1 and not all(p.scope for name in closure.names for p in closure.providers(name)):
            axes.append(Axis(doubt="the scope of a fixture is computed"))
        axes += [self._axis(one.written, one.values, one.ids, module) for one in given]
        is_partly_indirect = any(0 < len(one.direct) < len(one.names) for one in given)
        if is_partly_indirect and any(name in holder.providers for name in direct for holder in holders):
            axes.append(Axis(doubt="a partly indirect parametrization overrides a fixture"))
        if len(set(named)) < len(named) or not set(named) <= set(closure.names) - {"request"}:
            axes.append(Axis(doubt=f"{REJECTED} its parameters"))
        return _product(axes)._replace(fixtures=closure.names)

    def _of_fixture(self, name: str, closure: Closure, is_given: bool, module: Module) -> list[Axis]:
        providers = closure.providers(name)
        for provider in providers:
            if provider.doubt:
                return [Axis(doubt=provider.doubt, has_open_marks=True)]
            if provider.params is not None and not is_given:
                key = (name, id(provider.params))
                if key not in self._axes or self._axes[key][0] is not provider:
                    self._axes[key] = provider, self._axis(name, provider.params, provider.ids, module)
                axis = self._axes[key][1]
                return [axis._replace(doubt=axis.doubt and f"fixture {name}: {axis.doubt}")]
        if (
            is_given
            or name in self._context.built_in_fixtures
            or (providers and name not in providers[-1].requests)
        ):
            return []
        return [Axis(doubt=f"the fixture {name} cannot be found", has_open_marks=True)]

    def _axis(self, names: Any, values: Any, ids: Any, module: Module) -> Axis:
        has_open_marks = True
        try:
            if isinstance(values, Stream) and values.home is not module:
                values.refuse()
            cases = elements(values)
            marks = [_marks_of(case) for case in cases] or [[self._mark_of_empty()]]
            has_open_marks = any(marks)
            made = self._rules.ids(names, [_real(case) for case in cases], self._real_ids(ids, module))
        except Undecided as undecided:
            return Axis(doubt=str(undecided), has_open_marks=has_open_marks)
        except Rejected as error:
            cause = error.__cause__
            why = str(cause) if isinstance(cause, Undecided) else f"{REJECTED} its parameters: {error}"
            return Axis(doubt=why, has_open_marks=has_open_marks)
        return Axis(made, marks)

    def _mark_of_empty(self) -> str:
        return "xfail" if self._context.settings.get("empty_parameter_set_mark") == "xfail" else "skip"

    def _real_ids(self, ids: Any, module: Module) -> Any:
        def name_of(value: Any) -> Any:
            return self._machine.apart(module, lambda: self._machine.call(ids, [value], {}, "ids"))

        if isinstance(ids, Definition | Builtin) or (not isinstance(ids, Symbol) and callable(ids)):
            return name_of
        return None if ids is None else elements(ids)


class _Parametrize:
    def __init__(
        self, argnames: Any, argvalues: Any, indirect: Any = False, ids: Any = None, scope: Any = None
    ) -> None:
        self.written, self.values, self.ids = argnames, argvalues, ids
        if isinstance(argnames, str):
            self.names = [name.strip() for name in argnames.split(",") if name.strip()]
        else:
            self.names = [_text(name) for name in elements(argnames)]
        if isinstance(indirect, bool):
            indirect = self.names if indirect else []
        else:
            indirect = [_text(name) for name in elements(indirect)]
        self.direct = [name for name in self.names if name not in indirect]


def _text(value: Any) -> str:
    if not isinstance(settled(value), str):
        raise TypeError
    return str(value)


def _marks_of(case: Any) -> list[str]:
    if isinstance(case, Unknown) and not all(
        o is not case and not isinstance(o, Unknown | Param) for o in options_of(case)
    ):
        case.refuse()  # it may be a `pytest.param`
    if not isinstance(case, Param):
        return []
    marks = [case.marks] if isinstance(case.marks, Mark) else elements(case.marks)
    for mark in marks:
        if not isinstance(mark, Mark):
            raise Undecided(getattr(mark, "why", f"{REJECTED} a mark"))
    return [mark.name for mark in marks]


def _real(case: Any) -> Any:
    if not isinstance(case, Param):
        # As a whole row, it would be taken for one with a single value.
        return _Row() if gap_in(case) is not None or (isinstance(case, set | frozenset) and case) else case
    try:
        return pytest.param(*case.values, id=settled(case.id))
    except TypeError:
        raise Undecided(f"{REJECTED} an id") from None


class _Row(Symbol):
    why = "the values of a case are computed"

    @property
    def __name__(self) -> str:
        raise AttributeError("__name__")


def _product(axes: Sequence[Axis]) -> Cases:
    if doubts := [axis.doubt for axis in axes if axis.doubt]:
        has_open_marks = any(axis.has_open_marks or any(axis.marks) for axis in axes)
        return Cases(doubt=doubts[0], has_open_marks=has_open_marks)
    if math.prod(len(axis.ids) for axis in axes) > natives.MAX_ELEMENTS:
        return Cases(doubt="it has too many cases to list", has_open_marks=True)
    rows = (
        [part for part in row if part is not None] for row in itertools.product(*(axis.ids for axis in axes))
    )
    ids = [f"[{'-'.join(row)}]" if row else "" for row in rows]
    if not any(any(axis.marks) for axis in axes):
        return Cases(ids)
    return Cases(ids, [[*itertools.chain(*row)] for row in itertools.product(*(axis.marks for axis in axes))])
