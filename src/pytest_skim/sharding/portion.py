"""One pytest run under `--skim-shard`, `--skim-changed` or `--skim-dist`. The place to start reading."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skim.session.gate import MAKE_GATE
from pytest_skim.session.reasons import partial_view
from pytest_skim.session.settings import Globs, setting
from pytest_skim.session.skipper import Skipper
from pytest_skim.session.workspace import Workspace
from pytest_skim.sharding import report, ties
from pytest_skim.sharding.durations import DEFAULT_NAMES, Durations
from pytest_skim.sharding.gate import Choice, Gate
from pytest_skim.sharding.names import file_name
from pytest_skim.sharding.plan import Plan, make_plan
from pytest_skim.sharding.shard import parse_shard
from pytest_skim.sharding.share import Part, Reach, Share
from pytest_skim.sharding.tree import Tree, argument_path
from pytest_skim.sharding.weights import weigh
from pytest_skim.text import printable
from pytest_skim.userfiles import Problem

if TYPE_CHECKING:
    from pytest_skim.sharding.workers.controller import Controller

_MESSAGE = "skim-portion"  # the key in xdist's `workerinput` and `workeroutput`

# From the environment, the records and the durations file.
FindReach = Callable[[pytest.Config, Mapping[str, str], Workspace | None, Path | None], Reach]
# The last argument tells the files that stay whole.
MakeChoice = Callable[[Skipper, Reach, Callable[[str], bool]], Choice]


class Portion:
    """The main process makes the plan, and hands it to xdist's workers."""

    def __init__(self, config: pytest.Config, find_reach: FindReach, make_choice: MakeChoice) -> None:
        self._make_choice = make_choice
        self._config = config
        self._find_reach = find_reach
        self._environment = dict(os.environ)
        self.share = Share(config.rootpath, None, None, None)
        self._gate: Gate | None = None
        self._controller: Controller | None = None
        self._fallback = ""  # why --skim-dist leaves the run to xdist
        self._is_empty = self._was_stopped = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config = self._config
        self._arguments = config.args
        if given := getattr(config, "workerinput", {}).get(_MESSAGE):
            self.share = Share.unpack(config.rootpath, given["share"])
            self.share.part = given["part"] and Part(*given["part"])
        else:
            try:
                self._plan()
            except Problem as problem:
                raise pytest.UsageError(printable(f"skim: {problem}")) from None
        config.pluginmanager.register(self.share)
        config.stash[MAKE_GATE] = self._make_gate

    def _plan(self) -> None:
        config, share, options = self._config, self.share, vars(self._config.option)
        run: Any = config.pluginmanager.get_plugin("skim-run")
        workspace: Workspace | None = run.workspace
        if options["skim_shard"] is not None:
            share.shard = parse_shard(options["skim_shard"], self._environment)
            share.named_tests = sorted(
                f"{file_name(argument_path(config, word), config.rootpath)}::{word.partition('::')[2]}"
                for word in config.args
                if "::" in word
            )
            share.plan = self._make_plan(share.shard.total, self._sizes, self._is_unsplit)
        if options["skim_changed"] is not None:
            share.reach = self._find_reach(config, self._environment, workspace, self._durations_path)
            if share.reach.has_traces and (ties.is_in_use(config) or ties.is_in_use(config, "order")):
                _ = self._sizes  # which finds the ties
        if options["skim_dist"] and config.pluginmanager.has_plugin("dsession"):
            from pytest_skim.sharding.workers.fallback import against_parts

            late = "" if workspace else "skim was loaded after the first conftest"
            self._fallback = late or against_parts(config) or run.restarted_because
            if workspace and not self._fallback:
                self._divide_among_workers(workspace)

    @functools.cached_property
    def _sizes(self) -> dict[str, int]:
        sizes = Tree(self._config).sizes(also=self._durations.by_file())
        self.share.ties = ties.tied_files(self._config, sizes)
        return sizes

    @functools.cached_property
    def _unsplit(self) -> Globs:
        return Globs.from_setting(self._config, "skim_unsplit")

    def _is_unsplit(self, name: str) -> bool:
        return self._unsplit.match(name) or name in self.share.ties[0]

    def _make_plan(self, total: int, sizes: dict[str, int], is_unsplit: Callable[[str], bool]) -> Plan:
        return make_plan(total, weigh(sizes, self._durations), is_unsplit, self.share.ties[1])

    def _divide_among_workers(self, workspace: Workspace) -> None:
        from pytest_skim.sharding.workers.controller import Controller
        from pytest_skim.sharding.workers.headcount import selected_counts

        config = self._config
        sizes = {name: size for name, size in self._sizes.items() if not self.share.against(name)}
        if any(vars(config.option)[name] for name in ("keyword", "markexpr", "skim_name")):
            with contextlib.suppress(
                Exception
            ):  # it is only a guess. Files outside the plan go by their name
                idle = {name for name, count in selected_counts(config, workspace) if count == 0}
                sizes = {name: size for name, size in sizes.items() if name not in idle}

        def is_whole(name: str) -> bool:
            return config.option.dist in ("loadfile", "loadscope") or self._is_unsplit(name)

        self._controller = Controller(
            config, lambda total: self._make_plan(total, sizes, is_whole), lambda name: not is_whole(name)
        )
        config.pluginmanager.register(self._controller)

    @functools.cached_property
    def _durations_path(self) -> Path | None:
        config = self._config
        if (given := vars(config.option)["skim_durations"]) is not None:
            return config.invocation_params.dir / os.path.expanduser(str(given))
        if given := setting(config, "skim_durations"):
            return config.rootpath / str(given)
        return next(filter(Path.exists, (config.rootpath / name for name in DEFAULT_NAMES)), None)

    @functools.cached_property
    def _durations(self) -> Durations:
        return Durations() if self._durations_path is None else Durations.load(self._durations_path)

    def _make_gate(self, skipper: Skipper) -> Gate:
        reach = self.share.reach
        chooses = reach and reach.has_traces and not reach.everything
        choice = self._make_choice(skipper, reach, self._is_unsplit) if reach and chooses else None
        self._gate = Gate(skipper, self.share, choice)
        if not skipper.objection and not self._gate.objection:
            self._widen_foreign_ids()
        return self._gate

    def _widen_foreign_ids(self) -> None:
        """pytest imports a file that is named with `::` at once. Named alone, it comes to the gate."""
        config, given = self._config, self._config.args
        paths = [argument_path(config, argument) for argument in given]
        # In a folder there may be a conftest whose hook counts the tests.
        if all(map(os.path.isfile, paths)):
            config.args = [
                path if self.share.exclusion(path) else word for word, path in zip(given, paths, strict=True)
            ]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._config.args = self._arguments
        # A worker's list, and that of --collect-only, is given out during this hook.
        gives_list_out = hasattr(self._config, "workerinput") or self._config.option.collectonly
        divides_first = gives_list_out or not (self._gate and self._gate.skipper.hooks.finishing())
        if divides_first:
            self._divide(session.items)
        result = yield
        if not divides_first:
            self._divide(session.items)
        if self.share.part is not None:
            self._tell_controller(session.items)
        return result

    def _tell_controller(self, items: list[pytest.Item]) -> None:
        from pytest_skim.compat.xdist import tell_controller

        run: Any = self._config.pluginmanager.get_plugin("skim-run")
        # As one string: execnet takes seconds over a long list, and every worker waits for that.
        tests = json.dumps([self.share.names_of(items), [item.nodeid for item in items]])
        tell_controller(self._config, tests=tests, starts_again=run.is_abandoned)

    def _divide(self, items: list[pytest.Item]) -> None:
        if self.share.shard and (self._gate is None or self._gate.collects_everything):
            self.share.note_selected(items, with_cases=bool(partial_view(self._config)))
        if self.share.shard and self.share.shard.total > 1 and ties.is_in_use(self._config):
            whole = self.share.files - set(self.share.plan.test_weights if self.share.plan else ())
            tests = zip(self.share.names_of(items), items, strict=True)
            if problem := ties.untied(tests, whole, self.share.ties[1]):
                raise pytest.UsageError(printable(f"skim: {problem}"))
        self.share.keep_own(self._config, items, self._gate.unaffected if self._gate else lambda _: ())

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        part = self._controller and tuple(self._controller.part_for(node))
        node.workerinput[_MESSAGE] = {"share": self.share.pack(), "part": part}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if given := getattr(node, "workeroutput", {}).get(_MESSAGE):
            files, left_to_others, selected, traced = given
            self.share.selected = selected or self.share.selected
            own: Any = self.share.files, self.share.left_to_others, *self.share.traced
            for whole, part in zip(own, (files, left_to_others, *traced), strict=True):
                whole.update(part)

    def pytest_keyboard_interrupt(self) -> None:
        self._was_stopped = True  # as by `pytest.exit`, whose exit code stands

    # Around other plugins' hooks, which are told pytest's exit code and may set it again.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self._finish(session)
        with contextlib.ExitStack() as patches:
            if hasattr(self._config, "_syrupy") and (self.share.shard or self.share.reach):
                from pytest_skim.compat.syrupy import only_snapshots_of

                patches.enter_context(only_snapshots_of(self.share.whole_files))
            result = yield
        self._finish(session)
        return result

    def _finish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[_MESSAGE] = (
                self.share.files,
                self.share.left_to_others,
                self.share.selected,
                tuple(self.share.traced),
            )
        elif (
            session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
            and self.share.may_be_empty
            and not self._was_stopped
        ):
            session.exitstatus, self._is_empty = pytest.ExitCode.OK, True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        options = vars(self._config.option)
        if options["skim_explain"] and self.share.reach:
            terminalreporter.write_sep("=", "skim: from change to test")
            for line in report.chains(self.share):
                terminalreporter.write_line(printable(line))
        lines = report.summary(self.share, self._durations_path, self._is_empty)
        if self._gate and self.share.shard and (objection := self._gate.objection):
            lines.append(f"skim: every shard collects everything, as {objection}")
        if self._fallback:
            lines.append(f"skim: --skim-dist falls back to stock xdist, as {self._fallback}")
        if (
            options["skim_dist"]
            and not options["collectonly"]
            and not self._config.pluginmanager.has_plugin("dsession")
        ):
            lines.append("skim: --skim-dist does nothing without pytest-xdist's -n or --tx")
        for line in lines:
            terminalreporter.write_line(printable(line))
