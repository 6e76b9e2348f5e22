"""Follows the project's functions through the tests of one process. The place to start reading."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from pytest_skim.changed.model import NAMED, RAN, UNTRACED
from pytest_skim.changed.tracing.calls import Calls
from pytest_skim.changed.tracing.keepers import Keepers, is_of_the_runner
from pytest_skim.changed.tracing.reads import Reads
from pytest_skim.changed.tracing.state import State
from pytest_skim.changed.tracing.uses import Traced, Uses
from pytest_skim.compat import bytecode
from pytest_skim.compat.identity import address
from pytest_skim.compat.starts import HAND_OVERS, Handler, arguments_of, starts_for
from pytest_skim.observe.objects import Namespaces
from pytest_skim.records import inputs
from pytest_skim.records.inputs import Inputs


class Tracer:
    """`log` has the uses of the present test in order, each once since `again`. So a stretch of it that
    begins with `again` is all that a fixture or a call has used.
    """

    def __init__(self, names: Namespaces, values: Inputs) -> None:
        self.uses = Uses()
        self.test = ""  # the name of the test's own function, which no other test calls
        self._failure = self.uses.number(
            UNTRACED + "comes near the recursion limit, or replaces what skim uses"
        )
        self.functions: dict[int, Traced] = {}
        self._names = names
        self._handlers: dict[int, list[Handler]] = {}
        self._noted: set[int] = set()
        self._stack = contextlib.ExitStack()
        self._is_on = False
        self.reads = Reads(values, self._read, self._safely)
        self.state = State(names, self.uses, self._fills_a_cache)
        self.keepers = Keepers(self.uses, self.note, self._on_start)

    def start(self) -> None:
        self._starts = starts_for(self._safely(self._discovered))
        self.log = self._starts.log
        self._calls = Calls(self.uses, self._starts, self.again, self._safely)
        self._stack.callback(self._starts.close)
        self.reads.start(self._stack, {"exec": self._safely(self._executed)})
        self._is_on = True

    def stop(self) -> None:
        self._is_on = False
        self._stack.close()

    def _safely(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        failure = self._failure

        def handle(*arguments: object) -> object:
            try:
                return self._is_on and handler(*arguments)
            except Exception:  # it would surface in the project's own call
                self.log.append(failure)
            return False

        return handle

    def again(self) -> int:
        """Returns where the new stretch begins."""
        self._starts.again()
        self._noted.clear()
        return len(self.log)

    def note(self, number: int) -> None:
        if number not in self._noted:
            self._noted.add(number)
            self.log.append(number)

    def end_test(self) -> set[int]:
        """Its uses. What runs between two tests counts for the later one."""
        log = self.log
        self._calls.end_test()
        used = set(log)
        log.clear()
        if not self._starts.has_seen_everything():
            used.add(self.uses.number(UNTRACED + "runs where another tool has the place of skim's tracer"))
        self.keepers.end_test()
        self.state.end_test(used)
        self.again()
        return used

    def _discovered(self, frame: FrameType, code: CodeType) -> bool:
        file, namespace = code.co_filename, frame.f_globals
        if address(code) in self.functions or is_of_the_runner(namespace):
            return True
        path = "" if self.reads.is_temporary(file) else self._names.of_file(file)
        home = str(namespace.get("__name__"))
        if path.endswith(".py"):
            self._add_function(frame, code, path)
        elif path:  # as a compiled template
            self._starts.follow(code, self.uses.number(inputs.FILE + path))
        elif (home, code.co_qualname) in HAND_OVERS:
            self._starts.follow(code, self.uses.number(UNTRACED + "starts or uses another process"))
        if not file.startswith("<"):
            self.keepers.add(code, home)
            looks_up = "__import__" in code.co_names or {"sys", "modules"} <= {*code.co_names}
            if looks_up and code.co_argcount and home.partition(".")[0] not in sys.stdlib_module_names:
                self._on_start(code, functools.partial(self._module_by_name, code))
        return True

    def _add_function(self, frame: FrameType, code: CodeType, path: str) -> None:
        number = self.uses.number(f"{RAN}{path}::{code.co_qualname}")
        function = self.functions[address(code)] = Traced(code, frame.f_globals, path, number)
        self._starts.follow(code, number)
        caller = frame.f_back
        function.is_called_by_pytest = caller is not None and is_of_the_runner(caller.f_globals)
        self.state.add(function)
        if code.co_name != self.test:
            self._on_start(code, functools.partial(self._calls.started, function))
            self.keepers.note(caller, function)

    def _on_start(self, code: CodeType, handler: Handler) -> None:
        """Handlers get each start until they have all had enough for this test. None takes one off."""
        handlers = self._handlers.setdefault(address(code), [])
        handlers.append(handler)

        def handle(frame: FrameType) -> bool:
            answers = [one(frame) for one in handlers]
            if None in answers:
                handlers[:] = [one for one, a in zip(handlers, answers, strict=False) if a is not None]
                if not handlers:
                    self._starts.on_start(code, None)
            return any(answers)

        self._starts.on_start(code, self._safely(handle))

    def _fills_a_cache(self, function: Traced) -> None:
        was_known, function.fills_a_cache = function.fills_a_cache, True
        if self._is_on and not was_known and not self._calls.is_watching(function):
            self._on_start(function.code, functools.partial(self._calls.started, function))

    def _read(self, frame: FrameType, key: str, may_be_kept: bool) -> None:
        self.note(number := self.uses.number(key))
        if may_be_kept:
            self.keepers.note(frame, number)

    def _module_by_name(self, code: CodeType, frame: FrameType) -> bool:
        """It may take a module from `sys.modules`, which no hook reports."""
        for name in arguments_of(frame, code):
            if type(name) is str and self._names.of_module(sys.modules.get(name)):
                self.reads.asked_for(frame, name)
        return True

    def _executed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        """Code without a file: a doctest, an annotation, or what the project generates."""
        code = arguments[0]
        if type(code) is not CodeType or not code.co_filename.startswith("<"):
            return
        makers, (_, *inner) = list(self._makers(frame)), bytecode.with_nested(code)
        # A library may evaluate an annotation. The functions that it generates get their values from it.
        nested = [code, *inner] if makers or not inner or frame.f_globals.get("__name__") == "doctest" else []
        for name in {name for one in nested for name in one.co_names}:
            self.reads.add(frame, NAMED + name)
        for one in inner if makers else ():
            self._starts.follow(one, self.state.made_by(makers))

    def _makers(self, frame: FrameType | None) -> Iterable[Traced]:
        home = frame and frame.f_globals
        while frame and frame.f_globals is home and (function := self.functions.get(address(frame.f_code))):
            if not function.is_called_by_pytest:
                yield function
            frame = frame.f_back
