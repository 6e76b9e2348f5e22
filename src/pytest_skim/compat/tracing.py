"""Reports the first start of each function, and chosen instructions of it, on every supported Python."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FrameType
from typing import Any, Protocol

from pytest_skim.compat.identity import address

# Debuggers, coverage and profilers have 0 to 2, and optimizers 5.
SPARE_TOOLS = (4, 3)
_UNTRACED = ("_pytest.", "pluggy.", "pytest_skim.", "importlib._bootstrap", "_frozen_importlib")
_NOTHING = contextlib.nullcontext()
RESULT = -2  # among offsets, asks for what the function first returns


class Listener(Protocol):
    def started(self, frame: FrameType, code: CodeType) -> Collection[int]:
        """Returns the offsets of the instructions that it wants to hear of."""

    def reached(self, frame: FrameType, code: CodeType, offset: int) -> bool:
        """The instruction is about to run. Returns whether it wants to hear of it again."""

    def gave(self, code: CodeType, result: object) -> None:
        """The function is about to return."""

    def returned(self, frame: FrameType, code: CodeType) -> None:
        """Called in place of `reached`, where instructions cannot be traced."""


class Tracer:
    """This one sees nothing. It serves where other tools hold every place."""

    sees_everything = False  # since the last restart

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._is_on = False

    def restart(self) -> None:
        """Report every function anew."""
        self._is_on = True

    def pause(self) -> None:
        self._is_on = False

    def close(self) -> None:
        self.pause()

    def resting(self) -> contextlib.AbstractContextManager[None]:
        """Around work that need not be traced. It may be traced all the same."""
        return _NOTHING


def tracer_for(listener: Listener) -> Tracer:
    if sys.version_info >= (3, 12):
        tool = next((tool for tool in SPARE_TOOLS if sys.monitoring.get_tool(tool) is None), None)
        if tool is not None:
            return _Monitoring(listener, tool)
    if sys.gettrace() is None or sys.getprofile() is None:
        return _Tracing(listener)
    return Tracer(listener)


@contextlib.contextmanager
def function_starts(report: Callable[[FrameType, CodeType], bool]) -> Iterator[None]:
    """Beside a `Tracer`, and in any code. `report` returns whether it wants to hear of the function again."""
    if sys.version_info >= (3, 12):
        api, tool = sys.monitoring, SPARE_TOOLS[-1]
        api.use_tool_id(tool, "skim warm")
        api.register_callback(
            tool, api.events.PY_START, lambda code, _: report(sys._getframe(1), code) or api.DISABLE
        )
        api.set_events(tool, api.events.PY_START)
        yield
        api.set_events(tool, 0)
        api.register_callback(tool, api.events.PY_START, None)
        api.free_tool_id(tool)
        return
    known: dict[int, CodeType] = {}

    def profile(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and address(code := frame.f_code) not in known and not report(frame, code):
            known[address(code)] = code

    threading.setprofile(profile)
    sys.setprofile(profile)
    yield
    if sys.getprofile() is not profile:
        raise RuntimeError("another profiler has taken over")
    sys.setprofile(None)
    threading.setprofile(None)


class _Monitoring(Tracer):
    sees_everything = True

    def __init__(self, listener: Listener, tool: int) -> None:
        super().__init__(listener)
        self._api: Any = vars(sys)["monitoring"]
        self._tool = tool
        self._disable = self._api.DISABLE
        self._instrumented: dict[int, tuple[CodeType, Collection[int]]] = {}
        self._api.use_tool_id(tool, "skim")
        self._api.register_callback(tool, self._api.events.PY_START, self._start)
        self._api.register_callback(tool, self._api.events.INSTRUCTION, self._instruction)
        self._api.register_callback(tool, self._api.events.PY_RETURN, self._return)
        self._api.set_events(tool, self._api.events.PY_START)

    def _start(self, code: CodeType, offset: int) -> object:
        if self._is_on:
            frame = sys._getframe(1)
            is_traced = not str(frame.f_globals.get("__name__")).startswith(_UNTRACED)
            if is_traced and (offsets := self._listener.started(frame, code)):
                self._instrumented[address(code)] = code, offsets
                events, results = self._api.events, RESULT in offsets
                wanted = events.PY_RETURN * results | events.INSTRUCTION * (len(offsets) > results)
                self._api.set_local_events(self._tool, code, wanted)
        return self._disable

    def _return(self, code: CodeType, offset: int, result: object) -> object:
        if self._is_on:
            self._listener.gave(code, result)
        return self._disable

    def _instruction(self, code: CodeType, offset: int) -> object:
        if self._is_on and offset in self._instrumented[address(code)][1]:
            return None if self._listener.reached(sys._getframe(1), code, offset) else self._disable
        return self._disable

    def restart(self) -> None:
        self._is_on = True
        self._api.restart_events()

    def close(self) -> None:
        self.pause()
        self._api.set_events(self._tool, 0)
        for code, _ in self._instrumented.values():
            self._api.set_local_events(self._tool, code, 0)
        self._instrumented.clear()
        for event in (self._api.events.PY_START, self._api.events.INSTRUCTION, self._api.events.PY_RETURN):
            self._api.register_callback(self._tool, event, None)
        self._api.free_tool_id(self._tool)


class _Tracing(Tracer):
    """Python 3.11 has one trace function. Where coverage or a debugger holds it, this is a profiler."""

    def __init__(self, listener: Listener) -> None:
        super().__init__(listener)
        self.sees_everything = True
        self._offsets: dict[int, set[int]] = {}
        self._is_untraced: dict[object, bool] = {}
        self._installed: Any = None

    def restart(self) -> None:
        self._offsets.clear()
        self.sees_everything = True
        self._install()

    def _install(self) -> None:
        self.pause()
        if sys.gettrace() is None:
            self._installed = sys.gettrace, sys.settrace, threading.gettrace(), threading.settrace, self._call
        elif sys.getprofile() is None:
            other = threading.getprofile()
            self._installed = sys.getprofile, sys.setprofile, other, threading.setprofile, self._profile
        else:
            self.sees_everything = False
            return
        _, install, _, install_in_threads, function = self._installed
        self._is_on = True
        install_in_threads(function)
        install(function)

    def pause(self) -> None:
        if self._is_on:
            current, install, earlier, install_in_threads, function = self._installed
            if current() == function:
                install(None)
            else:
                self.sees_everything = False
            self._is_on = False
            install_in_threads(earlier)

    @contextlib.contextmanager
    def resting(self) -> Iterator[None]:
        was_on = self._is_on
        self.pause()
        try:
            yield
        finally:
            if was_on:
                self._install()

    def _wanted(self, frame: FrameType) -> set[int] | None:
        name = frame.f_globals.get("__name__")
        if (is_untraced := self._is_untraced.get(name)) is None:
            is_untraced = self._is_untraced[name] = str(name).startswith(_UNTRACED)
        if is_untraced or not self._is_on:
            return None
        code = frame.f_code
        if (offsets := self._offsets.get(key := address(code))) is None:
            offsets = self._offsets[key] = set(self._listener.started(frame, code))
        return offsets

    def _call(self, frame: FrameType, event: str, _: object) -> Any:
        if not self._is_on:  # in a thread that has outlived the collection
            sys.settrace(None)
        if not (offsets := self._wanted(frame)):
            return None
        code, reached = frame.f_code, self._listener.reached

        def step(frame: FrameType, event: str, result: object) -> None:
            if event == "return":
                self._give(code, offsets, result)
            is_wanted = event == "opcode" and frame.f_lasti in offsets and self._is_on
            if is_wanted and not reached(frame, code, frame.f_lasti):
                offsets.discard(frame.f_lasti)

        frame.f_trace_lines, frame.f_trace_opcodes = False, len(offsets) > (RESULT in offsets)
        return step

    def _give(self, code: CodeType, offsets: set[int], result: object) -> None:
        if RESULT in offsets and self._is_on:
            offsets.discard(RESULT)
            self._listener.gave(code, result)

    def _profile(self, frame: FrameType, event: str, result: object) -> None:
        if not self._is_on:
            sys.setprofile(None)
        elif event == "call":
            self._wanted(frame)
        elif event == "return" and (offsets := self._wanted(frame)):
            self._give(frame.f_code, offsets, result)
            self._listener.returned(frame, frame.f_code)
