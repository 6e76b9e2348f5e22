"""Modules that Python can import and git does not list: ignored ones, and those behind a linked folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.records.inputs import TOOL_FOLDERS
from pytest_skim.scan.graph.modules import real_name
from pytest_skim.scan.walk import ENVIRONMENT_MARKERS, walk
from pytest_skim.sharding import git


def unlisted_modules(top: Path, files: set[str]) -> set[str]:
    ignored = git.ignored(top) or set()
    found = {module for name in ignored for module in _modules_at(top, name)}
    modules = found | {name for name in files if name.endswith(".py")}
    for name in (files | ignored) - modules:
        if os.path.islink(top / name) and (target := real_name(top, name)):
            inside = (module for module in modules if module.startswith(f"{target}/"))
            found.update(name + module.removeprefix(target) for module in inside)
    return found - files


def _modules_at(top: Path, name: str) -> Iterator[str]:
    if name.endswith(".py"):
        yield name
    elif _may_be_package(os.path.basename(name)) and not os.path.islink(folder := top / name):
        if any(os.path.exists(folder / marker) for marker in ENVIRONMENT_MARKERS):
            return
        for entry in walk(str(folder), lambda one: _may_be_package(one.name), markers=ENVIRONMENT_MARKERS):
            if entry.name.endswith(".py"):
                yield Path(entry.path).relative_to(top).as_posix()


def _may_be_package(folder: str) -> bool:
    return folder.isidentifier() and folder not in TOOL_FOLDERS and folder != "node_modules"
