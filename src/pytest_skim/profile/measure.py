"""Runs pytest in fresh processes, under the probe."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.trace import Trace
from pytest_skim.session.launch import Python

_STARTUP = Path(__file__).with_name("probe") / "startup"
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

    def line(self, *python_arguments: str) -> list[str]:
        python = Python(self.python, self.imports_from_here)
        return python.command(*python_arguments, "-m", "pytest", *self.pytest_arguments)


class PytestFailed(Exception):
    """pytest left nothing to report on. Its own output says why."""

    def __init__(self, exit_code: int, output: str) -> None:
        super().__init__(f"pytest ended with code {exit_code} before it could be measured")
        self.exit_code, self.output = exit_code, output


def measure(command: Command, rounds: int) -> list[Trace]:
    """One trace a round. Of several rounds, none is the one that fills the bytecode caches."""
    traces = [run(command)]
    if rounds > 1 and traces[0].writes_bytecode and (traces[0].compiled or traces[0].rewritten):
        traces.clear()
    return traces + [run(command) for _ in range(rounds - len(traces))]


def _with_probe(environment: Mapping[str, str], trace_file: Path) -> dict[str, str]:
    """Python imports the probe as its `sitecustomize`, which puts these variables back as they were."""
    own = environment.get("PYTHONPATH")
    path = os.pathsep.join(filter(None, [str(_STARTUP), own]))
    kept = {} if own is None else {"SKIM_PROBE_PYTHONPATH": own}
    return {**environment, **kept, "PYTHONPATH": path, "SKIM_PROBE_TRACE": str(trace_file)}


def run(command: Command, environment: Mapping[str, str] = os.environ) -> Trace:
    with tempfile.TemporaryDirectory(prefix="skim-") as folder:
        trace_file, output_file = Path(folder, "trace"), Path(folder, "output")
        with output_file.open("wb") as output:
            # The results of tests are for the user to see, but standard output is for the report.
            shown = sys.stderr if command.runs_tests else output
            probed, launched = _with_probe(environment, trace_file), time.perf_counter()
            try:
                status = subprocess.call(
                    command.line(), stdin=subprocess.DEVNULL, stdout=shown, stderr=shown, env=probed
                )
            except OSError as error:
                raise ProfileError(f"cannot run {command.python}: {error.strerror}") from None
            ended = time.perf_counter()
        exit_code = status if status >= 0 else 128 - status  # a signal, as shells report it
        printed = output_file.read_text(errors="replace")
        try:
            trace = Trace(trace_file.read_bytes(), launched, ended, exit_code, printed)
        except (OSError, ValueError, EOFError):
            raise PytestFailed(exit_code, printed) from None
    if not trace.pytest:
        raise PytestFailed(_USAGE_ERROR, f"{printed}{command.python} cannot import pytest")
    began = trace.settings.root and exit_code not in (_USAGE_ERROR, _INTERNAL_ERROR)
    if not began and not trace.errors:
        raise PytestFailed(exit_code, printed)
    return trace
