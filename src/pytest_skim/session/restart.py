"""Starts pytest again in a clean process: the only way to undo imports made in the wrong order."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from collections.abc import Mapping

import pytest

from pytest_skim.compat.collection import silence_terminal
from pytest_skim.compat.config import is_started_from_command_line

_REASON = "SKIM_RESTARTED"


class Restart:
    """The session ends in the usual way first, so that conftests and plugins clean up."""

    def __init__(self, config: pytest.Config, environment: Mapping[str, str]) -> None:
        self._config = config
        self._environment = environment
        self._folder = os.getcwd()
        self._reason = ""
        # Taken out, or a pytest that a test starts would see it too.
        self.earlier_reason = os.environ.pop(_REASON, "")
        arguments = config.invocation_params.args
        reads_a_pipe = any(str(word).startswith("@") and not os.path.isfile(word[1:]) for word in arguments)
        self.is_possible = is_started_from_command_line() and not reads_a_pipe and not self.earlier_reason
        if self.is_possible:
            # Registered before any conftest's handler, so it runs after them.
            atexit.register(self._replace_process)

    def request(self, reason: str) -> None:
        self._reason = reason
        silence_terminal(self._config)

    def _replace_process(self) -> None:
        if not self._reason:
            return
        print(f"skim: starting again without skipping: {self._reason}", file=sys.stderr)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        argv = [sys.executable, *sys.orig_argv[1:]]
        environment = {**self._environment, _REASON: self._reason}
        try:
            os.chdir(self._folder)
            if os.name == "posix":
                os.execve(sys.executable, argv, environment)
            import subprocess

            os._exit(subprocess.call(argv, env=environment))
        except OSError as error:
            print(f"skim: could not start again ({error}); run with --no-skim", file=sys.stderr, flush=True)
            os._exit(pytest.ExitCode.INTERNAL_ERROR)
