"""Follows each changed file to the test files that it can affect."""

from __future__ import annotations

import collections
import functools
import os
import posixpath
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import pytest

from pytest_skim.changed.diff import Diff, read_diff, texts_before
from pytest_skim.changed.recorded import Recorded
from pytest_skim.changed.rules import Rules
from pytest_skim.changed.unlisted import unlisted_modules
from pytest_skim.changed.wide import Wide
from pytest_skim.records.locate import location_of
from pytest_skim.scan.graph.imports import LISTS_FOLDER, Graph
from pytest_skim.scan.graph.modules import folders_above, is_conftest
from pytest_skim.scan.walk import path_matcher
from pytest_skim.session.settings import Globs, open_store, pytest_cache_folder
from pytest_skim.session.workspace import Workspace
from pytest_skim.sharding.names import file_name
from pytest_skim.sharding.share import Reach

# They concern every test, even if one test also reads them.
_CONFIGURATION = re.compile(
    r"\.?pytest\.\w+|pyproject\.toml|tox\.ini|setup\.cfg|.*\.lock|(?:requirements|constraints).*"
)
_ADVICE = "see skim_changed_map and skim_changed_ignore"

Chains = dict[str, str]  # each file that is reached, with the way to it from a change


class Everything(Exception):
    """No test can be left out. The message says why."""


def find_reach(
    config: pytest.Config, environment: Mapping[str, str], records: Workspace | None, durations: Path | None
) -> Reach:
    options, rules = vars(config.option), Rules(config)
    reports = filter(
        None, map(options.get, ("skim_receipt", "xmlpath", "log_file", "report_log", "htmlpath"))
    )
    outputs = [config.invocation_params.dir / path for path in reports]
    outputs += filter(None, [pytest_cache_folder(config), open_store(config).folder, durations])
    diff = read_diff(config.rootpath, options["skim_changed"], environment, outputs)
    return _Tracer(config, diff, rules, records).reach()


