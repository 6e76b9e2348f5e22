"""One for each project and environment: keeps paused pytests, and is the parent of their runs."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import NamedTuple

from pytest_skim.warm.request import AGAIN, FITS, PLUGINS, PROJECT, READY, STALE, Request
from pytest_skim.warm.stages import Stage
from pytest_skim.warm.stamps import Stamp, stamp

if sys.platform == "win32":
    from pytest_skim.warm.windows import background
    from pytest_skim.warm.windows.line import Line
else:
    from pytest_skim.warm import background
    from pytest_skim.warm.line import Line

_IDLE_SECONDS, _START_UP_SECONDS = 1800, 300
_MOST = {PROJECT: 3, PLUGINS: 1}
_ATTEMPTS = 3


class Run(NamedTuple):
    request: Request
    stage: Stage | None  # None for a cold one
    client: Line | None


class Refusal(NamedTuple):
    """Trying again would only cost time, until one of the files that the start-up has read changes."""

    why: str
    stamps: dict[str, Stamp]


def _kind(name: str, request: Request) -> tuple[object, ...]:
    """Requests of one kind are taken to be refused alike."""
    words = (word.partition("::")[0] for word in request.arguments)
    telling = (
        word for word in words if word[:2] == "--" or os.path.exists(os.path.join(request.folder, word))
    )
    return name, request.folder, hash(frozenset(request.variables.items())), *telling


class Supervisor:
    def __init__(self, post: background.Post, project: str) -> None:
        self._post, self._project = post, project
        self._stages: list[Stage] = []  # the most recently used first
        self._runs: dict[int, Run] = {}  # by pid
        self._refusals: dict[tuple[object, ...], Refusal] = {}
        self._last_cold = self._last_stage = ""
        self._started = self._used = time.monotonic()
        self._idle_seconds = float(idle) if (idle := os.environ.get("SKIM_WARM_IDLE", "")).isdecimal() else 0
        self._is_stopping = False

    def serve(self) -> None:
        while self._runs or not self._is_stopping:
            clients = {run.client: pid for pid, run in self._runs.items() if run.client}
            stages = {stage.line: stage for stage in self._stages}
            has_cold_runs = len(clients) < len(self._runs)  # their end sends no signal
            for source in self._post.wait([*clients, *stages], 0.02 if has_cold_runs else 1):
                if source is None:
                    self._look_around()
                    self._accept()
                elif source in clients and clients[source] in self._runs:  # the client was killed
                    background.kill(pid := clients[source])
                    self._runs[pid] = self._runs[pid]._replace(client=None)
                    source.close()
                elif stages.get(source) in self._stages:
                    self._hear(stages[source])
            self._look_around()

    def stop(self) -> None:
        """Runs that have begun go on to their end."""
        if not self._is_stopping:
            self._is_stopping = True
            self._post.close()
            for stage in list(self._stages):
                self._drop(stage)

    def _look_around(self) -> None:
        for pid, exit_code in self._post.ended():
            self._finish(pid, exit_code)
        for pid in [pid for pid, run in self._runs.items() if run.stage is None]:
            if not background.is_alive(pid):
                self._finish(pid, 0)
        now = time.monotonic()
        for stage in [one for one in self._stages if not one.is_ready]:
            if now - stage.started > _START_UP_SECONDS:
                self._refuse(stage, Refusal("the start-up does not end", {}))
        is_idle = not self._runs and now - self._used > (self._idle_seconds or _IDLE_SECONDS)
        if is_idle or not (os.path.isdir(self._project) and self._post.can_be_found()):
            self.stop()

    def _accept(self) -> None:
        client = self._post.accept()
        with contextlib.suppress(OSError, EOFError):
            verb, *details = client.receive(1)
            if verb == "run" and self._start(client, Request(**details[0]), details[1]):
                return
            if verb == "stop":
                self.stop()
            client.send(self._status())
        client.close()

    def _start(self, client: Line, request: Request, client_pid: int) -> bool:
        """Returns whether a standby has taken the run."""
        self._used, stage = time.monotonic(), self._choose(request)
        if stage is None:
            self._runs[client_pid] = Run(request, None, None)
            client.send(0)
            return False
        standby, pid = stage.take_standby()
        self._stages.remove(stage)
        self._stages[:0] = [stage] if stage.forks else []
        self._runs[pid] = Run(request, stage, None)
        # The client may have given up meanwhile. Without its descriptors, the standby just ends.
        with contextlib.closing(standby):
            client.send(pid)
            client.receive(1)
            self._runs[pid] = Run(request, stage, client)
            with contextlib.suppress(OSError):
                standby.send(descriptors=client.descriptors)
            client.close_descriptors()
        return True

    def _choose(self, request: Request) -> Stage | None:
        refusal, reasons, chosen = self._refusals.get(_kind(PROJECT, request)), [], None
        for stage in sorted(self._stages, key=lambda stage: stage.name != PROJECT):
            answer, why = stage.ask(request) if stage.is_ready else ("", "it was still warming up")
            if answer == FITS:
                chosen = stage
                break
            reasons += [why] if stage.name == PROJECT else []
            if answer == STALE:
                self._drop(stage)
        self._last_stage = chosen.name if chosen else ""
        if self._last_stage != PROJECT:
            self._last_cold = next(iter([refusal.why] if refusal else reasons), "no warm process was there")
        return chosen

    def _finish(self, pid: int, exit_code: int) -> None:
        if (run := self._runs.pop(pid, None)) is None:
            return
        if run.client is not None:
            with contextlib.closing(run.client), contextlib.suppress(OSError):
                run.client.send(exit_code)
        self._used, stage = time.monotonic(), run.stage
        # Only now: the run has had the cores to itself, and has left its records and bytecode.
        if stage is not None and stage in self._stages:
            stage.prepare_standby()
        for name in (PROJECT, PLUGINS):
            if stage is None or stage.name != name or not stage.forks:
                self._warm_up(name, run.request)
            if stage is not None and stage.name == name:
                break

    def _warm_up(self, name: str, request: Request, attempt: int = 1) -> None:
        kind, like = _kind(name, request), [stage for stage in self._stages if stage.name == name]
        if refusal := self._refusals.get(kind):
            if all(stamp(path) == then for path, then in refusal.stamps.items()):
                return
            del self._refusals[kind]
        if self._is_stopping or any(not one.is_ready and _kind(name, one.request) == kind for one in like):
            return
        for stage in like[_MOST[name] - 1 :]:
            self._drop(stage)
        with contextlib.suppress(OSError):  # as when its folder is gone
            self._stages.insert(0, stage := Stage(name, request, attempt))
            self._post.children[stage.process.pid] = stage.process

    def _hear(self, stage: Stage) -> None:
        try:
            answer, *details = stage.line.receive(1)
        except (OSError, EOFError):
            self._drop(stage)
            return
        if answer == READY:
            stage.ready(*details)
            stage.prepare_standby()
        elif answer == AGAIN:
            self._drop(stage)
            if stage.attempt < _ATTEMPTS:
                self._warm_up(stage.name, stage.request, stage.attempt + 1)
        else:
            self._refuse(stage, Refusal(*details))

    def _refuse(self, stage: Stage, refusal: Refusal) -> None:
        self._refusals = dict([*self._refusals.items()][-20:]) | {_kind(stage.name, stage.request): refusal}
        self._drop(stage)

    def _drop(self, stage: Stage) -> None:
        self._stages.remove(stage)
        stage.close()

    def _status(self) -> dict[str, object]:
        now = time.monotonic()
        stages = [
            {
                "stage": stage.name,
                "pid": stage.process.pid,
                "is_ready": stage.is_ready,
                "forks": stage.forks,
                "seconds": round(now - stage.started),
                "megabytes": stage.megabytes,
                "runs": stage.runs,
            }
            for stage in self._stages
        ]
        return {
            "project": self._project,
            "pid": os.getpid(),
            "seconds": round(now - self._started),
            "running": len(self._runs),
            "processes": stages,
            "last_stage": self._last_stage,
            "last_cold": self._last_cold,
        }


def main() -> None:
    descriptor, path, project = sys.argv[1:]
    supervisor = Supervisor(background.Post(int(descriptor), path), project)
    try:
        supervisor.serve()
    finally:
        supervisor.stop()
