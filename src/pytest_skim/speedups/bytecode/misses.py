"""Listens for modules that `__pycache__` lacks, from the first conftest to the end of collection."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.compat.rewriting import Miss, before_rewriting
from pytest_skim.speedups.bytecode.modules import before_compiling

if TYPE_CHECKING:
    from pytest_skim.speedups.bytecode.loading import Loading


class Misses:
    def __init__(self, config: pytest.Config, store: Store, report: Callable[[Exception], None]) -> None:
        self.is_selected: Callable[[str], bool] = lambda path: False
        self._config = config
        self._store = store
        self._report = report
        self._loading: Loading | None = None
        self._thread = threading.current_thread()
        self._is_busy = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        def to_rewrite(miss: Miss) -> CodeType | None:
            return self._serve(lambda loading: loading.module_to_rewrite(miss, self.is_selected(miss.path)))

        def to_compile(path: str, source: bytes) -> CodeType | None:
            return self._serve(lambda loading: loading.ordinary_module(path, source))

        with before_rewriting(self._config, to_rewrite), before_compiling(to_compile):
            yield
        self.is_selected = lambda path: False

    def _serve(self, ask: Callable[[Loading], CodeType | None]) -> CodeType | None:
        # Serving imports modules too, and the store belongs to one thread.
        if self._is_busy or threading.current_thread() is not self._thread:
            return None
        self._is_busy = True
        try:
            return ask(self._started())
        except Exception as error:
            self._report(error)
            return None
        finally:
            self._is_busy = False

    def _started(self) -> Loading:
        if self._loading is None:
            from pytest_skim.speedups.bytecode.loading import Loading

            self._loading = Loading(self._config, self._store, self._report)
            self._config.pluginmanager.register(self._loading)
            self.join_workers()
        return self._loading

    def share_with(self, worker: Any) -> None:
        with contextlib.suppress(OSError):
            worker.workerinput["skim"]["spool"] = self._started().supply.share()

    def join_workers(self) -> None:
        folder = getattr(self._config, "workerinput", {}).get("skim", {}).get("spool")
        if folder and self._loading is not None:
            self._loading.supply.join(folder)

    def close(self) -> None:
        if self._loading is not None:
            self._loading.close()
