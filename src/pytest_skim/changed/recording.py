"""The plugin that traces tests as they run, and stores the traces."""

from __future__ import annotations

import collections
import contextlib
import json
import time
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skim.cache.database import to_json
from pytest_skim.changed.model import Traces
from pytest_skim.changed.store import Index, TraceStore
from pytest_skim.compat.collection import fixtures_in_use
from pytest_skim.session.files import File
from pytest_skim.session.run import Run
from pytest_skim.session.workspace import Workspace
from pytest_skim.sharding.names import steady
from pytest_skim.text import printable
from pytest_skim.userfiles import counted

if TYPE_CHECKING:
    from pytest_skim.changed.tracing.result import Result, ResultWriter
    from pytest_skim.changed.tracing.tracer import Tracer

_MESSAGE = "skim-traces"  # the key in xdist's `workeroutput`


class Recording:
    """Each process traces its own tests. Only the main one writes, so that workers cannot collide."""

    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._workspace: Workspace | None = None
        self._writer: ResultWriter | None = None
        self._tracer: Tracer | None = None
        self._files: dict[pytest.Item, str] = {}
        self._tests: dict[str, dict[str, tuple[int, ...]]] = collections.defaultdict(dict)
        self._traces: dict[tuple[int, ...], tuple[int, ...]] = {}
        self._fixtures: dict[object, int] = {}  # of a wider scope, as they are set up now
        self._teardowns: dict[object, int] = {}
        self._failed: set[str] = set()
        self._results: list[Result] = []
        self._has_run_tests = False
        self._stored = 0
        run.when_collected = self._collected

    @contextlib.contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._stop()
            self._writer, self._results = None, []
            self._run.note_fault(error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._workspace = self._run.workspace
        self._config.add_cleanup(self._stop)

    def _collected(self, files: Sequence[File], has_records: bool) -> None:
        options = vars(self._config.option)
        if self._workspace and not any(map(options.get, ("collectonly", "setuponly", "setupplan"))):
            from pytest_skim.changed.tracing.result import ResultWriter

            self._writer = ResultWriter(self._workspace, files, has_records)
            self._files = {item: file.key for file in files for item in file.items}

    def _start(self, workspace: Workspace, writer: ResultWriter) -> None:
        from pytest_skim.changed.tracing.tracer import Tracer

        self._tracer = Tracer(workspace.observer.names, workspace.inputs)
        self._tracer.start()
        writer.prepare(self._tracer)

    def _stop(self) -> None:
        if self._tracer is not None:
            self._tracer.stop()
            self._tracer = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self._tracer is None and self._writer and self._workspace:
            with self._contained():
                self._start(self._workspace, self._writer)
        if self._tracer is not None:
            self._tracer.test = getattr(item, "originalname", "")
        result = yield
        if self._tracer is not None:
            with self._contained():
                trace = tuple(sorted(self._tracer.end_test()))
                tests, test = self._tests[self._files.get(item, "")], steady(item.nodeid)
                trace = tuple(sorted({*trace, *tests[test]})) if test in tests else trace
                tests[test] = self._traces.setdefault(trace, trace)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if (tracer := self._tracer) is None or request.scope == "function":
            return (yield)
        start, value = tracer.again(), None
        try:
            value = yield
            return value
        finally:  # a fixture that skips does so for all its tests
            with self._contained():
                used = [*tracer.log[start:], *self._wider_fixtures(request)]
                number = self._fixtures[fixturedef] = tracer.uses.shared(
                    f"the fixture {fixturedef.argname}", used
                )
                let_go = tracer.state.add_fixture(number, fixturedef.argname, value)

                def before_teardown() -> None:
                    with self._contained():
                        let_go(set(tracer.log))
                        self._teardowns[fixturedef] = tracer.again()

                request.addfinalizer(before_teardown)

    def _wider_fixtures(self, request: object) -> list[int]:
        return [self._fixtures[one] for one in fixtures_in_use(request) if one in self._fixtures]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if self._tracer is not None and self._fixtures:
            self._tracer.log.extend(self._wider_fixtures(item))

    def pytest_fixture_post_finalizer(self, fixturedef: object) -> None:
        if self._tracer is not None and fixturedef in self._teardowns:
            used = self._tracer.log[self._teardowns.pop(fixturedef) :]
            self._tracer.uses.inherits[self._fixtures.pop(fixturedef)].update(used)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_run_tests = True
        if report.outcome not in ("passed", "skipped"):
            self._failed.add(steady(report.nodeid))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if encoded := getattr(node, "workeroutput", {}).pop(_MESSAGE, None):
            from pytest_skim.changed.tracing.result import Result

            self._results.append(Result.decode(json.loads(encoded)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        tracer, is_worker = self._tracer, hasattr(self._config, "workeroutput")
        self._stop()
        with self._contained():
            if self._writer and self._workspace and (tracer or is_worker):
                from pytest_skim.changed.tracing.tracer import Tracer

                tracer = tracer or Tracer(self._workspace.observer.names, self._workspace.inputs)
                self._results.append(self._writer.result(tracer, self._tests))
        with self._contained():
            if is_worker and self._results:
                self._config.workeroutput[_MESSAGE] = to_json(self._results[0])  # type: ignore[attr-defined]
            elif self._workspace and not is_worker and (self._results or self._failed):
                self._store(self._workspace)
                self._run.write_cache()

    def _store(self, workspace: Workspace) -> None:
        parts, store = workspace.validity.parts, TraceStore(workspace.store, workspace.context.of_files)
        workspace.store.close()  # workers have written meanwhile
        # Workers that all collect everything leave the records to the first.
        first = next((result.project for result in self._results if result.has_records), None)
        new: dict[str, list[Traces]] = collections.defaultdict(list)
        for result in self._results if first else ():
            project = result.project._replace(library_names=parts.put(result.library_names))
            if first and not result.has_records:
                modules = project.modules | {path: one for path, one in first.modules.items() if one[1]}
                project = first._replace(modules=modules, library_names=project.library_names)
            for path, (source, _) in project.modules.items():
                workspace.validity.edits.keep(path, source)
            run = result.run._replace(project=parts.put(project), mentions=parts.put(result.mentions))
            key = parts.put(run)
            for file, traces in result.traces.items():
                if file in project.files:
                    new[file].append(traces._replace(run=key, stored_at=time.time()))
                    self._stored += len(traces.tests)
            store.add_to_index(Index(result.read, run.project if self._config.option.skim_trace else ""))
        failed = collections.defaultdict(list)
        for test in self._failed:
            owners = (file for file, batches in new.items() if any(test in one.tests for one in batches))
            name = test.partition("::")[0]
            failed[
                name if any(test in one.tests for one in new.get(name, ())) else next(owners, name)
            ].append(test)
        for file in new.keys() | filter(store.has, failed):
            store.add(file, new.get(file, ()), failed.get(file, ()))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._config.option.skim_trace and self._has_run_tests:
            terminalreporter.write_line(printable(f"skim: traced {counted(self._stored, 'test')}"))
