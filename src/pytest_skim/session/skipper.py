"""Takes pytest through the tree, leaving out the files that the run does not need."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.collection import is_doctest_module
from pytest_skim.plan.verdict import Reason, Verdict
from pytest_skim.records import history, inputs
from pytest_skim.records.model import Outcome
from pytest_skim.session import reasons, selfcheck
from pytest_skim.session.files import File
from pytest_skim.session.folders import Folders
from pytest_skim.session.function_filter import FunctionFilter
from pytest_skim.session.gate import MAKE_GATE
from pytest_skim.session.judge import Judge
from pytest_skim.session.reasons import ItemHooks
from pytest_skim.session.selecting import selection_of
from pytest_skim.session.static import StaticScan
from pytest_skim.session.workspace import Workspace


class Skipper:
    """Judges each file at the moment when pytest would import it, in the state that the files
    before it have left. Conftests that load later can overturn a verdict: see `Review`.
    """

    def __init__(
        self, workspace: Workspace, session: pytest.Session, static: StaticScan, objection: str
    ) -> None:
        self.workspace = workspace
        self.session = session
        self.static = static
        self.judge = Judge(workspace, static)
        self.first_search_path = [entry for entry in sys.path if isinstance(entry, str)]
        self.amend: Callable[[File], None] = lambda file: None  # may change a verdict
        self.also_needed: Callable[[list[File]], list[File]] = lambda files: []  # asked after the walk
        self.between_files: Callable[[], None] = lambda: None
        self.may_restart = False
        self.may_spare = True
        self.problem = ""  # for which the run will start again
        self.selection = self.judge.selection = selection_of(session.config)
        self.objection = objection or reasons.order_dependence(workspace, self.selection)
        workspace.plugins.note_first_conftests()
        self.files: list[File] = []
        self.fault: Exception | None = None
        self._candidates: set[pytest.Collector] = set()
        self._current: File | None = None
        self._item_count = 0
        self._has_skipped = False
        self._stood_in_for: set[str] = set()
        self._predecessors = self._tested_predecessors = ""
        self._hook_objection = (-1, "")
        self._names_can_clash = session.config.getoption("importmode") != "importlib"
        make_gate = session.config.stash.get(MAKE_GATE, None)
        self.gate = make_gate(self) if make_gate else None

    @property
    def skipped(self) -> list[File]:
        return [file for file in self.files if not file.is_imported]

    @property
    def divided(self) -> list[File]:
        return [file for file in self.files if file.function_filter is not None]

    def has_skipped_tests(self) -> bool:
        return any(
            file.function_filter or (file.verdict.reason is Reason.NOT_SELECTED and not file.is_imported)
            for file in self.files
        )

    def stand_in_for_skipped(self, users: list[File]) -> None:
        """Call once these files are collected, and before their tests run."""
        if self._has_skipped:
            from pytest_skim.session.submodules import import_borrowed

            with self.contained():
                import_borrowed(self.workspace, users, self.files, self._stood_in_for)

    def stand_in_for_earlier(self, user: File) -> None:
        """Call just before the file is imported."""
        if self._has_skipped:
            from pytest_skim.session.submodules import import_borrowed_early

            with self.contained():
                import_borrowed_early(self.workspace, user, self.files)

    def is_collecting_selected(self, path: str) -> bool:
        file = self._current
        return file is not None and file.path == path and file.verdict.reason is Reason.SELECTED

    @contextlib.contextmanager
    def contained(self) -> Iterator[None]:
        """A fault of skim's own must cost speed, not tests: from then on, everything is imported."""
        try:
            yield
        except Exception as error:
            self.fault = self.fault or error

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
        __tracebackhide__ = True
        nodes = yield
        # Any other kind of collector may make anything of its file.
        self._candidates.update(
            node for node in nodes if type(node) is pytest.Module or is_doctest_module(node)
        )
        return nodes

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str) -> list[pytest.Item] | None:
        file = self._current
        if file is None:
            return None
        if file.state_after_import is None:
            file.state_after_import = self.workspace.import_state.state()
        return [] if file.function_filter and file.function_filter.spares(collector, name) else None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._current is not None:
            self._current.collected += sum(isinstance(node, pytest.Item) for node in report.result)
            self._current.reports += [] if report.passed else [report]

    @functools.cached_property
    def _folders(self) -> Folders:
        return Folders(self.workspace, self.session, self.contained)

    def expand(self, node: Any) -> Iterable[pytest.Item]:
        """Stands in for `session.genitems`."""
        if self._current is not None:
            return pytest.Session.genitems(self.session, node)
        if node in self._candidates or (self.gate and isinstance(node, pytest.File)):
            path = str(node.path)
            name = self.workspace.places.portable(path)
            return self._expand_file(File(node.parent, path, name, node, node in self._candidates))
        if isinstance(node, pytest.Item):
            self._item_count += 1
            return pytest.Session.genitems(self.session, node)
        with self.contained():
            self.workspace.import_state.enter(self.workspace.graph.step_of_walk())
        if self._folders.can_walk(node):
            return self._expand_folder(node)
        return pytest.Session.genitems(self.session, node)

    def _expand_folder(self, folder: pytest.Directory) -> Iterator[pytest.Item]:
        for child in self._folders.walk(folder):
            if isinstance(child, str):
                yield from self._expand_file(File(folder, child, self.workspace.places.portable(child)))
            else:
                yield from self.expand(child)

    def _expand_file(self, file: File) -> list[pytest.Item]:
        if self.session.shouldfail or self.session.shouldstop:  # as after an error under -x
            file.node.ihook.pytest_collectstart(collector=file.node)
        self.between_files()
        file.position = self._item_count
        self.files.append(file)
        if self.problem:  # importing more would be wasted
            return []
        if self.fault is None:
            with self.contained():
                self._decide(file)
        if self.fault is not None or not file.verdict.skip:
            self.collect(file)
            with self.contained():
                self._notice_loss(file)
        self._has_skipped |= not file.is_imported
        self._item_count += len(file.items)
        return file.items

    def _notice_loss(self, file: File) -> None:
        if self.may_restart and self.gate is None and (loss := selfcheck.loss(self.workspace, file)):
            self.problem = loss * self.has_skipped_tests()

    def _decide(self, file: File) -> None:
        workspace = self.workspace
        workspace.import_state.leave()
        if file.is_plain or (isinstance(file.node, pytest.Module) and file.path.endswith(".py")):
            file.module_name = workspace.import_state.prepare_import(file.path)
        workspace.locator.follow_sys_path()
        file.setting = workspace.import_state.setting(file.parent)
        file.source_hash = workspace.hashes.content(file.path)
        if self.gate is None:
            self._judge(file)
        else:
            self.gate.decide(file, self._judge)
        file.function_filter = self._sparing(file)
        if file.verdict.skip and file.module_name and self._names_can_clash:
            top = file.module_name.partition(".")[0]
            file.claims[top] = workspace.inputs.value(inputs.TOP + top)
            if selfcheck.is_shadowed(workspace, file):
                file.verdict = Verdict(Reason.SIDE_EFFECT, f"another module is also named {top}")

    def _sparing(self, file: File) -> FunctionFilter | None:
        workspace, record = self.workspace, file.record
        if (
            file.verdict.reason not in (Reason.SELECTED, Reason.SIDE_EFFECT)
            or not (self.may_spare and self.may_restart)  # nothing else can take it back
            or self.gate is not None
            or self.selection.is_everything
            or record is None
            or not record.is_divisible
            or record.outcome != Outcome.PASSED
            or file.outdated
            or workspace.history.about(history.WHOLE).get(file.key) == file.source_hash
            or workspace.plugins.has_hook_that_sees_tests()
        ):
            return None
        recorded = workspace.records.tests(record.tests)
        return None if recorded is None else FunctionFilter(recorded, self.selection)

    def _judge(self, file: File) -> None:
        if not file.is_plain:
            file.verdict = Verdict(Reason.SELECTED, "only its own collector knows its tests")
            return
        staleness = self.judge.look_up(file)
        if self.objection:
            file.verdict = Verdict(Reason.STOOD_DOWN, self.objection)
        else:
            file.verdict = self.judge.verdict(file, staleness, self.selection)
        self.amend(file)
        if file.verdict.reason is Reason.NOT_SELECTED and (objection := self._against_selecting()):
            file.verdict = Verdict(Reason.HOOK, objection)

    def _against_selecting(self) -> str:
        registered = self.workspace.plugins.registrations
        if self._hook_objection[0] != registered:
            self._hook_objection = registered, ItemHooks(self.workspace, self.selection).against_selecting()
        return self._hook_objection[1]

    def collect(self, file: File) -> None:
        workspace = self.workspace
        file.is_imported, file.predecessors = True, self._predecessors
        self._predecessors = digest_text(self._predecessors, file.key)
        last_module = next(reversed(sys.modules))
        with self.contained():
            workspace.import_state.enter(workspace.graph.file(file.path))
        self.stand_in_for_earlier(file)
        self._current, file.state_after_import = file, None
        try:
            file.items = list(pytest.Session.genitems(self.session, file.node))
        finally:
            self._current = None
        if file.function_filter and not file.function_filter.count:
            file.function_filter = None
        file.tested_predecessors = self._tested_predecessors
        if file.items:
            self._tested_predecessors = digest_text(self._tested_predecessors, file.key)
        with self.contained():
            file.affects_only_by_import = file.state_after_import == workspace.import_state.state()
            workspace.import_state.leave()
            new = list(itertools.takewhile(last_module.__ne__, reversed(sys.modules)))
            tops = [name for name in new if "." not in name]
            file.loaded_first = sorted(top for top in tops if workspace.inputs.value(inputs.TOP + top))
