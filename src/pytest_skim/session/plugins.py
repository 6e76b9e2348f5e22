"""The registered plugins and conftests, and what their hooks mean for skipping."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import pluggy
import pytest

from pytest_skim.compat.collection import defines_fixtures, hooks_of, hooks_within, split_item_hooks
from pytest_skim.records.locate import location_of
from pytest_skim.records.places import Owner, Places

# They change no file's tests, so records hold with them or without.
_BYSTANDERS = frozenset({"_pytest", "pytest_skim", "xdist", "pytest_cov", "__channelexec__"})
# Their collection hooks add no test under a new name, and bring none back after deselection.
_UNDERSTOOD = _BYSTANDERS | {
    "_hypothesis_pytestplugin",
    "anyio",
    "pytest_asyncio",
    "pytest_django",
    "pytest_randomly",
    "pytest_split",
    "pytest_trio",
}
# A conftest with one of these reaches beyond its own folder.
_RESHAPING_HOOKS = frozenset({"pytest_configure", "pytest_make_parametrize_id", "pytest_plugin_registered"})
_ITEM_HOOK = "pytest_collection_modifyitems"
# These are handed tests, or their functions, before deselection.
_HOOKS_THAT_SEE_TESTS = (
    _ITEM_HOOK,
    "pytest_pycollect_makeitem",
    "pytest_generate_tests",
    "pytest_make_collect_report",
    "pytest_itemcollected",
    "pytest_collectreport",
    "pytest_deselected",
)
_REPORTING_HOOKS = (
    "pytest_runtest",
    "pytest_report",
    "pytest_terminal_summary",
    "pytest_sessionfinish",
    "pytest_unconfigure",
    "pytest_collection_finish",
    "pytest_collectreport",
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
        self._conftests: list[tuple[str, ModuleType]] = []
        self._first_conftests = 0
        self.registrations = 0
        self.relevant: list[Plugin] = []
        self.objects: list[object] = []  # the relevant ones of the project that are no modules
        self.reporters: set[str] = set()  # project files that only watch the run

    def add(self, plugin: object) -> None:
        self.registrations += 1
        self._unknown_hooks.clear()
        name, file = _home(plugin)
        owner, path = self._places.owner(file) if file else (Owner.LIBRARY, "")
        if name.partition(".")[0] in _BYSTANDERS or owner in (Owner.RUNTIME, Owner.SKIM):
            return
        manager = self._config.pluginmanager
        hooks = {caller.name for caller in manager.get_hookcallers(plugin) or ()}
        path = path if owner is Owner.PROJECT else ""
        label = self._places.portable(path) if path else name.partition(".")[0]
        if (
            isinstance(plugin, ModuleType)
            and os.path.basename(manager.get_name(plugin) or "") == "conftest.py"
        ):
            folder, reshapes = os.path.dirname(file), not hooks.isdisjoint(_RESHAPING_HOOKS)
            self._conftests.append((folder, plugin))
            self.relevant.append(Plugin(label if path else name, path, folder, reshapes, _ITEM_HOOK in hooks))
        elif (
            hooks
            and all(hook.startswith(_REPORTING_HOOKS) for hook in hooks)
            and not defines_fixtures(plugin)
        ):
            self.reporters.add(path)
        else:
            self.relevant.append(Plugin(label, path, "", True, _ITEM_HOOK in hooks))
            self.objects += [plugin] if path and not isinstance(plugin, ModuleType) else []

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

    def has_hook_that_sees_tests(self) -> bool:
        """One that is not pytest's own."""
        hooks = (hook for name in _HOOKS_THAT_SEE_TESTS for hook in hooks_of(self._config.hook, name))
        return bool(self.active(hooks))

    def conftest_values(self, name: str) -> list[Any]:
        return [value for _, conftest in self._conftests if (value := getattr(conftest, name, None))]

    def unknown(self, hooks: Iterable[pluggy.HookImpl]) -> list[pluggy.HookImpl]:
        return [hook for hook in hooks if _home(hook.plugin)[0].partition(".")[0] not in _UNDERSTOOD]

    def active(self, hooks: Iterable[pluggy.HookImpl]) -> list[pluggy.HookImpl]:
        return [hook for hook in hooks if _home(hook.plugin)[0].partition(".")[0] not in _BYSTANDERS]

    def early_hooks(self) -> list[pluggy.HookImpl]:
        """Hooks that change the list before deselection, and that skim does not know."""
        return self.unknown(split_item_hooks(self._config)[0])

    def late_hooks(self) -> list[pluggy.HookImpl]:
        """Hooks that get the list after deselection, and that skim does not know."""
        relay = self._config.hook
        finishing = relay.pytest_collection_finish.get_hookimpls()
        wrapping = [h for h in relay.pytest_collection.get_hookimpls() if h.wrapper or h.hookwrapper]
        return self.unknown([*split_item_hooks(self._config)[1], *finishing, *wrapping])

    def describe(self, hook: pluggy.HookImpl) -> str:
        name, file = _home(hook.plugin)
        return self._places.portable(file) if file and self._places.is_project(file) else name

    def file_of(self, hook: pluggy.HookImpl) -> str:
        return getattr(getattr(hook.function, "__code__", None), "co_filename", "")


def _home(plugin: object) -> tuple[str, str]:
    """The name and file of the module that defines a plugin."""
    if isinstance(plugin, ModuleType):
        return plugin.__name__, location_of(plugin).file
    name = (plugin if isinstance(plugin, type) else type(plugin)).__module__
    return name, location_of(sys.modules.get(name)).file
