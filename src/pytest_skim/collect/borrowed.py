"""Submodules that a file uses as attributes, and leaves to other test files to import.

`import unittest` and then `unittest.mock.patch` works in a full run if any file imports `unittest.mock`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FunctionType

from pytest_skim.collect.files import File
from pytest_skim.collect.workspace import Workspace
from pytest_skim.record import inputs
from pytest_skim.record.places import Owner
from pytest_skim.scan.locate import attributes, location_of
from pytest_skim.scan.naming import supports_tests
from pytest_skim.scan.source import read_source, read_text

_DOTTED = re.compile(r"[\w.]+")
_NO_USE_FOLLOWS = re.compile(r"""(?:[\w.'"`]|from |import )\Z""")
_PLAIN_IMPORT = re.compile(r"import (\w+)(?: as (\w+))?")


def import_borrowed_early(workspace: Workspace, user: File, files: Sequence[File]) -> None:
    """Before a file's import: those that a skipped one of the files before it would have imported."""
    text = read_text(user.path)
    _lend_all(
        workspace,
        lambda: (found for found in _missing(workspace, text, {}) if f"import {found[0]}" not in text),
        lambda: itertools.takewhile(lambda file: file is not user, files),
    )


def import_borrowed(
    workspace: Workspace, users: Iterable[File], plugins: Iterable[object], files: Sequence[File]
) -> None:
    """Before their tests run: those that a skipped one of `files` would have imported."""
    modules = (*plugins, *(home for file in users for home in _test_code(workspace, file)))
    for path, module in {location_of(module).file: module for module in modules}.items():
        if path and workspace.places.is_project(path):
            missing = functools.partial(_missing, workspace, read_text(path), attributes(module))
            _lend_all(workspace, missing, lambda: files)


def _lend_all(
    workspace: Workspace,
    missing: Callable[[], Iterable[tuple[str, str]]],
    files: Callable[[], Iterable[File]],
) -> None:
    tried: set[tuple[str, str]] = set()
    # Importing one may show that the next part of a dotted name is missing too.
    while wanted := set(missing()) - tried:
        tried |= wanted
        skipped = [file for file in files() if not file.is_imported]
        lent = [name for name, path in sorted(wanted) if _is_imported_by_any(workspace, name, path, skipped)]
        if not lent:
            return
        for name in lent:
            # Its failure or warning would have been the skipped file's.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                importlib.import_module(name)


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
        module = sys.modules.get(name)
        if name in bases or supports_tests(workspace.places.portable(location_of(module).file)):
            yield module


def _missing(workspace: Workspace, text: str, namespace: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """The submodules that a source uses and that are not loaded, each with its file."""
    packages = {
        key: str(attributes(value).get("__name__"))
        for key, value in namespace.items()
        if "__path__" in attributes(value)
    }
    for match in _PLAIN_IMPORT.finditer(text):
        if not text[text.rfind("\n", 0, match.start()) + 1 : match.start()].strip():
            packages.setdefault(match[2] or match[1], match[1])
    for first, name in packages.items():
        for rest in set(_attributes_used(text, first)):
            yield from _first_missing(workspace, name, rest.split("."))


def _attributes_used(text: str, name: str) -> Iterator[str]:
    """What follows the name and a dot, except in an import statement or at the start of a string."""
    at = -1
    while (at := text.find(name + ".", at + 1)) >= 0:
        rest = _DOTTED.match(text, at + len(name) + 1)
        if rest and not _NO_USE_FOLLOWS.search(text, max(at - len("import "), 0), at):
            yield rest[0]


def _first_missing(workspace: Workspace, package: str, parts: list[str]) -> Iterator[tuple[str, str]]:
    module = sys.modules.get(package)
    if parts[0] in attributes(module):
        inner = attributes(attributes(module)[parts[0]])
        if parts[1:] and "__path__" in inner:
            yield from _first_missing(workspace, str(inner.get("__name__")), parts[1:])
        return
    if _loads_lazily(workspace, module):
        return
    where = workspace.locator.top(package) if module is None and "." not in package else location_of(module)
    found = workspace.locator.search(parts[0], where.folders) if where else None
    if not (where and found and found.file):
        return
    if module is not None or not _may_load(where.file, package, parts[0]):
        yield f"{package}.{parts[0]}", found.file


def _may_load(init: str, package: str, submodule: str) -> bool:
    """Whether importing the package is likely to bring it. Searching the skipped files costs far more."""
    if package in sys.stdlib_module_names:
        return _imports(init, package, f"{package}.{submodule}")
    return re.search(rf"\b{submodule}\b", read_text(init)) is not None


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
