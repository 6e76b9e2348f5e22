"""From git's difference to what every process of the run needs to know of it."""

from __future__ import annotations

import functools
import json
import os
import posixpath
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import pytest

from pytest_skim import SAVED_VARIABLE
from pytest_skim.cache.files import MISSING
from pytest_skim.cache.hashes import digest
from pytest_skim.cache.source import read_whole, text_or_nothing
from pytest_skim.changed.diff import Diff, contents_before, read_diff
from pytest_skim.changed.graph import ADVICE, Chains, Everything, GraphRule
from pytest_skim.changed.rules import Rules
from pytest_skim.changed.store import TraceStore
from pytest_skim.compat.collection import fixture_of
from pytest_skim.records.locate import attributes, location_of
from pytest_skim.records.places import Owner
from pytest_skim.scan.graph.imports import Graph
from pytest_skim.scan.graph.modules import is_conftest
from pytest_skim.scan.walk import path_matcher
from pytest_skim.session.reasons import partial_view
from pytest_skim.session.settings import Globs, open_store, pytest_cache_folder
from pytest_skim.session.workspace import Workspace
from pytest_skim.sharding.names import file_name
from pytest_skim.sharding.share import Reach

# They concern every test, even if one test also reads them.
_CONFIGURATION = re.compile(
    r"\.?pytest\.\w+|pyproject\.toml|tox\.ini|setup\.cfg|.*\.lock|(?:requirements|constraints).*"
)
# What Python and pytest offer, without an import, to load or read any code.
_LOADERS = ("__import__", "exec", "eval", "open", "importorskip", "pytester", "testdir", "pytest_plugins")


def find_reach(
    config: pytest.Config, environment: Mapping[str, str], workspace: Workspace | None, durations: Path | None
) -> Reach:
    options, rules = vars(config.option), Rules(config)
    reports = filter(
        None, map(options.get, ("skim_receipt", "xmlpath", "log_file", "report_log", "htmlpath"))
    )
    outputs = [config.invocation_params.dir / path for path in reports]
    outputs += filter(None, [pytest_cache_folder(config), open_store(config).folder, durations])
    diff = read_diff(config.rootpath, options["skim_changed"], environment, outputs)
    saved = json.loads(read_whole(environment.get(SAVED_VARIABLE, "")) or "null")
    try:
        return _Change(config, diff, rules, workspace).reach(saved)
    except Exception as error:  # a fault must cost speed, not tests
        return Reach(diff.base, len(diff.changed), f"skim has an internal fault, please report it: {error!r}")


