"""A quicker way through a folder.

pytest makes several hook calls and a node for each file in a folder, which costs more than
judging the file. Where only pytest's own hooks would answer, their answers are known beforehand.
"""

from __future__ import annotations

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest

from pytest_skim.compat import collection as compat
from pytest_skim.scan.walk import ENVIRONMENT_MARKERS
from pytest_skim.session.workspace import Workspace

# A node, or the path of a file that pytest would make a plain Module of.
Child = pytest.Collector | str
_FILE_HOOKS = (
    "pytest_collect_file",
    "pytest_pycollect_makemodule",
    "pytest_collectstart",
    "pytest_make_collect_report",
    "pytest_collectreport",
)
_FOLDER_HOOKS = ("pytest_ignore_collect", "pytest_collect_directory")
_MOST_FOLDERS = 500  # in one look ahead: pytest may be about to ignore them all


class Folders:
    def __init__(
        self,
        workspace: Workspace,
        session: pytest.Session,
        contained: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._contained = contained
        self._workspace = workspace
        self._session = session
        self._children: dict[pytest.Collector, list[Child]] = {}
        self.passed_over: set[str] = set()  # folders in which pytest would have found nothing
        self._has_files: set[str] = set()
        options = vars(session.config.option)
        self._doctest_globs: list[str] = options.get("doctestglob") or ["test*.txt"]
        self._is_usable = not options.get("doctestmodules") and compat.can_collect_one_node(session)
        self._named_folders = {path.parent for path in compat.named_paths(session) if not path.is_dir()}

    def can_walk(self, node: object) -> bool:
        return node in self._children or (
            self._is_usable
            and type(node) in (pytest.Dir, pytest.Package)
            and isinstance(node, pytest.Directory)
            and not compat.was_collected(self._session, node)
            and os.path.join(node.path, "").startswith(os.path.join(self._session.config.rootpath, ""))
        )

    def walk(self, folder: pytest.Directory) -> Iterator[Child]:
        """What `session.genitems` would expand, in its order. Loads the folder's conftest."""
        if folder in self._children:
            yield from self._children[folder]
            return
        children = self._children[folder] = []

        def collect() -> list[pytest.Collector]:
            may_ignore = None
            with self._contained():
                may_ignore = self._may_ignore_files(folder) if self._is_predictable(folder) else None
            stock: Callable[[Any], Any] = type(folder).collect
            children.extend(stock(folder) if may_ignore is None else self._list(folder, may_ignore))
            return [child for child in children if not isinstance(child, str)]

        report = compat.collect_one_node(self._session, folder, collect)
        if not report.passed or all(not isinstance(child, str) for child in children):
            children[:] = report.result  # type: ignore[assignment]
        yield from children
        folder.ihook.pytest_collectreport(report=report)

    def _patterns(self) -> list[str]:
        return [*self._session.config.getini("python_files"), *self._doctest_globs]

    def _is_predictable(self, folder: pytest.Directory) -> bool:
        return not (
            self._workspace.plugins.unknown_hook(folder, _FILE_HOOKS)
            or folder.path in self._named_folders
            or any("/" in pattern or os.sep in pattern for pattern in self._patterns())
        )

    def _may_ignore_files(self, folder: pytest.Directory) -> Callable[[str], bool]:
        """Which file names `pytest_ignore_collect` has to be asked about."""
        plugins, options = self._workspace.plugins, vars(self._session.config.option)
        lists = [options.get("ignore") or (), *plugins.conftest_values("collect_ignore")]
        if (
            options.get("ignore_glob")
            or not all(isinstance(paths, list | tuple | set) for paths in lists)
            or plugins.unknown_hook(folder, ["pytest_ignore_collect"])
            or plugins.conftest_values("collect_ignore_glob")
        ):
            return lambda name: True
        return _last_parts(tuple(path for paths in lists for path in paths)).__contains__

    def _list(self, folder: pytest.Directory, may_ignore: Callable[[str], bool]) -> Iterator[Child]:
        config, hooks = self._session.config, folder.ihook
        is_wanted, is_doctest = _matcher(*self._patterns()), _matcher(*self._doctest_globs)
        is_package = isinstance(folder, pytest.Package)
        may_pass_over = not self._workspace.plugins.unknown_hook(folder, _FOLDER_HOOKS)
        for entry in compat.folder_entries(folder.path, init_first=is_package):
            if entry.name == "__pycache__" and not may_ignore(entry.name):
                continue
            if entry.is_dir():
                path = Path(entry.path)
                is_named = self._session.isinitpath(path, with_parents=True)
                if not is_named and may_pass_over and self._is_barren(entry):
                    continue
                if is_named or not hooks.pytest_ignore_collect(collection_path=path, config=config):
                    yield from filter(None, [hooks.pytest_collect_directory(path=path, parent=folder)])
            elif is_wanted(name := os.path.normcase(entry.name)) and entry.is_file():
                if may_ignore(name) and hooks.pytest_ignore_collect(
                    collection_path=Path(entry.path), config=config
                ):
                    continue
                if entry.name.endswith(".py") and name != ".py" and not is_doctest(name):
                    yield entry.path
                else:
                    yield from hooks.pytest_collect_file(file_path=Path(entry.path), parent=folder)

    def _is_barren(self, top: os.DirEntry[str]) -> bool:
        """Whether it holds no test file and no conftest at any depth, as translations and assets do."""
        config = self._session.config
        is_wanted = _matcher("conftest.py", *ENVIRONMENT_MARKERS, *self._patterns())
        is_ignored = _matcher("", *config.getini("norecursedirs"))
        pending = [top]
        for folder in pending:
            is_pytests_affair = folder.is_symlink() or is_ignored(folder.name) or len(pending) > _MOST_FOLDERS
            if is_pytests_affair or folder.path in self._has_files:
                return False
            try:
                with os.scandir(folder.path) as entries:
                    for entry in entries:
                        if is_wanted(os.path.normcase(entry.name)):
                            self._has_files.update(one.path for one in pending if _is_in(folder, one))
                            return False
                        pending += [entry] if entry.name != "__pycache__" and entry.is_dir() else []
            except OSError:
                return False
        self.passed_over.update(folder.path for folder in pending)
        return True


def _is_in(folder: os.DirEntry[str], other: os.DirEntry[str]) -> bool:
    return (folder.path + os.sep).startswith(other.path + os.sep)


@functools.lru_cache(maxsize=1)
def _last_parts(paths: tuple[str | Path, ...]) -> set[str]:
    return {os.path.basename(os.path.normcase(os.path.abspath(path))) for path in paths}


@functools.cache
def _matcher(*globs: str) -> Callable[[str], object]:
    return re.compile("|".join(fnmatch.translate(os.path.normcase(glob)) for glob in globs)).match
