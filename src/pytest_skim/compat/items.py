"""Copies of tests that a hook can be tried on, and all that it can make of one."""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import logging
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import pluggy
import pytest

from pytest_skim.compat.collection import Callback, Items, captured_output
from pytest_skim.compat.identity import address

_CONTAINERS = (list, dict, set)
_ATOMS = (str, int, float, bool, bytes, type(None))
_SET_BY_PYTEST = frozenset({"items", "stash", "_store", "option", "testscollected"})


def copies(items: Iterable[pytest.Item]) -> Items:
    """With copies of their classes, files and folders, which a hook may mark too."""
    parents: dict[int, Any] = {}

    def twin(node: Any) -> Any:
        new = _with_own_containers(node)
        if node.parent is not node.session:
            if address(node.parent) not in parents:
                parents[address(node.parent)] = twin(node.parent)
            new.parent = parents[address(node.parent)]
        new.keywords, new.stash = copy.copy(node.keywords), pytest.Stash()
        new.keywords.node, new.keywords.parent = new, new.parent
        new.keywords._markers = dict(node.keywords._markers)
        new.stash._storage.update(node.stash._storage)
        if "callspec" in vars(node):
            new.callspec = _with_own_containers(node.callspec)
        return new

    return list(map(twin, items))


def bearing(item: pytest.Item, word: str) -> pytest.Item:
    """A copy that has the word as a mark, a keyword and an attribute, and in its name and id."""
    new: Any = copies([item])[0]
    mark = pytest.Mark(word, (), {}, _ispytest=True)
    new.own_markers.append(mark)
    new.keywords[word], new.name, new._nodeid = mark, f"{item.name}[{word}]", f"{item.nodeid}[{word}]"
    if callable(function := vars(new).get("_obj")):
        new._obj = functools.wraps(function)(lambda: None)
        vars(new._obj)[word] = True
    if hasattr(new, "_id"):
        new._id = new._id.with_params(word)
    return new  # type: ignore[no-any-return]


def _with_own_containers(value: Any) -> Any:
    new = copy.copy(value)
    members = getattr(new, "__dict__", {})
    members.update({name: one.copy() for name, one in members.items() if type(one) in _CONTAINERS})
    return new


def likeness(item: pytest.Item) -> str:
    """Equal for two copies of a test unless a hook has treated them differently."""
    marks = [(m.name, () if m.name == "parametrize" else (m.args, m.kwargs)) for m in item.iter_markers()]
    own = {name: one for name, one in vars(item).items() if name not in ("own_markers", "location", "_obj")}
    keywords: Any = item.keywords
    rest = [item.nodeid, item.name, list(keywords._markers), list(item.stash._storage.values())]
    shared = function_attributes(item), getattr(vars(item).get("callspec"), "params", None)
    return _plain([*marks, own, *rest, *shared], 5)


def _plain(value: Any, depth: int) -> str:
    kind = type(value)
    if kind in _ATOMS:
        return repr(value)
    if not depth or kind not in (*_CONTAINERS, tuple) or len(value) > 50:
        return ""
    parts = [_plain(one, depth - 1) for one in (value.items() if kind is dict else value)]
    return f"({','.join(sorted(parts) if kind in (set, dict) else parts)})"


def function_attributes(item: pytest.Item) -> dict[str, Any]:
    """Copies share these with the real test."""
    function = vars(item).get("_obj")
    function = getattr(function, "__func__", function)
    return vars(function) if type(function) is type(copies) else {}


def places_to_keep(session: pytest.Session, plugins: Iterable[object]) -> dict[object, object]:
    """Where hooks can leave something without a global name: their plugins, the config and the session."""
    config, found = session.config, dict[object, object]()
    owners = [config, config.option, session, *plugins]
    # A known syrupy keeps each file there, and its adapter sees to that.
    adapted = None if sys.modules.get("syrupy") in owners else "_syrupy"
    for number, owner in enumerate(owners):
        for name, value in getattr(owner, "__dict__", {}).items():
            is_pytests = number < 3 and (name in _SET_BY_PYTEST or (name[0] == "_" and "cache" in name))
            is_global = type(owner) is type(pytest) and not isinstance(value, io.IOBase)
            is_skims = type(value) is type(copies) and value.__globals__["__name__"].startswith(
                "pytest_skim."
            )
            if not (is_pytests or is_global or is_skims or name == adapted):
                found[number, name] = value
    return found | config.stash._storage | session.stash._storage


def between(hook: pluggy.HookImpl, begin: Callable[[], None], end: Callable[[], None]) -> list[Any]:
    """In the hook's place: `begin` is called before each stretch of it, and `end` after. It adds no frame."""
    if not (hook.wrapper or hook.hookwrapper):
        return [Callback(end), hook, Callback(begin)]

    def edge(first: Callable[[], None], second: Callable[[], None]) -> Callback:
        def wrap() -> Generator[None, object, object]:
            __tracebackhide__ = True
            first()
            try:
                return (yield)
            finally:
                second()

        return Callback(wrap, is_wrapper=True)

    return [edge(end, begin), hook, edge(begin, end)]


def call_item_hooks(session: pytest.Session, hooks: Sequence[Any], items: Items) -> None:
    from pluggy._callers import _multicall

    real, session.items = session.items, items
    try:
        arguments = {"session": session, "config": session.config, "items": items}
        _multicall("pytest_collection_modifyitems", hooks, arguments, False)
    finally:
        session.items = real


@contextlib.contextmanager
def unheard(config: pytest.Config) -> Iterator[None]:
    """Nothing that hooks print, log, warn of or deselect meanwhile reaches anyone."""
    writer: Any = getattr(config.pluginmanager.get_plugin("terminalreporter"), "_tw", None)
    caller: Any = config.hook.pytest_deselected
    with contextlib.ExitStack() as stack:
        for owner, name, value in ((caller, "_hookexec", lambda *_: []), (writer, "_file", io.StringIO())):
            if owner is not None:
                stack.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.enter_context(captured_output(config))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield
