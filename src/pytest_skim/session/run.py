"""One pytest run with skim switched on, from the first conftest to the summary line."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple, Protocol

import pytest

from pytest_skim.compat import collection as compat
from pytest_skim.compat import shortcuts
from pytest_skim.compat.config import will_hand_out_tests
from pytest_skim.plan.expression import ExpressionError
from pytest_skim.session import futility, reasons, report
from pytest_skim.session.context import neutral_option_reads
from pytest_skim.session.files import File
from pytest_skim.session.idle_globs import idle_globs
from pytest_skim.session.recorder import Recorder
from pytest_skim.session.restart import Restart
from pytest_skim.session.review import Abandoned, Review
from pytest_skim.session.selecting import deselect_by_name, name_selection
from pytest_skim.session.settings import Settings, flush_store, open_store
from pytest_skim.session.skipper import Skipper
from pytest_skim.session.static import StaticScan
from pytest_skim.session.workspace import Workspace
from pytest_skim.speedups.bytecode.misses import Misses
from pytest_skim.speedups.gcpause import Pause
from pytest_skim.text import printable


class Collection(NamedTuple):
    skipper: Skipper
    review: Review
    recorder: Recorder
    environment: dict[str, str]  # as it was before any conftest


class Onlooker(Protocol):
    def begin(self, collection: Collection) -> None: ...

    def end(self, collection: Collection) -> None: ...


class _Hooks:
    """A plugin's hooks alone. pytest keeps whatever has been registered, to the end of the run."""

    def __init__(self, plugin: object) -> None:
        vars(self).update({name: getattr(plugin, name) for name in dir(plugin) if name.startswith("pytest_")})

    @contextlib.contextmanager
    def registered(self, config: pytest.Config) -> Generator[None]:
        config.pluginmanager.register(self)
        try:
            yield
        finally:
            config.pluginmanager.unregister(self)
            vars(self).clear()