class _Tracer:
    """It works with names from the top of the repository, and shows them from the rootdir."""

    def __init__(self, config: pytest.Config, diff: Diff, rules: Rules, records: Workspace | None) -> None:
        self._config = config
        self._diff = diff
        self._rules = rules
        self._records = records
        self._root = config.rootpath.resolve()
        self._shown = self._from_rootdir(diff.files)
        self._changed = sorted(file for file in diff.changed if not rules.is_ignored(self._shown[file]))

    def _from_rootdir(self, files: Iterable[str]) -> dict[str, str]:
        return {file: file_name(os.path.join(self._diff.top, *file.split("/")), self._root) for file in files}

    @functools.cached_property
    def _graph(self) -> Graph:
        top, files = self._diff.top, self._diff.files
        graph = Graph(top, files, unlisted_modules(top, files), self._config.getini("python_files"))
        self._shown |= self._from_rootdir(graph.files - self._diff.files)
        return graph

    def reach(self) -> Reach:
        base, changes = self._diff.base, len(self._changed)
        try:
            chains = self._trace() if self._changed else {}
        except Everything as everything:
            return Reach(base, changes, everything=str(everything))
        except Exception as error:  # a fault must cost speed, not tests
            return Reach(base, changes, everything=f"skim has an internal fault, please report it: {error!r}")
        # An ignored file reaches no other, but it may hold tests itself.
        chains = dict.fromkeys(self._diff.changed, "it changed") | chains
        unaffected = frozenset(self._shown[file] for file in self._diff.files if file not in chains)
        return Reach(base, changes, "", unaffected, {self._shown[file]: chains[file] for file in chains})

    def _trace(self) -> Chains:
        seeds: Chains = {}
        mapped: Chains = {}
        # Other files first: they often settle the matter without the graph.
        for file in sorted(self._changed, key=lambda file: file.endswith(".py")):
            if (targets := self._rules.targets(self._shown[file])) is not None:
                mapped |= self._from_map(file, targets)
            else:
                seeds |= self._from_module(file) if file.endswith(".py") else self._from_data(file)
        edited = [file for file in seeds if file in self._diff.changed and file.endswith(".py")]
        if edited:
            chain = f"it may read {self._shown[edited[0]]} as text, which changed"
            seeds = dict.fromkeys(self._graph.source_readers, chain) | seeds
        chains = self._spread(seeds, only_certain=False)
        for file in edited:
            unseen = {reader: chain for reader, chain in self._readers(file).items() if reader not in chains}
            chains = self._spread(unseen, only_certain=False) | chains
        self._check_wide(chains, edited)
        chains = self._spread(mapped, only_certain=True) | chains
        if everywhere := [file for file in chains if file in self._loaded_for_all]:
            raise Everything(
                f"{self._shown[everywhere[0]]} is loaded for every test, and {chains[everywhere[0]]}"
            )
        return self._below_conftests(chains) | self._other_kinds(chains) | chains

    def _check_wide(self, chains: Chains, edited: list[str]) -> None:
        wide = Wide(self._graph, texts_before(self._diff, edited))
        for file, chain in chains.items():
            if file.endswith(".py") and (concern := wide.concern(file)):
                how = "changed" if file in edited else f"is affected ({chain})"
                raise Everything(f"{self._shown[file]} {how}, and {concern}")

    def _from_map(self, file: str, targets: list[str]) -> Chains:
        seeds = {file: "it changed"}
        for glob in targets:
            is_target = Globs([glob]).match
            found = [other for other, shown in self._shown.items() if is_target(shown)]
            if not found:
                raise Everything(
                    f"{self._shown[file]} changed, and skim_changed_map's {glob} matches no file"
                )
            seeds = dict.fromkeys(found, f"it is mapped from {self._shown[file]}, which changed") | seeds
        return seeds

    def _from_module(self, file: str) -> Chains:
        shown = self._shown[file]
        if is_conftest(file) and not (self._diff.top / file).exists():
            raise Everything(f"{shown} changed, and its hooks may concern every test")
        if file not in self._needed_by_tests:
            raise Everything(f"{shown} changed, and no test is seen to import it; {_ADVICE}")
        return {file: "it changed"}

    def _from_data(self, file: str) -> Chains:
        shown, name = self._shown[file], posixpath.basename(file)
        if _CONFIGURATION.fullmatch(name) or not self._recorded or not self._recorded.has_read(shown):
            raise Everything(f"{shown} changed, and skim cannot tell which tests use it; {_ADVICE}")
        # A record shows only what is read at import. Other tests may read the file as they run.
        stem, folder = (
            re.escape(name.partition(".")[0] or name),
            re.escape(posixpath.basename(posixpath.dirname(file))),
        )
        by_name, by_folder = re.compile(rf"""["'/]{stem}["'.]"""), re.compile(rf"""["'/]{folder}["'/]""")
        seeds = dict.fromkeys(self._files(self._recorded.unknown), f"it has no record, and may read {shown}")
        for other in self._graph.files:
            text = self._graph.text(other)
            is_near = posixpath.dirname(other) == posixpath.dirname(file) or by_folder.search(text)
            if by_name.search(text) or (is_near and LISTS_FOLDER.search(text)):
                seeds[other] = f"it may read {shown}, which changed"
        return seeds | self._readers(file) | {file: "it changed"}

    @functools.cached_property
    def _recorded(self) -> Recorded | None:
        if self._records is None or not self._records.store.exists:
            return None
        is_test = path_matcher(self._config.getini("python_files"))
        return Recorded(self._records, [shown for file, shown in self._shown.items() if is_test(file)])

    def _readers(self, file: str) -> Chains:
        shown = self._shown[file]
        readers = self._files(self._recorded.readers(shown)) if self._recorded else []
        return dict.fromkeys(readers, f"its record shows that it depends on {shown}, which changed")

    def _files(self, shown: Iterable[str]) -> list[str]:
        wanted = set(shown)
        return [file for file, name in self._shown.items() if name in wanted]

    def _spread(self, seeds: Chains, only_certain: bool) -> Chains:
        """Breadth first, so each chain is a shortest one."""
        chains, pending = dict(seeds), collections.deque(sorted(seeds))
        while pending:
            file = pending.popleft()
            for dependant, link in self._graph.dependants(file).items():
                if dependant not in chains and (link.is_certain or not only_certain):
                    chains[dependant] = self._longer(chains, file, link.verb)
                    pending.append(dependant)
        return chains

    def _longer(self, chains: Chains, file: str, verb: str) -> str:
        return f"it {verb} {self._shown[file]}, {re.sub(r'^it(s?)', _relative_pronoun, chains[file])}"

    def _below_conftests(self, chains: Chains) -> Chains:
        conftests = {posixpath.dirname(file): file for file in chains if is_conftest(file)}
        found = {}
        for file in self._diff.files if conftests else ():
            if conftest := next(filter(None, map(conftests.get, folders_above(file))), None):
                found[file] = self._longer(chains, conftest, "is below")
        return found

    def _other_kinds(self, chains: Chains) -> Chains:
        """Should a file that is not Python hold tests, there is no telling which code they run."""
        code = next(
            (f for f in chains if f.endswith(".py") and f not in self._graph.tests and not is_conftest(f)),
            None,
        )
        if code is None:
            return {}
        return dict.fromkeys(self._diff.files - self._graph.files, self._longer(chains, code, "may use"))

    @functools.cached_property
    def _needed_by_tests(self) -> set[str]:
        graph = self._graph
        return self._imported_by({*graph.tests, *filter(is_conftest, graph.files), *self._loaded_for_all})

    @functools.cached_property
    def _loaded_for_all(self) -> set[str]:
        """Plugins, and what has been loaded by now without a conftest importing it, such as settings."""
        plugins, loaded = (
            self._in_repository(modules)
            for modules in (self._config.pluginmanager.get_plugins(), list(sys.modules.values()))
        )
        explained = self._imported_by(set(filter(is_conftest, loaded)))
        return {
            file for file in plugins | (loaded - explained) if not is_conftest(file)
        } | self._graph.plugins

    def _in_repository(self, modules: Iterable[object]) -> set[str]:
        paths = filter(None, (location_of(module).file for module in modules))
        return {file_name(os.path.realpath(path), self._diff.top) for path in paths} & self._graph.files

    def _imported_by(self, files: set[str]) -> set[str]:
        found, pending = set(files), list(files)
        while pending:
            new = self._graph.imports.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found


def _relative_pronoun(match: re.Match[str]) -> str:
    return "whose" if match[1] else "which"
