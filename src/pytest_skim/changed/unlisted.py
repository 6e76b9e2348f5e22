"""Modules that Python can import and git does not list: ignored ones, and those behind a linked folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.records.inputs import TOOL_FOLDERS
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


def real_name(top: Path, name: str) -> str:
    """Empty if links lead out of the repository."""
    target = Path(os.path.realpath(top / name))
    return target.relative_to(top).as_posix() if target.is_relative_to(top) else ""


def _modules_at(top: Path, name: str) -> Iterator[str]:
    if name.endswith(".py"):
        yield name
    elif _may_be_package(os.path.basename(name)) and not os.path.islink(top / name):
        for folder, folders, files in os.walk(top / name):
            if "pyvenv.cfg" in files or "conda-meta" in folders:
                folders.clear()
                continue
            folders[:] = filter(_may_be_package, folders)
            start = Path(folder).relative_to(top).as_posix()
            yield from (f"{start}/{file}" for file in files if file.endswith(".py"))


def _may_be_package(folder: str) -> bool:
    return folder.isidentifier() and folder not in TOOL_FOLDERS and folder != "node_modules"
