"""Takes an edit to bodies that never ran into the paused process."""

from __future__ import annotations

import gc
import linecache
import sys
import types
import warnings
from collections.abc import Container, Mapping
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType

from pytest_skim.compat.bytecode import is_function, with_nested
from pytest_skim.compat.identity import address
from pytest_skim.compat.rewriting import rewritten_by
from pytest_skim.records.locate import attributes
from pytest_skim.records.outline import compare, counterparts

# No new code can be given to these.
_CODE_OF = {
    address(types.GeneratorType): "gi_code",
    address(types.CoroutineType): "cr_code",
    address(types.AsyncGeneratorType): "ag_code",
    address(types.FrameType): "f_code",
}


class Swaps:
    def __init__(
        self, modules: Mapping[str, list[CodeType]], ran: Mapping[str, set[str]], own: Container[str]
    ) -> None:
        """`own` has the project's files."""
        self.code = {path: codes[0] for path, codes in modules.items() if len(codes) == 1 and path in own}
        self.swapped: set[str] = set()
        self._ran = ran
        self._namespaces = {one.get("__file__"): one for one in map(attributes, list(sys.modules.values()))}
        self._functions: dict[str, list[FunctionType]] = {path: [] for path in self.code}
        for one in gc.get_objects():  # decorators hide them
            if type(one) is FunctionType and (path := one.__code__.co_filename) in self._functions:
                self._functions[path].append(one)
            elif address(type(one)) in _CODE_OF:  # a generator that has not begun, or a kept traceback
                self.code.pop(getattr(one, _CODE_OF[address(type(one))]).co_filename, None)

    def swap(self, path: str) -> str:
        """Returns why it cannot be done."""
        old, new = self.code.get(path), path in self.code and self._compiled(path)
        if not old or not new:
            return "changed"
        changed, lines = compare(old, new)
        if ran := [name for name in changed if name in self._ran.get(path, ())]:
            is_a_function = any(
                code.co_qualname == ran[-1] and is_function(code) for code in with_nested(old)
            )
            return f"changed in {ran[-1]}, which ran" if is_a_function else "changed outside its functions"
        pairs = {address(one): other for one, other in counterparts(old, new)}
        functions = self._functions[path]
        # A decorator has made a copy of the code, or a class has the number of its first line.
        has_copies = any(address(function.__code__) not in pairs for function in functions)
        classes = (code for code in with_nested(old) if "__firstlineno__" in code.co_names)
        moved = {
            code.co_qualname: lines[key] for code in classes if (key := str(code.co_firstlineno)) in lines
        }
        if (has_copies and lines) or not self._renumber(path, moved):
            return "has moved its lines"
        for function in functions:
            function.__code__ = pairs.get(address(function.__code__), function.__code__)
        self.code[path] = new
        self.swapped.add(path)
        linecache.cache.pop(path, None)
        return ""

    def _renumber(self, path: str, classes: dict[str, int]) -> bool:
        for name, line in classes.items():
            owner: object = None
            for part in name.split(".") if "<locals>" not in name else ():
                owner = (vars(owner) if owner else self._namespaces[path]).get(part)
                if not isinstance(owner, type):
                    return False
            if isinstance(owner, type):
                type.__setattr__(owner, "__firstlineno__", line)
            elif name in self._ran.get(path, ()):
                return False
        return True

    def _compiled(self, path: str) -> CodeType | None:
        """As an import would now give it. An error or a warning is for a cold run to report."""
        loader = self._namespaces.get(path, {}).get("__loader__")
        try:
            with warnings.catch_warnings(action="error"):
                if type(loader) is SourceFileLoader:
                    return loader.get_code(loader.name)
                return rewritten_by(loader, path)
        except Exception:
            return None
