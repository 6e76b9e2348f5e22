"""The record of a module that is no test file: the sources and lookups that its survey rests on."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence

from pytest_skim.cache.source import read_whole
from pytest_skim.compat.bytecode import with_nested
from pytest_skim.records import inputs
from pytest_skim.records.changes import FOR_EVERY_TEST
from pytest_skim.records.edits import TOP_LEVEL
from pytest_skim.records.model import Import, Trace
from pytest_skim.scan.references import compiled
from pytest_skim.scan.resolve import Module
from pytest_skim.session.files import File
from pytest_skim.session.workspace import Workspace


def as_imports(
    workspace: Workspace, files: Sequence[File], lines_read: Mapping[str, set[int]]
) -> Iterator[tuple[File, Import]]:
    """Code that the scan has read counts as having run. A survey costs ten times the check of a record."""
    surveys, known = _Surveys(workspace, lines_read), dict[object, Import]()
    for file in files:
        assert file.survey is not None and file.setting is not None
        own = file.survey.module
        key = frozenset(own.lookups.items()), *file.setting.plugins
        if key not in known:
            known[key] = surveys.record(own, file.setting.plugins)
        yield file, known[key]._replace(source=file.source_hash, name=file.module_name)


class _Surveys:
    def __init__(self, workspace: Workspace, lines_read: Mapping[str, set[int]]) -> None:
        self._workspace = workspace
        self._lines_read = lines_read
        self._functions: dict[str, list[str]] = {}

    def record(self, surveyed: Module, plugins: list[str]) -> Import:
        workspace, names = self._workspace, self._workspace.observer.names
        pending, keys, ran, loaded = {surveyed: None}, set[str](), {}, set[str]()
        queue = [surveyed]
        for module in queue:
            for name, found in module.lookups.items():
                if not module.installed or (isinstance(found, Module) and not found.installed):
                    keys.update(self._lookup(module, name))
                    loaded.add(names.of_module(sys.modules.get(name)))  # the survey may have seen its objects
                if isinstance(found, Module) and found not in pending:
                    pending[found] = None
                    queue.append(found)
                    if not found.installed and (path := names.of_file(found.location.file)):
                        ran[path] = self._read_in(found.location.file)
        modules = sorted(loaded & workspace.modules.loaded.keys())
        parts = workspace.validity.parts
        trace = parts.put(Trace(ran, [FOR_EVERY_TEST], parts.put([]), modules, plugins, False))
        values = {key: workspace.inputs.value(key) for key in sorted(keys)}
        return Import(
            trace=trace, inputs=values, imports=[*modules, *plugins], horizon=workspace.observer.horizon
        )

    def _read_in(self, file: str) -> list[str]:
        if file not in self._functions:
            lines = self._lines_read.get(file, ())
            code = compiled(read_whole(file) or b"") if lines else None
            read = (
                one.co_qualname
                for one in (with_nested(code) if code else ())
                if any(line in lines for line in (one.co_firstlineno, *(n for _, _, n in one.co_lines())))
            )
            self._functions[file] = sorted({TOP_LEVEL, *read})
        return self._functions[file]

    def _lookup(self, asker: Module, name: str) -> Iterator[str]:
        parent_name, _, last = name.rpartition(".")
        parent = asker.lookups.get(parent_name)
        if not parent_name:
            yield inputs.TOP + name
        elif isinstance(parent, Module) and not parent.installed:
            yield from (self._workspace.inputs.entry_key(folder, last) for folder in parent.location.folders)
