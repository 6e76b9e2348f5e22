"""Code for ordinary modules that `__pycache__` lacks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from pytest_skim.cache.source import read_whole
from pytest_skim.compat.patching import replaced

_METHOD = "source_to_code"


def _is_built_in(method: Any) -> bool:
    return str(getattr(getattr(method, "__code__", None), "co_filename", "")).startswith("<frozen ")


@contextlib.contextmanager
def before_compiling(supply: Callable[[str, bytes], CodeType | None]) -> Iterator[None]:
    """Let `supply` give a module's code. Import hooks that change the source or the code are left alone."""

    class SourceToCode:
        """A descriptor, so that a stock compile has no frame of ours in its traceback."""

        def __get__(self, loader: Any, owner: type) -> Any:
            stock = getattr(super(SourceFileLoader, owner if loader is None else loader), _METHOD)
            if type(loader) is not SourceFileLoader or not _is_built_in(stock):
                return stock
            source = read_whole(loader.path)
            code = None if source is None else supply(loader.path, source)
            if code is None:
                return stock

            def source_to_code(data: object, path: object, *name: object, **options: object) -> Any:
                is_as_expected = not options and (data, path) == (source, loader.path)
                return code if is_as_expected else stock(data, path, *name, **options)

            return source_to_code

    if _METHOD in vars(SourceFileLoader):
        yield
        return
    with replaced(SourceFileLoader, _METHOD, lambda _: SourceToCode()):
        yield
