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
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_skim.cache.source import read_source, read_text
from pytest_skim.records import inputs
from pytest_skim.records.locate import attributes, location_of
from pytest_skim.records.places import Owner
from pytest_skim.scan.imports import absolute, imports_in
from pytest_skim.scan.naming import supports_tests
from pytest_skim.session.files import File
from pytest_skim.session.workspace import Workspace

if TYPE_CHECKING:
    from pytest_skim.scan.facts import Facts

_NO_ATTRIBUTE = re.compile(r"AttributeError: module '([\w.]+)' has no attribute '(\w+)'")
_DOTTED = re.compile(r"[\w.]+")
_NO_USE_FOLLOWS = re.compile(r"""(?:[\w.'"`]|from |import )\Z""")


def import_borrowed_early(workspace: Workspace, user: File, files: Sequence[File]) -> None:
    """Before a file's import: those that a skipped one of the files before it would have imported."""
    text, package = read_text(user.path), user.module_name.rpartition(".")[0]
    _lend_all(
        workspace,
        functools.partial(_missing, workspace, text, package, None),
        lambda: itertools.takewhile(lambda file: file is not user, files),
    )


def import_borrowed(
    workspace: Workspace, users: Iterable[File], files: Sequence[File], done: set[str]
) -> None:
    """Before their tests run: those that a skipped one of `files` would have imported. `done` gains paths."""
    for module in (*workspace.config.pluginmanager.get_plugins(), *_test_code(workspace, users)):
        path, namespace = location_of(module).file, attributes(module)
        if path and path not in done and workspace.places.is_project(path):
            done.add(path)
            package = str(namespace.get("__package__") or "")
            missing = functools.partial(_missing, workspace, read_text(path), package, namespace)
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


def _test_code(workspace: Workspace, users: Iterable[File]) -> Iterator[object]:
    """Their modules, those of their classes' bases, and every loaded helper."""
    for file in users:
        yield (own := sys.modules.get(file.module_name))
        for value in list(attributes(own).values()):
            if issubclass(type(value), type) and vars(value).get("__module__") == file.module_name:
                yield from (sys.modules.get(str(vars(base).get("__module__"))) for base in value.__mro__)
    places = workspace.places
    for module in list(sys.modules.values()):
        path = attributes(module).get("__file__")
        if isinstance(path, str) and "test" in path.lower() and places.is_project(path):
            yield from [module] * supports_tests(places.portable(path))


def _missing(
    workspace: Workspace, text: str, package: str, namespace: Mapping[str, object] | None
) -> Iterator[tuple[str, str]]:
    """The submodules that a source uses and that are not loaded, each with its file.

    There is no `namespace` before the source has run.
    """
    packages = {
        key: str(attributes(value).get("__name__"))
        for key, value in (namespace or {}).items()
        if "__path__" in attributes(value)
    }
    about_to_load = set()
    for module, member, alias in imports_in(text):
        target = f"{absolute(module, package)}.{member}".rstrip(".")
        top = target.partition(".")[0]
        bound = target if alias or member else top
        if not _is_known_as_no_package(bound):
            packages.setdefault(alias or member or top, bound)
        about_to_load |= _with_parents(target) if namespace is None else set()
    for first, name in packages.items():
        for rest in set(_attributes_used(text, first)):
            yield from _first_missing(workspace, f"{name}.{rest}", about_to_load | _with_parents(name))


def _is_known_as_no_package(name: str) -> bool:
    parent, _, last = name.rpartition(".")
    holder = attributes(sys.modules.get(parent)) if parent else sys.modules
    return last in holder and "__path__" not in attributes(holder[last])


def _with_parents(name: str) -> set[str]:
    return set(itertools.accumulate(name.split("."), "{}.{}".format))


def _attributes_used(text: str, name: str) -> Iterator[str]:
    """What follows the name and a dot, except in an import statement or at the start of a string."""
    at = -1
    while (at := text.find(name + ".", at + 1)) >= 0:
        rest = _DOTTED.match(text, at + len(name) + 1)
        if rest and not _NO_USE_FOLLOWS.search(text, max(at - len("import "), 0), at):
            yield rest[0]


