"""The files that pytest will probably collect, from the disk and the arguments alone.

Conftests have no say here. A wrong guess costs balance, never a test.
"""

from __future__ import annotations

import fnmatch
import os
import stat
from collections.abc import Iterable, Iterator

import pytest

from pytest_skim.scan.walk import likely_modules
from pytest_skim.sharding.names import file_name


def argument_path(config: pytest.Config, argument: str) -> str:
    return os.path.abspath(config.invocation_params.dir / argument.partition("::")[0])


class Tree:
    def __init__(self, config: pytest.Config) -> None:
        options = vars(config.option)
        self._root = str(config.rootpath)
        self._tops = [argument_path(config, argument) for argument in config.args]
        self.is_complete = all(map(os.path.exists, self._tops))  # --pyargs names packages
        self._python_files = ["*.py"] if options.get("doctestmodules") else config.getini("python_files")
        self._norecursedirs = config.getini("norecursedirs")
        self._ignored = tuple(argument_path(config, path) + os.sep for path in options.get("ignore") or ())
        self._ignored_globs = [argument_path(config, glob) for glob in options.get("ignore_glob") or ()]

    def sizes(self, also: Iterable[str] = ()) -> dict[str, int]:
        """Each file's size by its name. Of the names in `also`, those count that the run covers."""
        paths = [path for top in self._tops for path in ([top] if os.path.isfile(top) else self._walk(top))]
        covered = tuple(os.path.join(top, "") for top in self._tops) if self.is_complete else ""
        others = (os.path.normpath(os.path.join(self._root, name)) for name in also)
        paths += [path for path in others if path.startswith(covered) and not self._is_ignored(path)]
        sizes = {file_name(path, self._root): size_of(path) for path in set(paths)}
        return {name: size for name, size in sorted(sizes.items()) if size is not None}

    def _walk(self, top: str) -> Iterator[str]:
        return likely_modules(top, self._python_files, self._norecursedirs, self._is_ignored)

    def _is_ignored(self, path: str) -> bool:
        return (path + os.sep).startswith(self._ignored) or any(
            fnmatch.fnmatch(path, glob) for glob in self._ignored_globs
        )


def size_of(path: str) -> int | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
