"""Takes pytest through the tree, leaving out the files that the run does not need."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.collection import fixture_names, is_doctest_module
from pytest_skim.observe.observation import Observation
from pytest_skim.plan.verdict import ANOTHER_PROCESS, DIVIDING, Facts, Reason, Request, Verdict, decide
from pytest_skim.records import history, inputs
from pytest_skim.records.changes import FIXTURE, FOR_EVERY_TEST
from pytest_skim.records.locate import attributes
from pytest_skim.records.model import COUNTED, REBOUND, SUBCLASSED, Holder, Import, Outcome
from pytest_skim.session import reasons, selfcheck
from pytest_skim.session.effects import Effects
from pytest_skim.session.files import File
from pytest_skim.session.folders import Folders
from pytest_skim.session.function_filter import FunctionFilter
from pytest_skim.session.gate import MAKE_GATE
from pytest_skim.session.hooks import ItemHooks
from pytest_skim.session.judge import Judge
from pytest_skim.session.selecting import selection_of
from pytest_skim.session.static import StaticScan
from pytest_skim.session.summarized import SummarizedFolder
from pytest_skim.session.workspace import Workspace

if TYPE_CHECKING:
    from pytest_skim.observe.keeping import Snapshot
    from pytest_skim.session.helpers import Helpers
    from pytest_skim.session.preloading import Preloading

_BEFORE_AN_IMPORT = ("pytest_collectstart", "pytest_make_collect_report")


def _is_counted(file: File, seen: Observation) -> bool:
    return not file.affects_only_by_import and any(Holder.parse(key).kind == COUNTED for key in seen.effects)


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
        self.files: list[File] = []
        self.effects = Effects(workspace, self.files)
        self.judge = Judge(workspace, static, self.effects)
        self.first_search_path = [entry for entry in sys.path if isinstance(entry, str)]
        self.before_first_file: Callable[[File], None] = lambda file: None
        self.before_import: Callable[[File], None] = lambda file: None
        self.needed: set[str] = set()  # the keys of files to import, whatever their records say
        self.also_needed: Callable[[list[File]], list[File]] = lambda files: []  # asked after the walk
        self.is_leaving_the_rest: Callable[[], bool] = lambda: False  # to another process
        self.between_files: Callable[[], None] = lambda: None
        self.may_restart = self.may_fork = self.is_helper = False
        self.may_filter_functions = True
        self.hooks_keep = False  # something of a file, while it is collected
        self.problem = ""  # for which the run will start again
        self.selection = selection_of(session.config)
        self.objection = objection or reasons.order_dependence(workspace, self.selection)
        self.needs_own = reasons.against_skipping_own(session.config, workspace.settings)
        workspace.plugins.note_first_conftests()
        self.fault: Exception | None = None
        self._first_modules = frozenset(sys.modules)
        self._candidates: set[pytest.Collector] = set()
        self._current: File | None = None
        self._item_count = self._imports = 0
        self._has_skipped = self._lacks_tests = False
        self._predecessors = self._tested_predecessors = ""
        self._hooks_at = -1
        self._classes: list[object] = []
        self._kept_before: Snapshot | None = None
        make_gate = session.config.stash.get(MAKE_GATE, None)
        self.gate = make_gate(self) if make_gate else None

    @property
    def skipped(self) -> list[File]:
        return [file for file in self.files if not file.is_imported]

    @property
    def divided(self) -> list[File]:
        return [file for file in self.files if file.function_filter is not None]

    def has_skipped_tests(self) -> bool:
        return any(file.lacks_tests for file in self.files)

    @functools.cached_property
    def _preloading(self) -> Preloading:
        from pytest_skim.session.preloading import Preloading

        return Preloading(self.workspace, self.effects, self.files, self._first_modules)

    def stand_in_for_skipped(self, users: list[File]) -> None:
        """Call once these files are collected, and before their tests run."""
        if self._has_skipped:
            with self.contained():
                self._preloading.before_tests(users)

    def stand_in_for_earlier(self, user: File) -> None:
        """Call just before the file is imported."""
        if self._has_skipped:
            with self.contained():
                self.effects.before(user)
                if user.record is None or user.key in self.workspace.history.about(history.SUBMODULES):
                    self._preloading.before_import(user)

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
            self.workspace.observer.compare_state()
            file.state_after_import = self._shared_state()
            # What has been written so far is the import's, unless a hook was there before it.
            if self._kept_before and not self.workspace.plugins.unknown_hook(file.parent, _BEFORE_AN_IMPORT):
                self._kept_before.overlook_writes()
        return [] if file.function_filter and file.function_filter.spares(collector, name) else None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._current is not None:
            self._current.collected += sum(isinstance(node, pytest.Item) for node in report.result)
            self._current.reports = [*self._current.reports, *([] if report.passed else [report])]
            self._classes += (node.obj for node in report.result if isinstance(node, pytest.Class))

    @functools.cached_property
    def folders(self) -> Folders:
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
        if self.folders.can_walk(node):
            return self._expand_folder(node)
        return pytest.Session.genitems(self.session, node)

    def _expand_folder(self, folder: pytest.Directory) -> Iterator[pytest.Item]:
        summarized = functools.cache(functools.partial(self._summarized, folder))
        for child in self.folders.walk(folder):
            if not isinstance(child, str):
                yield from self.expand(child)
            elif self._skips_by_summary(summarized, child):
                continue
            else:
                yield from self._expand_file(File(folder, child, self.workspace.places.portable(child)))
            self._imports += 1  # perhaps

    def _summarized(self, folder: pytest.Directory) -> SummarizedFolder | None:
        workspace = self.workspace
        name = workspace.places.portable(os.path.join(folder.path, "_")).rpartition("/")[0]
        summary = None if self.selection.is_everything else workspace.records.summary(name)
        if summary is None or not summary.rows or not self.selection.rules_out(summary.outline(0)):
            return None
        return SummarizedFolder(workspace, self.judge, folder, summary, self._verdict)

    def _skips_by_summary(self, summarized: Callable[[], SummarizedFolder | None], path: str) -> bool:
        is_stopping = self.fault or self.problem or self.session.shouldfail or self.session.shouldstop
        if is_stopping or not self.files or self.gate or self.is_leaving_the_rest():
            return False
        if self.needed and self.workspace.places.portable(path) in self.needed:
            return False
        self.between_files()
        count = len(self.files)
        try:
            with self.workspace.observer.resting():
                folder = summarized()
                state = self._imports, self.effects.imports, self.effects.earlier.holder_count
                if found := folder and folder.skipped(path, state):
                    self._add_skipped(*found)
        except Exception as error:
            self.fault = error
        return len(self.files) > count

    def _add_skipped(self, file: File, news: Import | None) -> None:
        file.turn, file.position = len(self.files), self._item_count
        self.files.append(file)
        self._has_skipped = True
        self._take_stock(file, news)

    def _expand_file(self, file: File) -> Sequence[pytest.Item]:
        if self.session.shouldfail or self.session.shouldstop:  # as after an error under -x
            file.node.ihook.pytest_collectstart(collector=file.node)
        self.between_files()
        file.turn, file.position = len(self.files), self._item_count
        if not self.files:
            self.workspace.observer.first_file_is_next()
            with self.workspace.observer.paused():
                self.before_first_file(file)
        self.files.append(file)
        if self.problem and self.may_restart:  # importing more would be wasted
            return []
        if self.fault is None:
            self._on_its_own(self._judge, file)
        if self.fault is not None or not file.verdict.skip:
            started = time.monotonic()
            self.collect(file)
            if self._is_for_helpers(file):
                self.helpers.took(time.monotonic() - started)
        self._has_skipped |= not file.is_imported
        self._on_its_own(self._take_stock, file, file.observed or (file.latest and file.latest.imported))
        self._item_count += len(file.items)
        return file.items

    def _on_its_own(self, step: Callable[..., None], *arguments: object) -> None:
        """As under `contained`, which costs more than most files' steps do."""
        try:
            with self.workspace.observer.resting():
                step(*arguments)
        except Exception as error:
            self.fault = self.fault or error

    def _judge(self, file: File) -> None:
        self._examine(file)
        if not file.verdict.skip:
            self._share_the_work(file)

    def _take_stock(self, file: File, known: Import | None) -> None:
        if known:
            self.effects.note(file, known)
        self._lacks_tests = self._lacks_tests or file.lacks_tests
        if self.may_restart and self.gate is None and self._has_skipped:
            self.problem = self.effects.problem
            if file.is_imported and not self.problem and self._lacks_tests:
                self.problem = selfcheck.loss(self.workspace, file)

    def _examine(self, file: File) -> None:
        workspace = self.workspace
        self.fault = workspace.observer.fault
        if file.is_plain or (isinstance(file.node, pytest.Module) and file.path.endswith(".py")):
            file.module_name = workspace.import_state.prepare_import(file.path)
        workspace.modules.follow_sys_path()
        file.setting = workspace.import_state.setting(file.parent)
        file.source_hash = workspace.inputs.value(inputs.MODULE + file.name)
        if self.gate is not None:
            exclusion = self.gate.exclusion(file)  # which may add to the facts
            file.facts = file.facts._replace(exclusion=exclusion)
        elif self.is_leaving_the_rest():
            file.facts = file.facts._replace(exclusion=ANOTHER_PROCESS)
        is_left_to_others = file.facts.exclusion is not None
        if is_left_to_others:
            self.judge.glance(file)
        else:
            self.judge.examine(file, self.selection)
        self.decide(file)
        if self.gate and file.verdict.reason in DIVIDING and not file.facts.effect:
            file.facts = file.facts._replace(effect=self.gate.guessed_effect(file))
            self.decide(file)
        if is_left_to_others and not file.verdict.skip:
            self.judge.examine(file, self.selection)
        file.function_filter = self._function_filter(file)

    @functools.cached_property
    def helpers(self) -> Helpers:
        from pytest_skim.session.helpers import Helpers

        return Helpers(self.workspace.history.about(history.WALK).get("files", 0))

    def _is_for_helpers(self, file: File) -> bool:
        """Whether it is imported only to renew its record, and did nothing outside the process before."""
        if (
            file.verdict.reason is not Reason.STALE
            or file.latest is None
            or self.gate
            or self.selection.is_everything
        ):
            return False
        earlier = file.latest.imported
        return not earlier.unwatchable and not any("\tfile " in key for key in earlier.effects)

    def _share_the_work(self, file: File) -> None:
        workspace = self.workspace
        if (
            self._is_for_helpers(file)
            and self.may_fork
            and (seconds := self.helpers.seconds_to_come(file.turn))
        ):
            workspace.store.close()
            self.helpers.fork(patience=2 * seconds + 10)
            self.is_helper = self.helpers.number is not None
            if not self.is_helper:
                workspace.reload_records()
                self._examine(file)
        if (
            self.is_helper
            and not file.verdict.skip
            and not (self._is_for_helpers(file) and self.helpers.is_own(file.turn))
        ):
            file.facts = file.facts._replace(exclusion=ANOTHER_PROCESS)
            self.decide(file)

    def decide(self, file: File) -> None:
        """Give the file the verdict that follows from what is known by now."""
        file.verdict = self._verdict(file.facts)

    def _verdict(self, facts: Facts) -> Verdict:
        request = Request(self.selection, self.objection, self.objections(), self.needs_own, self.needed)
        return decide(request, facts, self.workspace.records.tests)

    def objections(self) -> Mapping[Reason, str]:
        """Why the hooks registered so far need the files that would be skipped for each reason."""
        if self._hooks_at != self.workspace.plugins.registrations:
            self._hooks_at = self.workspace.plugins.registrations
            self.hooks = hooks = ItemHooks(self.workspace)
            # An experiment on part of the list may fail, and only a new process can take that back.
            untried = "a hook has not been tried yet" if hooks.are_untried and not self.may_restart else ""
            self._objections = {
                Reason.NOT_SELECTED: hooks.against_selecting() or untried,
                **dict.fromkeys(
                    (Reason.OTHER_SHARD, Reason.OTHER_WORKER), hooks.against_dividing() or untried
                ),
            }
        return self._objections

    def _function_filter(self, file: File) -> FunctionFilter | None:
        workspace, record = self.workspace, file.record
        if (
            file.verdict.reason not in (Reason.SELECTED, Reason.SIDE_EFFECT)
            or not (self.may_filter_functions and self.may_restart)  # nothing else can take it back
            or self.gate is not None
            or self.selection.is_everything
            or record is None
            or not record.is_divisible
            or record.outcome != Outcome.PASSED
            or workspace.history.about(history.WHOLE).get(file.key) == file.source_hash
            or self.hooks.against_sparing()
            or any(Holder.parse(key).kind != SUBCLASSED for key in record.imported.effects)
        ):
            return None
        recorded = workspace.records.tests(record.tests)
        return None if recorded is None else FunctionFilter(recorded, self.selection)

    def _shared_state(self) -> object:
        """Equal at two moments unless something in between may have affected other files."""
        workspace = self.workspace
        seen = workspace.observer.current
        changes = len(seen.effects), sum(bool(one.root.owner) for one in seen.differences)
        return (
            list(sys.path),
            workspace.observer.watcher.writes,
            workspace.plugins.registrations,
            changes,
        )

    def collect(self, file: File) -> None:
        workspace, modules = self.workspace, self.workspace.modules
        file.is_imported, file.predecessors = True, self._predecessors
        self._predecessors = digest_text(self._predecessors, file.key)
        self.before_import(file)
        with workspace.observer.resting():
            self.stand_in_for_earlier(file)
        last_module, loaded, plugins = (
            next(reversed(sys.modules)),
            len(modules.loaded),
            len(workspace.plugins.relevant),
        )
        is_traced = file.record is None or file.verdict.reason is Reason.STALE
        may_miss = self.gate is not None and self.gate.has_unobserved
        is_recorded = is_traced and not modules.records_nothing
        snapshot = self._snapshot(file) if is_recorded or (is_traced and self.gate) else None
        self._kept_before = snapshot
        is_traced = is_recorded or (is_traced and may_miss) or snapshot is not None
        modules.distrusts_records = bool(file.facts.staleness and file.facts.staleness.is_about_order)
        self._current, file.state_after_import, self._classes = file, None, []
        with workspace.observer.collecting(file.name, file.module_name, is_traced) as seen:
            try:
                file.items = list(pytest.Session.genitems(self.session, file.node))
            finally:
                self._current, modules.distrusts_records = None, False
            if is_traced and seen.has_run_project_code:
                workspace.observer.compare_state()
            file.affects_only_by_import = file.state_after_import in (None, self._shared_state())
        if file.function_filter and not file.function_filter.count:
            file.function_filter = None
        file.tested_predecessors = self._tested_predecessors
        if file.items:
            self._tested_predecessors = digest_text(self._tested_predecessors, file.key)
        with self.contained(), workspace.observer.resting():
            new = list(itertools.takewhile(last_module.__ne__, reversed(sys.modules)))
            tops = [name for name in new if "." not in name]
            file.loaded_first = sorted(top for top in tops if workspace.inputs.value(inputs.TOP + top))
            file.modules = list(itertools.islice(reversed(modules.loaded), len(modules.loaded) - loaded))
            if snapshot is not None and (snapshot.differs() or _is_counted(file, seen)):
                seen.effects[Holder(REBOUND, "", "plugins").key] = {file.key}
                file.affects_only_by_import = False
            if snapshot is not None and self._hooks_have_kept(file, seen):
                self.hooks_keep = True
            if is_recorded and file.setting is not None:
                self._note_observation(file, seen, [p.label for p in workspace.plugins.relevant[plugins:]])
            elif file.record is not None:
                modules.note_fills(file.record.imported)
            if known := file.observed or (file.record and file.record.imported):
                modules.test_modules.setdefault(file.name, known)
            if self.gate is not None and may_miss and not self.problem:
                self.problem = self.gate.missed_by(file, seen)

    def _hooks_have_kept(self, file: File, seen: Observation) -> bool:
        holders = [one for one in map(Holder.parse, seen.effects) if one.kind != SUBCLASSED]
        plugins = file.setting.plugins if file.setting else ()
        return any(one.owner in plugins or not file.affects_only_by_import for one in holders)

    def _snapshot(self, file: File) -> Snapshot | None:
        """Of the places where hooks could keep something of the file."""
        with self.contained(), self.workspace.observer.resting():
            if plugins := self.workspace.plugins.within_files(file.parent):
                from pytest_skim.compat.items import places_to_keep
                from pytest_skim.observe.keeping import Snapshot

                return Snapshot(self.workspace.observer, lambda: places_to_keep(self.session, plugins))
        return None

    def _note_observation(self, file: File, seen: Observation, new_plugins: list[str]) -> None:
        """Add what pytest itself has used for the file: it is not traced."""
        workspace, names = self.workspace, self.workspace.observer.names
        assert file.setting is not None
        plugins = [*file.setting.plugins, *new_plugins]
        functions = {(item.parent, getattr(item, "originalname", None)): item for item in file.items}
        seen.names.update(FIXTURE + name for item in functions.values() for name in fixture_names(item))
        seen.names.update([FOR_EVERY_TEST, "pytestmark"])
        seen.modules.update(plugins)
        seen.enumerated.update(
            name for cls in (*self._classes, *workspace.plugins.objects) for name in names.behind(cls)
        )
        if seen.namespace is None or file.is_doctest:  # another import has loaded it
            seen.enumerated.add(file.name)
            plugins += [file.name] if file.name in workspace.modules.loaded else []
        if file.is_doctest:
            seen.inputs[inputs.FILE + file.name] = file.source_hash
        if new_plugins or "pytest_plugins" in attributes(sys.modules.get(seen.name)):
            seen.effects[Holder(REBOUND, "", "plugins").key] = {*new_plugins}
        record = workspace.modules.traces.record(seen)
        known = [
            path
            for path in plugins
            if path in workspace.modules.loaded or path in workspace.modules.loaded_before
        ]
        file.observed = record._replace(imports=[*dict.fromkeys([*known, *record.imports])])
        seen.functions, seen.looked_at = {}, []
        file.late_effects = seen.effects
        workspace.modules.note_fills(file.observed)
        if self._has_skipped:
            traced = filter(None, map(workspace.validity.observed.get, file.modules))
            self.effects.after(file, [file.observed, *traced])
            self.effects.too_late(file, file.observed, file.modules)
