"""Ways to see a call begin and end with no frame of ours on the stack, or in a traceback.

This module is loaded before pytest in the measured process, so it imports only what is built in.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from functools import partial
    from typing import Any

    End = Callable[[], object] | None
    Begin = Callable[[Any], End]  # gets the method's object, and returns what to call after the call
else:
    from _functools import partial


class _Call(partial):  # type: ignore[type-arg]
    """`partial` is written in C, and Python drops it as soon as the call returns or raises."""

    __slots__ = ("end",)
    end: Callable[[], object]

    def __del__(self) -> None:
        self.end()


def followed_by(function: Callable[..., Any], end: End) -> Callable[..., Any]:
    """For one call, and not to be kept."""
    if end is None:
        return function
    call = _Call(function)
    call.end = end
    return call


class StandIn:
    """Passes for a function. `choose(function, its object)` has returned before its choice is called."""

    __slots__ = ("__weakref__", "__wrapped__", "_choose", "_instance")

    def __init__(self, stock: Any, choose: Callable[[Any, Any], Any], instance: object = None) -> None:
        self.__wrapped__, self._choose, self._instance = stock, choose, instance

    @property
    def __call__(self) -> Any:
        return self._choose(self.__wrapped__, self._instance)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        stock = self.__wrapped__
        if not hasattr(type(stock), "__get__"):  # a built-in function never turns into a method
            return self
        return StandIn(stock.__get__(instance, owner), self._choose, instance)

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        if name == "__call__":  # a mere look is no call
            return self
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value) if name in _OWN else setattr(self.__wrapped__, name, value)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if type(other) is StandIn else other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> Any:
        is_in_place = getattr(sys.modules.get(self.__module__), self.__name__, None) is self
        return self.__name__ if is_in_place else (sys.modules["functools"].partial, (self.__wrapped__,))


_OWN = frozenset(["__wrapped__", "_choose", "_instance", "__reduce_ex__"])


class Patches:
    """Replaced attributes. After `undo`, a stand-in that someone still holds only passes calls on."""

    def __init__(self) -> None:
        self.active = True
        self._made: list[tuple[Any, str, object, object]] = []

    def replace(self, owner: object, name: str, stand_in: object) -> None:
        self._made.append((owner, name, vars(owner).get(name), stand_in))
        setattr(owner, name, stand_in)

    def around(self, owner: object, name: str, begin: Begin) -> None:
        """For a function that may run the project's code. Its arguments and result are not seen."""
        self._stand_in(owner, name, lambda stock, instance: followed_by(stock, begin(instance)))

    def before(self, owner: object, name: str, note: Callable[..., object]) -> None:
        """For one that runs none. `note` gets its arguments, but for a method's own object."""

        def call(stock: Any, /, *arguments: Any, **options: Any) -> Any:
            note(*arguments, **options)
            try:
                return stock(*arguments, **options)
            except BaseException as error:
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

        # Warnings pass over the frames of the import system when they count their `stacklevel`.
        call.__code__ = call.__code__.replace(co_filename="<frozen importlib._bootstrap>")
        self._stand_in(owner, name, lambda stock, _: partial(call, stock))

    def _stand_in(self, owner: object, name: str, choose: Callable[[Any, Any], Any]) -> None:
        if (stock := getattr(owner, name, None)) is not None:
            self.replace(owner, name, StandIn(stock, lambda *call: choose(*call) if self.active else call[0]))

    def undo(self) -> None:
        self.active = False
        for owner, name, stock, stand_in in reversed(self._made):
            if vars(owner).get(name) is not stand_in:
                continue
            if stock is None:  # it was inherited
                delattr(owner, name)
            else:
                setattr(owner, name, stock)


def in_place_of(stock: Any, function: Any) -> Any:
    """`function`, whose frames pass for those of `stock` at its last line. It can use no global name."""
    theirs, ours = stock.__code__, function.__code__
    code = ours.replace(
        co_filename=theirs.co_filename,
        co_name=theirs.co_name,
        co_qualname=theirs.co_qualname,
        co_firstlineno=max(line or 0 for _, _, line in theirs.co_lines()),
        co_linetable=b"\xe8\0" * (len(ours.co_code) // 2),  # each instruction: the same line, no columns
    )
    return type(function)(code, stock.__globals__, closure=function.__closure__)
