"""Quicker ways to pytest's own answers during collection. Each leaves the unusual cases to pytest."""

from __future__ import annotations

import abc
import contextlib
import functools
import itertools
import marshal
import os
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_skim.compat.patching import replaced

# Looking one of these up runs none of the project's code, and cannot give a fixture.
_INERT_TYPES = frozenset(
    {
        *(type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset),
        *(types.BuiltinFunctionType, types.WrapperDescriptorType, types.MethodDescriptorType),
        types.ClassMethodDescriptorType,
    }
)
_MARKS_ONLY = {"pytestmark"}
_TOO_MANY_TO_LEAVE = 3  # pytest does not reorder fewer tests
_PLAIN_METACLASSES = (type, abc.ABCMeta)


@contextlib.contextmanager
def in_modules() -> Iterator[None]:
    fixtures, rewrite, paths = (
        sys.modules.get("_pytest." + name) for name in ("fixtures", "assertion.rewrite", "pathlib")
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(replaced(fixtures, "reorder_items", _reordering))
        stack.enter_context(replaced(fixtures, "getfuncargnames", _argument_names))
        stack.enter_context(replaced(fixtures, "dir", _possible_fixtures, dir if fixtures else None))
        stack.enter_context(replaced(rewrite, "marshal", _Marshal))
        stack.enter_context(replaced(paths, "resolve_package_path", _package_path))
        yield


@contextlib.contextmanager
def in_session(session: pytest.Session) -> Iterator[None]:
    manager = session.config.pluginmanager
    with (
        replaced(manager, "_loadconftestmodules", functools.partial(_conftest_loading, manager)),
        replaced(session, "gethookproxy", functools.partial(_hook_proxy, manager)),
    ):
        yield


def _reordering(stock: Any) -> object:
    """Tests without parameters of a wide scope stay together, so a few can stand for a long run of them."""

    def reorder(items: Sequence[pytest.Item]) -> object:
        kept: list[pytest.Item] = []
        followers: dict[pytest.Item, list[pytest.Item]] = {}
        for may_move, group in itertools.groupby(dict.fromkeys(items), _may_move):
            run = list(group)
            if not may_move and len(run) > _TOO_MANY_TO_LEAVE:
                followers[run[_TOO_MANY_TO_LEAVE - 1]] = run[_TOO_MANY_TO_LEAVE:]
                del run[_TOO_MANY_TO_LEAVE:]
            kept += run
        return [item for first in stock(kept) for item in (first, *followers.get(first, ()))]

    return reorder


def _may_move(item: pytest.Item) -> bool:
    callspec = getattr(item, "callspec", None)
    if callspec is None:
        return False
    scopes = getattr(callspec, "_arg2scope", None)
    return scopes is None or any(scope._value_ != "function" for scope in scopes.values())


def _is_bare_function(value: object) -> bool:
    return type(value) is types.FunctionType and value.__dict__.keys() <= _MARKS_ONLY


def _argument_names(stock: Any) -> object:
    """`inspect.signature` is slow, and a suite has few different lists of parameters."""
    known: dict[object, object] = {}

    def names(function: Any, **options: Any) -> object:
        __tracebackhide__ = True
        bare = function.__func__ if type(function) is types.MethodType else function
        cls, name = options.get("cls"), options.get("name")
        if not _is_bare_function(bare) or (cls is not None and _member(cls, name) is not bare):
            return stock(function, **options)
        code = bare.__code__
        shape = (
            code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
            (code.co_argcount, code.co_posonlyargcount, code.co_flags),
            (len(bare.__defaults__ or ()), *(bare.__kwdefaults__ or ())),
            (bare is function, cls is None, options.get("is_method")),
        )
        if shape not in known:
            known[shape] = stock(function, **options)
        return known[shape]

    return names


def _member(cls: Any, name: str | None) -> object:
    for base in cls.__mro__ if type(cls) in _PLAIN_METACLASSES else ():
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def _possible_fixtures(stock: Any) -> object:
    """pytest examines every name of a module or class for a fixture. A TestCase has over a hundred."""

    def names(holder: Any) -> list[str]:
        everything: list[str] = stock(holder)
        if sys._getframe(1).f_code.co_name != "parsefactories":
            return everything
        kind = type(holder)
        if kind is types.ModuleType:
            values = vars(holder)
        elif type(kind) in _PLAIN_METACLASSES and not issubclass(kind, type | types.ModuleType):
            values = {}
            for base in reversed(kind.__mro__):
                values.update(base.__dict__)
            if values["__getattribute__"] is not object.__getattribute__:
                return everything
            for name in vars(holder) if "__dict__" in values else ():
                values.pop(name, None)
        else:
            return everything
        return [name for name in everything if name not in values or not _is_inert(values[name])]

    return names


def _is_inert(value: object) -> bool:
    kind = type(value)
    return _is_bare_function(value) or (type(kind) is type and kind in _INERT_TYPES)


class _Marshal:
    """`marshal.load` calls back into the file for every object that it reads."""

    def __init__(self, stock: object) -> None:
        vars(self).update(vars(stock))
        if stock is marshal:
            self.load = lambda file: marshal.loads(file.read())


def _package_path(stock: Any) -> object:
    """For each file, pytest climbs to the top of its package again."""
    known: dict[object, object] = {}

    def package_path(path: Path) -> object:
        if not os.path.isfile(path):
            return stock(path)
        folder = os.path.dirname(path)
        key = folder, os.path.isfile(os.path.join(folder, "__init__.py"))
        if key not in known:
            known[key] = stock(path)
        return known[key]

    return package_path


def _conftest_loading(manager: Any, stock: Any) -> object:
    """For each folder, pytest looks again for a conftest in every folder above it."""
    known = getattr(manager, "_dirpath2confmods", None)
    if known is None:
        return stock

    def load(path: Path, *arguments: object, **options: object) -> None:
        __tracebackhide__ = True
        if (
            path not in known
            and os.path.isdir(path)
            and not os.path.isfile(os.path.join(path, "conftest.py"))
        ):
            above = known.get(path.parent)
            if above is not None:
                known[path] = list(above)
                return
        stock(path, *arguments, **options)

    return load


def _hook_proxy(manager: Any, stock: Any) -> object:
    """Each use of `node.ihook` builds a new view of the hooks. A file's nodes all get the same."""
    conftests, folders = (getattr(manager, name, None) for name in ("_conftest_plugins", "_dirpath2confmods"))
    if conftests is None or folders is None:
        return stock
    last: tuple[object, int, object] = None, 0, None

    def proxy(fspath: object) -> object:
        nonlocal last
        loaded = len(conftests) + len(folders)
        if last[0] is not fspath or last[1] != loaded:
            last = fspath, loaded, stock(fspath)
        return last[2]

    return proxy
