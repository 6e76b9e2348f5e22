"""The supervisor's handle on one paused pytest."""

from __future__ import annotations

import contextlib
import os
import sys
import time

from pytest_skim.warm.request import STALE, Request

if sys.platform == "win32":
    from pytest_skim.warm.windows import background
    from pytest_skim.warm.windows.line import Line
else:
    from pytest_skim.warm import background
    from pytest_skim.warm.line import Line

_PATIENCE_SECONDS = 3
_START = "import sys; sys.flags.safe_path or sys.path.pop(0); import pytest_skim.warm.paused as p; p.main()"


class Stage:
    """The standby is the process that will take the next run: a fork of the paused one, or that itself."""

    def __init__(self, name: str, request: Request, attempt: int = 1) -> None:
        self.name, self.request, self.attempt = name, request, attempt
        self.started = time.monotonic()
        self.is_ready = self.forks = False
        self.megabytes = self.runs = 0
        self._standby: Line | None = None
        self._standby_pid = 0
        self.line, far = Line.pair()
        python = request.command[: -2 if request.is_module else -1]
        self.process, others = background.start([*python, "-c", _START, str(far)], request, far)
        self.line.send(name, tuple(request), others)

    def ready(self, forks: bool, megabytes: int) -> None:
        self.is_ready, self.forks, self.megabytes = True, forks, megabytes
        if not forks:
            self._standby, self._standby_pid = self.line, self.process.pid

    def prepare_standby(self) -> None:
        if self._standby is None:
            self._standby, far = Line.pair()
            with contextlib.suppress(OSError):  # `ask` will find it gone
                self.line.send(descriptors=[far])
            os.close(far)

    def ask(self, request: Request) -> tuple[str, str]:
        """Whether the standby can take the run, and if not, why."""
        self.prepare_standby()
        assert self._standby is not None
        try:
            self._standby.send(tuple(request))
            if not self._standby_pid:
                [self._standby_pid] = self._standby.receive(_PATIENCE_SECONDS)
            answer, why = self._standby.receive(_PATIENCE_SECONDS)
        except (OSError, EOFError):
            return STALE, "the warm process did not answer"
        return answer, why

    def take_standby(self) -> tuple[Line, int]:
        assert self._standby is not None
        taken, self._standby, self._standby_pid = (self._standby, self._standby_pid), None, 0
        self.runs += 1
        return taken

    def close(self) -> None:
        """A standby that has not told its pid yet ends when it finds its line closed."""
        for line in filter(None, (self.line, self._standby)):
            line.close()
        for pid in filter(None, {self._standby_pid, self.process.returncode is None and self.process.pid}):
            background.kill(pid)
