"""The plugin that `skim audit` loads into pytest, to fill in a `Collection`. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import pickle
import platform
import re
import sys
import types
import unittest
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from pytest_skim.collect.gcpause import hasten_exit, paused_gc
from pytest_skim.compat import outcomes as compat
from pytest_skim.compat.collection import is_doctest_module, named_paths
from pytest_skim.compat.config import ini_settings
from pytest_skim.guard.audit.collection import MARKS_VARIABLE, REPORT_VARIABLE, Collection, Rule, function_of
from pytest_skim.guard.audit.patterns import matching
from pytest_skim.guard.findings import Code, Place
from pytest_skim.guard.narrowing import Narrowing, Origin, added_options, narrowings

_SETTINGS = ("testpaths", "python_files", "python_classes", "python_functions", "norecursedirs")
_ACCEPT = "skim_audit_accept"
_ITEM_HOOK = "pytest_collection_modifyitems"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(_ACCEPT, "", type="linelist")  # skim's own plugin may not be loaded


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    __tracebackhide__ = True
    # Taken out, or a pytest that the project starts would see them too.
    probe = Probe(
        early_config, Path(os.environ.pop(REPORT_VARIABLE)), bool(os.environ.pop(MARKS_VARIABLE, ""))
    )
    early_config.pluginmanager.register(probe)
    early_config.known_args_namespace.no_cov = True
    hasten_exit()
    until_the_end = contextlib.ExitStack()
    until_the_end.enter_context(paused_gc())
    early_config.add_cleanup(until_the_end.close)
    return (yield)


class Probe:
    def __init__(self, config: pytest.Config, report: Path, with_marks: bool) -> None:
        self._config = config
        self._report = report
        self._with_marks = with_marks
        self._items: list[pytest.Item] = []
        self._deselected: dict[pytest.Item, Rule] = {}
        self._relative = functools.cache(self._relative_path)

    def _relative_path(self, path: str | Path) -> str:
        try:
            return os.path.relpath(path, self._config.rootpath).replace(os.sep, "/")
        except ValueError:  # on another drive
            return str(path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.xmlpath = None  # the last real run's report must stay

    def pytest_sessionstart(self) -> None:
        config = self._config
        settings = {name: list(map(str, config.getini(name))) for name in (*_SETTINGS, _ACCEPT)}
        if config.option.pyargs:  # they are modules then, and no paths
            settings["testpaths"] = []
        given = narrowings(config)
        self._seen = Collection(
            root=config.rootpath,
            config_file=self._relative(config.inipath) if config.inipath else "",
            has_settings=bool(ini_settings(config)),
            is_config_chosen=bool(config.option.inifilename),
            settings=settings,
            narrowings=given,
            environment=self._environment(given),
            optimize=sys.flags.optimize,
        )
        compat.forget_last_run(config)

    def _environment(self, given: Iterable[Narrowing]) -> dict[str, str]:
        config = self._config
        overrides = added_options(config)[Origin.VARIABLE].get("override_ini") or ()
        hidden = {override.partition("=")[0] for override in overrides}
        plugins = {f"{d.project_name} {d.version}" for _, d in config.pluginmanager.list_plugin_distinfo()}
        options = {str(option) for option in given if option != ("--collect-only", "", Origin.COMMAND)}
        return {
            "python": f"{platform.python_implementation()} {platform.python_version()}",
            "platform": sys.platform,
            "pytest": pytest.__version__,
            "plugins": ", ".join(sorted(plugins)),
            "config_file": self._relative(config.inipath) if config.inipath else "",
            "folder": self._relative(config.invocation_params.dir),
            "narrowed_by": ", ".join(sorted(options)),
            "import_mode": str(config.getoption("importmode")),
            **{
                name: f"set in {Origin.VARIABLE}" if name in hidden else " ".join(config.getini(name))
                for name in _SETTINGS
            },
        }

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Generator[None, bool | None, bool | None]:
        is_ignored = yield
        if is_ignored and collection_path.name != "__pycache__":
            self._seen.ignored[self._relative(collection_path)] = self._why_ignored(collection_path)
        return is_ignored

    def _why_ignored(self, path: Path) -> Rule:
        def covers(rule: str, folder: Path, entry: str) -> bool:
            target = os.path.abspath(folder / entry)
            return fnmatch.fnmatch(str(path), target) if rule.endswith("glob") else str(path) == target

        for given in self._seen.narrowings:
            folder = self._config.invocation_params.dir
            if given.option.startswith("--ignore") and covers(given.option, folder, given.value):
                return Rule(Code.NARROWED, narrowing=given)
        for file, conftest in sorted(self._conftests().items(), key=lambda pair: -len(pair[0].parts)):
            for name in ("collect_ignore", "collect_ignore_glob") if file.parent in path.parents else ():
                for entry in getattr(conftest, name, ()):
                    if covers(name, file.parent, entry):
                        return Rule(Code.COLLECT_IGNORE, str(entry), Place(self._relative(file)))
        if path.is_dir() and (pattern := matching(self._seen.settings["norecursedirs"], path)):
            return Rule(Code.NORECURSEDIRS, pattern)
        return self._blame_hook("pytest_ignore_collect", path)

    def _conftests(self) -> dict[Path, object]:
        plugins = self._config.pluginmanager.list_name_plugin()
        return {Path(name): plugin for name, plugin in plugins if name.endswith("conftest.py")}

    def _blame_hook(self, name: str, path: Path) -> Rule:
        """The likeliest of the hooks that are not pytest's own: the one that lives nearest to `path`."""
        functions = [hook.function for hook in getattr(self._config.pluginmanager.hook, name).get_hookimpls()]
        places = [
            Place(function.__code__.co_filename, function.__code__.co_firstlineno)
            for function in functions
            if hasattr(function, "__code__") and not function.__module__.startswith(("_pytest.", __name__))
        ]
        if not places:
            return Rule(Code.DROPPED_BY_HOOK, name)
        nearest = max(places, key=lambda place: len({*Path(place.file).parents} & {*path.parents}))
        return Rule(Code.DROPPED_BY_HOOK, name, nearest._replace(file=self._relative(nearest.file)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        __tracebackhide__ = True
        report = yield
        file = self._relative(collector.path)
        if isinstance(collector, pytest.Module) and not is_doctest_module(collector):
            self._seen.modules.add(file)
        if not report.passed:
            self._seen.stopped.setdefault(file, self._why_stopped(report, file))
        elif isinstance(collector, pytest.Class) and not report.result and (rule := _why_barred(collector)):
            self._seen.barred[f"{file}::{collector.nodeid.partition('::')[2]}"] = rule
        return report

    def _why_stopped(self, report: pytest.CollectReport, file: str) -> Rule:
        if report.skipped and isinstance(report.longrepr, tuple):
            path, line, reason = report.longrepr
            place = Place(self._relative(path), line or 0)
            is_in_project = not place.file.startswith("../") and "site-packages" not in place.file
            return Rule(
                Code.SKIPPED_AT_IMPORT,
                reason.removeprefix("Skipped: "),
                place if is_in_project else Place(file),
            )
        lines = report.longreprtext.splitlines() or [""]
        message = next((line[1:] for line in reversed(lines) if line.startswith("E ")), lines[0])
        return Rule(Code.COLLECTION_ERROR, message.strip(), Place(file, _line_in(file, report.longreprtext)))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    def pytest_deselected(self, items: Iterable[pytest.Item]) -> None:
        caller = compat.deselector()
        if isinstance(caller, tuple):
            place = Place(self._relative(caller[0]), caller[1])
            self._deselected |= dict.fromkeys(items, Rule(Code.DROPPED_BY_HOOK, _ITEM_HOOK, place))
            return
        rules = [Rule(Code.NARROWED, narrowing=n) for n in self._seen.narrowings if n.option == caller]
        for item in items:
            for rule in rules:
                if rule.narrowing and (
                    caller != "--deselect" or item.nodeid.startswith(rule.narrowing.value)
                ):
                    self._deselected.setdefault(item, rule)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Called only if the collection has come to its end."""
        seen = self._seen
        seen.start_paths = {self._relative(path) for path in named_paths(session)}
        seen.conftests = {self._relative(file) for file in self._conftests()}
        seen.imported = {self._relative(file) for file in _module_files() if file.startswith(str(seen.root))}
        seen.selected = [item.nodeid for item in session.items]
        blame = functools.cache(lambda path: self._blame_hook(_ITEM_HOOK, path))
        kept = {*session.items, *seen.selected}  # a hook may rename an item, or put a copy in its place
        for item in self._items:
            if (function := function_of(item.nodeid)) not in seen.definitions:
                seen.definitions[function] = self._definition(item)
            if item not in kept and item.nodeid not in kept:
                seen.dropped.setdefault(self._deselected.get(item) or blame(item.path), []).append(
                    item.nodeid
                )
        if self._with_marks:
            seen.marked = {item.nodeid: mark for item in session.items if (mark := _marked_outcome(item))}
        self._report.write_bytes(pickle.dumps(seen))

    def _definition(self, item: pytest.Item) -> str:
        """An inherited or imported test is written in another place than its id says."""
        owner: Any = None
        names = []
        if isinstance(item, pytest.Function) and item.cls is not None:
            owner = next((base for base in item.cls.__mro__ if item.originalname in vars(base)), None)
            names = [item.originalname]
        elif isinstance(item, pytest.Function) and isinstance(item.parent, pytest.Module):
            owner = vars(item.parent.obj).get(item.originalname)
        file = getattr(sys.modules.get(getattr(owner, "__module__", "")), "__file__", None)
        qualified = getattr(owner, "__qualname__", "<locals>")
        if not file or "<" in qualified:
            return f"{self._relative(item.path)}::{function_of(item.nodeid).partition('::')[2]}"
        return "::".join([self._relative(file), *qualified.split("."), *names])


def _module_files() -> list[str]:
    """A lazy module would load on any look at an attribute."""
    modules = [module for module in list(sys.modules.values()) if issubclass(type(module), types.ModuleType)]
    files = (object.__getattribute__(module, "__dict__").get("__file__") for module in modules)
    return [file for file in files if isinstance(file, str)]


def _line_in(file: str, traceback: str) -> int:
    name = re.escape(file.rpartition("/")[2])
    lines = re.findall(rf'(?<![\w.]){name}(?::|", line )(\d+)', traceback)
    return int(lines[-1]) if lines else 0


def _why_barred(collector: pytest.Class) -> Rule | None:
    """Why a class with tests gave none. One that itself says `__test__ = False` means it."""
    cls = collector.obj
    has_tests = any(
        collector.funcnamefilter(name) and callable(getattr(cls, name, None)) for name in dir(cls)
    )
    if not has_tests or not vars(cls).get("__test__", True):
        return None
    if not getattr(cls, "__test__", True):
        return Rule(Code.DUNDER_TEST, "inherits `__test__ = False`")
    for name in ("__init__", "__new__"):
        if getattr(cls, name) is not getattr(object, name) and not issubclass(cls, unittest.TestCase):
            return Rule(Code.CLASS_WITH_INIT, f"{'has' if name in vars(cls) else 'inherits'} `{name}`")
    return None


def _marked_outcome(item: pytest.Item) -> tuple[str, str] | None:
    if isinstance(item, pytest.Function) and item.cls and issubclass(item.cls, unittest.TestCase):
        return compat.marked_outcome(item) or compat.unittest_outcome(item.cls, item.originalname)
    return compat.marked_outcome(item)
