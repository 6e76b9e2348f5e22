"""Shows that a paused pytest is in the state that a new one would come to, or says why it is not."""

from __future__ import annotations

import importlib
import os
import re
import signal
import sys
import threading
import time
from typing import Any

import pytest

from pytest_skim.cache.database import DATABASE
from pytest_skim.compat.config import is_coverage_measured
from pytest_skim.records import inputs
from pytest_skim.records.model import Import
from pytest_skim.session.workspace import Workspace
from pytest_skim.warm.arguments import Arguments
from pytest_skim.warm.files import shown
from pytest_skim.warm.request import FITS, OTHER, STALE, Request
from pytest_skim.warm.start_up import StartUp, is_project_file
from pytest_skim.warm.swap import Swaps

# C code reads variables unseen, so all must be the same but these, which tell of the shell and its window.
_OF_THE_SHELL = re.compile(
    r"_|(?:OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|\w*SESSION_ID|TMUX\w*|STY|TEST_RUN_\w+|RUN_TEST_IDS_PIPE"
    r"|(?:SSH|VSCODE|PYCHARM|KITTY|WEZTERM|ALACRITTY|GNOME_TERMINAL|KONSOLE|STARSHIP|ATUIN)_\w+"
)
_SEEN_FIRST_HAND = (inputs.MODULE, inputs.TOP, inputs.ENTRY, inputs.VARIABLE, inputs.ENVIRONMENT)


class Proof:
    """The whole process was watched for files and variables. Skim's records of the project's modules add
    what only tracing shows: the clock, the machine, the command line, and paths that go to C code.
    """

    def __init__(
        self, config: pytest.Config, request: Request, start_up: StartUp, arguments: Arguments
    ) -> None:
        self._config, self._request, self._start_up, self._arguments = config, request, start_up, arguments
        self._run: Any = config.pluginmanager.get_plugin("skim-run")
        self.workspace: Workspace | None = self._run and self._run.workspace
        self._inputs: dict[str, str] = {}
        self._day = time.localtime()[:3]
        self._variables = request.variables

    def obstacle(self) -> str:
        """Why no run can go on from here."""
        start_up, manager = self._start_up, self._config.pluginmanager
        if threads := [one.name for one in threading.enumerate() if one is not threading.main_thread()]:
            return f"the thread {threads[0]} is running after the start-up"
        if sys.platform != "win32" and signal.getitimer(signal.ITIMER_REAL)[0]:
            return "an alarm is set during the start-up"
        if is_coverage_measured():
            return "coverage is measured from the start"
        for path, size in start_up.appended.items():
            if os.path.getsize(path) != size:
                return f"the start-up writes {shown(path)}"
        plugins = {getattr(plugin, "__name__", "") for plugin in manager.get_plugins()}
        for module in start_up.seeds.drawn_by():
            if module in plugins or is_project_file(getattr(sys.modules.get(module), "__file__", "<")):
                return f"{module} uses random numbers during the start-up"
        return self._take_records(self.workspace) if self.workspace else ""

    def _take_records(self, workspace: Workspace) -> str:
        hooks = workspace.observer.start_up
        records = {path: workspace.validity.module(path) for path in workspace.modules.loaded}
        records[hooks.name] = Import(inputs=hooks.inputs, unwatchable=hooks.unwatchable)
        for path, record in records.items():
            if path in workspace.modules.loaded_before:
                continue
            if record is None or record.unwatchable:
                return f"{path} {record.unwatchable if record else 'has no record'}"
            self._inputs.update(
                one for one in record.inputs.items() if not one[0].startswith(_SEEN_FIRST_HAND)
            )
        return f"of an internal fault: {workspace.observer.fault!r}" if workspace.observer.fault else ""

    def settle(self) -> bool:
        """Call at the pause. Returns whether nothing was edited during the start-up."""
        files, workspace, own = self._start_up.files, self.workspace, set[str]()
        files.add_modules(list(self._start_up.modules))
        files.probed(os.getcwd(), by_identity=True)
        if workspace is not None:
            self._run.get_ready()
            own = set(map(workspace.places.local, workspace.observer.code))
            self._run.write_cache()
            files.probed(str(workspace.store.folder / DATABASE), by_identity=True)
            for path in filter(os.path.isfile, workspace.observer.start_up.paths - own):
                files.read(path)
            for path in workspace.places.installed.records:
                files.read(path)
        # Their lines are in pytest's summary.
        self._config.pluginmanager.register(warnings := _Warnings())
        self._config.pluginmanager.unregister(warnings)
        files.exact |= warnings.files
        self._swaps = Swaps(self._start_up.modules, self._start_up.ran, own)
        return files.take_contents(lambda path: path in own or is_project_file(path))

    def catch_up(self) -> str:
        """Takes in the edits that it can. Returns one that it cannot."""
        if time.localtime()[:3] != self._day:
            return "the date changed"
        return next(self._start_up.files.changes(self._swaps.swap), "")

    def check(self, request: Request) -> tuple[str, str]:
        """If it fits, the process is then ready to go on with that request."""
        if why := self._other_setting(request):
            return OTHER, why
        if why := self.catch_up():
            return STALE, why
        if why := self._arguments.difference(request.arguments):
            return OTHER, why
        self._arguments.replace(request.arguments)
        sys.argv[1:], sys.orig_argv = request.arguments, [*request.command, *request.arguments]
        self._replace_variables(request.variables)
        importlib.invalidate_caches()
        if self.workspace is not None:
            self._run.catch_up(
                request.variables, {path: self._swaps.code[path] for path in self._swaps.swapped}
            )
            for key, value in self._inputs.items():
                if self.workspace.inputs.value(key) != value:
                    return OTHER if key.startswith(
                        inputs.OPTION
                    ) else STALE, f"the start-up {inputs.describe(key)}"
        return FITS, ""

    def _other_setting(self, request: Request) -> str:
        first, read = self._request, self._start_up.variables
        for name, _ in sorted(first.variables.items() ^ request.variables.items()):
            if name in read or None in read or not _OF_THE_SHELL.fullmatch(name):
                return f"the variable {name} differs"
        is_captured = self.workspace is None or vars(self._config.known_args_namespace)["capture"] == "fd"
        terminals = [
            [bool(size) if is_captured else size for size in one.terminals] for one in (first, request)
        ]
        if terminals[0] != terminals[1]:
            return "its input or output is of another kind"
        names = ("command", "folder", "umask")
        return next(
            (f"the {name} differs" for name in names if getattr(first, name) != getattr(request, name)), ""
        )

    def _replace_variables(self, new: dict[str, str]) -> None:
        for name in {name for name, _ in self._variables.items() ^ new.items()}:
            os.environ.update({name: new[name]}) if name in new else os.environ.pop(name)
        self._variables = new


class _Warnings:
    """pytest tells a new plugin of the warnings so far."""

    def __init__(self) -> None:
        self.files: set[str] = set()

    def pytest_warning_recorded(self, warning_message: Any) -> None:
        self.files.add(warning_message.filename)
