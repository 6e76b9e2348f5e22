"""Test functions that were imported without rewriting, and the swap to pytest's rewritten code."""

from __future__ import annotations

import gc
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType

from pytest_skim.compat.rewriting import Miss, set_detour
from pytest_skim.records.locate import attributes
from pytest_skim.speedups.bytecode.compiler import Compiled, Compiler, Form, load


class Deferred:
    def __init__(self, miss: Miss, compiled: Compiled, compiler: Compiler) -> None:
        self.miss, self.compiled, self.compiler = miss, compiled, compiler
        self.functions: list[FunctionType] = []
        self.counterparts: dict[object, CodeType] = {}

    def pair_with(self, rewritten: CodeType) -> None:
        """By body and not by identity, since a decorator may have made a copy under another name."""
        names = set(self.compiled.deferred)
        by_place = {(code.co_qualname, code.co_firstlineno): code for code in _nested(rewritten)}
        self.counterparts = {
            _body(code): by_place[code.co_qualname, code.co_firstlineno]
            for code in _nested(self.compiled.code)
            if code.co_name in names
        }

    def counterpart(self, plain: CodeType) -> CodeType | None:
        code = self.counterparts.get(_body(plain))
        return code and code.replace(co_name=plain.co_name, co_qualname=plain.co_qualname)


_by_path: dict[str, list[Deferred]] = {}


def _call_rewritten() -> object:
    """For a deferred function that is called before its swap, or whose code was kept from it."""
    __tracebackhide__ = True
    frame = sys._getframe(1)
    plain, given = frame.f_code, inspect.getargvalues(frame)
    given.locals["__tracebackhide__"] = True  # or the report would show the function twice
    everyone = [one for of_path in _by_path.values() for one in of_path]
    for deferred in _by_path.get(plain.co_filename, everyone):
        if not deferred.counterparts:
            encoded = deferred.compiler.compile(Form.REWRITTEN, deferred.miss.source)
            deferred.pair_with(load(encoded, deferred.miss.path).code)
        if code := deferred.counterpart(plain):
            break
    assert code is not None
    values, count = given.locals, plain.co_argcount
    cells = tuple(CellType(values[name]) for name in plain.co_freevars)
    positional = [*(values[name] for name in given.args[:count]), *values.get(given.varargs or "", ())]
    named = {name: values[name] for name in given.args[count:]} | values.get(given.keywords or "", {})
    return FunctionType(code, frame.f_globals, closure=cells)(*positional, **named)


class Deferrals:
    """A module is swapped before one of its tests runs."""

    def __init__(self, rewritten: Callable[[Miss], CodeType | None], compiler: Compiler) -> None:
        self._rewritten, self._compiler = rewritten, compiler
        self._waiting: dict[int, Deferred] = {}  # by the id of the module's namespace
        self._tests_have_begun = False
        set_detour(_call_rewritten)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, miss: Miss, compiled: Compiled) -> None:
        self._waiting[id(attributes(miss.module))] = deferred = Deferred(miss, compiled, self._compiler)
        _by_path.setdefault(miss.path, []).insert(0, deferred)

    def paths(self, modules: Iterable[object]) -> list[str]:
        """The files that swapping these modules in turn would rewrite."""
        return [one.miss.path for module in modules if (one := self._waiting.get(id(attributes(module))))]

    def swap(self, modules: Iterable[object]) -> None:
        if not self._tests_have_begun:
            self._tests_have_begun = True
            self._find_functions()
        for deferred in filter(None, (self._waiting.pop(id(attributes(one)), None) for one in modules)):
            if deferred.functions and (code := self._rewritten(deferred.miss)) is not None:
                deferred.pair_with(code)
                for function in deferred.functions:
                    function.__code__ = deferred.counterpart(function.__code__) or function.__code__
            deferred.functions = []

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


def _body(code: CodeType) -> tuple[object, ...]:
    return code.co_firstlineno, code.co_code, code.co_linetable


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