class _Change:
    """It works with names from the top of the repository, and shows them from the rootdir."""

    def __init__(self, config: pytest.Config, diff: Diff, rules: Rules, workspace: Workspace | None) -> None:
        self._config, self._diff, self._rules, self._workspace = config, diff, rules, workspace
        root = config.rootpath.resolve()
        self._shown = {file: file_name(os.path.join(diff.top, *file.split("/")), root) for file in diff.files}
        self._changed = sorted(file for file in diff.changed if not rules.is_ignored(self._shown[file]))

    def reach(self, saved: list[str] | None) -> Reach:
        """`saved` are the files that `skim watch` has seen change since its last run."""
        workspace, shown = self._workspace, self._shown
        can_choose = workspace and not partial_view(self._config)
        traces = TraceStore(workspace.store, workspace.context.of_files) if workspace else None
        index = traces.index() if traces and can_choose else None
        if saved is not None:
            files = {file_name(os.path.realpath(path), self._diff.top) for path in saved} & shown.keys()
            self._changed = sorted(file for file in files if not self._rules.is_ignored(shown[file]))
        reach = Reach(
            self._diff.base,
            len(self._changed),
            has_traces=bool(index),
            has_all_traces=bool(index and index.project),
        )
        try:
            mapped = self._mapped()
            self._check_other_files(index.read if index else ())
        except Everything as everything:
            return reach._replace(everything=str(everything))
        reach = reach._replace(mapped={shown[file]: shown[source] for file, source in mapped.items()})
        if workspace and index and saved is None:
            reach = reach._replace(before=self._keep_base(workspace))
        if reach.has_all_traces:
            return reach
        try:
            chains = dict.fromkeys(
                self._diff.changed if saved is None else (), "it changed"
            ) | self._by_graph(mapped)
        except Everything as everything:
            return reach if index else reach._replace(everything=str(everything))
        unaffected = (name for file, name in shown.items() if file not in chains)
        return reach._replace(
            unaffected=frozenset(name for name in unaffected if not (index and traces and traces.has(name))),
            chains={shown[file]: chain for file, chain in chains.items()},
        )

    def _mapped(self) -> dict[str, str]:
        """Each target of skim_changed_map, with the changed file that leads to it."""
        found = {}
        for file in self._changed:
            for glob in self._rules.targets(self._shown[file]) or ():
                is_target = Globs([glob]).match
                if not (targets := [other for other, shown in self._shown.items() if is_target(shown)]):
                    raise Everything(
                        f"{self._shown[file]} changed, and skim_changed_map's {glob} matches no file"
                    )
                found.update(dict.fromkeys(targets, file))
        return found

    @functools.cached_property
    def _unmapped(self) -> list[str]:
        return [file for file in self._changed if self._rules.targets(self._shown[file]) is None]

    def _check_other_files(self, read: Iterable[str]) -> None:
        others = [file for file in self._unmapped if not file.endswith(".py")]
        known = set(read) if others else set()
        for file in others:
            if self._shown[file] not in known or _CONFIGURATION.fullmatch(posixpath.basename(file)):
                raise Everything(
                    f"{self._shown[file]} changed, and skim cannot tell which tests use it; {ADVICE}"
                )

    @functools.cached_property
    def _before(self) -> dict[str, bytes | None]:
        return contents_before(self._diff, self._changed)

    def _keep_base(self, workspace: Workspace) -> dict[str, str]:
        """The content hash of each changed file at the merge base. Modules are kept, to compare with."""
        hashes = {}
        for file, content in self._before.items():
            hashes[self._shown[file]] = MISSING if content is None else digest(content)
            if content is not None and file.endswith(".py"):
                workspace.validity.edits.keep_source(content)
        return hashes

    def _by_graph(self, mapped: Mapping[str, str]) -> Chains:
        self._check_other_files(())
        if not self._changed:
            return {}
        config, workspace, shown = self._config, self._workspace, self._shown
        is_named = path_matcher([pattern for pattern in config.getini("python_files") if pattern != "*.py"])
        modules = [file for file in self._unmapped if file.endswith(".py")]
        product = next((file for file in modules if not is_named(file) and not is_conftest(file)), None)
        if product and (workspace is None or workspace.observer.asked_for):
            raise Everything(f"{shown[product]} changed, and a library loads the project's modules by name")
        plugins = config.pluginmanager.get_plugins()
        graph = Graph(self._diff.top, self._diff.files, {*_LOADERS, *self._installed_fixtures(plugins)})
        for_all = {file for file in self._in_repository(plugins) if not is_conftest(file)}
        early = workspace.modules.loaded_before.values() if workspace else ()
        for_all |= self._in_repository(map(sys.modules.get, early))
        ways = {file: f"it is mapped from {shown[source]}, which changed" for file, source in mapped.items()}
        ways |= dict.fromkeys(set(self._changed) - set(modules), "it changed")
        before = {file: text_or_nothing(self._before[file]) for file in modules}
        return GraphRule(graph, shown, is_named, for_all).chains(before, ways)

    def _installed_fixtures(self, plugins: Iterable[object]) -> Iterable[str]:
        for plugin in plugins if self._workspace else ():
            file = location_of(plugin).file
            if file and self._workspace and self._workspace.places.owner(file)[0] is Owner.LIBRARY:
                fixtures = (fixture_of(name, value) for name, value in list(attributes(plugin).items()))
                yield from (fixture[0] for fixture in fixtures if fixture)

    def _in_repository(self, modules: Iterable[object]) -> set[str]:
        paths = filter(None, (location_of(module).file for module in modules))
        return {file_name(os.path.realpath(path), self._diff.top) for path in paths} & self._diff.files
