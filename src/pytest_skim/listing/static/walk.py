"""The files that pytest would visit, in its order."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pytest

from pytest_skim.compat.parameters import is_environment, matches_any
from pytest_skim.listing.static.finder import Finder, is_above
from pytest_skim.listing.static.model import ANY, Effects
from pytest_skim.listing.static.options import Options
from pytest_skim.scan.walk import Entry, walk


class Target(NamedTuple):
    """One argument."""

    path: str
    names: str = ""  # what follows the first `::`

    def covers(self, other: Target) -> bool:
        if self.path != other.path:
            return is_above(self.path, other.path)
        return self.names in ("", other.names) or other.names.startswith(
            (f"{self.names}::", f"{self.names}[")
        )


class File(NamedTuple):
    path: str
    is_module: bool  # pytest collects its functions and classes
    is_doctest: bool
    doubt: str = ""


class _Folder(NamedTuple):
    """What its conftests are sure to ignore, and what they may."""

    doubt: str
    sure: Sequence[str]
    sure_globs: Sequence[str]
    possible: Sequence[str]
    possible_globs: Sequence[str]


def targets_of(arguments: Sequence[str], options: Options, finder: Finder) -> list[Target]:
    config, by_module = options.config, options.values.pyargs
    if not arguments and config.invocation_params.dir == config.rootpath:
        patterns = config.getini("testpaths")
        arguments = (
            patterns if by_module else [p for one in patterns for p in sorted(glob.glob(one, recursive=True))]
        )
    targets = []
    for argument in arguments or ["."]:
        path, _, names = argument.partition("::")
        if "[" in path and not os.path.exists(path):
            raise pytest.UsageError(f"path cannot contain [] parametrization: {argument}")
        path = os.path.abspath((by_module and _module_path(path, finder)) or path)
        if not os.path.exists(path):
            raise pytest.UsageError(f"file or directory not found: {argument}")
        if names and os.path.isdir(path):
            raise pytest.UsageError(f"directory argument cannot contain :: selection parts: {argument}")
        targets.append(Target(path, names))
    return targets


def _module_path(name: str, finder: Finder) -> str:
    top, *rest = name.split(".")
    location = finder.top(top)
    for part in rest:
        location = location and finder.search(part, location.folders)
    return "" if location is None else (*location.folders, location.file)[0]


class Walker:
    def __init__(self, options: Options, finder: Finder, effects_of: Callable[[str], Effects]) -> None:
        self._values = values = options.values
        self._finder = finder
        self._effects_of = effects_of
        self._test_files = options.config.getini("python_files")
        self._not_recursed = options.config.getini("norecursedirs")
        self._ignored = {os.path.abspath(path) for path in values.ignore or ()}
        self._ignored_globs = [os.path.abspath(pattern) for pattern in values.ignore_glob or ()]
        self._has_doctests = hasattr(values, "doctestglob") and "no:doctest" not in values.plugins
        self.conftests: dict[str, None] = {}  # all that were met

    def files(self, target: Target, all_targets: Sequence[Target]) -> list[File]:
        self._named = {one.path for one in all_targets}
        if os.path.isdir(target.path):
            return self._below(target.path)
        self.conftests |= dict.fromkeys(self._finder.conftests(os.path.dirname(target.path)))
        return [self._file(target.path, "")]

    def _file(self, path: str, doubt: str) -> File:
        is_named, is_python = path in self._named, path.endswith(".py")
        is_doctest = self._has_doctests and (
            self._values.doctestmodules
            if is_python
            else (is_named and path.endswith((".txt", ".rst")))
            or matches_any(path, self._values.doctestglob or ["test*.txt"])
        )
        return File(path, is_python and (is_named or matches_any(path, self._test_files)), is_doctest, doubt)

    def _below(self, top: str) -> list[File]:
        found: list[File] = []
        folders = {top: self._enter(top, "")}

        def doubt_about(entry: Entry, is_folder: bool) -> str | None:
            return self._doubt(entry.path, is_folder, folders[os.path.dirname(entry.path)])

        def enters(entry: Entry) -> bool:
            if (doubt := doubt_about(entry, True)) is not None:
                folders[entry.path] = self._enter(entry.path, doubt)
            return doubt is not None

        def unreadable(folder: str, error: OSError) -> None:
            found.append(File(folder, False, False, f"it cannot be read: {error.strerror}"))

        for entry in walk(top, enters, follows_links=True, unreadable=unreadable):
            if (doubt := doubt_about(entry, False)) is not None and os.path.isfile(entry.path):
                file = self._file(entry.path, doubt)
                if file.is_module or file.is_doctest:
                    found.append(file)
        return found

    def _enter(self, folder: str, doubt: str) -> _Folder:
        conftests = self._finder.conftests(folder)
        self.conftests |= dict.fromkeys(conftests)
        # The closest conftest that has a list decides alone.
        lists = {name: paths for one in conftests for name, paths in self._effects_of(one).ignored.items()}
        sure, possible = lists.get("collect_ignore", ((), ()))
        sure_globs, possible_globs = lists.get("collect_ignore_glob", ((), ()))
        return _Folder(doubt, sure, sure_globs, possible, possible_globs)

    def _doubt(self, path: str, is_folder: bool, parent: _Folder) -> str | None:
        """Why pytest may leave it out. None if it is sure to."""
        if path in self._named or (is_folder and any(is_above(path, one) for one in self._named)):
            return parent.doubt
        if path in parent.sure or _matches(path, parent.sure_globs) or self._is_ignored(path, is_folder):
            return None
        if path in parent.possible or ANY in parent.possible or _matches(path, parent.possible_globs):
            return parent.doubt or "a conftest's collect_ignore may leave it out"
        return parent.doubt

    def _is_ignored(self, path: str, is_folder: bool) -> bool:
        if path in self._ignored or _matches(path, self._ignored_globs):
            return True
        if not is_folder:
            return False
        return (
            os.path.basename(path) == "__pycache__"
            or (not self._values.collect_in_virtualenv and is_environment(path))
            or matches_any(path, self._not_recursed)
        )


def _matches(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatch(path, pattern) for pattern in patterns)
