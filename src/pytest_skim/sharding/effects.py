"""A guess, for files without a record, at those whose import other files need. It only adds imports."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator

from pytest_skim.cache.source import read_source, read_text
from pytest_skim.records.locate import Location
from pytest_skim.scan.imports import absolute, imports_in
from pytest_skim.scan.skeleton import strip_bodies
from pytest_skim.scan.traits import SIDE_EFFECT, traits_of, without_prose
from pytest_skim.session.files import File
from pytest_skim.session.static import StaticScan
from pytest_skim.session.workspace import Workspace

_FIRST_DEFINITION = re.compile(r"\n(?:def |class |async def |@)")
_LATE_IMPORT = re.compile(r"\n(?:lazy )?(?:from|import) (?:[^\n(]*\([^)]*\)|[^\n]*)")
_BARE_CALL = re.compile(r"\n(?:[A-Za-z_]\w*\.)*([A-Za-z_]\w*)\(")
_REGISTERING = re.compile(r"\n@?(?=[\w.]*register\w*[(\n])(\w+)")
_CALL = re.compile(r"(?<!def )(?<!class )\b(\w+)\(")
_DEFINITION = re.compile(r"\n(?:async def|def|class) (\w+)(.*(?:\n(?:[ \t)#].*)?$)*)", re.MULTILINE)


class Effects:
    """This looks at every file of the suite in every shard, so only suspects are parsed."""

    def __init__(
        self, workspace: Workspace, static: StaticScan, note: Callable[[File, str, str], None]
    ) -> None:
        """`note` gets each module that a file would have loaded, with its text."""
        self._note = note
        self._workspace = workspace
        self._static = static
        self._seen: set[str] = set()  # modules without an effect, and those whose importer was let in
        self._setters: dict[str, set[str]] = {}
        self._locations: dict[str, Location | None] = {}

    def of(self, file: File) -> str:
        culprits = list(self._with_effects(file)) if file.module_name else []
        if not culprits:
            return ""
        subject = "it" if culprits[0] == file.module_name else f"it imports {culprits[0]}, which"
        return f"{subject} may change what other files find"

    def _with_effects(self, file: File) -> Iterator[str]:
        """Among the file and the project modules that it would be the first to load."""
        pending = [(file.module_name, file.path)]
        while pending:
            name, path = pending.pop()
            text = "\n" + read_text(path)
            self._note(file, name, text)
            package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
            imported = _imported_at_top(text, package)
            if _registers_elsewhere(text):
                yield name
            elif self._is_suspect(text, imported):
                surveyor = self._static.surveyor()
                yield from [name] * surveyor.has_side_effect(path, name, read_source(path) or b"")
            for module in sorted(imported - self._seen):
                self._seen.add(module)
                if module not in sys.modules and (found := self._project_file(module)):
                    pending.append((module, found))

    def _is_suspect(self, text: str, imported: set[str]) -> bool:
        if "pytest_plugins" in text:
            return True
        if traits_of(text, SIDE_EFFECT):
            top_level = without_prose(strip_bodies(text)[0])
            if traits_of(top_level, SIDE_EFFECT) or not _setters(text).isdisjoint(_CALL.findall(top_level)):
                return True
        called = set(_BARE_CALL.findall(text))
        return bool(called) and any(not called.isdisjoint(self._setters_in(module)) for module in imported)

    def _setters_in(self, module: str) -> set[str]:
        if module not in self._setters:
            text = "\n" + read_text(self._project_file(module))
            self._setters[module] = _setters(text) if traits_of(text, SIDE_EFFECT) else set()
        return self._setters[module]

    def _project_file(self, module: str) -> str:
        top = self._locate(module.partition(".")[0])
        where = top and (top.file or "".join(top.folders[:1]))
        found = self._locate(module) if where and self._workspace.places.is_project(where) else None
        return found.file if found else ""

    def _locate(self, name: str) -> Location | None:
        locator = self._workspace.locator
        parent, _, last = name.rpartition(".")
        if not parent:
            return locator.top(name)
        if name not in self._locations:
            above = self._locate(parent)
            self._locations[name] = above and locator.search(last, above.folders)
        return self._locations[name]


def _registers_elsewhere(text: str) -> bool:
    """Whether its top level adds to another module's registry, which may give tests their parameters."""
    roots = set(_REGISTERING.findall(text)) if "register" in text else ()
    return any(
        not re.search(rf"\n(?:def |class )?{root}\b ?[=(:]", text.replace(f"\n{root}(", "")) for root in roots
    )


def _setters(text: str) -> set[str]:
    """The functions and classes that may have an effect, or that call one which may."""
    bodies = {match[1]: match[2] for match in _DEFINITION.finditer(text)}
    direct = {name for name, body in bodies.items() if traits_of(body, SIDE_EFFECT)}
    return direct | {name for name, body in bodies.items() if any(f"{other}(" in body for other in direct)}


def _imported_at_top(text: str, package: str) -> set[str]:
    """With their parent packages. After the first definition, only unindented imports count."""
    definition = _FIRST_DEFINITION.search(text)
    end = definition.start() if definition else len(text)
    pending, names = [package], set()
    for module, member, _ in imports_in(text[:end] + "".join(_LATE_IMPORT.findall(text, end))):
        if name := absolute(module, package):
            pending.append(f"{name}.{member}" if member.isidentifier() else name)
    for name in pending:
        while name and name not in names:
            names.add(name)
            name = name.rpartition(".")[0]
    return names
