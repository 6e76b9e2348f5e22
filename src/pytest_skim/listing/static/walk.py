"""The files that pytest would visit, in its order."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pytest

from pytest_skim.compat.parameters import is_environment, matches_any
from pytest_skim.listing.static.finder import Finder, is_above
from pytest_skim.listing.static.model import ANY, Effects
from pytest_skim.listing.static.options import Options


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

    def files(self, target: Target, all_targets: Sequence[Target]) -> Iterator[File]:
        self._named = {one.path for one in all_targets}
        if os.path.isdir(target.path):
            yield from self._folder(target.path, "", ())
        else:
            self.conftests |= dict.fromkeys(self._finder.conftests(os.path.dirname(target.path)))
            yield self._file(target.path, "")

    def _file(self, path: str, doubt: str) -> File:
        is_named, is_python = path in self._named, path.endswith(".py")
        is_doctest = self._has_doctests and (
            self._values.doctestmodules
            if is_python
            else (is_named and path.endswith((".txt", ".rst")))
            or matches_any(path, self._values.doctestglob or ["test*.txt"])
        )
        return File(path, is_python and (is_named or matches_any(path, self._test_files)), is_doctest, doubt)

    def _folder(self, folder: str, doubt: str, around: tuple[str, ...]) -> Iterator[File]:
        if (real := os.path.realpath(folder)) in around:
            return
        conftests = self._finder.conftests(folder)
        self.conftests |= dict.fromkeys(conftests)
        # The closest conftest that has a list decides alone.
        lists = {name: paths for one in conftests for name, paths in self._effects_of(one).ignored.items()}
        sure, possible = lists.get("collect_ignore", ((), ()))
        sure_globs, possible_globs = lists.get("collect_ignore_glob", ((), ()))
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: (entry.name != "__init__.py", entry.name))
        except OSError as error:
            yield File(folder, False, False, f"it cannot be read: {error.strerror}")
            return
        for entry in entries:
            path, is_folder = entry.path, os.path.isdir(entry.path)
            is_named = path in self._named or (is_folder and any(is_above(path, one) for one in self._named))
            if not is_named and (
                path in sure or _matches(path, sure_globs) or self._is_ignored(path, is_folder)
            ):
                continue
            may_be_ignored = not is_named and (
                path in possible or ANY in possible or _matches(path, possible_globs)
            )
            own_doubt = doubt or "a conftest's collect_ignore may leave it out" * may_be_ignored
            if is_folder:
                yield from self._folder(path, own_doubt, (*around, real))
            elif os.path.isfile(path) and any((file := self._file(path, own_doubt))[1:3]):
                yield file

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
