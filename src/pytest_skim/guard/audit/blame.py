"""Inside pytest: which option, setting or hook has left a path or a test out."""

from __future__ import annotations

import fnmatch
import os
from pathlib import Path

import pytest

from pytest_skim.guard.audit.collection import Collection, Rule
from pytest_skim.guard.audit.patterns import matching
from pytest_skim.guard.findings import Code, Place

ITEM_HOOK = "pytest_collection_modifyitems"


def conftests(config: pytest.Config) -> dict[Path, object]:
    plugins = config.pluginmanager.list_name_plugin()
    return {Path(name): plugin for name, plugin in plugins if name.endswith("conftest.py")}


def for_ignoring(path: Path, config: pytest.Config, seen: Collection) -> Rule:
    for given in seen.narrowings:
        folder = config.invocation_params.dir
        if given.option.startswith("--ignore") and _covers(given.option, folder / given.value, path):
            return Rule(Code.NARROWED, narrowing=given)
    loaded = conftests(config)
    for file in (folder / "conftest.py" for folder in path.parents):
        for name in ("collect_ignore", "collect_ignore_glob"):
            for entry in getattr(loaded.get(file), name, ()):
                if _covers(name, file.parent / entry, path):
                    return Rule(Code.COLLECT_IGNORE, str(entry), Place(seen.relative(file)))
    if path.is_dir() and (pattern := matching(seen.settings["norecursedirs"], path)):
        return Rule(Code.NORECURSEDIRS, pattern)
    return nearest_hook("pytest_ignore_collect", path, config, seen)


def _covers(rule: str, entry: Path, path: Path) -> bool:
    target = os.path.abspath(entry)
    return fnmatch.fnmatch(str(path), target) if rule.endswith("glob") else str(path) == target


def for_deselecting(test_id: str, caller: str | tuple[str, int], seen: Collection) -> Rule | None:
    if isinstance(caller, tuple):
        return Rule(Code.DROPPED_BY_HOOK, ITEM_HOOK, Place(seen.relative(caller[0]), caller[1]))
    for given in seen.narrowings:
        if given.option == caller and (caller != "--deselect" or test_id.startswith(given.value)):
            return Rule(Code.NARROWED, narrowing=given)
    return None


def nearest_hook(name: str, path: Path, config: pytest.Config, seen: Collection) -> Rule:
    """The likeliest of the hooks that are not pytest's or skim's: the one that lives nearest to `path`."""
    functions = [hook.function for hook in getattr(config.pluginmanager.hook, name).get_hookimpls()]
    codes = [
        function.__code__
        for function in functions
        if hasattr(function, "__code__") and not function.__module__.startswith(("_pytest.", "pytest_skim."))
    ]
    if not codes:
        return Rule(Code.DROPPED_BY_HOOK, name)
    nearest = max(codes, key=lambda code: len({*Path(code.co_filename).parents} & {*path.parents}))
    return Rule(Code.DROPPED_BY_HOOK, name, Place(seen.relative(nearest.co_filename), nearest.co_firstlineno))
