"""Submodules that a file uses as attributes, and leaves to other test files to import.

`import unittest` and then `unittest.mock.patch` works in a full run if any file imports `unittest.mock`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType

from pytest_skim.collect.files import File
from pytest_skim.collect.workspace import Workspace
from pytest_skim.record import inputs
from pytest_skim.record.places import Owner
from pytest_skim.scan.locate import attributes, location_of
from pytest_skim.scan.naming import supports_tests
from pytest_skim.scan.source import read_source, read_text

_LOCAL_IMPORT = re.compile(r"    import (\w+)")


def import_borrowed(workspace: Workspace, users: Iterable[File], files: Sequence[File]) -> None:
    """Import those that a skipped one of `files` would have imported."""
    modules = {id(home): home for file in users for home in _test_code(workspace, file)}.values()
    tried: set[tuple[str, str]] = set()
    # Importing one may show that the next part of a dotted name is missing too.
    while missing := {found for module in modules for found in _missing(workspace, module)} - tried:
        tried |= missing
        if not sum(_lend(workspace, name, path, files) for name, path in sorted(missing)):
            return


def mend_import(workspace: Workspace, error: AttributeError, earlier: Sequence[File]) -> bool:
    """Whether a file's import failed for want of a submodule, which is loaded now."""
    wanted = _submodule(workspace, error.obj, error.name or "")
    return any(name not in sys.modules and _lend(workspace, name, path, earlier) for name, path in wanted)


def _lend(workspace: Workspace, name: str, path: str, files: Sequence[File]) -> bool:
    if not _is_imported_by_any(workspace, name, path, [file for file in files if not file.is_imported]):
        return False
    # Its failure or warning would have been the skipped file's.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        importlib.import_module(name)
    return name in sys.modules


def _test_code(workspace: Workspace, file: File) -> Iterator[object]:
    """The file's module, those of its classes' bases, and the helper modules that it takes functions from."""
    yield (own := sys.modules.get(file.module_name))
    bases: set[str] = set()
    helpers: set[str] = set()
    for value in list(attributes(own).values()):
        if type(value) is FunctionType:
            helpers.add(value.__module__)
        elif issubclass(type(value), type) and vars(value).get("__module__") == file.module_name:
            bases.update(str(vars(base).get("__module__")) for base in value.__mro__)
    for name in bases | helpers:
        path = location_of(module := sys.modules.get(name)).file
        is_project = path and workspace.places.is_project(path)
        if is_project and (name in bases or supports_tests(workspace.places.portable(path))):
            yield module


def _missing(workspace: Workspace, module: object) -> Iterator[tuple[str, str]]:
    """Each with its file."""
    text = read_text(location_of(module).file)
    local = {name: sys.modules.get(name) for name in _LOCAL_IMPORT.findall(text)}
    for first, package in (local | attributes(module)).items():
        if "__path__" not in attributes(package):
            continue
        for rest in set(re.findall(rf"{re.escape(first)}\.([\w.]+)", text)):
            parent = package
            for part in rest.split("."):
                if part not in attributes(parent):
                    if not _loads_lazily(workspace, parent):
                        yield from _submodule(workspace, parent, part)
                    break
                parent = attributes(parent)[part]


def _submodule(workspace: Workspace, package: object, name: str) -> Iterator[tuple[str, str]]:
    found = workspace.locator.search(name, location_of(package).folders)
    if found is not None and found.file:
        yield f"{attributes(package).get('__name__')}.{name}", found.file


def _loads_lazily(workspace: Workspace, package: object) -> bool:
    file = location_of(package).file
    return "__getattr__" in attributes(package) and workspace.places.owner(file)[0] is Owner.LIBRARY


def _is_imported_by_any(workspace: Workspace, name: str, path: str, files: Sequence[File]) -> bool:
    """By itself, or through a project module that its record knows of."""
    places = workspace.places
    own_key = inputs.MODULE + places.portable(path) if places.is_project(path) else None

    @functools.cache
    def loads_it(key: str) -> bool:
        if own_key is not None or not key.startswith(inputs.MODULE):
            return key == own_key
        return _imports(places.local(key.removeprefix(inputs.MODULE)), "", name)

    roots = {file.key: file.record.inputs for file in files if file.record is not None}
    return any(_imports(file.path, file.module_name.rpartition(".")[0], name) for file in files) or bool(
        workspace.freshness.leading_to(roots, lambda _, own: any(map(loads_it, own)))
    )


def _imports(path: str, package: str, name: str) -> bool:
    from pytest_skim.scan.extract import extract
    from pytest_skim.scan.imports import absolute

    source = read_source(path) or b""
    if name.rpartition(".")[2].encode() not in source:
        return False
    facts = extract(source)
    targets = (target.partition(":") for target in (*facts.required, *facts.optional))
    return any(
        f"{absolute(module, package)}.{member}.".startswith(name + ".") for module, _, member in targets
    )
