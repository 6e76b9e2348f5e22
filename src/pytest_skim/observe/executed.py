"""Which functions ran during collection. The bodies of the others cannot have shaped any test."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType

# Debuggers, coverage and profilers have 0 to 2, and optimizers 5.
_SPARE_TOOLS = (4, 3)


class Executed:
    def __init__(self) -> None:
        self._started: list[CodeType] = []
        self._modules: list[CodeType] = []
        self._copied: set[bytes] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if sys.version_info < (3, 12):
            yield
            return
        monitoring, note = sys.monitoring, self._started.append
        tool = next((tool for tool in _SPARE_TOOLS if monitoring.get_tool(tool) is None), None)
        if tool is None:
            yield
            return
        monitoring.use_tool_id(tool, "skim")
        monitoring.register_callback(
            tool, monitoring.events.PY_START, lambda code, _: note(code) or monitoring.DISABLE
        )
        monitoring.set_events(tool, monitoring.events.PY_START)
        try:
            yield
        finally:
            monitoring.set_events(tool, 0)
            monitoring.register_callback(tool, monitoring.events.PY_START, None)
            monitoring.free_tool_id(tool)

    def module_started(self, code: CodeType) -> None:
        if sys.version_info < (3, 12):
            self._modules.append(code)

    def code_copied(self, instructions: bytes) -> None:
        if sys.version_info < (3, 12):
            self._copied.add(instructions)

    def by_file(self) -> dict[str, list[CodeType]]:
        """A file is left out unless its module was seen to start: all of it may have run."""
        ran = self._started
        if self._modules and (has_run := _warmup_counter()):
            everything = (code for module in self._modules for code in with_nested(module))
            ran = [code for code in everything if has_run(code) or code.co_code in self._copied]
        files: dict[str, list[CodeType]] = {
            code.co_filename: [] for code in ran if code.co_name == "<module>"
        }
        for code in ran:
            if code.co_filename in files:
                files[code.co_filename].append(code)
        return files


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def _warmup_counter() -> Callable[[CodeType], bool] | None:
    """CPython 3.11 has no monitoring, and a profile hook would double the time of a collection.

    But it counts each code object's first starts, to know when to specialise it.
    """
    try:
        import ctypes
    except ImportError:
        return None
    offset = object.__basicsize__ + 4 * ctypes.sizeof(ctypes.c_void_p) + ctypes.sizeof(ctypes.c_int)

    def count(code: CodeType) -> int:
        return ctypes.c_short.from_address(id(code) + offset).value

    trial = compile("None", "<skim>", "eval")
    if sys.implementation.name != "cpython":
        return None
    untouched = count(trial)
    eval(trial)
    return (lambda code: count(code) != untouched) if count(trial) == untouched + 1 else None
