"""pytest's collection machinery."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pluggy
import pytest

Items = list[pytest.Item]
CallHooks = Callable[[Callable[[], None], Callable[[], None], Callable[[Any], list[Any]]], object]


def missing_names(config: pytest.Config) -> str:
    """A private name that skipping needs and this pytest lacks, or nothing."""
    try:
        from _pytest.mark import KeywordMatcher
        from _pytest.pathlib import CouldNotResolvePathError, resolve_pkg_root_and_module_name  # noqa: F401

        KeywordMatcher(set())._names  # noqa: B018
        config.hook.pytest_collection_modifyitems._hookexec  # noqa: B018
        _deselecting(config.hook.pytest_collection_modifyitems.get_hookimpls())
    except (ImportError, AttributeError, TypeError, LookupError) as error:
        return str(error)
    return ""


def keywords_of(item: pytest.Item) -> set[str]:
    """The names that `-k` matches."""
    from _pytest.mark import KeywordMatcher

    return set(KeywordMatcher.from_item(item)._names)


def import_root_and_name(path: Path, config: pytest.Config) -> tuple[Path, str]:
    """The folder that importing a test file puts on `sys.path`, and its module name."""
    from _pytest.pathlib import CouldNotResolvePathError, resolve_pkg_root_and_module_name

    try:
        return resolve_pkg_root_and_module_name(
            path, consider_namespace_packages=config.getini("consider_namespace_packages")
        )
    except CouldNotResolvePathError:
        return path.parent, path.stem


def can_collect_one_node(session: pytest.Session) -> bool:
    from _pytest import pathlib

    names = ("_collect_one_node", "_collection_cache", "_initialpaths")
    return all(hasattr(session, name) for name in names) and hasattr(pathlib, "scandir")


def named_paths(session: pytest.Session) -> frozenset[Path]:
    """The files and folders given as arguments."""
    return getattr(session, "_initialpaths", frozenset())


def was_collected(session: pytest.Session, node: pytest.Collector) -> bool:
    return node in session._collection_cache


def collect_one_node(
    session: pytest.Session, node: pytest.Collector, collect: Callable[[], list[pytest.Collector]]
) -> pytest.CollectReport:
    """Collect a node, with all its hooks, but with `collect` in place of its own method."""
    node.collect = collect  # type: ignore[method-assign]
    try:
        return session._collect_one_node(node)[0]
    finally:
        del node.collect


def folder_entries(folder: Path, init_first: bool) -> list[os.DirEntry[str]]:
    from _pytest.pathlib import scandir

    return scandir(folder, lambda entry: (not init_first or entry.name != "__init__.py", entry.name))


def hooks_within(folder: pytest.Collector, name: str) -> list[pluggy.HookImpl]:
    return hooks_of(folder.ihook, name)


def hooks_of(relay: object, name: str) -> list[pluggy.HookImpl]:
    caller = getattr(relay, name)
    # Up to 9.0, a hook that takes a path is wrapped in a function.
    return list(getattr(caller, "__wrapped__", caller).get_hookimpls())


def fixture_names(item: pytest.Item) -> Iterable[str]:
    """Those that it asks for, itself or through other fixtures, whether they exist or not."""
    names: Iterable[str] = getattr(item, "fixturenames", ())
    return names


def fixtures_in_use(holder: Any) -> list[object]:
    """The definitions that a request or a test has resolved, and those that may have skipped it."""
    request = getattr(holder, "_request", holder)
    asked_for = getattr(getattr(holder, "_fixtureinfo", None), "name2fixturedefs", {}).values()
    return [*getattr(request, "_fixture_defs", {}).values(), *(one for all_ in asked_for for one in all_)]


def fixture_of(name: str, value: Any) -> tuple[str, bool] | None:
    """If the value is a fixture: the name that tests ask for, and whether all tests get it."""
    kind = type(value).__name__
    if kind not in ("FixtureFunctionDefinition", "function"):
        return None
    marker = vars(value).get("_fixture_function_marker") or vars(value).get("_pytestfixturefunction")
    return None if marker is None else (marker.name or name, bool(marker.autouse))


@contextlib.contextmanager
def captured_output(config: pytest.Config) -> Iterator[None]:
    """As while pytest imports a test file."""
    manager: Any = config.pluginmanager.get_plugin("capturemanager")
    if manager is None:
        yield
        return
    manager.resume_global_capture()
    try:
        yield
    finally:
        manager.suspend_global_capture()
        manager.read_global_capture()


def parameter_scopes(item: pytest.Item) -> set[str]:
    return {scope.value for scope in getattr(getattr(item, "callspec", None), "_arg2scope", {}).values()}


def may_join_other_files(item: pytest.Item) -> bool:
    """pytest groups the tests that share a parameter of a wide scope."""
    return not parameter_scopes(item).isdisjoint(("session", "package"))


def will_be_remade(item: pytest.Item, marks: Sequence[str]) -> bool:
    """anyio gives a test its backends after selection, if the mark came too late for the usual way."""
    is_marked = "anyio" in marks and inspect.iscoroutinefunction(getattr(item, "function", None))
    return is_marked and "anyio_backend" not in fixture_names(item)


def is_doctest_module(node: object) -> bool:
    return type(node).__name__ == "DoctestModule" and type(node).__module__ == "_pytest.doctest"


def _deselecting(hooks: Sequence[pluggy.HookImpl]) -> tuple[int, int]:
    """The positions of the hooks for `-k` with `-m`, and for `--deselect`. Hooks run last to first."""
    names = [hook.plugin_name for hook in hooks]
    if "mark" not in names or names.index("main") != names.index("mark") + 1:
        raise LookupError("pytest's deselection hooks are not where they are expected")
    return names.index("mark"), names.index("main")


def hooks_around_deselection(config: pytest.Config) -> tuple[list[pluggy.HookImpl], list[pluggy.HookImpl]]:
    """The `pytest_collection_modifyitems` hooks with a part before deselection, and with one after."""
    hooks = config.hook.pytest_collection_modifyitems.get_hookimpls()
    last, first = _deselecting(hooks)
    wrappers = [hook for hook in hooks if hook.wrapper or hook.hookwrapper]
    return hooks[first + 1 :], [*hooks[:last], *wrappers]


@contextlib.contextmanager
def around_item_hooks(config: pytest.Config, around: Callable[[Items, CallHooks], None]) -> Iterator[None]:
    """Hand each call of `pytest_collection_modifyitems` to `around`, outside every wrapper.

    `around` gets the items and a function that runs the hooks, with one callback just before
    pytest deselects and one just after. No hook option gives any of these three positions.
    A third callback gives what is to take each hook's place.
    """
    caller: Any = config.hook.pytest_collection_modifyitems
    stock = caller._hookexec

    def execute(name: str, _: object, arguments: dict[str, Any], first_result: bool) -> object:
        __tracebackhide__ = True

        def call_hooks(
            before: Callable[[], None], after: Callable[[], None], replace: Callable[[Any], list[Any]]
        ) -> object:
            hooks = caller.get_hookimpls()
            last, first = _deselecting(hooks)
            hooks[last : first + 1] = [Callback(after), hooks[last], hooks[first], Callback(before)]
            return stock(name, [one for hook in hooks for one in replace(hook)], arguments, first_result)

        around(arguments["items"], call_hooks)
        return []

    caller._hookexec = execute
    try:
        yield
    finally:
        caller._hookexec = stock


class Callback:
    """What pluggy needs of a hook implementation."""

    hookwrapper = tryfirst = trylast = optionalhook = False
    argnames = kwargnames = ()
    plugin, plugin_name = None, "skim"

    def __init__(self, function: Callable[[], object], is_wrapper: bool = False) -> None:
        self.function, self.wrapper = function, is_wrapper


@contextlib.contextmanager
def around_nodes(session: pytest.Session, expand: Callable[[Any], Iterable[pytest.Item]]) -> Iterator[None]:
    """Route `session.genitems`, which turns each node into its items in order, through `expand`."""
    session.genitems = expand  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        del session.genitems


class _Deselected(list[object]):
    """Also counts the tests that were never made. Stand-ins for them would slow every plugin's summary."""

    def __init__(self, items: Iterable[object], unmade: int) -> None:
        super().__init__(items)
        self.unmade = unmade

    def __len__(self) -> int:
        return super().__len__() + self.unmade


def count_uncollected(config: pytest.Config, collected: int, deselected: int) -> None:
    """Add to the terminal's "collected N items / M deselected", and to its last line."""
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    stock = getattr(reporter, "_get_reports_to_display", None)
    if stock is None or not isinstance(getattr(reporter, "_numcollected", None), int):
        return
    reporter._numcollected += collected
    if deselected:
        reporter.stats["deselected"] = _Deselected(reporter.stats.get("deselected", ()), deselected)
        reporter._get_reports_to_display = lambda key: _Deselected(
            stock(key), getattr(reporter.stats.get(key), "unmade", 0)
        )


def forget_deselected(config: pytest.Config) -> None:
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    getattr(reporter, "stats", {}).pop("deselected", None)


def silence_terminal(config: pytest.Config) -> None:
    writer = getattr(config.pluginmanager.get_plugin("terminalreporter"), "_tw", None)
    if writer is not None:
        writer.flush()
        writer._file = io.StringIO()


def defines_fixtures(plugin: object) -> bool:
    return any(
        type(value).__name__ in ("FixtureFunctionDefinition", "lazy_import")
        or (type(value).__name__ == "function" and "_pytestfixturefunction" in vars(value))
        for value in getattr(plugin, "__dict__", {}).values()
    )
