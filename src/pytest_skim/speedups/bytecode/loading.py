"""Decides in which form each module is loaded, and when deferred tests get their rewritten code."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.compat.config import has_own_test_loop
from pytest_skim.compat.rewriting import Miss
from pytest_skim.scan.helper import spare_cores
from pytest_skim.speedups.bytecode.compiler import Compiler, Form
from pytest_skim.speedups.bytecode.deferral import Deferrals
from pytest_skim.speedups.bytecode.supply import Supply
from pytest_skim.speedups.upcoming import has_cores_to_itself, likely_test_files

# Below these numbers a helper costs more than it saves.
_COMPILATIONS_BEFORE_HELPERS = 8
_IMPORTS_PER_HELPER = 30
_REWRITES_PER_HELPER = 5


class Loading:
    """Made on the first miss in `__pycache__`: a warm checkout never loads this."""

    def __init__(self, config: pytest.Config, store: Store, report: Callable[[Exception], None]) -> None:
        self._config = config
        self._report = report
        self._expects_many_imports = not store.exists
        self._has_helpers = False
        self._test_files_compiled = 0
        pass_hook = "enable_assertion_pass_hook"
        compiler = Compiler(config.getini(pass_hook), config.getini("python_functions"))
        self.supply = Supply(store, compiler)
        self._deferrals = Deferrals(self._rewritten, compiler)

    @property
    def _options(self) -> dict[str, Any]:
        return vars(self._config.known_args_namespace)

    @property
    def _runs_everything(self) -> bool:
        narrowing = ("collectonly", "keyword", "markexpr", "skim_name", "lf", "setupplan")
        return not any(map(self._options.get, narrowing))

    def ordinary_module(self, path: str, source: bytes) -> CodeType | None:
        compiled = self.supply.get(Form.PLAIN, path, source)
        if self._expects_many_imports and not self._options["skim_name"]:
            self._start_helpers(self.supply.compilations)
        return compiled and compiled.code

    def module_to_rewrite(self, miss: Miss, is_selected: bool) -> CodeType | None:
        """`is_selected`: it is known to have tests that this run asks for."""
        compiled = self.supply.ready(Form.REWRITTEN, miss.path, miss.source)
        if compiled is not None:
            miss.write_pyc(compiled.code)
            return compiled.code
        before = self.supply.compilations
        code = self._deferring(miss) if self._may_defer(miss, is_selected) else self._rewritten(miss)
        self._test_files_compiled += self.supply.compilations - before
        self._start_helpers(self._test_files_compiled)
        return code

    def _may_defer(self, miss: Miss, is_selected: bool) -> bool:
        # Under -O a plain assert vanishes.
        if sys.flags.optimize or type(miss.module) is not ModuleType:
            return False
        if os.path.basename(miss.path) == "conftest.py" or b"PYTEST_DONT_REWRITE" in miss.source:
            return False
        if self._options.get("collectonly") or not has_cores_to_itself(self._config):
            return True
        return self._has_helpers if self._runs_everything else not is_selected

    def _deferring(self, miss: Miss) -> CodeType | None:
        compiled = self.supply.get(Form.DEFERRING, miss.path, miss.source)
        if compiled is None:
            return None
        if compiled.deferred:
            self._deferrals.add(miss, compiled)
        return compiled.code

    def _rewritten(self, miss: Miss) -> CodeType | None:
        compiled = self.supply.get(Form.REWRITTEN, miss.path, miss.source)
        if compiled is not None:
            miss.write_pyc(compiled.code)
        return compiled and compiled.code

    def _start_helpers(self, compilations: int) -> None:
        if self._has_helpers or compilations != _COMPILATIONS_BEFORE_HELPERS:
            return
        if spare_cores() and has_cores_to_itself(self._config) and self._options["assertmode"] == "rewrite":
            form = Form.REWRITTEN if self._runs_everything or sys.flags.optimize else Form.DEFERRING
            self.supply.work_ahead(form, list(likely_test_files(self._config)), _IMPORTS_PER_HELPER)
            self._has_helpers = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        with self._contained():
            self._prepare_for(
                session.items if self._deferrals and not session.config.option.collectonly else []
            )
        return (yield)

    def _prepare_for(self, items: Sequence[pytest.Item]) -> None:
        modules = list({id(module): module for item in items for module in _modules_of(item)}.values())
        if has_cores_to_itself(self._config):
            self.supply.work_ahead(Form.REWRITTEN, self._deferrals.paths(modules)[1:], _REWRITES_PER_HELPER)
        if items and has_own_test_loop(self._config):  # it may call no hook of ours
            self._deferrals.swap(modules)

    # Outside other wrappers, so that the time counts against no test's timeout.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self._deferrals:
            with self._contained():
                self._deferrals.swap(_modules_of(item))
        return (yield)

    @contextlib.contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report(error)

    def close(self) -> None:
        self.supply.close()


def _modules_of(item: pytest.Item) -> Iterator[object]:
    """Where the item's own code may be defined."""
    if (file := item.getparent(pytest.Module)) is not None:
        yield file.obj
    if isinstance(item, pytest.Function):
        for part in (item.obj, *getattr(item.cls, "__mro__", ())):
            yield sys.modules.get(str(getattr(part, "__module__", "")))
