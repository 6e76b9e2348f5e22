"""Gives the static scan its place in a pytest run."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_skim.collect.files import File
from pytest_skim.collect.workspace import Workspace
from pytest_skim.compat.config import bytecode_suffix
from pytest_skim.scan.naming import Naming
from pytest_skim.scan.source import read_source

if TYPE_CHECKING:
    from pytest_skim.scan.library import Library
    from pytest_skim.scan.survey import Survey, Surveyor

# These can make tests out of a file's other names.
_NAMING_HOOKS = (
    "pytest_pycollect_makeitem",
    "pytest_pycollect_makemodule",
    "pytest_make_collect_report",
    "pytest_collectstart",
)


class StaticScan:
    """The scanner is imported on first use: a run with valid records never needs it."""

    def __init__(self, workspace: Workspace, paths: Sequence[str], needs_names: bool) -> None:
        """Unless `needs_names`, only the files that may have no test at all are worth a scan."""
        self._workspace = workspace
        self._paths = paths
        self._needs_names = needs_names
        self._library: Library | None = None
        self._surveyor: Surveyor | None = None
        self._naming: Naming | None = None

    def survey(self, file: File, needs_names: bool) -> Survey | str:
        """The file's survey, or why there is none."""
        workspace = self._workspace
        if file.is_doctest:
            return "only an import shows its doctests"
        source = read_source(file.path)
        if source is None:
            return "it cannot be read"
        if not needs_names and self._rules().plainly_defines_a_test(source):
            return "only an import shows its parameters and marks"
        if hook := workspace.plugins.unknown_hook(file.parent, _NAMING_HOOKS):
            return f"{hook} may add tests"
        from pytest_skim.scan.resolve import Unknown
        from pytest_skim.scan.survey import Surveyor

        if self._surveyor is None:
            places = workspace.places
            self._surveyor = Surveyor(
                self._facts(), workspace.locator, lambda path: not places.is_project(path), self._rules()
            )
        try:
            return self._surveyor.survey(file.path, file.module_name, source)
        except Unknown as unknown:
            return str(unknown)

    def scan_ahead(self) -> None:
        self._facts().start_helpers()

    def close(self) -> None:
        if self._library is not None:
            self._library.close()
        self._library = self._surveyor = None

    def _rules(self) -> Naming:
        setting = self._workspace.config.getini
        patterns = tuple(setting("python_classes")), tuple(setting("python_functions"))
        if self._naming is None or self._naming.patterns != patterns:
            self._naming, self._surveyor = Naming(*patterns), None
        return self._naming

    def _facts(self) -> Library:
        from pytest_skim.scan.library import Library

        if self._library is None:
            self._library = Library(
                self._workspace.store, bytecode_suffix(self._workspace.config), self._upcoming
            )
        return self._library

    def _upcoming(self) -> Iterator[str]:
        """A guess at the files that pytest will come to. A wrong one only wastes a helper's time."""
        config = self._workspace.config
        if hasattr(config, "workerinput") or getattr(config.known_args_namespace, "numprocesses", None):
            return  # the cores are taken
        file_patterns = [pattern.rpartition("/")[2] for pattern in config.getini("python_files")]
        tops = [str(config.invocation_params.dir / path) for path in self._paths]
        for top in tops or [str(config.rootpath / path) for path in config.getini("testpaths") or ["."]]:
            for path in _walk(top, file_patterns, config.getini("norecursedirs")):
                if self._needs_names or not self._rules().plainly_defines_a_test(read_source(path) or b""):
                    yield path


def _walk(folder: str, file_patterns: Sequence[str], ignored_folders: Sequence[str]) -> Iterator[str]:
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError:
        return
    if any(entry.name == "pyvenv.cfg" for entry in entries):
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            if not any(fnmatch.fnmatch(entry.name, pattern) for pattern in (*ignored_folders, "__pycache__")):
                yield from _walk(entry.path, file_patterns, ignored_folders)
        elif entry.name.endswith(".py") and any(fnmatch.fnmatch(entry.name, p) for p in file_patterns):
            yield entry.path
