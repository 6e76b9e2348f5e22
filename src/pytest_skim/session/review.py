"""The end of a collection: makes sure that skipping has not changed the answer."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat import collection as compat
from pytest_skim.compat.collection import CallHooks, Items
from pytest_skim.plan.verdict import DIVIDING, Reason
from pytest_skim.records import history, inputs
from pytest_skim.records.model import Holder
from pytest_skim.session import selfcheck
from pytest_skim.session.describe import describe
from pytest_skim.session.files import File
from pytest_skim.session.function_filter import is_divisible
from pytest_skim.session.recorder import Recorder
from pytest_skim.session.selecting import deselect_by_name, selection_of
from pytest_skim.session.skipper import Skipper

if TYPE_CHECKING:
    from pytest_skim.session.experiment import Experiment


class Abandoned(Exception):
    """Raised by `start_again` to end the collection without tests."""


def _is_routine(file: File) -> bool:
    """It is imported on every run, and has not been edited."""
    return file.verdict.reason is Reason.UNWATCHABLE and bool(
        file.latest and file.latest.source == file.source_hash
    )


class Review:
    """Before the item hooks run, every verdict is checked against the complete set of conftests.
    After them, the imported files are compared with their records.

    When skipping proves wrong, `start_again` is called with the reason. If that returns, the
    skipped files are collected in this process instead.
    """

    def __init__(self, skipper: Skipper, start_again: Callable[[str], None]) -> None:
        self._skipper = skipper
        self._workspace = skipper.workspace
        self._config = skipper.session.config
        self._start_again = start_again
        self.order: list[tuple[File | None, Items]] = []  # as deselection saw it, in runs from one file
        self.collected: Items = []  # before any hook
        self._has_begun = False
        self._hooks = ""
        self.differing: list[File] = []
        self._deselected_early: set[pytest.Item] = set()
        self._kept: set[pytest.Item] | None = None
        self._rejected: set[pytest.Item] | None = None

    def pytest_deselected(self, items: Iterable[pytest.Item]) -> None:
        if self._rejected is None:
            self._deselected_early.update(items)

    def around_item_hooks(self, items: Items, call_hooks: CallHooks) -> None:
        if self._has_begun:  # a plugin calls the hook again, for purposes of its own
            call_hooks(lambda: None, lambda: None, lambda hook: [hook])
            return
        self._has_begun = True
        try:
            self._settle(items, call_hooks)
        except (Abandoned, pytest.exit.Exception) as stop:
            items.clear()
            if not isinstance(stop, Abandoned):
                raise

    def _settle(self, items: Items, call_hooks: CallHooks) -> None:
        skipper = self._skipper
        self._reconsider(items)
        complete = list(items)
        problem = self._run_item_hooks(items, call_hooks, self._experiment(items))
        if (problem or skipper.fault) and (skipper.skipped or skipper.divided):
            self._give_up(problem or f"of an internal fault: {skipper.fault!r}")
            compat.forget_deselected(self._config)
            items[:] = complete
            self._collect_late(skipper.skipped, items, again=self.differing)
            self._run_item_hooks(items, call_hooks)
        self._report_skipped()

    def _reconsider(self, items: Items) -> None:
        skipper = self._skipper
        overturned, problem = skipper.skipped, ""
        with skipper.contained():
            overturned = self._overturned()
            problem = selfcheck.name_clash(self._workspace, skipper.files) or self._order_problem()
            problem = problem or self._division_problem() or self._keeping_problem()
        if skipper.fault is not None:
            overturned = skipper.skipped
        problem = skipper.problem or problem
        if not problem and not overturned and items and not self._config.option.collectonly:
            skipper.stand_in_for_skipped([file for file in skipper.files if file.is_imported and file.items])
        problem = problem or skipper.effects.problem
        reshaping = len(self._workspace.import_state.reshaping)
        steps = skipper.effects.earlier.with_effects
        last = max(
            (s.turn for s in steps if any(Holder.parse(key).reaches_tests for key in s.record.effects)),
            default=0,
        )
        for file in overturned:
            if file.setting is None or file.setting.reshaping != reshaping or file.turn < last:
                problem = problem or f"{file.name} is needed after all, and later files may affect it"
        if problem:
            self._give_up(problem)
            overturned = skipper.skipped
        self._collect_late(overturned, items)
        if overturned and not self._config.option.collectonly:
            skipper.stand_in_for_skipped([file for file in skipper.files if file.is_imported and file.items])

    def _overturned(self) -> list[File]:
        workspace, skipper = self._workspace, self._skipper
        self._hooks = digest_text(*sorted({p.label for p in workspace.plugins.relevant if p.sees_all_items}))
        for file in skipper.files:
            if (known := file.outline) and not known.holds_under(self._hooks) and not file.function_filter:
                skipper.judge.examine(file, skipper.selection, self._hooks)
                if not file.is_imported:
                    skipper.decide(file)
        for file in skipper.gate.reconsider(self._hooks) if skipper.gate else ():
            skipper.decide(file)
        skipper.needed.update(file.key for file in skipper.also_needed(skipper.files))
        has_objection = any(skipper.objections().values())
        for file in skipper.skipped if (skipper.needed or has_objection) and not skipper.problem else ():
            skipper.decide(file)
        return [file for file in skipper.skipped if not file.verdict.skip]

    def _order_problem(self) -> str:
        dependent = self._workspace.history.about(history.ORDER)
        for file in self._skipper.files if dependent and self._skipper.skipped else ():
            if file.is_imported and dependent.get(file.key, [""])[0] == file.source_hash:
                return f"the tests of {file.name} depend on the files imported before it"
        return ""

    def _division_problem(self) -> str:
        objection = self._skipper.divided and self._skipper.hooks.against_sparing()
        for file in self._skipper.divided:
            if file.record is None or not file.record.holds_under(self._hooks) or objection:
                return f"a later conftest needs all tests of {file.name}"
        return ""

    def _keeping_problem(self) -> str:
        """With a record, such a file would have been imported for its effect."""
        left_out = (file for file in self._skipper.skipped if file.verdict.reason in DIVIDING)
        if self._skipper.hooks_keep and any(file.latest is None for file in left_out):
            return "a hook keeps something of each file, and some of them have no record"
        return ""

    def _experiment(self, items: Items) -> Experiment | None:
        """Hooks are tried until they are known, and again on each file that has no valid record."""
        skipper = self._skipper
        with skipper.contained():
            skipper.objections()
            if self._workspace.unrecorded_because:  # no test is left out
                return None
            is_new = any(f.is_imported and f.record is None and not _is_routine(f) for f in skipper.files)
            if skipper.hooks.unknown and items and (is_new or skipper.hooks.are_untried):
                from pytest_skim.session.experiment import Experiment

                misses_tests = any(
                    file.verdict.has_tests and not (file.outline or file.latest) for file in skipper.skipped
                )
                hooks = skipper.hooks.unknown
                return Experiment(
                    self._workspace, skipper.session, items, hooks, misses_tests and skipper.may_restart
                )
        return None

    def _conclude(self, experiment: Experiment) -> str:
        skipper = self._skipper
        imported = [file for file in skipper.files if file.is_imported]
        is_afresh = not skipper.skipped and all(file.record is None for file in imported)
        has_news = skipper.hooks.learn(experiment.findings(), len(imported), is_afresh)
        if has_news and any(f.outline and f.verdict.reason is Reason.NOT_SELECTED for f in skipper.skipped):
            return "a hook does something that it has not been tried with"
        if skipper.divided and skipper.hooks.against_sparing():
            return "a hook needs all tests of a file"
        is_divided = any(file.verdict.reason in DIVIDING - {Reason.UNAFFECTED} for file in skipper.skipped)
        return skipper.hooks.against_dividing() if is_divided else ""

    def _run_item_hooks(
        self, items: Items, call_hooks: CallHooks, experiment: Experiment | None = None
    ) -> str:
        """Returns what shows that skipping has changed the result, if anything does."""
        collected = self.collected = list(items)
        self._rejected = self._kept = None

        def before_deselection() -> None:
            present = self._rejected = set(items)
            if experiment is not None:
                experiment.at_deselection(present)
            with self._skipper.contained():
                self._describe(collected, items, present)
            deselect_by_name(self._config, items)

        def after_deselection() -> None:
            self._kept = set(items)
            self._rejected = (self._rejected or set()) - self._kept
            left_out = (file for file in skipper.skipped if file.verdict.has_tests)
            if skipper.divided or any(file.outline is None or file.outline.deselected for file in left_out):
                skipper.hooks.announce_deselection()

        skipper = self._skipper
        try:
            call_hooks(
                before_deselection, after_deselection, experiment.watched if experiment else lambda h: [h]
            )
        except (Exception, SystemExit, pytest.fail.Exception):
            if skipper.may_restart and any(file.verdict.has_tests for file in skipper.skipped):
                self._give_up("a hook fails on part of the tests")
            raise
        finally:
            if experiment is not None:
                experiment.end_of_hook()
        with skipper.contained():
            problem = self._conclude(experiment) if experiment else ""
            return self._check(items) or problem
        return ""

    def _describe(self, collected: Items, items: Items, present: set[pytest.Item]) -> None:
        original = set(collected)
        imported = [file for file in self._skipper.files if file.is_imported and file.is_plain]
        by_node: dict[object, File] = {file.node: file for file in imported}
        homes = {item: file for file in imported for item in file.items}
        homes.update({item: by_node.get(item.getparent(pytest.Module)) for item in present - original})  # type: ignore[misc]
        self.order = [(file, list(run)) for file, run in itertools.groupby(items, homes.get)]
        arranged: dict[File | None, Items] = {file: [] for file in imported}
        for file, run in self.order:
            arranged.setdefault(file, []).extend(run)
        if self._workspace.unrecorded_because:
            return  # there is no record to compare with, and none to write
        is_untouched = not self._skipper.has_skipped_tests() and present == original
        # A shard that selects nothing has no use for marks, and seldom has the files that its records had.
        is_a_part = self._skipper.gate is not None and self._skipper.selection.is_everything
        for file in imported:
            if is_untouched and file.repeats_its_record(is_a_part) and not file.observed:
                continue
            own = arranged[file] + [item for item in file.items if item not in present]
            place = functools.partial(self._place, file)
            file.tests, file.interleaves, file.is_remade = describe(own, present, place)
            file.is_divisible = (
                file.affects_only_by_import and arranged[file] == file.items and is_divisible(file.items)
            )
            file.present = len(arranged[file])
            file.deselected = sum(item in present or item in self._deselected_early for item in own)

    def _place(self, file: File, path: str, line: int) -> list[object]:
        if path == file.path:
            return ["", line, ""]
        name = self._workspace.places.portable(path)
        return [name, line, self._workspace.inputs.value(inputs.MODULE + name)]

    def _check(self, items: Items) -> str:
        skipper = self._skipper
        if self._kept is not None and not self._kept.issuperset(items):
            skipper.hooks.saw_addition()
        self.differing = selfcheck.differences(self._workspace, skipper.files)
        if skipper.has_skipped_tests():
            if selection_of(self._config).text != skipper.selection.text:
                return "a hook changed the selection during collection"
            if objection := skipper.hooks.against_selecting():
                return objection
            for file in skipper.files:
                if file.is_imported and (loss := selfcheck.loss(self._workspace, file)):
                    return loss
        return f"{self.differing[0].name} gave other tests than its record has" if self.differing else ""

    def _give_up(self, problem: str) -> None:
        self._skipper.objection = problem
        for file in self._skipper.divided:
            self._workspace.history.learn(history.WHOLE, file.key, file.source_hash)
        self._start_again(problem)
        for file in self._skipper.skipped:
            self._skipper.decide(file)

    def _collect_late(self, skipped: list[File], items: Items, again: Iterable[File] = ()) -> None:
        """Collect files out of turn, and put their items where they belong."""
        replaced = {file: len(file.items) for file in again}
        for file in skipped:
            if file.module_name:
                self._workspace.import_state.prepare_import(file.path)
            self._skipper.collect(file)
        for file in replaced:
            sys.modules.pop(file.module_name, None)
            compat.count_uncollected(self._config, -file.collected, 0)
            file.node = type(file.node).from_parent(file.parent, path=file.node.path)
            file.collected, file.reports = 0, []
            self._skipper.collect(file)
        shift, changed = 0, {*skipped, *replaced}
        for file in self._skipper.files if changed else ():
            file.position += shift
            if file in changed:
                items[file.position : file.position + replaced.get(file, 0)] = file.items
                shift += len(file.items) - replaced.get(file, 0)

    def _report_skipped(self) -> None:
        """Tell pytest what the records know about the files that it has not seen."""
        records = [(file, known) for file in self._skipper.skipped if (known := file.outline)]
        for file, record in records:
            if record.skip_report is not None:
                path, line, message = record.skip_report
                where = self._workspace.places.local(str(path)), int(line), str(message)
                file.node.ihook.pytest_collectstart(collector=file.node)
                file.node.ihook.pytest_collectreport(
                    report=pytest.CollectReport(file.id, "skipped", where, [])
                )
        if hasattr(self._config, "_syrupy"):
            self._tell_syrupy()
        spared = sum(file.function_filter.count for file in self._skipper.files if file.function_filter)
        collected = sum(record.collected for _, record in records)
        deselected = sum(record.deselected for _, record in records)
        compat.count_uncollected(self._config, collected + spared, deselected + spared)

    def _tell_syrupy(self) -> None:
        from pytest_skim.compat import syrupy

        is_selecting = not self._skipper.selection.is_everything
        files = [f for f in self._skipper.skipped if is_selecting or f.verdict.reason not in DIVIDING]
        syrupy.add_deselected(self._config, ((f.node, f.verdict.has_tests) for f in files if f.is_plain))

    def finish(self, recorder: Recorder) -> bool:
        """Call when the collection has run to its end. Returns whether its files now have their records."""
        skipper = self._skipper
        if self._rejected is None or skipper.fault or self._workspace.observer.fault:
            return False
        with skipper.contained():
            if not self._rejected.isdisjoint(skipper.session.items):
                skipper.hooks.saw_addition()
            if len(skipper.files) > self._workspace.history.about(history.WALK).get("files", 0):
                self._workspace.history.learn(history.WALK, "files", len(skipper.files))
            if self._workspace.modules.records_nothing:
                return False
            self._workspace.store.make_room_for(len(skipper.files))
            recorder.record(skipper.files, skipper.effects.earlier, self._hooks)
        return skipper.fault is None
