"""How many workers a run can use, told from records before any starts. A wrong guess costs only time."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import pytest

from pytest_skim.compat.collection import hooks_of
from pytest_skim.compat.xdist import start_fewer
from pytest_skim.plan.selection import Selection
from pytest_skim.session.selecting import selection_of
from pytest_skim.session.workspace import Workspace
from pytest_skim.sharding.names import file_name
from pytest_skim.sharding.tree import Tree, argument_path


def selected_counts(config: pytest.Config, workspace: Workspace) -> Iterator[tuple[str, int | None]]:
    """For each file that the run covers. None where no record tells."""
    named, selection = collections.defaultdict(list), selection_of(config)
    for argument in config.args:
        named[file_name(argument_path(config, argument), config.rootpath)].append(argument.partition("::")[2])
    for name in Tree(config).sizes():
        yield name, _count(workspace, name, selection, named[name] or [""])


def _count(workspace: Workspace, name: str, selection: Selection, named: list[str]) -> int | None:
    """`named` is what follows "::" in each argument for the file. An edit is taken to change little."""
    if all("[" in test for test in named):
        return len(named)
    record = next(iter(workspace.records.records(name)), None)
    if record is None or selection.rules_out(record):
        return record and 0
    last_names, tests = {test.rpartition("::")[2] for test in named}, workspace.records.tests(record.tests)
    groups = tests.present() if tests else []
    chosen = (group for group in groups if "" in last_names or not last_names.isdisjoint(group.plain_names))
    return sum(len(selection.selected_names(group)) for group in chosen)


class Headcount:
    """Starts no more workers than there are tests. Each still hears of as many as were asked for."""

    def __init__(self, config: pytest.Config, workspace: Workspace) -> None:
        self._config, self._workspace = config, workspace
        self._wanted = self._started = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._wanted = len(specs)
        with contextlib.suppress(Exception):  # it is only a guess
            start_fewer(self._config, specs, self._usable(len(specs)))
        self._started = len(specs)

    def _usable(self, most: int) -> int:
        config, total = self._config, 0
        other_collectors = self._workspace.plugins.unknown(hooks_of(config.hook, "pytest_collect_file"))
        if other_collectors or not Tree(config).is_complete or vars(config.option).get("doctestmodules"):
            return most
        share = getattr(config.pluginmanager.get_plugin("skim-portion"), "share", None)
        for name, count in selected_counts(config, self._workspace):
            if not (share and share.against(name)):
                total += most if count is None else bool(count) if config.option.dist == "loadfile" else count
            if total >= most:
                return most
        return max(total, 1)

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["workercount"] = self._wanted

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._started < self._wanted:
            line = f"skim: started {self._started} of {self._wanted} workers, as the tests are too few"
            terminalreporter.write_line(line)
