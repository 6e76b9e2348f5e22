"""What a process has traced, and the project as it saw it, as plain data."""

from __future__ import annotations

import collections
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_skim.cache.change_time import changed_ns
from pytest_skim.changed.model import LISTED, NAMED, RAN, SHARED, UNTRACED, Project, Run, Traces
from pytest_skim.changed.tracing.mentions import dotted, mentions_of
from pytest_skim.changed.tracing.tracer import Tracer
from pytest_skim.changed.tracing.uses import Traced
from pytest_skim.compat.bytecode import is_function, with_nested
from pytest_skim.observe.observation import Function, names_in
from pytest_skim.observe.watch import IMPORTED, UNWATCHABLE
from pytest_skim.records import inputs
from pytest_skim.records.edits import CHANGED_DURING_RUN, TOP_LEVEL
from pytest_skim.records.locate import location_of
from pytest_skim.session.files import File
from pytest_skim.session.workspace import Workspace

_NO_INPUTS = (RAN, LISTED, NAMED, SHARED, UNTRACED, IMPORTED)


class Result(NamedTuple):
    """`project` and `run` lack the keys of their parts, which only the main process stores."""

    project: Project
    run: Run
    library_names: list[str]
    mentions: dict[int, Any]
    read: list[str]
    traces: dict[str, Traces]
    has_records: bool  # this process has stored the records that `project` names

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> Result:
        project, run, library_names, mentions, read, traces, has_records = fields
        traces = {file: Traces(*one) for file, one in traces.items()}
        return cls(Project(*project), Run(*run), library_names, mentions, read, traces, has_records)


