"""Submodules that a file uses as attributes, and leaves to other test files to import.

`import unittest` and then `unittest.mock.patch` works in a full run if any file imports `unittest.mock`.
"""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence

from pytest_skim.collect.files import File
from pytest_skim.collect.workspace import Workspace
from pytest_skim.record import inputs
from pytest_skim.scan.locate import attributes, location_of
from pytest_skim.scan.source import read_source, read_text


def import_borrowed(workspace: Workspace, users: Iterable[File], files: Sequence[File]) -> None:
    """Import those that a skipped one of `files` would have imported."""
    for name, path in sorted({found for file in users for found in _missing(workspace, file)}):
        if _is_imported_by_any(workspace, name, path, [file for file in files if not file.is_imported]):
            # Its failure or warning would have been the skipped file's.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                importlib.import_module(name)


def _missing(workspace: Workspace, file: File) -> Iterator[tuple[str, str]]:
    """Each with its file."""
    namespace = attributes(sys.modules.get(file.module_name))
    packages = {name: value for name, value in namespace.items() if "__path__" in attributes(value)}
    text = read_text(file.path) if packages else ""
    for first, package in packages.items():
        for rest in set(re.findall(rf"{re.escape(first)}\.([\w.]+)", text)):
            parent = package
            for part in rest.split("."):
                if part not in attributes(parent):
                    yield from _submodule(workspace, parent, part)
                    break
                parent = attributes(parent)[part]


def _submodule(workspace: Workspace, package: object, name: str) -> Iterator[tuple[str, str]]:
    found = workspace.locator.search(name, location_of(package).folders)
    if found is not None and found.file:
        loads_lazily = "__getattr__" in attributes(package) and not workspace.places.is_project(found.file)
        if not loads_lazily:
            yield f"{attributes(package).get('__name__')}.{name}", found.file


def _is_imported_by_any(workspace: Workspace, name: str, path: str, files: Sequence[File]) -> bool:
    from pytest_skim.scan.extract import extract
    from pytest_skim.scan.imports import absolute

    roots = {file.key: file.record.inputs for file in files if file.record is not None}
    key = inputs.MODULE + workspace.places.portable(path)
    if workspace.places.is_project(path) and workspace.freshness.leading_to(roots, lambda _, own: key in own):
        return True
    word = name.rpartition(".")[2].encode()
    for file in files:
        if word in (source := read_source(file.path) or b""):
            facts = extract(source)
            for module, _, member in (target.partition(":") for target in (*facts.required, *facts.optional)):
                imported = f"{absolute(module, file.module_name.rpartition('.')[0])}.{member}."
                if imported.startswith(name + "."):
                    return True
    return False
