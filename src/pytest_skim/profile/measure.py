"""Runs pytest in fresh processes, under the probe."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.trace import Trace
from pytest_skim.session.launch import Python

_LAUNCHER = Path(__file__).with_name("probe") / "launch.py"
_USAGE_ERROR, _INTERNAL_ERROR = 4, 3


@dataclass
class Command:
    """The pytest run to measure."""

    arguments: Sequence[str]
    python: str = sys.executable
    runs_tests: bool = False
    imports_from_here: bool = False  # as under `python -m pytest`

    @property
    def pytest_arguments(self) -> list[str]:
        # Printing every id is no part of a real run's start-up.
        return [*self.arguments] if self.runs_tests else ["--collect-only", "-qq", *self.arguments]

    def unprobed(self, *python_arguments: str) -> list[str]:
        python = Python(self.python, self.imports_from_here)
        return python.command(*python_arguments, "-m", "pytest", *self.pytest_arguments)

    def probed(self, trace_file: Path) -> list[str]:
        path_entry = os.getcwd() if self.imports_from_here else ""
        python = Python(self.python, imports_from_here=False)  # nor from the launcher's folder
        return python.command(str(_LAUNCHER), str(trace_file), path_entry, *self.pytest_arguments)


class PytestFailed(Exception):
    """pytest left nothing to report on. Its own output says why."""

    def __init__(self, exit_code: int, output: str) -> None:
        super().__init__(f"pytest ended with code {exit_code} before it could be measured")
        self.exit_code, self.output = exit_code, output


def measure(command: Command, rounds: int) -> list[Trace]:
    """One trace a round. Of several rounds, none is the one that fills the bytecode caches."""
    traces = [_run(command)]
    if rounds > 1 and traces[0].writes_bytecode and (traces[0].compiled or traces[0].rewritten):
        traces.clear()
    return traces + [_run(command) for _ in range(rounds - len(traces))]


def _run(command: Command) -> Trace:
    with tempfile.TemporaryDirectory(prefix="skim-") as folder:
        trace_file, output_file = Path(folder, "trace"), Path(folder, "output")
        with output_file.open("wb") as output:
            # The results of tests are for the user to see, but standard output is for the report.
            shown = sys.stderr if command.runs_tests else output
            launched = time.perf_counter()
            try:
                status = subprocess.call(
                    command.probed(trace_file), stdin=subprocess.DEVNULL, stdout=shown, stderr=shown
                )
            except OSError as error:
                raise ProfileError(f"cannot run {command.python}: {error.strerror}") from None
            ended = time.perf_counter()
        exit_code = status if status >= 0 else 128 - status  # a signal, as shells report it
        try:
            trace = Trace(trace_file.read_text("ascii"), launched, ended, exit_code)
        except (OSError, ValueError):
            pass
        else:
            began = trace.settings.root and exit_code not in (_USAGE_ERROR, _INTERNAL_ERROR)
            if began or trace.errors:
                return trace
        raise PytestFailed(exit_code, output_file.read_text(errors="replace"))
