"""Test functions that were imported with plain asserts, and the swap to pytest's rewritten code."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from pytest_skim.compat.rewriting import Miss, rewriter_globals
from pytest_skim.records.locate import attributes
from pytest_skim.speedups.bytecode.compiler import Compiled


class Deferred:
    def __init__(self, miss: Miss, compiled: Compiled) -> None:
        self.miss = miss
        self.compiled = compiled
        self.functions: list[FunctionType] = []
        self.reaches: set[Deferred] = set()


class Deferrals:
    """A module is swapped before a test that can reach it runs.

    To know which those are, each deferred module reports who takes anything from it.
    """

    def __init__(self, rewritten: Callable[[Miss], CodeType | None]) -> None:
        self._rewritten = rewritten
        self._waiting: dict[int, Deferred] = {}  # by the id of the module's namespace
        self._reached_by_all: set[Deferred] = set()
        self._tests_have_begun = False

        def get_attribute(module: ModuleType, name: str) -> Any:
            __tracebackhide__ = True
            value = ModuleType.__getattribute__(module, name)
            if name == "__dict__" or not name.startswith(("__", "pytest")):
                self._taken(module, name, sys._getframe(1))
            return value

        members = {"__getattribute__": get_attribute, "__slots__": (), "__module__": "builtins"}
        self._reporting: Any = type("module", (ModuleType,), members)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, miss: Miss, compiled: Compiled) -> None:
        self._waiting[id(attributes(miss.module))] = Deferred(miss, compiled)
        miss.module.__class__ = self._reporting

    def _taken(self, module: ModuleType, name: str, taker: FrameType) -> None:
        package = str(taker.f_globals.get("__name__")).partition(".")[0]
        is_looking = name == "__dict__" and package in sys.stdlib_module_names
        deferred = self._waiting.get(id(attributes(module)))
        if deferred is None or is_looking or package in ("_pytest", "pluggy", "pytest_skim"):
            return
        if self._tests_have_begun:
            self.swap([module])
        elif user := self._waiting.get(id(taker.f_globals)):
            user.reaches.add(deferred)
        else:
            self._reached_by_all.add(deferred)

    def paths(self, modules: Iterable[object]) -> list[str]:
        """The files that swapping these modules in turn would rewrite."""
        return [deferred.miss.path for deferred in self._reached_from(modules)]

    def swap(self, modules: Iterable[object]) -> None:
        """Swap these modules, where they are deferred, and all that they can reach."""
        if not self._tests_have_begun:
            self._tests_have_begun = True
            self._find_functions()
        for deferred in self._reached_from(modules):
            self._release(deferred)
            if deferred.functions and (code := self._rewritten(deferred.miss)) is not None:
                _swap_code(deferred, code)

    def _reached_from(self, modules: Iterable[object]) -> list[Deferred]:
        pending = [*self._reached_by_all, *(self._waiting.get(id(attributes(m))) for m in modules)][::-1]
        found: dict[Deferred, None] = {}
        while pending:
            deferred = pending.pop()
            if deferred and deferred not in found and id(attributes(deferred.miss.module)) in self._waiting:
                found[deferred] = None
                pending += deferred.reaches
        return list(found)

    def _find_functions(self) -> None:
        """One pass over all live functions: decorators hide them, and may have copied them."""
        by_path: dict[str, list[Deferred]] = {}
        for deferred in self._waiting.values():
            by_path.setdefault(deferred.miss.path, []).append(deferred)
        was_frozen = gc.get_freeze_count() > 1000  # 3.12 starts with a few hundred of its own
        if was_frozen:
            gc.unfreeze()
        functions = [candidate for candidate in gc.get_objects() if type(candidate) is FunctionType]
        if was_frozen:
            gc.freeze()
        for function in functions:
            for deferred in by_path.get(function.__code__.co_filename, ()):
                deferred.functions.append(function)

    def _release(self, deferred: Deferred) -> None:
        module = deferred.miss.module
        self._waiting.pop(id(attributes(module)), None)
        self._reached_by_all.discard(deferred)
        if type(module) is self._reporting:
            module.__class__ = ModuleType

    def close(self) -> None:
        for deferred in list(self._waiting.values()):
            self._release(deferred)


def _swap_code(deferred: Deferred, rewritten: CodeType) -> None:
    names = set(deferred.compiled.deferred)
    counterparts = {(code.co_qualname, code.co_firstlineno): code for code in _nested(rewritten)}
    # By body and not by identity, since a decorator may have made a copy under another name.
    by_body = {
        _body(code): counterparts[code.co_qualname, code.co_firstlineno]
        for code in _nested(deferred.compiled.code)
        if code.co_name in names
    }
    for function in deferred.functions:
        plain = function.__code__
        if (code := by_body.get(_body(plain))) is not None:
            if (plain.co_name, plain.co_qualname) != (code.co_name, code.co_qualname):
                code = code.replace(co_name=plain.co_name, co_qualname=plain.co_qualname)
            function.__globals__.update(rewriter_globals())  # a copy may have globals of its own
            function.__code__ = code


def _body(code: CodeType) -> tuple[object, ...]:
    return code.co_firstlineno, code.co_code, code.co_linetable


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
