"""Paths -> the edit that each file would get."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_skim.compat.config import settings_only
from pytest_skim.guard.audit.patterns import matching
from pytest_skim.profile.defer.neighbours import Neighbours, python_files
from pytest_skim.profile.defer.plan import plan
from pytest_skim.profile.defer.rewrite import rewrite
from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.trace import short_path
from pytest_skim.scan.usage import Binding


@dataclass
class Edit:
    path: Path
    before: bytes
    after: bytes
    moved: list[Binding]
    declined: dict[Binding, str]

    @property
    def name(self) -> str:
        return short_path(str(self.path.resolve()))  # a patch does not apply through a link

    @property
    def diff(self) -> bytes:
        old, new = (f"{side}/{self.name}".encode(errors="surrogateescape") for side in "ab")
        lines = difflib.diff_bytes(
            difflib.unified_diff, self.before.splitlines(True), self.after.splitlines(True), old, new
        )
        return b"".join(
            line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
        )

    def to_json(self) -> dict[str, object]:
        return {
            "path": self.name,
            "moved": [{"line": one.line, "import": one.imported} for one in self.moved],
            "declined": [
                {"line": one.line, "import": one.imported, "reason": why}
                for one, why in self.declined.items()
            ],
            "diff": self.diff.decode(errors="replace"),
        }


def find_edits(paths: Sequence[Path], modules: Sequence[str]) -> tuple[list[Edit], list[str]]:
    """The edits, and a message for each file that could not be read. Nothing is written."""
    if missing := [path for path in paths if not path.exists()]:
        raise ProfileError(f"there is no file or folder {missing[0]}")
    try:
        with settings_only([str(path.absolute()) for path in paths], lambda parser: None) as config:
            root = config.rootpath if config.inipath else _checkout(config.rootpath)
            test_files = ["conftest.py", *config.getini("python_files")]
            skipped_folders = config.getini("norecursedirs")
            test_names = [*config.getini("python_functions"), *config.getini("python_classes")]
    except (pytest.UsageError, pytest.fail.Exception) as error:
        raise ProfileError(f"cannot read pytest's configuration: {error}") from None
    targets = {file.resolve(): file for path in paths for file in _expand(path, test_files, skipped_folders)}
    neighbours = Neighbours(root, list(targets.values()), test_names)
    edits, errors = [], []
    for path in targets.values():
        try:
            planned = plan(path, modules, neighbours)
            after = rewrite(planned) if planned.moves else planned.source
        except ProfileError as error:
            errors.append(f"{path} is left alone: {error}")
            continue
        if planned.moves or planned.declined:
            edits.append(
                Edit(path, planned.source, after, [move.binding for move in planned.moves], planned.declined)
            )
    return edits, errors


def _checkout(folder: Path) -> Path:
    """With no configuration, pytest's root can lie below the files that import from a test file."""
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)


def _expand(path: Path, test_files: list[str], skipped_folders: list[str]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for file in python_files(path):
        folders = [path / folder for folder in file.relative_to(path).parents[:-1]]
        is_skipped = any(matching(skipped_folders, folder.absolute()) for folder in folders)
        if matching(test_files, file.absolute()) and not is_skipped:
            yield file
