"""The plugin that `skim audit` loads into pytest, to fill in a `Collection`. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import platform
import sys
import types
from collections.abc import Generator, Iterable
from pathlib import Path

import pytest

from pytest_skim.compat import outcomes as compat
from pytest_skim.compat.collection import is_doctest_module, named_paths
from pytest_skim.compat.config import ini_settings
from pytest_skim.compat.tool_table import adopt_tool_table
from pytest_skim.guard.audit import blame, nodes
from pytest_skim.guard.audit.collection import (
    ACCEPT,
    MARKS_VARIABLE,
    REPORT_VARIABLE,
    Collection,
    Rule,
    function_of,
    name_of,
)
from pytest_skim.guard.narrowing import Origin, narrowings, options_by_origin
from pytest_skim.observe.interceptors import audit_events
from pytest_skim.speedups.gcpause import Pause

_SETTINGS = ("testpaths", "python_files", "python_classes", "python_functions", "norecursedirs")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(ACCEPT, "", type="linelist")  # skim's own plugin may not be loaded


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    __tracebackhide__ = True
    # Taken out, or a pytest that the project starts would see them too.
    report, with_marks = os.environ.pop(REPORT_VARIABLE), os.environ.pop(MARKS_VARIABLE, "")
    adopt_tool_table(early_config)
    pause = Pause()
    early_config.pluginmanager.register(Probe(early_config, Path(report), bool(with_marks), pause))
    early_config.known_args_namespace.no_cov = True  # the last real run's data must stay
    until_the_end = contextlib.ExitStack()
    until_the_end.enter_context(pause.holding())
    until_the_end.enter_context(audit_events({"exec": lambda _, arguments: pause.before_code(arguments[0])}))
    early_config.add_cleanup(until_the_end.close)
    return (yield)


class Probe:
    def __init__(self, config: pytest.Config, report: Path, with_marks: bool, pause: Pause) -> None:
        self._pause = pause
        self._config = config
        self._report = report
        self._with_marks = with_marks
        self._items: list[pytest.Item] = []
        self._before_finish: set[pytest.Item] = set()
        self._deselected: dict[pytest.Item, Rule | None] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.xmlpath = None  # and so must its report

    def pytest_sessionstart(self) -> None:
        config = self._config
        compat.forget_last_run(config)
        self._seen = seen = Collection(
            root=config.rootpath,
            has_settings=bool(ini_settings(config)),
            is_config_chosen=bool(config.option.inifilename),
            settings={name: list(map(str, config.getini(name))) for name in (*_SETTINGS, ACCEPT)},
            narrowings=narrowings(config),
            optimize=sys.flags.optimize,
        )
        seen.config_file = seen.relative(config.inipath) if config.inipath else ""
        seen.environment = _environment(config, seen)
        if config.option.pyargs:  # they are modules then, and no paths
            seen.settings["testpaths"] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        is_ignored = yield
        if is_ignored and collection_path.name != "__pycache__":
            rule = blame.for_ignoring(collection_path, self._config, self._seen)
            self._seen.ignored[self._seen.relative(collection_path)] = rule
        return is_ignored

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        __tracebackhide__ = True
        self._pause.resume()
        report = yield
        seen = self._seen
        file = seen.relative(collector.path)
        if isinstance(collector, pytest.Module) and not is_doctest_module(collector):
            seen.modules.add(file)
        if not report.passed:
            seen.stopped.setdefault(file, nodes.why_stopped(report, file, seen))
        elif (
            isinstance(collector, pytest.Class)
            and not report.result
            and (rule := nodes.why_barred(collector))
        ):
            seen.barred[f"{file}::{name_of(collector.nodeid)}"] = rule
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_deselected(self, items: Iterable[pytest.Item]) -> None:
        caller = compat.deselector()
        self._deselected |= {item: blame.for_deselecting(item.nodeid, caller, self._seen) for item in items}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._before_finish = set(session.items)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Called only if the collection has come to its end."""
        seen = self._seen
        seen.start_paths = set(map(seen.relative, named_paths(session)))
        seen.conftests = set(map(seen.relative, blame.conftests(self._config)))
        seen.imported = {seen.relative(file) for file in _module_files() if file.startswith(str(seen.root))}
        seen.selected = [item.nodeid for item in session.items]
        for item in self._items:
            if (function := function_of(item.nodeid)) not in seen.definitions:
                seen.definitions[function] = nodes.definition_of(item, seen)
        self._note_dropped(session.items)
        if self._with_marks:
            seen.marked = {
                item.nodeid: mark for item in session.items if (mark := nodes.marked_outcome(item))
            }
        self._report.write_bytes(pickle.dumps(seen))

    def _note_dropped(self, selected: list[pytest.Item]) -> None:
        seen = self._seen
        kept = {*selected, *seen.selected}  # a hook may rename an item, or put a copy in its place
        by_hook = functools.cache(lambda hook, path: blame.nearest_hook(hook, path, self._config, seen))
        for item in self._items:
            if item not in kept and item.nodeid not in kept:
                hook = "pytest_collection_finish" if item in self._before_finish else blame.ITEM_HOOK
                rule = self._deselected.get(item) or by_hook(hook, item.path)
                seen.dropped.setdefault(rule, []).append(item.nodeid)


def _environment(config: pytest.Config, seen: Collection) -> dict[str, str]:
    overrides = options_by_origin(config)[Origin.VARIABLE].get("override_ini") or ()
    unquoted = {override.partition("=")[0]: f"set in {Origin.VARIABLE}" for override in overrides}
    plugins = {f"{d.project_name} {d.version}" for _, d in config.pluginmanager.list_plugin_distinfo()}
    options = {str(given) for given in seen.narrowings if given != ("--collect-only", "", Origin.COMMAND)}
    return {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": sys.platform,
        "pytest": pytest.__version__,
        "plugins": ", ".join(sorted(plugins)),
        "config_file": seen.config_file,
        "folder": seen.relative(config.invocation_params.dir),
        "narrowed_by": ", ".join(sorted(options)),
        "import_mode": str(config.getoption("importmode")),
        **{name: unquoted.get(name) or " ".join(seen.settings[name]) for name in _SETTINGS},
    }


def _module_files() -> list[str]:
    """A lazy module would load on any ordinary look at an attribute."""
    modules = [module for module in list(sys.modules.values()) if issubclass(type(module), types.ModuleType)]
    files = (object.__getattribute__(module, "__dict__").get("__file__") for module in modules)
    return [file for file in files if isinstance(file, str)]
