"""Gives the files that are imported the state that the skipped ones would have made."""

from __future__ import annotations

import contextlib
import importlib
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import pytest

from pytest_skim.cache.source import read_text
from pytest_skim.compat.collection import captured_output
from pytest_skim.records import inputs
from pytest_skim.records.changes import describe_holder, mentions
from pytest_skim.records.locate import location_of
from pytest_skim.records.model import COUNTED, EVERY_IMPORT, REBOUND, SUBCLASSED, Holder, Import, Record
from pytest_skim.session.earlier import EarlierImports, Step
from pytest_skim.session.files import File
from pytest_skim.session.workspace import Workspace

# Any conftest or hook may see these.
_OF_THE_PROCESS = (EVERY_IMPORT, "$ ", "file ", "plugins")


class Effects:
    """An effect on a library, or on a module that is loaded, is made in its turn. Any other waits until a
    file or a test can reach it. Where no test will run, only files count. Each is made by importing the
    smallest thing that has it.
    """

    def __init__(self, workspace: Workspace, files: Sequence[File]) -> None:
        self.earlier = EarlierImports(workspace.validity, workspace.modules.loaded, files)
        self.problem = ""  # what has shown that this cannot be done without the skipped files
        self.imports = 0  # that it has made
        self._workspace = workspace
        self._validity = workspace.validity
        self._files = files
        self._waiting: dict[str, list[Step]] = {}  # by an owner, or by the name of a list of subclasses
        self._put_off: dict[Holder, list[Step]] = {}  # the same, and those that have been made since
        self._done: set[str] = set()
        self._noted = 0
        self._runs_tests = not vars(workspace.config.option)["collectonly"]

    def is_loaded(self, path: str) -> bool:
        return path in self._workspace.modules.loaded or path in self._workspace.observer.code

    def needed_now(self, record: Record) -> str:
        """An effect of the file itself that cannot wait, or that an import alone may not make."""
        if not record.imported.effects:
            return ""
        holders = map(Holder.parse, record.imported.effects)
        is_needed = self._is_urgent if record.affects_only_by_import else operator.attrgetter("reaches_tests")
        holder = next(filter(is_needed, holders), None)
        return f"importing it changes {describe_holder(holder, self._validity.module_name)}" if holder else ""

    def _is_urgent(self, holder: Holder) -> bool:
        return self._is_in_reach(holder) and (self._runs_tests or holder.name.startswith(_OF_THE_PROCESS))

    def _is_in_reach(self, holder: Holder) -> bool:
        return holder.reaches_tests and (not holder.owner or self.is_loaded(holder.owner))

    def note(self, file: File, record: Import) -> None:
        """Call for each file in turn, once it is imported or skipped."""
        self.earlier.add(file.turn, file.name, record)
        steps, self._noted = self.earlier.with_effects[self._noted :], len(self.earlier.with_effects)
        for step in steps if not file.is_imported else ():
            holders = list(map(Holder.parse, step.record.effects))
            if any(map(self._is_urgent, holders)):
                self._make([step])
                continue
            for holder in holders:
                if holder.kind != COUNTED:
                    key = holder.name if holder.kind == SUBCLASSED else holder.owner
                    self._waiting.setdefault(key, []).append(step)
                    self._put_off.setdefault(holder, []).append(step)

    def before(self, file: File) -> None:
        """Call just before the file is imported."""
        record = file.latest.imported if file.latest else Import()
        if file.record is None and self.earlier.modules:
            record = record._replace(imports=[*record.imports, *self._imports_in_source(file)])
        reach = self._unloaded_closure(record.imports)
        asked = [Holder.parse(key).name for key in file.latest.reads] if file.latest else []
        if self._runs_tests or file.record is None:
            self.make_for(["", *filter(self.is_loaded, self._waiting), *reach, *asked], before=file.turn)
        else:
            read = {key for key in file.record.reads if Holder.parse(key).kind != COUNTED}
            self._make(
                [step for step in self.waiting() if not read.isdisjoint(step.record.effects)] if read else []
            )
        self._load_first(record, reach, file.turn)

    def after(self, file: File, traced: Iterable[Import]) -> None:
        """Call with what an import without a valid record turned out to use."""
        for record in (one for one in traced if one.trace) if self._waiting else ():
            usage = self._validity.usage(record)
            for holder, steps in self._put_off.items():
                if mentions(usage, holder) and (holder.kind == SUBCLASSED or self._is_in_reach(holder)):
                    waiting = (s for s in steps if s.path not in self._done and not self.is_loaded(s.path))
                    if (step := next(waiting, None)) and step.turn < file.turn:
                        what = describe_holder(holder, self._validity.module_name)
                        self.problem = f"{file.name} uses {what}, which {step.path} changes"
                        return

    def too_late(self, file: File, record: Import, loaded: Iterable[str]) -> None:
        """A new effect of the file may have reached modules that skipped files would have loaded before."""
        known = file.latest.imported.effects if file.latest else {}
        holders = [Holder.parse(key) for key in record.effects if key not in known]
        for step in filter(None, map(self.earlier.modules.get, loaded)):
            if step.turn < file.turn and self._uses(step, [one for one in holders if one.kind == REBOUND]):
                self.problem = f"{file.name} changes what {step.path} finds, which an earlier file imports"

    def waiting(self) -> list[Step]:
        steps = {step.path: step for steps in self._waiting.values() for step in steps}
        made = self._done.union(filter(self.is_loaded, steps))
        return [step for step in self.earlier.with_effects if step.path in steps and step.path not in made]

    def waits_for(self) -> list[str]:
        return list(self._waiting)

    def make_for(self, keys: Iterable[str], before: float = float("inf")) -> None:
        """Make the waiting effects on these owners and lists of subclasses."""
        steps = {}
        for key in self._waiting.keys() & set(keys):
            steps.update({step.path: step for step in self._waiting[key] if step.turn < before})
            self._waiting[key] = [step for step in self._waiting[key] if step.turn >= before]
            if not self._waiting[key]:
                del self._waiting[key]
        self._make([step for step in self.earlier.with_effects if step.path in steps] if steps else [])

    def _make(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step.path not in self._done and not self.is_loaded(step.path):
                self._done.add(step.path)
                reach = self._unloaded_closure(step.record.imports)
                self.make_for(reach, before=step.turn)
                self._load_first(step.record, reach, step.turn)
                if not self._import(step):
                    self.problem = self.problem or f"{step.path} affects other files, and fails without them"

    def _load_first(self, record: Import, reach: dict[str, Import], turn: int) -> None:
        """Modules that earlier files would have loaded: those that this import needs, in their order, and
        those that would otherwise see what it changes.
        """
        steps = self.earlier.modules
        first = {path for path in reach if path in steps and steps[path].turn < turn}
        rebound = [one for one in map(Holder.parse, record.effects) if one.kind == REBOUND]
        exact = [one for one in rebound if not one.name.startswith(("library ", "file "))]
        for path, step in steps.items() if exact else ():
            if step.turn < turn and not self.is_loaded(path) and self._uses(step, exact):
                first.add(path)
        self.load([step for path, step in steps.items() if path in first] if first else [])

    def _uses(self, step: Step, holders: Sequence[Holder]) -> bool:
        variables = {inputs.VARIABLE + one.name[2:] for one in holders if one.name.startswith("$ ")}
        if not variables.isdisjoint(step.record.inputs) or (
            variables and inputs.ENVIRONMENT in step.record.inputs
        ):
            return True
        others = [one for one in holders if not one.name.startswith("$ ") and one.name != EVERY_IMPORT]
        usage = self._validity.usage(step.record) if others and step.record.trace else None
        return usage is not None and any(
            one.name in usage.names and (not one.owner or one.owner in usage.trace.modules) for one in others
        )

    def load(self, steps: Iterable[Step]) -> None:
        """A failure here will show again in whichever import needs the module."""
        for step in steps:
            if not self.is_loaded(step.path):
                self._import(step)

    def _import(self, step: Step) -> bool:
        workspace, file = self._workspace, self._files[step.turn]
        if step.path == file.name:
            return self.quietly(lambda: file.node.obj)
        workspace.locator.follow_sys_path()
        if workspace.observer.names.of_file(workspace.locator.file_of(step.record.name)) != step.path:
            return False
        return self.quietly(lambda: importlib.import_module(step.record.name))

    def of_importing(self, file: File, module: str) -> list[Holder]:
        """Import a module that a skipped file would have loaded, and observe what it changes."""
        workspace, modules = self._workspace, self._workspace.modules
        known, modules.distrusts_records = len(modules.holders), True
        with (
            captured_output(workspace.config),
            workspace.observer.collecting("", "", is_traced=True) as seen,
            contextlib.suppress(Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception),
        ):
            _ = file.node.obj if module == file.module_name else importlib.import_module(module)
        modules.distrusts_records = False
        return list(map(Holder.parse, [*modules.holders[known:], *seen.effects]))

    def quietly(self, load: Callable[[], object]) -> bool:
        workspace = self._workspace
        self.imports += 1
        with captured_output(workspace.config), workspace.observer.standing_in():
            try:
                load()
            except pytest.skip.Exception:
                return True
            except (Exception, SystemExit, pytest.fail.Exception):
                return False
        return True

    def _unloaded_closure(self, paths: Iterable[str]) -> dict[str, Import]:
        return dict(self._validity.closure(paths, leaving_out=self._workspace.modules.loaded))

    def _imports_in_source(self, file: File) -> Iterator[str]:
        """A guess, which `after` checks."""
        from pytest_skim.scan.imports import absolute, imports_in

        names, package = self._workspace.observer.names, file.module_name.rpartition(".")[0]
        for module, member, _ in imports_in(read_text(file.path)):
            name = absolute(module, package)
            for one in (name, f"{name}.{member}"):
                found = location_of(sys.modules.get(one)).file or self._workspace.locator.file_of(one)
                yield from filter(None, [names.of_file(found)])
