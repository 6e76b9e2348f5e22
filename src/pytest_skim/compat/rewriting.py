"""pytest's assertion rewriting."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.util
import os
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_skim.compat.patching import replaced

_HOME = "_pytest.assertion.rewrite"
_NAMES = ("_read_pyc", "_write_pyc", "_rewrite_test", "rewrite_asserts", "AssertionRewriter")
# Rewritten code hands each variable in an assert to these.
FOR_THE_MESSAGE = ("_saferepr", "_should_repr_global_name")


def _module() -> Any:
    return sys.modules.get(_HOME) or importlib.import_module(_HOME)


def is_stock() -> bool:
    """Whether the names are all there, and nobody has changed what they make of a source."""
    rewrite = vars(_module())
    if not all(name in rewrite for name in _NAMES) or "exec" in rewrite or "compile" in rewrite:
        return False
    parts = [
        rewrite["_rewrite_test"],
        rewrite["rewrite_asserts"],
        *filter(callable, vars(rewrite["AssertionRewriter"]).values()),
    ]
    files = [getattr(getattr(part, "__func__", part), "__code__", None) for part in parts]
    home = rewrite["get_cache_dir"].__code__.co_filename
    is_unpatched = all(code is not None and code.co_filename == home for code in files)
    return is_unpatched and isinstance(builtins.compile, types.BuiltinFunctionType)


def rewrite_tree(tree: ast.Module, source: bytes, filename: str, pass_hook: bool) -> None:
    config = types.SimpleNamespace(getini={"enable_assertion_pass_hook": pass_hook}.__getitem__)
    _module().rewrite_asserts(tree, source, filename, config)


def rewritten_by(loader: Any, path: str) -> types.CodeType | None:
    """The code that pytest's import hook would run, if the loader is that."""
    if type(loader) is not _module().AssertionRewritingHook:
        return None
    code: types.CodeType = _module()._rewrite_test(Path(path), loader.config)[1]
    return code


def detour(is_async: bool) -> ast.stmt:
    """A first statement that hands the whole call to the function given to `set_detour`."""
    call: ast.expr = ast.Call(ast.Attribute(ast.Name("@pytest_ar", ast.Load()), "_skim", ast.Load()), [], [])
    # The condition keeps the rest of the body from being compiled away.
    return ast.If(ast.Name("@pytest_ar", ast.Load()), [ast.Return(ast.Await(call) if is_async else call)], [])


def set_detour(function: Callable[[], object]) -> None:
    """It stays, as the functions that need it may outlive the session."""
    _module()._skim = function


class Miss(NamedTuple):
    """A module that pytest is about to rewrite, as `__pycache__` does not have it."""

    module: types.ModuleType
    path: str
    source: bytes
    write_pyc: Callable[[types.CodeType], None]  # for completely rewritten code only


@contextlib.contextmanager
def before_rewriting(config: object, supply: Callable[[Miss], types.CodeType | None]) -> Iterator[None]:
    """Let `supply` give a module's code. When it gives None pytest goes on, with no frame of ours."""

    def supplying(stock: Any) -> object:
        def read_pyc(path: Path, pyc: Path, *more: object) -> object:
            code = stock(path, pyc, *more)
            if code is None and is_active and (miss := _miss(sys._getframe(1), config, path, pyc)):
                return supply(miss)
            return code

        return read_pyc

    is_active = True
    try:
        with replaced(_module(), "_read_pyc", supplying):
            yield
    finally:
        is_active = False


def _miss(loading: types.FrameType, config: object, path: Path, pyc: Path) -> Miss | None:
    while loading.f_code.co_name != "exec_module" and loading.f_back:  # other plugins wrap it too
        loading = loading.f_back
    try:
        loader, module, state, may_write = map(
            loading.f_locals.__getitem__, ("self", "module", "state", "write")
        )
        if loader.config is not config or not is_stock():
            return None
        write = _module()._write_pyc
        status, source = os.stat(path), path.read_bytes()
        stamp = importlib.util.source_hash(source) if "source_hash" in write.__code__.co_varnames else status
    except (KeyError, AttributeError, OSError):
        return None

    def write_pyc(code: types.CodeType) -> None:
        if may_write:
            write(state, code, stamp, pyc)

    return Miss(module, str(path), source, write_pyc)
