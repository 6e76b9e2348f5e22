"""Loads what skipped files would have loaded, where the tests that run could tell the difference.

A test may use a submodule that it never imports, as `unittest.mock` after `import unittest`. It may import
a module for the first time under a patch. It may reach a registry, or ask for subclasses.
"""

from __future__ import annotations

import importlib
import itertools
import math
import re
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from types import CodeType

from pytest_skim.cache.hashes import digest_text
from pytest_skim.cache.source import read_text, read_whole
from pytest_skim.records import history, inputs
from pytest_skim.records.locate import attributes, location_of
from pytest_skim.records.places import Owner
from pytest_skim.scan.references import References, compiled, names_beside, references_in
from pytest_skim.session.earlier import Step
from pytest_skim.session.effects import Effects
from pytest_skim.session.files import File
from pytest_skim.session.workspace import Workspace

_WORTH_STORING = 30  # modules
_NO_ATTRIBUTE = re.compile(r"AttributeError: module '([\w.]+)' has no attribute '(\w+)'")


class Preloading:
    def __init__(
        self, workspace: Workspace, effects: Effects, files: Sequence[File], at_start: Container[str]
    ) -> None:
        """`at_start` has the modules that were loaded before the first file."""
        self._at_start = at_start
        self._workspace = workspace
        self._effects = effects
        self._earlier = effects.earlier
        self._files = files
        self._read: set[str] = set()
        self._guessed: dict[str, int] = {}
        self._guessed_up_to = 0

    def before_import(self, file: File) -> None:
        """Submodules that the file uses as it is imported."""
        known = self._workspace.history
        wanted = set(known.about(history.SUBMODULES).get(file.key, ()))
        if file.latest is None or file.latest.source != file.source_hash:
            missing = self._missing(file.turn)
            if missing and (code := self._code(file.name)):
                package = file.module_name.rpartition(".")[0]
                wanted |= references_in(code, package, missing, at_import=True).submodules
        if wanted and (lent := self._lend(wanted, file.turn)):
            known.learn(history.SUBMODULES, file.key, sorted(lent))

    def before_tests(self, users: Iterable[File]) -> None:
        workspace, effects = self._workspace, self._effects
        own = {file.name: file.module_name for file in users if file.path.endswith(".py")}
        own |= {
            plugin.label: workspace.modules.loaded.get(plugin.label, "")
            for plugin in workspace.plugins.relevant
        }
        patched: set[str] = set()
        while unread := {**workspace.modules.loaded, **own}.keys() - self._read:
            self._read |= unread
            missing, lazy, named = self._missing(math.inf), set[str](), set[str]()
            names = {path: own.get(path) or workspace.modules.loaded.get(path, "") for path in sorted(unread)}
            for path, found in self._references(names, own, missing):
                self._follow(found, path)
                (named if path in own else lazy).update(found.imports & missing.keys())
                patched |= found.patched
            steps = [step for step in self._earlier.modules.values() if not effects.is_loaded(step.path)]
            reach = self._reach([step for step in steps if step.record.name in lazy | named])
            effects.make_for([*filter(effects.is_loaded, effects.waits_for()), *reach])
            effects.load(
                step
                for step in steps
                if step.record.name in named or (step.path in reach and self._would_see(step, patched))
            )

    def _references(
        self, names: Mapping[str, str], tests: Container[str], missing: Mapping[str, int]
    ) -> Iterator[tuple[str, References]]:
        """Of these modules. Most of the product's have none, whichever files are selected: that is stored."""
        workspace = self._workspace
        late = {name: turn for name, turn in self._known() if name not in self._at_start} | dict(missing)
        key = "no references:" + digest_text(*sorted(late))
        stored, learnt = set(workspace.store.get_json(key) or ()), []
        for path, name in names.items():
            package = str(attributes(sys.modules.get(name)).get("__package__") or "")
            version = "" if path in tests else f"{workspace.inputs.value(inputs.MODULE + path)} {package}"
            if name and version not in stored and (code := self._code(path)):
                found = references_in(code, package, late if version else missing, is_test_code=not version)
                learnt += [version] if version and not any(found) else []
                yield path, found
        if len(learnt) > _WORTH_STORING:
            workspace.store.put_json(key, [*stored, *learnt])

    def _follow(self, found: References, path: str) -> None:
        effects = self._effects
        self._lend(found.submodules, math.inf)
        if found.imports_anything:
            effects.make_for(key for key in effects.waits_for() if not key.startswith("subclasses "))
        asked = set(found.bases)
        for other in (
            {**self._workspace.modules.loaded, **self._workspace.observer.code} if found.listers else ()
        ):
            namespace = attributes(sys.modules.get(self._name_of(other)))
            has_lister = other == path or any(
                name in found.listers or location_of(value).file == self._workspace.places.local(path)
                for name, value in list(namespace.items())
            )
            if has_lister and (code := self._code(other)):
                asked |= names_beside(code, found.listers)
        effects.make_for(f"subclasses {name}" for name in asked)

    def _name_of(self, path: str) -> str:
        files = (file.module_name for file in self._files if file.name == path)
        return self._workspace.modules.loaded.get(path) or next(files, "")

    def _reach(self, steps: Iterable[Step]) -> set[str]:
        closure = self._workspace.validity.closure(
            (step.path for step in steps), self._workspace.modules.loaded
        )
        return {path for path, _ in closure}

    def _would_see(self, step: Step, patched: set[str]) -> bool:
        """Whether its import, during a test, could find something that the test has changed."""
        if not patched.isdisjoint(key.removeprefix(inputs.VARIABLE) for key in step.record.inputs):
            return True
        has_trace = bool(patched and step.record.trace)
        return has_trace and not patched.isdisjoint(self._workspace.validity.usage(step.record).names)

    def _missing(self, turn: float) -> dict[str, int]:
        """The modules that the files before this turn would have loaded, and that are not."""
        return {name: first for name, first in self._known() if first < turn and name not in sys.modules}

    def _known(self) -> Iterable[tuple[str, int]]:
        steps = ((step.record.name, step.turn) for step in self._earlier.modules.values())
        return itertools.chain(steps, self._earlier.submodules.items(), self._guess().items())

    def _guess(self) -> dict[str, int]:
        """The same for files that are left out without a record, as another shard's are."""
        workspace, last = self._workspace, len(self._files)
        unknown = [f for f in self._files[self._guessed_up_to :] if f.is_skipped_unrecorded]
        self._guessed_up_to = last - 1
        for file in unknown:
            pending = [(file.path, file.module_name.rpartition(".")[0])]
            for path, package in pending:
                for name in _imported_at_top(path, package) - self._guessed.keys():
                    found = "" if name in sys.modules else workspace.locator.file_of(name)
                    self._guessed.update({name: file.turn} if found else {})
                    if found and workspace.places.is_project(found):
                        pending.append(
                            (found, name if found.endswith("__init__.py") else name.rpartition(".")[0])
                        )
        return self._guessed

    def _lend(self, names: Iterable[str], turn: float) -> list[str]:
        missing: Container[str] = self._missing(turn) if names else ()
        lent = [name for name in sorted(names) if name in missing and not self._loads_lazily(name)]
        for name in lent:
            self._effects.quietly(lambda name=name: importlib.import_module(name))  # type: ignore[misc]
        return lent

    def _loads_lazily(self, submodule: str) -> bool:
        package = sys.modules.get(submodule.rpartition(".")[0])
        is_library = self._workspace.places.owner(location_of(package).file)[0] is Owner.LIBRARY
        return is_library and "__getattr__" in attributes(package)

    def _code(self, path: str) -> CodeType | None:
        if (code := self._workspace.observer.code.get(path)) is not None:
            return code
        return compiled(read_whole(self._workspace.places.local(path)) or b"")


def _imported_at_top(path: str, package: str) -> set[str]:
    from pytest_skim.scan.imports import absolute, imports_in

    text = re.sub(r"(?m)^[ \t]*(?:async )?def .*", "", read_text(path))
    names = (f"{absolute(module, package)}.{member}".rstrip(".") for module, member, _ in imports_in(text))
    return {part for name in names for part in itertools.accumulate(name.split("."), "{}.{}".format)}


def missing_submodules(workspace: Workspace, error: str) -> list[str]:
    """Those that the text of an error shows to have been used without an import."""
    names = (f"{package}.{part}" for package, part in _NO_ATTRIBUTE.findall(error))
    return [name for name in names if workspace.locator.file_of(name)]
