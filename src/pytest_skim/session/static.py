"""Gives the static scan its place in a pytest run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pytest_skim.cache.source import read_source
from pytest_skim.compat.config import bytecode_suffix
from pytest_skim.scan.naming import Naming
from pytest_skim.session.files import File
from pytest_skim.session.workspace import Workspace
from pytest_skim.speedups.upcoming import has_cores_to_itself, likely_test_files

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

    def __init__(self, workspace: Workspace, needs_names: bool) -> None:
        """Unless `needs_names`, only the files that may have no test at all are worth a scan."""
        self._workspace = workspace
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

        try:
            return self.surveyor().survey(file.path, file.module_name, source)
        except Unknown as unknown:
            return str(unknown)

    def surveyor(self) -> Surveyor:
        from pytest_skim.scan.survey import Surveyor

        if self._surveyor is None:
            places = self._workspace.places
            self._surveyor = Surveyor(
                self._facts(),
                self._workspace.locator,
                lambda path: not places.is_project(path),
                self._rules(),
            )
        return self._surveyor

    @property
    def consulted(self) -> dict[str, set[int]]:
        """The files that the surveys so far rest on."""
        return self._library.consulted if self._library else {}

    def scan_ahead(self) -> None:
        self._facts().start_helpers()

    def close(self) -> None:
        if self._library is not None:
            self._library.close()
        self._library = self._surveyor = None

    def _rules(self) -> Naming:
        if self._naming is not self._workspace.naming():
            self._naming, self._surveyor = self._workspace.naming(), None
        assert self._naming is not None
        return self._naming

    def _facts(self) -> Library:
        from pytest_skim.scan.library import Library

        if self._library is None:
            self._library = Library(
                self._workspace.store, bytecode_suffix(self._workspace.config), self._upcoming
            )
        return self._library

    def _upcoming(self) -> Iterator[str]:
        config = self._workspace.config
        for path in likely_test_files(config) if has_cores_to_itself(config) else ():
            if self._needs_names or not self._rules().plainly_defines_a_test(read_source(path) or b""):
                yield path