class ResultWriter:
    """Made when collection has ended."""

    def __init__(self, workspace: Workspace, files: Sequence[File], has_records: bool) -> None:
        self._workspace, self._has_records = workspace, has_records
        self._names = workspace.observer.names
        self._loaded = {**workspace.observer.begun}
        self._records = {}
        for file in files:
            is_routine = file.latest and file.latest.imported.unwatchable
            if file.name in self._loaded and (record := file.latest if is_routine else file.record):
                self._records[file.key] = record._replace(vocabulary="")

    def prepare(self, tracer: Tracer) -> None:
        """Tell it of the caches that imports have filled."""
        for code, is_behind_a_cache, keys in list(self._workspace.observer.watcher.kept.values()):
            known = (key for key in keys if not key.startswith(UNWATCHABLE))
            numbers = [tracer.uses.number(key.replace(IMPORTED, IMPORTED + LISTED, 1)) for key in known]
            tracer.keepers.filled_earlier(code, is_behind_a_cache, numbers)

    def result(self, tracer: Tracer, tests: dict[str, dict[str, tuple[int, ...]]]) -> Result:
        uses, functions = tracer.uses, collections.defaultdict(list)
        for function in tracer.functions.values():
            functions[function.number].append(function)
        mentions = {number: mentions_of(alike, self._names) for number, alike in functions.items()}
        imports = self._imports(tracer, tracer.functions.values())
        for number, (first, *_) in functions.items():
            for path in imports.keys() & [first.path, *mentions[number].modules]:
                uses.inherits[number].add(imports[path])
        self._resolve_names(tracer, imports)
        tracer.keepers.finish()
        tracer.state.finish(
            {number: uses.inherits[number] for number in imports.values()}, self._filled(tracer)
        )
        values = {key: self._value(key) for key in uses.keys if not key.startswith(_NO_INPUTS)}
        for key in tracer.reads.databases & values.keys():
            if values[key] == CHANGED_DURING_RUN:  # it is the tests' own, as under --reuse-db
                del values[key]
        inherits = {str(number): sorted(used) for number, used in uses.inherits.items() if used}
        paths = (key.removeprefix(RAN).partition("::")[0] for key in uses.keys if key.startswith(RAN))
        project = self._project(set(paths))
        return Result(
            project,
            Run("", uses.keys, values, inherits, ""),
            self._library_names(tracer) if project.asked_for else [],
            mentions,
            self._read(values),
            {file: Traces.of(of_file) for file, of_file in tests.items()},
            self._has_records,
        )

    def _imports(self, tracer: Tracer, functions: Iterable[Traced]) -> dict[str, int]:
        """A module that a test was the first to load has no values. Its users inherit its import."""
        found: dict[str, int] = {}
        for function in functions:
            if function.code.co_name == TOP_LEVEL and function.path not in self._loaded:
                number = tracer.uses.number(f"{SHARED}the import of {function.path}")
                tracer.uses.inherits[found.setdefault(function.path, number)] |= function.beneath
        return found

    def _resolve_names(self, tracer: Tracer, imports: dict[str, int]) -> None:
        """Of modules. One that was looked for in vain may appear."""
        workspace, uses = self._workspace, tracer.uses
        workspace.locator.follow_sys_path()
        for number, key in enumerate(list(uses.keys)):
            if not key.startswith(IMPORTED):
                continue
            name = key.removeprefix(IMPORTED).removeprefix(LISTED)
            parent, _, last = name.rpartition(".")
            file = location_of(sys.modules.get(name)).file or workspace.locator.file_of(name)
            path = "" if tracer.reads.is_temporary(file) else self._names.of_file(file)
            keys = [LISTED + path] if path and key.startswith(IMPORTED + LISTED) else []
            if not file and name not in sys.modules:
                folders = filter(workspace.places.in_tree, location_of(sys.modules.get(parent)).folders)
                keys = (
                    [workspace.inputs.entry_key(one, last) for one in folders]
                    if parent
                    else [inputs.TOP + name]
                )
            elif path and not path.endswith(".py"):
                keys.append(inputs.FILE + path)
            uses.inherits[number].update(map(uses.number, keys), [imports[path]] if path in imports else ())

    def _filled(self, tracer: Tracer) -> dict[str, int]:
        """The project's caches that imports have filled."""
        validity, found = self._workspace.validity, {}
        for name, keys in self._workspace.modules.fillers.items():
            used: list[str] = []
            for filler in map(validity.inherited, keys):
                used += filler.inputs
                if filler.trace:
                    trace = validity.usage(filler).trace
                    used += (f"{RAN}{path}::{one}" for path, ran in trace.ran.items() for one in ran)
                    used += (NAMED + one for one in trace.names)
            found[name] = tracer.uses.shared(f"the cached value of {name}", map(tracer.uses.number, used))
        return found

    def _value(self, key: str) -> str:
        workspace = self._workspace
        if key == inputs.ENVIRONMENT:
            return workspace.inputs.steady_environment()
        if key.startswith((inputs.FILE, inputs.MODULE)):
            path = workspace.places.local(key.partition(":")[2])
            if os.path.isfile(path) and changed_ns(path, os.stat(path)) > workspace.started_ns:
                return CHANGED_DURING_RUN
        return workspace.inputs.value(key)

    def _project(self, ran: set[str]) -> Project:
        workspace, observer = self._workspace, self._workspace.observer
        values = {path: workspace.validity.values_now(path) for path in workspace.modules.loaded}
        modules = {
            path: [self._value(inputs.MODULE + path), values.get(path, "") if path in self._loaded else ""]
            for path in [*self._loaded, *sorted(ran - self._loaded.keys())]
        }
        files = {key.partition("::")[0] for key in self._records}
        return Project(
            modules,
            dict(self._records),
            [path for path in self._loaded if not modules[path][1] and path not in files],
            observer.asked_for,
            sorted(set(self._by_string(files))),
        )

    def _by_string(self, test_files: set[str]) -> Iterator[str]:
        """Settings name classes, and a library may have looked them up at any time."""
        observer = self._workspace.observer
        tops = (code for path, code in observer.code.items() if path not in test_files)
        outside = [Function(c, {}, "", "") for top in tops for c in with_nested(top) if not is_function(c)]
        for function in (*outside, *(f for f in observer.before_files.functions if f.path)):
            for text in function.strings:
                for path, name in list(dotted(text, self._names))[-1:]:
                    yield from [f"{path}::{name}"] if name else []

    def _library_names(self, tracer: Tracer) -> list[str]:
        observer = self._workspace.observer
        code = (one for key, one in tracer.keepers.code.items() if key not in tracer.functions)
        functions = [Function(one, {}, "", module.partition(".")[0]) for one, module in code]
        functions += (
            f for f in (*observer.before_files.functions, *observer.start_up.functions) if not f.path
        )
        return sorted(names_in(f for f in functions if f.library not in sys.stdlib_module_names))

    def _read(self, values: Iterable[str]) -> list[str]:
        validity = self._workspace.validity
        records = [(key, record.imported) for key, record in self._records.items()]
        keys = {*values, *(key for _, record in validity.behind(records) for key in record.inputs)}
        return sorted(key.removeprefix(inputs.FILE) for key in keys if key.startswith(inputs.FILE))