def _first_missing(workspace: Workspace, used: str, imported: set[str]) -> Iterator[tuple[str, str]]:
    """Along a dotted name. The source itself sees to those that are `imported`."""
    package, *parts = used.split(".")
    module: object = sys.modules.get(package)
    where = workspace.locator.top(package) if package else None
    for part in parts:
        if part in attributes(module):
            module = attributes(module)[part]
            package, where = str(attributes(module).get("__name__")), location_of(module)
            continue
        if where is None or not where.folders or _loads_lazily(workspace, module):
            return
        name, found = f"{package}.{part}", workspace.locator.search(part, where.folders)
        if found and found.file and name not in imported:
            if module is not None or not _may_load(where.file, package, part):
                yield name, found.file
            return
        package, module, where = name, None, found


def _may_load(init: str, package: str, submodule: str) -> bool:
    """Whether importing the package is likely to bring it. Searching the skipped files costs far more."""
    if package in sys.stdlib_module_names:
        return _imports(init, package, f"{package}.{submodule}")
    return re.search(rf"\b{submodule}\b", read_text(init)) is not None


def _loads_lazily(workspace: Workspace, package: object) -> bool:
    file = location_of(package).file
    return "__getattr__" in attributes(package) and workspace.places.owner(file)[0] is Owner.LIBRARY


def _is_imported_by_any(workspace: Workspace, name: str, path: str, files: Sequence[File]) -> bool:
    """By itself, or through project modules."""
    places = workspace.places
    own_key = inputs.MODULE + places.portable(path) if places.is_project(path) else None

    @functools.cache
    def loads_it(key: str) -> bool:
        if own_key is not None or not key.startswith(inputs.MODULE):
            return key == own_key
        return _imports(places.local(key.removeprefix(inputs.MODULE)), "", name)

    roots = {file.key: file.record.inputs for file in files if file.record is not None}
    return (
        any(_imports(file.path, file.module_name.rpartition(".")[0], name) for file in files)
        or bool(workspace.freshness.leading_to(roots, lambda _, own: any(map(loads_it, own))))
        or name in _beyond_records(workspace, files)
    )


def _beyond_records(workspace: Workspace, files: Sequence[File]) -> Iterator[str]:
    """What files without a record import, and modules that were edited since a record was made."""
    from pytest_skim.scan.library import Library

    edited = {name for file in files if file.outdated for name in file.outdated.modules}
    pending = [(path, _package_of(path)) for path in map(workspace.places.local, edited)]
    pending += [(file.path, file.module_name.rpartition(".")[0]) for file in files if file.record is None]
    library, seen = Library(workspace.store, "", tuple), set(sys.modules)
    for path, package in pending:
        for name in _imported_by(library.facts(read_source(path) or b""), package) - seen:
            seen.add(name)
            yield name
            file = workspace.locator.file_of(name)
            if file and workspace.places.is_project(file):
                pending.append((file, name if file.endswith("__init__.py") else name.rpartition(".")[0]))


def _package_of(path: str) -> str:
    folders = itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), Path(path).parents)
    return ".".join(reversed([folder.name for folder in folders]))


def lacks_submodule(workspace: Workspace, error: str) -> bool:
    """Whether the text of an error shows that a submodule exists, and was used without an import."""
    return any(
        workspace.locator.file_of(f"{package}.{part}") for package, part in _NO_ATTRIBUTE.findall(error)
    )


def _imports(path: str, package: str, name: str) -> bool:
    from pytest_skim.scan.extract import extract

    source = read_source(path) or b""
    return name.rpartition(".")[2].encode() in source and name in _imported_by(extract(source), package)


def _imported_by(facts: Facts, package: str) -> set[str]:
    targets = (target.partition(":") for target in (*facts.required, *facts.optional))
    names = (f"{absolute(module, package)}.{member}".rstrip(".") for module, _, member in targets)
    return set().union(*map(_with_parents, names))