class Run:
    """Under xdist the controller and each worker have one."""

    def __init__(self, config: pytest.Config, options: Any, in_time: bool, onlooker: Onlooker) -> None:
        self._config = config
        self._onlooker = onlooker
        self.environment = dict(os.environ)
        self._settings = Settings(config)
        self._store = open_store(config)
        self._restart = Restart(config, self.environment)
        self._is_controller = will_hand_out_tests(options, self.environment)
        self._has_tests_running = False
        self._started_at = time.time()
        self._from_controller: dict[str, Any] = {}
        self._outcome: dict[str, Any] = {}  # what the terminal shows; a worker sends it to the controller
        self._skipper: Skipper | None = None
        self._workspace: Workspace | None = None
        self._idle_because = "" if in_time else "skim was loaded after the first conftest"
        self._until_collected = contextlib.ExitStack()
        self.after_collection = self._until_collected.enter_context(contextlib.ExitStack()).callback
        # Gets the files, and whether this process has stored their records.
        self.when_collected: Callable[[Sequence[File], bool], None] = lambda files, has_records: None
        self._misses = Misses(config, self._store, self.note_fault)
        config.add_cleanup(self._store.close)
        config.add_cleanup(self._misses.close)
        config.add_cleanup(self._until_collected.close)
        self._pause = Pause()
        if options.skim is not False:
            self._until_collected.enter_context(self._pause.holding())
            self._until_collected.enter_context(shortcuts.in_modules())
            self._until_collected.enter_context(self._misses.listening())
        if in_time:
            with self._contained():
                self._start_watching(options)

    def _start_watching(self, options: Any) -> None:
        workspace = Workspace(self._config, self._settings, self._store, self.environment)
        self._store.close()  # pytest may be about to clear its folder
        # A choice of files needs no records, and making the first ones would cost more than it saves.
        is_choice = options.skim_name or (options.skim_shard and not (options.keyword or options.markexpr))
        is_choice = is_choice and not options.skim_trace and options.skim_changed is None  # traces do
        is_first = not workspace.module_records and not self._restart.earlier_reason
        workspace.modules.records_nothing = bool(is_choice and is_first) or self._is_controller
        self._static = StaticScan(workspace, needs_names=bool(options.skim_name))
        self._recorder = Recorder(workspace, self._static)
        self._until_collected.callback(self._static.close)
        if options.skim_name and options.skim is not False and not self._store.exists:
            self._static.scan_ahead()
        self._until_collected.callback(workspace.observer.stop)
        workspace.observer.before_module = self._pause.before_code
        workspace.observer.start(workspace.modules)
        workspace.modules.settle()
        self._workspace = workspace

    def write_cache(self) -> None:
        flush_store(self._config, self._store)

    def get_ready(self) -> None:
        """Before a pause: what most runs would load or work out later is done once for them all."""
        assert self._workspace is not None
        for name in ("session.preloading", "session.helpers", "session.experiment", "observe.traces"):
            importlib.import_module(f"pytest_skim.{name}")
        self._workspace.observer.get_ready()

    def catch_up(self, environment: Mapping[str, str], swapped: Mapping[str, CodeType]) -> None:
        """After a pause before the options were parsed. What has been imported is known to hold."""
        assert self._workspace is not None
        self._started_at = time.time()
        self.environment.clear()
        self.environment.update(environment)
        self._workspace.catch_up(swapped)

    @contextlib.contextmanager
    def _contained(self) -> Generator[None]:
        try:
            yield
        except Exception as error:
            self._workspace, self._idle_because = None, "of an internal fault"
            self.note_fault(error)

    def note_fault(self, error: Exception) -> None:
        self._warn(f"internal fault, please report it: {error!r}")

    @property
    def workspace(self) -> Workspace | None:
        """Until the end of collection, and only where skim could start in time."""
        return self._workspace

    @property
    def skipper(self) -> Skipper | None:
        """During collection, unless `idle_because` says why not."""
        return self._skipper

    @property
    def idle_because(self) -> str:
        return self._idle_because

    @property
    def restarted_because(self) -> str:
        return self._restart.earlier_reason

    @property
    def is_abandoned(self) -> bool:
        """This worker has asked for the run to start again."""
        return "restart" in self._outcome

    @property
    def _is_spokesman(self) -> bool:
        """Whether it writes to the cache. Workers that each import other files all do."""
        given = getattr(self._config, "workerinput", {})
        return bool(given.get("workerid", "gw0") == "gw0" or given.get("skim-portion", {}).get("part"))

    def _warn(self, problem: str) -> None:
        self._outcome.setdefault("warning", problem)

    def pytest_plugin_registered(self, plugin: object) -> None:
        if self._workspace is not None:
            with self._contained():
                self._workspace.plugins.add(plugin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        name_selection(config)
        self._from_controller = getattr(config, "workerinput", {}).get("skim", {})
        self._misses.join_workers()
        with self._contained():
            if vars(config.option).get("cacheclear") and not hasattr(config, "workerinput"):
                with contextlib.suppress(OSError):
                    self._store.clear()
            if self._workspace is not None:
                self._workspace.open_records(self._from_controller.get("as_of", math.inf))
                reads = neutral_option_reads(config.option, self._workspace.observer.watcher.option_read)
                self._until_collected.enter_context(reads)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_header(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        with contextlib.ExitStack() as stack:
            with self._contained():
                if self._workspace and (
                    plugins := self._workspace.plugins.of_the_project("pytest_report_header")
                ):
                    from pytest_skim.session import header

                    stack.enter_context(header.watching(self._workspace, plugins))
            result = yield
            with self._contained():
                stack.close()
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        is_complete = False
        try:
            with self._contained():
                self._start_skipping(session)
            result = yield
            is_complete = True
            return result
        finally:
            if self._skipper is not None and self._skipper.is_helper:
                self._skipper.helpers.finish(lambda: None)
            with self._contained():
                self._finish_collection(is_complete)
            self._pause.runs_tests = is_complete and not vars(self._config.option)["collectonly"]
            self._let_go()
            self._until_collected.close()

    def _let_go(self) -> None:
        """Of the records and all that was observed, which would slow each later pass of the collector."""
        self._skipper = None
        for name in ("_static", "_recorder", "_review", "_collection"):
            vars(self).pop(name, None)

    def _start_skipping(self, session: pytest.Session) -> None:
        config, workspace = self._config, self._workspace
        if missing := compat.missing_names(config):
            self._idle_because = f"this pytest lacks something that skim needs ({missing})"
        self._idle_because = self._idle_because or reasons.partial_view(config)
        if workspace is None or self._idle_because or config.pluginmanager.has_plugin("dsession"):
            return
        if self._is_controller:
            self._idle_because = "xdist has started no workers after all"
            return
        objection = self._from_controller.get("restarted", self._restart.earlier_reason)
        objection = objection or reasons.against_skipping(config, self._settings)
        try:
            skipper = Skipper(workspace, session, self._static, objection)
        except ExpressionError:
            self._idle_because = "skim cannot read the -k or -m expression"
            return
        skipper.before_first_file = self._consider_recording
        skipper.between_files = self._pause.resume
        skipper.may_restart = self._from_controller.get("may_restart", self._restart.is_possible)
        skipper.may_fork = not hasattr(config, "workerinput")
        self._review = Review(skipper, self._start_again)
        for plugin in (skipper, self._review):
            self._until_collected.enter_context(_Hooks(plugin).registered(config))
        self._until_collected.enter_context(compat.around_nodes(session, skipper.expand))
        self._until_collected.enter_context(compat.around_item_hooks(config, self._review.around_item_hooks))
        if vars(config.option)["skim"] is not False:
            self._until_collected.enter_context(shortcuts.in_session(session))
        self._skipper = skipper
        self._misses.is_selected = skipper.is_collecting_selected
        self._collection = Collection(skipper, self._review, self._recorder, self.environment)
        self._onlooker.begin(self._collection)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self._skipper is not None and self._skipper.is_helper:
            self._skipper.helpers.finish(self._write_for_a_helper)
        return (yield)

    def _consider_recording(self, first: File) -> None:
        workspace, skipper = self._workspace, self._skipper
        # A choice of files uses even outdated records, for the effects of the files that it leaves out.
        if workspace is None or skipper is None or skipper.gate or skipper.selection.by_name:
            return
        if not workspace.modules.records_nothing and (why := futility.cause(workspace, first.key)):
            self._recorder.record_start_up()
            workspace.do_without_records(why)

    def _write_for_a_helper(self) -> None:
        if self._review.finish(self._recorder):
            flush_store(self._config, self._store)

    def _start_again(self, problem: str) -> None:
        """Returns only if this process cannot be replaced."""
        if self._skipper is not None and self._skipper.is_helper:
            self._skipper.helpers.finish(lambda: None)
        if self._from_controller.get("may_restart"):
            self._outcome["restart"] = problem
            raise Abandoned
        if self._restart.is_possible:
            self._restart.request(problem)
            raise pytest.exit.Exception(problem, returncode=pytest.ExitCode.INTERRUPTED)

    def _finish_collection(self, is_complete: bool) -> None:
        skipper, workspace = self._skipper, self._workspace
        if skipper is not None:
            if skipper.fault:
                self._idle_because = "of an internal fault"
            if skipper.files:
                self._outcome["summary"] = report.summary(
                    skipper.files,
                    skipper.objection or skipper.needs_own or skipper.workspace.unrecorded_because,
                )
            if vars(self._config.option)["skim_explain"]:
                self._outcome["explanation"] = report.explanation(skipper.files)
        if skipper is not None and workspace is not None:
            workspace.observer.stop()
            may_record = is_complete and self._is_spokesman and "restart" not in self._outcome
            if may_record:
                futility.remember(workspace)
            if has_records := may_record and self._review.finish(self._recorder):
                with skipper.contained():
                    self._onlooker.end(self._collection)
            if has_records or not self._is_spokesman:
                self.when_collected(skipper.files, has_records)
            if self._is_spokesman or "restart" in self._outcome:
                self._recorder.note_errors(skipper.files)
                self._recorder.discard(self._review.differing)
                workspace.history.save()
                workspace.failures.save()
                workspace.hashes.save()
                flush_store(self._config, self._store)
            if fault := skipper.fault or workspace.observer.fault:
                self.note_fault(fault)
        self._store.close()
        self._workspace = None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if self._skipper is None:
            deselect_by_name(config, items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._has_tests_running |= bool(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["skim"] = {
            # Every worker plans from the records that existed now, whatever is stored meanwhile.
            "as_of": self._started_at,
            "may_restart": self._restart.is_possible and not self._has_tests_running,
            "restarted": self._restart.earlier_reason,
        }
        self._misses.share_with(node)
        flush_store(self._config, self._store)  # the workers need the conftests' code before anything else

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._misses.close()
        if self._is_spokesman:
            flush_store(self._config, self._store)
        if self._store.problem:
            self._warn(self._store.problem)
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["skim"] = self._outcome

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        outcome = getattr(node, "workeroutput", {}).get("skim", {})
        self._outcome = {**outcome, **self._outcome}
        if "restart" in outcome:
            self._restart.request(outcome["restart"])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._outcome.get("explanation"):
            terminalreporter.write_sep("=", "skim: test files")
            for line in self._outcome["explanation"]:
                terminalreporter.write_line(printable(line))
        for idle in idle_globs(self._config):
            terminalreporter.write_line(printable(f"skim: warning: {idle}"), yellow=True)
        if "warning" in self._outcome:
            terminalreporter.write_line(printable(f"skim: warning: {self._outcome['warning']}"), yellow=True)
        if self._idle_because:
            terminalreporter.write_line(f"skim: nothing is skipped, as {self._idle_because}")
        elif "summary" in self._outcome:
            terminalreporter.write_line(printable(self._outcome["summary"]))
