"""Turns the files that a run imported into records."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_skim.cache.source import read_source, read_text
from pytest_skim.records import history, inputs
from pytest_skim.records.freshness import GraphWriter
from pytest_skim.records.graph import Node
from pytest_skim.records.locate import location_of
from pytest_skim.records.model import Outcome, Record, Tests
from pytest_skim.session.files import File
from pytest_skim.session.static import StaticScan
from pytest_skim.session.workspace import Workspace

if TYPE_CHECKING:
    from pytest_skim.records.link import Linker
    from pytest_skim.session.confirm import Confirmed


def outcome_of(file: File) -> Outcome:
    if not file.reports:
        return Outcome.PASSED
    return Outcome.FAILED if any(report.failed for report in file.reports) else Outcome.SKIPPED


def loaded_project_files(workspace: Workspace) -> set[str]:
    files = (location_of(module).file for module in list(sys.modules.values()))
    return {workspace.places.owner(file)[1] for file in files if file and workspace.places.is_project(file)}


class Recorder:
    def __init__(self, workspace: Workspace, static: StaticScan) -> None:
        self._workspace = workspace
        self._unwatched = loaded_project_files(workspace)
        self._static = static
        self._writer: GraphWriter | None = None
        self.has_news = False

    def note_errors(self, files: Sequence[File]) -> None:
        for file in files:
            if file.is_imported and outcome_of(file) is Outcome.FAILED:
                self._workspace.failures.learn(history.FAILED, file.key)
            elif file.is_imported:
                self._workspace.failures.forget(history.FAILED, file.key)

    def record(self, files: Sequence[File], hooks: str, differing: Sequence[File], confirms: bool) -> None:
        workspace = self._workspace
        whole = (file for file in files if file.tests is not None and file.function_filter is None)
        new = [file for file in whole if file in differing or self._is_news(file)]
        surveyed = [file for file in files if file.survey and not file.is_imported and confirms]
        if not (new or surveyed):
            return
        self.has_news = True
        writer = self._graph_writer(files)
        if new:
            self._add_imported(new, writer, hooks, confirms)
        if surveyed:
            self._add_surveyed(surveyed, writer, hooks)
        workspace.records.save()

    def _add_imported(self, new: Sequence[File], writer: GraphWriter, hooks: str, confirms: bool) -> None:
        from pytest_skim.session.confirm import Confirmer

        workspace = self._workspace
        confirmer = Confirmer(workspace, self._ran)
        for file in new:
            assert file.setting is not None and file.tests is not None
            node = workspace.graph.file(file.path)
            node.reads_docstrings |= file.is_doctest
            if workspace.places.root.encode("utf-8", "surrogatepass") in file.tests.encoded:
                node.inputs[inputs.ROOT] = workspace.inputs.value(inputs.ROOT)
        for file in new:
            assert file.setting is not None
            node, confirmed = workspace.graph.file(file.path), confirmer.confirm(file) if confirms else None
            self._linker.link(node)
            is_sealed = bool(node.taint) and confirmed is not None and confirmer.is_sealed(file)
            own = writer.save(node.as_root(self._checked_elsewhere(file), is_sealed))
            record = self._record(file, hooks, [self._common, writer.save(file.setting.node), own], confirmed)
            workspace.records.add(file.key, record, replacing=None if file.outdated else file.record)
            file.record, file.outdated = record, None

    def _checked_elsewhere(self, file: File) -> list[str]:
        """A record holds its file's hash, and `selfcheck.is_shadowed` sees a rival for its name."""
        if self._linker.has_changed_during_run(file.path):
            return []
        return [inputs.MODULE + file.name, inputs.ENTRY + file.name.removesuffix(".py")]

    def _add_surveyed(self, surveyed: Sequence[File], writer: GraphWriter, hooks: str) -> None:
        """A survey costs ten times the check of a record."""
        from pytest_skim.records.surveyed import SurveyGraph

        records = self._workspace.records
        graph = SurveyGraph(self._workspace.inputs, self._linker, self._static.consulted)
        no_tests = records.add_tests(Tests.of([]))
        for file in surveyed:
            assert file.setting is not None and file.survey is not None
            if self._linker.has_changed_during_run(file.path):
                continue
            roots = [
                self._common,
                writer.save(file.setting.node),
                writer.save(graph.root(file.survey.module)),
            ]
            file.record = Record(
                source=file.source_hash,
                import_state=file.setting.digest,
                hooks=hooks,
                inputs=roots,
                definers=None,
                outcome=Outcome.PASSED,
                tests=no_tests,
                claims=sorted(file.survey.imports),
                stored_at=time.time(),
                is_surveyed=True,
            )
            records.add(file.key, file.record, replacing=None)

    def roots_of_run(self, files: Sequence[File]) -> list[str]:
        """What the run has depended on, besides its files: start-up, the walk and every conftest."""
        graph, writer = self._workspace.graph, self._graph_writer(files)
        plugins = [graph.file(plugin.path) for plugin in self._workspace.plugins.relevant if plugin.path]
        return [self._common, *map(writer.save, [graph.walk, *plugins])]

    def _graph_writer(self, files: Sequence[File]) -> GraphWriter:
        if self._writer is None:
            from pytest_skim.records.link import Linker

            workspace = self._workspace
            workspace.locator.follow_sys_path()
            workspace.watcher.settle()
            self._ran = workspace.watcher.executed.by_file()
            linker = self._linker = Linker(
                workspace.graph,
                workspace.inputs,
                workspace.freshness.edits,
                self._ran,
                workspace.started_ns,
                {file.path for file in files},
            )
            self._writer = GraphWriter(workspace.store, linker.link)
            self._common = self._writer.save(self._common_node(linker))
        return self._writer

    def _is_news(self, file: File) -> bool:
        node = self._workspace.graph.file(file.path)
        if file.record is None:
            return not (node.taint and file.verdict.detail == node.taint)
        return bool(file.outdated) or (bool(node.effect) and not file.record.must_import)

    def _record(self, file: File, hooks: str, roots: list[str], confirmed: Confirmed | None) -> Record:
        assert file.setting is not None and file.tests is not None
        must_import = self._workspace.graph.file(file.path).effect
        skip_report: list[str | int] | None = None
        if outcome_of(file) is Outcome.SKIPPED:
            report, *others = file.reports
            if others or report.nodeid != file.node.nodeid or not isinstance(report.longrepr, tuple):
                must_import = "part of it is skipped during collection"
            else:
                path, line, message = report.longrepr
                skip_report = [self._workspace.places.portable(path), line, message]
        return Record(
            source=file.source_hash,
            import_state=file.setting.digest,
            hooks=hooks,
            inputs=roots,
            definers=confirmed.definers if confirmed else None,
            holds_objects=confirmed is not None and confirmed.holds_objects,
            outcome=outcome_of(file),
            tests=self._workspace.records.add_tests(file.tests),
            vocabulary=file.tests.vocabulary(),
            names=file.names_digest(),
            collected=file.collected,
            present=file.present,
            deselected=file.deselected,
            skip_report=skip_report,
            must_import=must_import,
            interleaves=file.interleaves,
            is_divisible=file.is_divisible,
            claims=file.loaded_first,
            predecessors=file.predecessors,
            stored_at=time.time(),
        )

    def _common_node(self, linker: Linker) -> Node:
        """What every file depends on: start-up, and the hooks that saw every item."""
        workspace = self._workspace
        graph, plugins = workspace.graph, workspace.plugins
        common = Node()
        common.edges = {graph.startup, graph.shared}
        common.edges |= {graph.file(p.path) for p in plugins.relevant if p.path and p.sees_all_items}
        own_plugins = {plugin.path for plugin in plugins.relevant}
        for path in self._unwatched - (plugins.reporters - own_plugins):
            if path in own_plugins or workspace.places.in_tree(path):
                self._allow_for_unwatched(graph.file(path), linker)
            common.edges.add(graph.file(path))
        return common

    def _allow_for_unwatched(self, node: Node, linker: Linker) -> None:
        """The module ran before skim was loaded, so its source has to stand in for watching it."""
        from pytest_skim.scan.extract import extract
        from pytest_skim.scan.skeleton import strip_bodies
        from pytest_skim.scan.traits import READS_OUTSIDE, traits_of, without_prose

        text = read_text(node.path)
        if "environ" in text or "getenv" in text:
            linker.add_named_variables(node, text)
        name = self._workspace.places.portable(node.path)
        facts = extract(read_source(node.path) or b"")
        found = traits_of(without_prose(strip_bodies(text)[0]), READS_OUTSIDE)
        for binding in (b for called in facts.called for b in facts.names.get(called, ()) if b.lines):
            code = "\n".join(text.split("\n")[binding.lines[0] - 1 : binding.lines[1]])
            found |= traits_of(without_prose(code), READS_OUTSIDE)
        if found & READS_OUTSIDE and not self._workspace.inputs.is_ignored(name):
            node.taint = f"{name} may read files as it loads, which is before skim can watch"
