"""Files that every shard and worker must import, because other files may need what importing them does."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from pytest_skim.collect.files import File
from pytest_skim.collect.static import StaticScan
from pytest_skim.collect.workspace import Workspace
from pytest_skim.plan.verdict import Reason, Verdict
from pytest_skim.record import lessons
from pytest_skim.scan.imports import absolute, imports_in
from pytest_skim.scan.locate import Location
from pytest_skim.scan.source import read_source, read_text
from pytest_skim.scan.traits import SIDE_EFFECT, traits_of

_FIRST_DEFINITION = re.compile(r"\n(?:def |class |async def |@)")
_LATE_IMPORT = re.compile(r"\n(?:from|import) (?:[^\n(]*\([^)]*\)|[^\n]*)")
_BARE_CALL = re.compile(r"\n(?!pytest\.)[A-Za-z_][\w.]*\(")


class Effects:
    """This looks at every file of the suite in every shard, so only suspects are parsed."""

    def __init__(self, workspace: Workspace, static: StaticScan) -> None:
        self._workspace = workspace
        self._static = static
        self._seen: set[str] = set()  # modules without an effect, and those whose importer was let in
        self._locations: dict[str, Location | None] = {}

    def verdict(self, file: File) -> Verdict | None:
        workspace = self._workspace
        if workspace.settings.is_always_imported(file.name):
            return Verdict(Reason.ALWAYS, "it matches skim_always")
        if not file.module_name:
            return None
        if workspace.lessons.about(lessons.CLASH).get(file.key) == file.source_hash:
            return Verdict(Reason.SIDE_EFFECT, "it decides which of two modules of one name is loaded")
        for record in workspace.book.records(file.key)[:1]:
            if record.must_import and record.source == file.source_hash:
                return Verdict(Reason.SIDE_EFFECT, record.must_import)
        culprits = list(self._with_effects(file.module_name, file.path))
        if not culprits:
            return None
        subject = "it" if culprits[0] == file.module_name else f"it imports {culprits[0]}, which"
        return Verdict(Reason.SIDE_EFFECT, f"{subject} may change the environment, imports or plugins")

    def _with_effects(self, name: str, path: str) -> Iterator[str]:
        """Among the file and the project modules that it would be the first to load."""
        pending = [(name, path)]
        while pending:
            name, path = pending.pop()
            text = "\n" + read_text(path)
            is_suspect = "pytest_plugins" in text or traits_of(text, SIDE_EFFECT) or _BARE_CALL.search(text)
            if is_suspect and self._static.surveyor().has_side_effect(path, name, read_source(path) or b""):
                yield name
            package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
            for imported in _imported_at_top(text, package):
                if imported not in self._seen and imported not in sys.modules:
                    self._seen.add(imported)
                    found = self._locate(imported)
                    if found and found.file and self._workspace.places.is_project(found.file):
                        pending.append((imported, found.file))

    def _locate(self, name: str) -> Location | None:
        locator = self._workspace.locator
        parent, _, last = name.rpartition(".")
        if not parent:
            return locator.top(name)
        if name not in self._locations:
            above = self._locate(parent)
            self._locations[name] = above and locator.search(last, above.folders)
        return self._locations[name]


def _imported_at_top(text: str, package: str) -> Iterator[str]:
    """With their parent packages. After the first definition, only unindented imports count."""
    definition = _FIRST_DEFINITION.search(text)
    end = definition.start() if definition else len(text)
    names = {package}
    for module, member, _ in imports_in(text[:end] + "".join(_LATE_IMPORT.findall(text, end))):
        if name := absolute(module, package):
            names.add(f"{name}.{member}" if member.isidentifier() else name)
    for name in sorted(names):
        while name:
            yield name
            name = name.rpartition(".")[0]
