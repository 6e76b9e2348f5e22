"""The files that pytest will probably collect, from the disk and the arguments alone.

Conftests have no say here. A wrong guess costs balance, never a test.
"""

from __future__ import annotations

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence

import pytest

from pytest_skim.sharding.names import file_name


def argument_path(config: pytest.Config, argument: str) -> str:
    return os.path.abspath(config.invocation_params.dir / argument.partition("::")[0])


def path_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """As pytest reads `python_files`: a pattern without a slash is for the name alone."""
    either = "|".join(fnmatch.translate(f"*/{p}") for p in patterns if "/" in p) or "(?!)"
    names = "|".join(fnmatch.translate(p) for p in patterns if "/" not in p) or "(?!)"
    by_path, by_name = re.compile(either).match, re.compile(names).match
    return lambda path: bool(by_name(os.path.basename(path)) or by_path("/" + path.replace(os.sep, "/")))


class Tree:
    def __init__(self, config: pytest.Config) -> None:
        options = vars(config.option)
        self._root = str(config.rootpath)
        self._tops = [argument_path(config, argument) for argument in config.args]
        self.is_complete = all(map(os.path.exists, self._tops))  # --pyargs names packages
        self._is_wanted = path_matcher(
            ["*.py"] if options.get("doctestmodules") else config.getini("python_files")
        )
        self._is_pruned = path_matcher([*config.getini("norecursedirs"), "__pycache__"])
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
        for folder, folders, files in os.walk(top):
            if "pyvenv.cfg" in files and folder != top:
                folders.clear()
                continue
            inner = ((name, os.path.join(folder, name)) for name in folders)
            folders[:] = [
                name for name, path in inner if not self._is_pruned(path) and not self._is_ignored(path)
            ]
            paths = (os.path.join(folder, name) for name in files if name.endswith(".py"))
            yield from (path for path in paths if self._is_wanted(path) and not self._is_ignored(path))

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
