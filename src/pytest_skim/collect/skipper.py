"""Takes pytest through one collection, leaving out the files that it does not need."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pytest

from pytest_skim.collect import objections, selfcheck
from pytest_skim.collect.describe import describe
from pytest_skim.collect.files import File
from pytest_skim.collect.judge import Judge
from pytest_skim.collect.objections import ItemHooks
from pytest_skim.collect.recorder import Recorder
from pytest_skim.collect.selecting import deselect_by_name, selection_of
from pytest_skim.collect.static import StaticScan
from pytest_skim.collect.workspace import Workspace
from pytest_skim.compat import collection as compat
from pytest_skim.compat.collection import CallHooks, Items
from pytest_skim.plan.verdict import Reason, Verdict
from pytest_skim.record import inputs, lessons
from pytest_skim.record.graph import Node
from pytest_skim.store.hashes import digest_text


class Abandoned(Exception):
    """Raised by `start_again` to end the collection without tests."""


class Skipper:
    """Each file is judged at the moment when pytest would import it, so it is judged in the state
    that the files before it left. Conftests that load later can overturn a verdict, so all are
    reviewed before the item hooks run. Then the imported files are compared with their records.

    When skipping proves wrong, `start_again` is called with the reason. If that returns, the
    skipped files are collected in this process instead.
    """

    def __init__(
        self,
        workspace: Workspace,
        session: pytest.Session,
        static: StaticScan,
        recorder: Recorder,
        start_again: Callable[[str], None],
        objection: str,
    ) -> None:
        self.files: list[File] = []
        self.fault: Exception | None = None
        self._workspace = workspace
        self._session = session
        self._judge = Judge(workspace, static)
        self._recorder = recorder
        self._start_again = start_again
        self._selection = selection_of(session.config)
        self.objection = objection or objections.order_dependence(workspace, self._selection)
        self._candidates: set[pytest.Collector] = set()
        self._current: File | None = None
        self._item_count = 0
        self._predecessors = ""
        self._hook_objection = (-1, "")
        self._hooks = ""
        self._item_hooks: ItemHooks | None = None
        self._differing: list[File] = []
        self._reported_deselected: set[pytest.Item] = set()
        self._kept: set[pytest.Item] = set()
        self._rejected: set[pytest.Item] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self) -> Any:
        __tracebackhide__ = True
        nodes = yield
        # Any other kind of collector may make anything of its file.
        self._candidates.update(n for n in nodes if type(n) is pytest.Module or compat.is_doctest_module(n))
        return nodes

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._current is not None:
            self._current.collected += sum(isinstance(node, pytest.Item) for node in report.result)
            self._current.reports += [] if report.passed else [report]

    def pytest_deselected(self, items: Iterable[pytest.Item]) -> None:
        if not self._kept:
            self._reported_deselected.update(items)

    def expand(self, node: Any) -> Iterable[pytest.Item]:
        """Stands in for `session.genitems`."""
        if self._current is not None:
            return pytest.Session.genitems(self._session, node)
        if node in self._candidates and self.fault is None:
            return self._expand_file(node)
        return self._expand_other(node)

    def _expand_other(self, node: Any) -> Iterator[pytest.Item]:
        if isinstance(node, pytest.Collector):
            with self._contained():
                self._workspace.surroundings.enter(Node())
        for item in pytest.Session.genitems(self._session, node):
            self._item_count += isinstance(node, pytest.Item)
            yield item

    def _expand_file(self, node: pytest.Module) -> Items:
        file = File(node, self._workspace.places.portable(str(node.path)))
        file.position = self._item_count
        self.files.append(file)
        with self._contained():
            self._decide(file)
        if self.fault is not None or not file.verdict.skip:
            self._collect(file)
        self._item_count += len(file.items)
        return file.items

    def _decide(self, file: File) -> None:
        workspace = self._workspace
        workspace.surroundings.enter(workspace.graph.startup)
        file.module_name = workspace.surroundings.prepare_import(file.node.path)
        workspace.locator.follow_sys_path()
        file.setting = workspace.surroundings.setting(file.node)
        file.source_hash = workspace.inputs.value(inputs.FILE + file.name)
        staleness = self._judge.look_up(file)
        if self.objection:
            file.verdict = Verdict(Reason.STOOD_DOWN, self.objection)
            return
        file.verdict = self._judge.verdict(file, staleness, self._selection)
        if file.verdict.reason is Reason.NOT_SELECTED and (objection := self._against_selecting()):
            file.verdict = Verdict(Reason.HOOK, objection)
        if file.verdict.skip and workspace.config.getoption("importmode") != "importlib":
            top = file.module_name.partition(".")[0]
            file.claims[top] = workspace.inputs.value(inputs.TOP + top)
            if selfcheck.is_shadowed(workspace, file):
                file.verdict = Verdict(Reason.SIDE_EFFECT, f"another module is also named {top}")

    def _against_selecting(self) -> str:
        registered = self._workspace.plugins.registrations
        if self._hook_objection[0] != registered:
            self._hook_objection = registered, ItemHooks(self._workspace, self._selection).against_selecting()
        return self._hook_objection[1]

    def _collect(self, file: File) -> None:
        workspace = self._workspace
        file.is_imported, file.predecessors = True, self._predecessors
        self._predecessors = digest_text(self._predecessors, file.key)
        last_module = next(reversed(sys.modules))
        with self._contained():
            workspace.surroundings.enter(workspace.graph.file(file.path))
        self._current = file
        try:
            file.items = list(pytest.Session.genitems(self._session, file.node))
        finally:
            self._current = None
        with self._contained():
            workspace.surroundings.enter(workspace.graph.startup)
            new = itertools.takewhile(last_module.__ne__, reversed(list(sys.modules)))
            tops = [name for name in new if "." not in name]
            file.loaded_first = sorted(top for top in tops if workspace.inputs.value(inputs.TOP + top))

    @contextlib.contextmanager
    def _contained(self) -> Iterator[None]:
        """A fault of skim's own must cost speed, not tests: from then on, everything is imported."""
        try:
            yield
        except Exception as error:
            self.fault = self.fault or error

    def around_item_hooks(self, items: Items, call_hooks: CallHooks) -> None:
        if self._item_hooks is not None:  # a plugin calls the hook again, for purposes of its own
            call_hooks(lambda: None, lambda: None)
            return
        try:
            self._settle(items, call_hooks)
        except Abandoned:
            items.clear()

    def _settle(self, items: Items, call_hooks: CallHooks) -> None:
        self._review(items)
        complete = list(items)
        problem = self._run_item_hooks(items, call_hooks)
        if (problem or self.fault) and self._skipped():
            self._give_up(problem or f"an internal fault: {self.fault!r}")
            compat.forget_deselected(self._session.config)
            items[:] = complete
            self._collect_late(self._skipped(), items, again=self._differing)
            self._run_item_hooks(items, call_hooks)
        self._report_skipped()

    def _review(self, items: Items) -> None:
        """Every conftest is loaded now: collect the files whose verdict does not stand."""
        overturned, problem = self._skipped(), ""
        with self._contained():
            overturned = self._overturned()
            problem = selfcheck.name_clash(self._workspace, self.files) or self._order_problem()
        if self.fault is not None:
            overturned = self._skipped()
        influences = self._workspace.surroundings.influences
        if any(file.setting is None or file.setting.influences != influences for file in overturned):
            problem = problem or f"{overturned[0].name} is needed after all, and later files may affect it"
        if problem:
            self._give_up(problem)
            overturned = self._skipped()
        self._collect_late(overturned, items)

    def _overturned(self) -> list[File]:
        workspace = self._workspace
        workspace.surroundings.enter(workspace.graph.startup)
        self._hooks = digest_text(*sorted({p.label for p in workspace.plugins.relevant if p.sees_all_items}))
        self._item_hooks = ItemHooks(workspace, self._selection)
        objection = self._item_hooks.against_selecting()
        overturned = []
        for file in self.files:
            if file.record is not None and file.record.hooks != self._hooks:
                staleness = self._judge.look_up(file, self._hooks)
                if not file.is_imported:
                    claims = file.claims
                    file.verdict = self._judge.verdict(file, staleness, self._selection)
                    file.claims = claims
            if objection and file.verdict.reason is Reason.NOT_SELECTED:
                file.verdict = Verdict(Reason.HOOK, objection)
            if not file.is_imported and not file.verdict.skip:
                overturned.append(file)
        return overturned

    def _order_problem(self) -> str:
        dependent = self._workspace.lessons.about(lessons.ORDER)
        for file in self.files if dependent and self._skipped() else ():
            if file.is_imported and dependent.get(file.key, [""])[0] == file.source_hash:
                return f"the tests of {file.name} depend on the files imported before it"
        return ""

    def _run_item_hooks(self, items: Items, call_hooks: CallHooks) -> str:
        """Returns what shows that skipping has changed the result, if anything does."""
        collected = list(items)
        self._kept = set()

        def before_deselection() -> None:
            with self._contained():
                self._describe(collected, items)
            self._rejected = set(items)
            deselect_by_name(self._session.config, items)

        def after_deselection() -> None:
            self._kept = {*items, self._session}  # type: ignore[arg-type]
            self._rejected -= self._kept

        call_hooks(before_deselection, after_deselection)
        with self._contained():
            return self._check(items)
        return ""

    def _describe(self, collected: Items, items: Items) -> None:
        assert self._item_hooks is not None
        present = set(items)
        if not present.issuperset(collected):
            self._item_hooks.saw_removal()
        added: dict[object, Items] = {}
        original = set(collected)
        for item in (item for item in items if item not in original):
            added.setdefault(item.getparent(pytest.Module), []).append(item)
        for file in self.files:
            if file.is_imported:
                own = [*file.items, *added.get(file.node, ())]
                file.tests = describe(own, present)
                file.deselected = sum(item in present or item in self._reported_deselected for item in own)

    def _check(self, items: Items) -> str:
        assert self._item_hooks is not None
        if not self._kept.issuperset(items):
            self._item_hooks.saw_addition()
        self._differing = selfcheck.differences(self._workspace, self.files)
        if any(file.verdict.reason is Reason.NOT_SELECTED for file in self.files):
            if selection_of(self._session.config).text != self._selection.text:
                return "a hook changed the selection during collection"
            if objection := self._item_hooks.against_selecting():
                return objection
        return f"{self._differing[0].name} gave other tests than its record has" if self._differing else ""

    def _give_up(self, problem: str) -> None:
        self.objection = problem
        self._start_again(problem)
        for file in self._skipped():
            file.verdict = Verdict(Reason.STOOD_DOWN, problem)

    def _skipped(self) -> list[File]:
        return [file for file in self.files if not file.is_imported]

    def _collect_late(self, skipped: list[File], items: Items, again: Iterable[File] = ()) -> None:
        """Collect files out of turn, and put their items where they belong."""
        replaced = {file: len(file.items) for file in again}
        for file in skipped:
            self._collect(file)
        for file in replaced:
            sys.modules.pop(file.module_name, None)
            compat.count_uncollected(self._session.config, -file.collected, 0)
            file.node = type(file.node).from_parent(file.node.parent, path=file.node.path)
            file.collected, file.reports = 0, []
            self._collect(file)
        shift, changed = 0, {*skipped, *replaced}
        for file in self.files if changed else ():
            file.position += shift
            if file in changed:
                items[file.position : file.position + replaced.get(file, 0)] = file.items
                shift += len(file.items) - replaced.get(file, 0)

    def _report_skipped(self) -> None:
        """Tell pytest what the records know about the files that it has not seen."""
        records = [(file, file.record) for file in self._skipped() if file.record is not None]
        for file, record in records:
            if record.skip_report is not None:
                path, line, message = record.skip_report
                where = self._workspace.places.local(str(path)), int(line), str(message)
                file.node.ihook.pytest_collectreport(
                    report=pytest.CollectReport(file.node.nodeid, "skipped", where, [])
                )
        collected = sum(record.collected for _, record in records)
        compat.count_uncollected(
            self._session.config, collected, sum(record.deselected for _, record in records)
        )

    def finish(self) -> None:
        """Call when the collection has run to its end."""
        with self._contained():
            if self._item_hooks is not None and self.fault is None and self._workspace.watcher.fault is None:
                if not self._rejected.isdisjoint(self._session.items):
                    self._item_hooks.saw_addition()
                elif not any(file.verdict.reason is Reason.NOT_SELECTED for file in self.files):
                    self._item_hooks.saw_no_addition()
                self._recorder.record(self.files, self._hooks, self._differing)
