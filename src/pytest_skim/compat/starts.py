"""Reports the starts of chosen functions in every thread, cheaply enough to do so for each test."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable
from types import CodeType, FrameType, FunctionType
from typing import Any

from pytest_skim.compat.bytecode import is_function
from pytest_skim.compat.identity import address
from pytest_skim.compat.tracing import SPARE_TOOLS

# Where multiprocessing hands work to another process. Not every way to start one raises an audit event.
HAND_OVERS = {
    ("multiprocessing.process", "BaseProcess.start"),
    ("multiprocessing.reduction", "ForkingPickler.dumps"),
}
_USE_OWN_VARIABLES = frozenset({"locals", "vars", "exec", "eval"})

Handler = Callable[[FrameType], bool]  # returns whether it wants to hear of the next one too


def arguments_of(frame: FrameType, code: CodeType) -> list[Any]:
    return _variables(frame, code, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def inputs_of(frame: FrameType, code: CodeType) -> list[Any]:
    """All arguments of a call that is starting, and the functions in its closure."""
    named, starred = code.co_argcount + code.co_kwonlyargcount, (code.co_flags & 0xC).bit_count()
    values = _variables(frame, code, (*code.co_varnames[: named + starred], *code.co_freevars))
    found = values[:named]
    for extra in values[named : named + starred]:
        found += [*extra, *extra.values()] if type(extra) is dict else extra if type(extra) is tuple else []
    return found + [one for one in values[named + starred :] if type(one) is FunctionType]


def _variables(frame: FrameType, code: CodeType, names: Iterable[str]) -> list[Any]:
    variables = frame.f_locals
    found = [variables.get(name) for name in names]
    is_a_copy = sys.version_info[:2] == (3, 12) and is_function(code)
    if is_a_copy and _USE_OWN_VARIABLES.isdisjoint(code.co_names):
        variables.clear()  # the frame would keep this copy, and with it a reference to each value
    return found


class Starts:
    """A function that is followed adds its number to `log`, and is then silent until `again`."""

    def __init__(self, discovered: Callable[[FrameType, CodeType], bool]) -> None:
        """`discovered` hears of the start of any code until it returns True, and may follow it."""
        self.log: list[int] = []
        self._discovered = discovered
        self._numbers: dict[int, int] = {}
        self._handlers: dict[int, Handler] = {}
        self._ends: dict[int, Handler] = {}
        self._followed: dict[int, CodeType] = {}  # so that no address is used again
        self._silent: list[CodeType] = []

    def follow(self, code: CodeType, number: int) -> None:
        self._numbers[address(code)] = number
        self.listen(code)

    def on_start(self, code: CodeType, handler: Handler | None) -> None:
        if handler is None:
            self._handlers.pop(address(code), None)
        else:
            self._handlers[address(code)] = handler
            self.listen(code)

    def on_end(self, code: CodeType, handler: Handler) -> None:
        """When it returns, yields or raises."""
        self._ends[address(code)] = handler

    def listen(self, code: CodeType) -> None:
        self._followed[address(code)] = code

    def again(self) -> None:
        while self._silent:
            self.listen(self._silent.pop())

    def has_seen_everything(self) -> bool:
        """Since the last call."""
        return True

    def close(self) -> None:
        self._followed.clear()

    def _report(self, frame: FrameType, code: CodeType) -> bool:
        key = address(code)
        goes_on = key in self._handlers and self._handlers[key](frame)
        if key in self._numbers:
            self.log.append(self._numbers[key])
        if not goes_on and (key in self._numbers or key in self._handlers):
            self._silent.append(code)
        return goes_on


def starts_for(discovered: Callable[[FrameType, CodeType], bool]) -> Starts:
    if sys.version_info >= (3, 12) and not any(map(sys.monitoring.get_tool, SPARE_TOOLS)):
        return _Monitoring(discovered)
    return _Tracing(discovered)


class _Monitoring(Starts):
    """One tool hears of all code once, and the other of the followed code in each test.

    `restart_events` would need only one, but has Python instrument pytest and all libraries anew.
    """

    def __init__(self, discovered: Callable[[FrameType, CodeType], bool]) -> None:
        super().__init__(discovered)
        api: Any = vars(sys)["monitoring"]
        self._api, self._set, self._disable = api, api.set_local_events, api.DISABLE
        self._of_all, self._tool = SPARE_TOOLS
        self._starting = api.events.PY_START | api.events.PY_RESUME
        self._ending = api.events.PY_RETURN | api.events.PY_YIELD
        api.use_tool_id(self._of_all, "skim")
        api.use_tool_id(self._tool, "skim tests")
        self._register(self._first, self._start, self._end)
        api.register_callback(self._of_all, api.events.PY_UNWIND, self._unwind)
        api.set_events(self._of_all, self._starting | api.events.PY_UNWIND)
        api.restart_events()  # the observer has used one of these tools

    def _register(self, first: object, start: object, end: object) -> None:
        api, events = self._api, self._api.events
        for starting, ending in ((events.PY_START, events.PY_RETURN), (events.PY_RESUME, events.PY_YIELD)):
            api.register_callback(self._of_all, starting, first)
            api.register_callback(self._tool, starting, start)
            api.register_callback(self._tool, ending, end)

    def _first(self, code: CodeType, offset: int) -> object:
        frame = sys._getframe(1)
        if not self._discovered(frame, code):
            return None
        if address(code) in self._followed:
            self._report(frame, code)
        return self._disable

    def _start(self, code: CodeType, offset: int) -> object:
        if (key := address(code)) in self._handlers:
            return None if self._report(sys._getframe(1), code) else self._disable
        if key in self._numbers:
            self.log.append(self._numbers[key])
            self._silent.append(code)
        return self._disable

    def _end(self, code: CodeType, offset: int, value: object) -> object:
        if (handler := self._ends.get(key := address(code))) and handler(sys._getframe(1)):
            return None
        self._ends.pop(key, None)
        return self._disable

    def _unwind(self, code: CodeType, offset: int, error: object) -> None:
        """This event is for all code or none."""
        handler = self._ends.get(address(code)) if self._ends else None
        if handler and not handler(sys._getframe(1)):
            self._ends.pop(address(code), None)

    def on_end(self, code: CodeType, handler: Handler) -> None:
        super().on_end(code, handler)
        self.listen(code)

    def listen(self, code: CodeType) -> None:
        self._followed[key := address(code)] = code
        self._set(self._tool, code, 0)
        self._set(self._tool, code, self._starting | self._ending if key in self._ends else self._starting)

    def again(self) -> None:
        silent, self._silent = self._silent, []
        set_events, tool, starting, ends = self._set, self._tool, self._starting, self._ends
        for code in silent:
            set_events(tool, code, 0)
            set_events(tool, code, starting | self._ending if ends and address(code) in ends else starting)

    def has_seen_everything(self) -> bool:
        return bool(self._api.get_tool(self._tool) and self._api.get_events(self._of_all))

    def close(self) -> None:
        if self.has_seen_everything():
            self._api.set_events(self._of_all, 0)
            for code in self._followed.values():
                self._set(self._tool, code, 0)
            self._register(None, None, None)
            self._api.register_callback(self._of_all, self._api.events.PY_UNWIND, None)
            for tool in SPARE_TOOLS:
                self._api.free_tool_id(tool)
        super().close()


class _Tracing(Starts):
    """Python 3.11 has one trace function. Where coverage or a debugger holds it, this is a profiler."""

    def __init__(self, discovered: Callable[[FrameType, CodeType], bool]) -> None:
        super().__init__(discovered)
        self._is_heard: dict[int, bool] = {}
        self._known: list[CodeType] = []
        self._is_on = True
        tracing = self._call, sys.gettrace, sys.settrace, threading.settrace
        profiling = self._profile, sys.getprofile, sys.setprofile, threading.setprofile
        way: tuple[Any, ...] = profiling if sys.gettrace() else tracing
        self._function, self._get, self._install, self._install_in_threads = way
        self._misses_threads = threading.active_count() > 1  # those that run already cannot be reached
        self.has_seen_everything()

    def _call(self, frame: FrameType, event: str, _: object) -> Any:
        is_heard = self._is_heard.get(key := address(code := frame.f_code))
        if is_heard is False or not self._is_on:
            return None
        if is_heard is None:
            if not self._discovered(frame, code):
                return None
            self._known.append(code)
        self._is_heard[key] = key in self._followed and self._report(frame, code)
        if key not in self._ends:
            return None
        frame.f_trace_lines = False
        return self._profile

    def _profile(self, frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            self._call(frame, event, None)
        elif event == "return" and self._ends:
            handler = self._ends.get(key := address(frame.f_code))
            if handler and not handler(frame):
                self._ends.pop(key, None)

    def listen(self, code: CodeType) -> None:
        self._followed[key := address(code)] = code
        if key in self._is_heard:
            self._is_heard[key] = True

    def has_seen_everything(self) -> bool:
        is_own = self._get() == self._function
        if self._get() is None:
            self._install_in_threads(self._function)
            self._install(self._function)
        return is_own and not self._misses_threads

    def close(self) -> None:
        self._is_on = False
        if self._get() == self._function:
            self._install(None)
            self._install_in_threads(None)
        super().close()
