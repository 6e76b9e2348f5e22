"""Watches single calls, to find out what a function uses that its later calls may only remember."""

from __future__ import annotations

import types
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from pytest_skim.changed.tracing.uses import Traced, Uses
from pytest_skim.compat.identity import address
from pytest_skim.compat.starts import Handler, Starts, inputs_of
from pytest_skim.observe.objects import ATOMS, home_of, is_class, is_module, qualified_name

_TESTS_FOR_A_SHAPE = 3  # of a cache
_MOST_TESTS, _ENOUGH_REPEATS = 8, 2  # in which to wait for the same arguments again
_MOST_CALLS, _MOST_RETURNS = 20, 1000  # of one function, in a test and in a watched call


def _lasts(value: Any) -> bool:
    """Then no other object will get its address."""
    if type(value) is types.FunctionType:
        return "<locals>" not in value.__code__.co_qualname
    return is_module(value) or (is_class(value) and "<locals>" not in qualified_name(value))


class _Watch:
    def __init__(self, function: Traced) -> None:
        self.function = function
        self.tests = self.calls = self.repeats = 0  # that were watched; the calls in this test
        self.least_tests = _TESTS_FOR_A_SHAPE if function.may_fill_a_cache else 1
        self.may_repeat = True
        self.subjects: list[Callable[[], object]] | None = None  # the objects of its first call
        self.first_uses: dict[object, set[int]] = {}  # by the arguments

    @property
    def is_done(self) -> bool:
        waits = self.may_repeat and self.tests < _MOST_TESTS and self.repeats < _ENOUGH_REPEATS
        return self.tests >= self.least_tests and not waits and not self.function.fills_a_cache

    def arguments(self, frame: FrameType) -> object:
        """Equal for calls that should do the same. None once it gets objects that come and go."""
        function, key, subjects = self.function, list[object](), []
        given = inputs_of(frame, function.code) if self.may_repeat else []
        for value in given[function.code.co_name == "__init__" :]:
            if type(kind := type(value)) is type and kind in ATOMS:
                key.append((kind, value))
            elif home_of(kind).startswith("pathlib") and not function.is_called_by_pytest:
                key.append((kind, str(value)))
            elif _lasts(value):
                key.append(address(value))
            elif not function.is_called_by_pytest:
                subjects.append(value)
        try:
            self.subjects = [*map(weakref.ref, subjects)] if self.subjects is None else self.subjects
            self.may_repeat &= [address(one()) for one in self.subjects] == [*map(address, subjects)]
        except TypeError:
            self.may_repeat = False
        return tuple(key) if self.may_repeat else None


class Calls:
    """Every function's first call is watched. If a later test's call has the same arguments and does less,
    something has kept a result, wherever that is. The function then inherits what the first call used.
    """

    def __init__(
        self, uses: Uses, starts: Starts, again: Callable[[], int], safely: Callable[[Handler], Handler]
    ) -> None:
        self._uses, self._starts, self._again, self._safely = uses, starts, again, safely
        self._watches: dict[Traced, _Watch] = {}
        self._open: dict[_Watch, tuple[int, object]] = {}  # each call's start in the log, and its arguments
        self._in_this_test: list[_Watch] = []

    def is_watching(self, function: Traced) -> bool:
        return function in self._watches

    def started(self, function: Traced, frame: FrameType) -> Any:
        """Returns None when it has seen enough of the function."""
        watch = self._watches.get(function) or self._watches.setdefault(function, _Watch(function))
        if watch in self._open or watch.calls >= (_MOST_CALLS if function.fills_a_cache else 1):
            return False
        arguments = None if watch.calls or watch.is_done else watch.arguments(frame)
        if not watch.calls and watch.is_done:
            del self._watches[function]
            return None
        self._in_this_test += [] if watch.calls else [watch]
        watch.calls += 1
        own, returns = address(frame), iter(range(_MOST_RETURNS))

        def end(frame: FrameType) -> bool:
            if address(frame) != own:
                return next(returns, None) is not None
            self._close(watch)
            if function.fills_a_cache:
                self._again()
            return False

        self._open[watch] = self._again(), arguments
        self._starts.on_end(function.code, self._safely(end))
        return False

    def _close(self, watch: _Watch, has_ended: bool = True) -> None:
        start, arguments = self._open.pop(watch, (0, None))
        function, used = watch.function, set(self._starts.log[start:])
        function.beneath |= used
        if arguments is None or not has_ended:
            return
        if arguments not in watch.first_uses:
            watch.first_uses[arguments] = used
            watch.may_repeat &= bool(watch.tests or used - {function.number})
        elif spared := watch.first_uses[arguments] - used:
            number = self._uses.shared(f"what {function.code.co_qualname} may have kept", spared)
            self._uses.inherits[function.number].add(number)
            watch.repeats = _ENOUGH_REPEATS if not arguments else watch.repeats
        else:
            watch.repeats += 1

    def end_test(self) -> None:
        for watch in list(self._open):  # its end was not seen
            self._close(watch, has_ended=False)
        for watch in self._in_this_test:
            watch.calls, watch.tests = 0, watch.tests + 1
        self._in_this_test.clear()
