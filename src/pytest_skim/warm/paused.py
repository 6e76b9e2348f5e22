"""A real pytest, paused in its start-up. Each run goes on from there, in a fork or in this process itself."""

from __future__ import annotations

import contextlib
import gc
import os
import runpy
import sys
import warnings
from typing import TYPE_CHECKING, Any, NoReturn

from pytest_skim.warm.heap import Heap
from pytest_skim.warm.memory import peak_megabytes
from pytest_skim.warm.request import AGAIN, FITS, PLUGINS, READY, REFUSED, Request
from pytest_skim.warm.stamps import stamp
from pytest_skim.warm.start_up import StartUp, is_project_file

if sys.platform == "win32":
    from pytest_skim.warm.windows.descriptors import Descriptors
    from pytest_skim.warm.windows.line import Line
else:
    from pytest_skim.warm.descriptors import Descriptors
    from pytest_skim.warm.line import Line

if TYPE_CHECKING:
    import pytest

    from pytest_skim.warm.proof import Proof

# They act on files before the first conftest.
_NOT_IN_THE_BACKGROUND = {"cacheclear": "--cache-clear", "skim_receipt": "--skim-receipt"}


def _fork() -> int:
    with warnings.catch_warnings(action="ignore"):  # of native threads: see `_can_fork`
        return os.fork()


def _can_fork(request: Request) -> bool:
    """A library that is ready for a fork, as OpenBLAS is, ends its threads at the first."""
    if sys.platform != "linux" or request.variables.get("SKIM_NO_FORK"):
        return False
    with open("/proc/self/maps", "rb") as maps:  # forks would share it, as with a `multiprocessing.Lock`
        if b" rw-s " in maps.read():
            return False
    os.waitpid(_fork() or os._exit(0), 0)
    return len(os.listdir("/proc/self/task")) == 1


class Paused:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._stage, request, other_ends = line.receive()
        self._request = Request(*request)
        self._descriptors = Descriptors(other_ends)
        self._start_up = StartUp(self._refuse)
        self._heap = Heap()
        self._until_paused = contextlib.ExitStack()
        self._is_running = False

    def run(self) -> None:
        request, script = self._request, self._request.command[-1]
        if not sys.flags.safe_path:
            sys.path.insert(
                0, request.folder if request.is_module else os.path.dirname(os.path.realpath(script))
            )
        sys.argv[:], sys.orig_argv = [script, *request.arguments], [*request.command, *request.arguments]
        try:
            self._start_up.start()
            from pytest_skim.compat.pausing import pauses
            from pytest_skim.warm.arguments import OptionReads

            self._reads = OptionReads()
            self._until_paused.enter_context(self._reads.watching())
            self._until_paused.enter_context(pauses(self._before_conftests, self._pause, self._too_far))
            if request.is_module:
                runpy.run_module("pytest", run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(script, run_name="__main__")
        finally:
            if not self._is_running:
                self._refuse("pytest ends in its start-up")

    def _too_far(self) -> NoReturn:
        self._refuse("this pytest cannot be paused")

    def _refuse(self, why: str) -> NoReturn:
        self._start_up.stop()
        files = filter(is_project_file, [*self._start_up.modules, *self._start_up.files.stamps])
        self._end(REFUSED, why, {path: stamp(path) for path in files})

    def _end(self, *message: object) -> NoReturn:
        """No handler of the project's may run: it would clean up what a run is using."""
        try:
            self._line.send(*message)
        finally:
            os._exit(0)

    def _before_conftests(self, config: pytest.Config, words: list[str]) -> None:
        if self._stage == PLUGINS:
            self._pause(config, words)
            return
        for name, flag in _NOT_IN_THE_BACKGROUND.items():
            if getattr(config.known_args_namespace, name, None):
                self._refuse(f"{flag} is given")
        is_in_a_console = sys.platform == "win32" and any(self._request.terminals)
        if is_in_a_console and vars(config.known_args_namespace).get("capture") != "fd":
            self._refuse("without capture, the conftests would set up another console")

        def may_run(argv: list[str], folder: str) -> object:
            workspace: Any = getattr(config.pluginmanager.get_plugin("skim-run"), "workspace", None)
            return workspace and workspace.inputs.commands.name(argv, folder)

        self._start_up.may_run = may_run

    def _pause(self, config: pytest.Config, words: list[str]) -> None:
        """Returns in the process that takes a run."""
        self._start_up.stop()
        self._until_paused.close()
        workspace: Any = getattr(config.pluginmanager.get_plugin("skim-run"), "workspace", None)
        with workspace.observer.paused() if workspace else contextlib.nullcontext():
            # However this fails, pytest must not go on: it would run tests that nobody has asked for.
            try:
                self._serve(config, words)
            except (OSError, EOFError):  # the supervisor has gone, or has no more use for this process
                os._exit(0)
            except BaseException as error:
                self._refuse(f"of an internal fault: {error!r}")
        self._is_running = True
        if workspace is None:
            self._start_up.remove_patches()
        else:
            config.pluginmanager.get_plugin("skim-run").after_collection(self._start_up.remove_patches)  # type: ignore[union-attr]
        del self._start_up

    def _serve(self, config: pytest.Config, words: list[str]) -> None:
        from pytest_skim.warm.arguments import Arguments
        from pytest_skim.warm.proof import Proof

        has_conftests = self._stage != PLUGINS
        arguments = Arguments(config, words, self._request.arguments, self._reads, has_conftests)
        proof = Proof(config, self._request, self._start_up, arguments)
        if has_conftests and proof.workspace is None:
            self._refuse("skim is not watching the start-up")
        if why := proof.obstacle():
            self._refuse(why)
        gc.collect()
        if not proof.settle():
            self._end(AGAIN)
        if why := self._descriptors.survey(own=[self._line.fileno()]):
            self._refuse(f"{why} after the start-up")
        self._start_up.seeds.before_fork()
        self._heap.freeze()
        self._start_up.listen(["gc.get_objects", "gc.get_referrers"], self._heap.looked_at)
        forks = _can_fork(self._request)
        self._line.send(READY, forks, peak_megabytes())
        if forks:
            self._fork_standbys(proof)
        self._start_up.seeds.renew()
        # A request that fits is followed by the client's descriptors.
        while message := self._line.receive():
            with self._descriptors.in_folder():
                answer, why = proof.check(Request(*message[0]))
            self._line.send(answer, why)
        if answer != FITS or len(self._line.descriptors) != 3:
            raise EOFError
        self._line.close()
        self._descriptors.take(self._line.descriptors)

    def _fork_standbys(self, proof: Proof) -> None:
        """Returns in each of them. They are grandchildren, so that the supervisor becomes their parent."""
        while True:
            self._line.receive()
            [descriptor] = self._line.descriptors
            proof.catch_up()  # once for all later runs
            if not (child := _fork()):
                break
            os.close(descriptor)
            os.waitpid(child, 0)
        if _fork():
            os._exit(0)
        os.setsid()
        self._line.close()
        self._line = Line(descriptor)
        self._descriptors.unshare()
        self._line.send(os.getpid())


def main() -> None:
    Paused(Line(int(sys.argv[1]))).run()
