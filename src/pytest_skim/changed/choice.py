"""Chooses tests by their traces, in each process that collects."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Callable, Iterable, Sequence

import pytest

from pytest_skim.cache.files import MISSING
from pytest_skim.changed.differences import ANY_NAME, Differences
from pytest_skim.changed.model import Project, Run, Traces
from pytest_skim.changed.outdated import outdated_uses
from pytest_skim.changed.rules import Rules
from pytest_skim.changed.store import TraceStore
from pytest_skim.compat.config import tests_that_failed
from pytest_skim.records import inputs
from pytest_skim.records.model import Outcome, Record
from pytest_skim.records.store import Evicted
from pytest_skim.session.files import File
from pytest_skim.session.skipper import Skipper
from pytest_skim.sharding.names import function_of, is_positional, steady
from pytest_skim.sharding.share import Reach

NO_TRACE, _FAILED = "has no trace", "failed last time"


class Choice:
    """A file is judged in its turn, when some modules' values may still be unknown, and again at the end."""

    def __init__(self, skipper: Skipper, reach: Reach, is_whole: Callable[[str], bool]) -> None:
        """Of a file that stays whole, all tests run or none."""
        self._skipper, self._reach, self._is_whole = skipper, reach, is_whole
        self._workspace, self._validity = skipper.workspace, skipper.workspace.validity
        self._store = TraceStore(skipper.workspace.store, skipper.workspace.context.of_files)
        self._is_ignored = Rules(skipper.workspace.config).is_ignored
        self._failed = set(map(steady, tests_that_failed(skipper.workspace.config)))
        self._traces = functools.cache(self._store.of)
        self._ids: dict[File, list[str]] = {}
        self._hooks: str | None = None
        self._generation = -1
        self._differences: dict[str, list[Differences]] = {}
        self._outdated: dict[str, dict[int, str]] = {}
        self._base: Differences | None = None

    def left_out(self, file: File) -> int:
        """The number of its selected tests, if none of them needs to run."""
        skipper = self._skipper
        if not self._traces(file.key):
            return 0
        if self._hooks is None:
            skipper.judge.examine(file, skipper.selection)
        record = file.record
        if (
            record is None
            or record.outcome != Outcome.PASSED
            or file.facts.has_failed
            or file.facts.is_random
        ):
            return 0
        if file not in self._ids:
            self._ids[file] = self._selected(record)
        return 0 if self._reasons(file, self._ids[file]) else len(self._ids[file])

    def _selected(self, record: Record) -> list[str]:
        selection, records = self._skipper.selection, self._workspace.records
        if selection.rules_out(record) or (tests := records.tests(record.tests)) is None:
            return []
        groups = (group._replace(names=selection.selected_names(group)) for group in tests.present())
        return [steady(test) for group in groups if group.names for test in group.ids()]

    def settle(self, hooks: str) -> None:
        """Call when the walk has ended."""
        self._hooks, self._generation = hooks, -1

    def reasons(self, file: File, items: Sequence[pytest.Item]) -> dict[pytest.Item, str]:
        """Why each of these runs that does."""
        ids = [steady(item.nodeid) for item in items]
        found = self._reasons(file, ids)
        return {item: found[test] for item, test in zip(items, ids, strict=True) if test in found}

    def _reasons(self, file: File, ids: Sequence[str]) -> dict[str, str]:
        if self._generation != self._validity.generation:
            self._generation, self._differences, self._outdated = self._validity.generation, {}, {}
            self._base = None
        found, traced = dict[str, str](), set[str]()
        for traces in self._traces(file.key):
            traced.update(traces.tests)
            try:
                found |= (
                    self._outdated_tests(file, traces) if traces.run else dict.fromkeys(traces.tests, _FAILED)
                )
            except Evicted:
                found |= dict.fromkeys(traces.tests, "has lost part of its trace to the cache's limit")
        found |= dict.fromkeys(self._failed.intersection(ids), _FAILED)
        found = dict.fromkeys(set(ids) - traced, NO_TRACE) | found
        # Over a set, a numbered case is another one in each process.
        functions = {
            function_of(test): why for test, why in found.items() if why != NO_TRACE and is_positional(test)
        }
        chosen = (
            {test: why for test in ids if (why := found.get(test) or functions.get(function_of(test)))}
            if found
            else {}
        )
        if chosen and self._is_whole(file.name):
            return dict.fromkeys(ids, "is tied to another test of its file") | chosen
        return chosen

    def _outdated_tests(self, file: File, traces: Traces) -> dict[str, str]:
        run = Run(*self._validity.parts.get(traces.run))
        project, differences = self._project(run.project), self._since(run.project)
        if why := self._of_whole_file(file, Record.decode(project.files[file.key]), differences):
            return dict.fromkeys(traces.tests, why)
        if traces.run not in self._outdated:
            mentions = functools.partial(self._validity.parts.get, run.mentions)
            self._outdated[traces.run] = outdated_uses(run, differences, mentions, self._of_input)
        outdated = self._outdated[traces.run]
        if outdated.keys().isdisjoint(traces.uses):
            return {}
        return {test: outdated[use] for test, use in traces.users(outdated).items()}

    def _of_whole_file(self, file: File, record: Record, differences: Iterable[Differences]) -> str:
        if problem := self._skipper.judge.problem(file, record, self._hooks):
            return f"is in a file that {problem.why}"
        mapped = self._reach.mapped
        for path, _ in self._validity.closure(record.imported.imports) if mapped else ():
            if path in mapped:
                return f"is in a file that imports {path}, which is mapped from {mapped[path]}, which changed"
        for one in differences:
            if one.everything:
                return f"may use {one.everything}, through a library"
            if why := one.used_at_import(record.imported) or one.names.get(file.name, {}).get(ANY_NAME):
                return f"is in a file that uses {why}"
        return ""

    def _project(self, key: str) -> Project:
        return Project(*self._validity.parts.get(key))

    def _since(self, key: str) -> list[Differences]:
        """The traced run, and the merge base where that run saw other code."""
        if key not in self._differences:
            project = self._project(key)
            found = [self._compared_with(project)]
            if not self._agrees_with_base(project):
                self._base = self._base or self._compared_with(self._base_project())
                found.append(self._base)
            self._differences[key] = found
        return self._differences[key]

    def _compared_with(self, project: Project) -> Differences:
        differences = Differences(self._validity, project, self._is_ignored)
        differences.add_mapped(self._reach.mapped)
        if self._hooks is not None:
            known = (
                (file, file.observed or (file.record and file.record.imported))
                for file in self._skipper.files
            )
            effects = {file: imported.effects for file, imported in known if imported}
            differences.settle({file.key: one for file, one in effects.items()})
            for file, one in effects.items():
                if file.name in self._reach.before and file.name not in project.modules:
                    differences.add_new_file(file.name, one)
        return differences

    def _agrees_with_base(self, project: Project) -> bool:
        before = self._reach.before
        return all(
            project.modules[path][0] == before[path] for path in before.keys() & project.modules.keys()
        )

    def _base_project(self) -> Project:
        """As the last whole trace saw it. Failing that, the changed modules alone, as earlier imports did."""
        before, index = self._reach.before, self._store.index()
        traced = self._project(index.project) if index and index.project else Project({})
        unchanged = (one for one in traced.modules.items() if one[0] not in before)
        is_older = any(self._validity.edits.since(path, source) for path, (source, _) in unchanged)
        if traced.modules and not is_older and self._agrees_with_base(traced):
            return traced
        modules = {}
        for path, source in before.items():
            known = [traced.modules.get(path, ["", ""])]
            known += ([one.source, one.values] for one in self._workspace.module_records.records(path))
            if path.endswith(".py"):
                modules[path] = next((one for one in known if one[0] == source), [source, ""])
        return Project(modules)

    def _of_input(self, key: str, then: str) -> str:
        values, (kind, _, name) = self._workspace.inputs, key.partition(":")
        is_path = f"{kind}:" in (inputs.FILE, inputs.PROBE)
        if is_path and self._is_ignored(name):
            return ""
        now = values.steady_environment() if key == inputs.ENVIRONMENT else values.value(key)
        differs_from_base = (
            key.startswith(inputs.FILE) and name in self._reach.before
        ) or key in self._appeared
        return inputs.describe(key) if now != then or differs_from_base else ""

    @functools.cached_property
    def _appeared(self) -> set[str]:
        """The keys of what looks for a file that the merge base lacks, or that is gone."""
        before = self._reach.before
        files = [n for n in before if MISSING in (before[n], self._workspace.inputs.value(inputs.FILE + n))]
        return {
            key for n in files for key in (inputs.PROBE + n, inputs.LISTING + (posixpath.dirname(n) or "."))
        }
