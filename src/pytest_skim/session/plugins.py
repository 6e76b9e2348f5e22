"""The registered plugins and conftests, and what their hooks mean for skipping."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import pluggy
import pytest

from pytest_skim.compat.collection import defines_fixtures, hooks_of, hooks_within
from pytest_skim.compat.plugins import BYSTANDERS, KNOWN, Known
from pytest_skim.records.locate import location_of
from pytest_skim.records.places import Owner, Places

# A conftest with one of these reaches beyond its own folder.
_RESHAPING_HOOKS = frozenset({"pytest_configure", "pytest_make_parametrize_id", "pytest_plugin_registered"})
_ITEM_HOOK = "pytest_collection_modifyitems"
# These are called while a file is collected.
_HOOKS_WITHIN_A_FILE = (
    "pytest_collectstart",
    "pytest_make_collect_report",
    "pytest_pycollect_makeitem",
    "pytest_generate_tests",
    "pytest_make_parametrize_id",
    "pytest_itemcollected",
    "pytest_collectreport",
)
_REPORTING_HOOKS = (
    "pytest_runtest",
    "pytest_report",
    "pytest_terminal_summary",
    "pytest_sessionfinish",
    "pytest_unconfigure",
    "pytest_collection_finish",
    "pytest_deselected",
    "pytest_warning_recorded",
)


class Plugin(NamedTuple):
    label: str  # a project file's portable path, or a library's top-level name
    path: str  # empty for a library
    folder: str  # a conftest's
    reshapes: bool  # it may change what any file collected from now on gives
    sees_all_items: bool


class Conftest(NamedTuple):
    folder: str
    hooks: list[str]
    names_plugins: bool
    is_initial: bool  # it was loaded before the walk


class Plugins:
    def __init__(self, config: pytest.Config, places: Places) -> None:
        self._config = config
        self._places = places
        self._unknown_hooks: dict[tuple[object, ...], str] = {}
        self._within_files: dict[pytest.Collector, list[object]] = {}
        self._conftests: list[tuple[str, ModuleType]] = []
        self._first_conftests = 0
        self._known = {name: KNOWN[name] for name in BYSTANDERS}
        self.registrations = 0
        self.relevant: list[Plugin] = []
        self.objects: list[object] = []  # the relevant ones of the project that are no modules
        self.reporters: set[str] = set()  # project files that only watch the run

    def add(self, plugin: object) -> None:
        self.registrations += 1
        self._unknown_hooks.clear()
        self._within_files.clear()
        name, file = _home(plugin)
        owner, path = self._places.owner(file) if file else (Owner.LIBRARY, "")
        top = name.partition(".")[0]
        if (known := KNOWN.get(top)) and (not known.distribution or self._major(known) in known.majors):
            self._known[top] = known
        if top in BYSTANDERS or owner in (Owner.RUNTIME, Owner.SKIM):
            return
        manager = self._config.pluginmanager
        hooks = {caller.name for caller in manager.get_hookcallers(plugin) or ()}
        path = path if owner is Owner.PROJECT else ""
        label = self._places.portable(path) if path else name.partition(".")[0]
        own = {"pytest_collectreport"} if top in self._known else set()
        if (
            isinstance(plugin, ModuleType)
            and os.path.basename(manager.get_name(plugin) or "") == "conftest.py"
        ):
            folder, reshapes = os.path.dirname(file), not hooks.isdisjoint(_RESHAPING_HOOKS)
            self._conftests.append((folder, plugin))
            self.relevant.append(Plugin(label if path else name, path, folder, reshapes, _ITEM_HOOK in hooks))
        elif (
            hooks
            and all(hook.startswith(_REPORTING_HOOKS) for hook in hooks - own)
            and not defines_fixtures(plugin)
        ):
            self.reporters.add(path)
        else:
            self.relevant.append(Plugin(label, path, "", True, _ITEM_HOOK in hooks))
            self.objects += [plugin] if path and not isinstance(plugin, ModuleType) else []

    def _major(self, known: Known) -> int:
        first = self._places.installed.versions.get(known.distribution, "").partition(".")[0]
        return int(first) if first.isdecimal() else -1

    @property
    def known(self) -> Iterable[Known]:
        return self._known.values()

    def note_first_conftests(self) -> None:
        self._first_conftests = len(self._conftests)

    def conftests(self) -> Iterator[Conftest]:
        for index, (folder, module) in enumerate(self._conftests):
            hooks = [caller.name for caller in self._config.pluginmanager.get_hookcallers(module) or ()]
            yield Conftest(folder, hooks, hasattr(module, "pytest_plugins"), index < self._first_conftests)

    def unknown_hook(self, folder: pytest.Collector, names: Sequence[str]) -> str:
        """One of these hooks that applies within the folder and that skim does not know, if any."""
        key = (folder, *names)
        if key not in self._unknown_hooks:
            found = ((name, hook) for name in names for hook in self.unknown(hooks_within(folder, name)))
            self._unknown_hooks[key] = next((f"{name} in {self.describe(hook)}" for name, hook in found), "")
        return self._unknown_hooks[key]

    def within_files(self, folder: pytest.Collector) -> list[object]:
        """The unknown plugins whose hooks are called while a file of this folder is collected."""
        if folder not in self._within_files:
            hooks = (hook for name in _HOOKS_WITHIN_A_FILE for hook in hooks_within(folder, name))
            self._within_files[folder] = [hook.plugin for hook in self.unknown(hooks)]
        return self._within_files[folder]

    def of_the_project(self, hook: str) -> list[object]:
        """Its plugins and conftests that have this hook."""
        plugins = (one.plugin for one in hooks_of(self._config.hook, hook))
        return [plugin for plugin in plugins if (file := _home(plugin)[1]) and self._places.is_project(file)]

    def conftest_values(self, name: str) -> list[Any]:
        return [value for _, conftest in self._conftests if (value := getattr(conftest, name, None))]

    def unknown(self, hooks: Iterable[pluggy.HookImpl]) -> list[pluggy.HookImpl]:
        found = (hook for hook in hooks if _home(hook.plugin)[0].partition(".")[0] not in self._known)
        # A plugin's own terminal reporter inherits pytest's hooks.
        return [
            hook for hook in found if not str(getattr(hook.function, "__module__", "")).startswith("_pytest.")
        ]

    def active(self, hooks: Iterable[pluggy.HookImpl]) -> list[pluggy.HookImpl]:
        return [hook for hook in hooks if _home(hook.plugin)[0].partition(".")[0] not in BYSTANDERS]

    def describe(self, hook: pluggy.HookImpl) -> str:
        name, file = _home(hook.plugin)
        return self._places.portable(file) if file and self._places.is_project(file) else name


def _home(plugin: object) -> tuple[str, str]:
    """The name and file of the module that defines a plugin."""
    if isinstance(plugin, ModuleType):
        return plugin.__name__, location_of(plugin).file
    name = (plugin if isinstance(plugin, type) else type(plugin)).__module__
    return name, location_of(sys.modules.get(name)).file
