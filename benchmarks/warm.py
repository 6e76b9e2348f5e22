"""The scenarios of `skim pytest`."""

from __future__ import annotations

import contextlib
import itertools
import json
import socket
import subprocess
import time
from collections.abc import Callable, Mapping

from benchmarks import checkouts, peers, rewrites
from benchmarks.rows import Row, judged, ratio
from benchmarks.runs import Run, collect, interleaved, run, word_options, word_run
from benchmarks.suites import Suite

_serial = itertools.count(1)
_PAUSE_SECONDS = 1.5  # between a person's runs. A standby gets ready meanwhile, and a peer's watcher looks


class WarmProcess:
    def __init__(self, suite: Suite, env: Mapping[str, str] | None = None) -> None:
        self._suite, self._env = suite, env

    def __enter__(self) -> WarmProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self._skim("warm", "stop")

    def _skim(self, *arguments: str) -> Run:
        return run(self._suite, *arguments, module="pytest_skim", env=self._env)

    def run(self, *arguments: str) -> Run:
        """Returns when the machine is quiet again."""
        result = self._skim("pytest", *arguments)
        while True:
            status = json.loads(self._skim("warm", "status", "--json").output)
            if not status["running"] and all(one["is_ready"] for one in status["processes"]):
                self.was_warm = status["last_stage"] == "project"
                return result
            time.sleep(0.2)


def _after(
    suite: Suite, rewrite: Callable[[str, int], str], contender: Callable[[], Run]
) -> Callable[[], Run]:
    """Each time, one more edit to the module that most tests import."""

    def edited() -> Run:
        path = suite.repo / suite.edit
        checkouts.write(path, rewrite(path.read_text(), next(_serial)).encode())
        return contender()

    return edited


def _floor(suite: Suite) -> tuple[Run, Callable[[], Run]]:
    collect(suite, "--skim", "-k", suite.word)
    files = sorted({node_id.partition("::")[0] for node_id in word_run(suite, "--skim").ids})

    def floor() -> Run:
        return run(suite, *files, *word_options(suite))

    return floor(), floor


def warm(suite: Suite, rounds: int) -> Row:
    """A whole `-k` run by `skim pytest`: with no edit, after one to a body, and after a new function."""
    expected, floor = _floor(suite)
    with WarmProcess(suite) as process, checkouts.kept(suite.repo / suite.edit):

        def skim() -> Run:
            time.sleep(_PAUSE_SECONDS)
            return process.run(*suite.paths, *word_options(suite))

        def body(source: str, number: int) -> str:
            return rewrites.with_statement(source, suite.idle_function, number)

        def function(source: str, number: int) -> str:
            return rewrites.with_function(source, f"added_{number}")

        skim()
        runs = interleaved(rounds, {"floor": floor, "skim": skim})
        runs |= interleaved(rounds, {"skim body": _after(suite, body, skim)})
        is_warm = process.was_warm
        cold = _after(suite, function, lambda: word_run(suite, "--skim"))
        runs |= interleaved(
            rounds, {"skim function": _after(suite, function, skim), "`--skim` function": cold}
        )
    judged(expected, runs)
    ratios = [("skim", "floor"), ("skim body", "floor"), ("skim function", "`--skim` function")]
    row: Row = {name: f"{result.seconds:.2f} s" for name, result in runs.items()}
    for over, under in ratios:
        row |= ratio(runs, over, under)
    return row | {"warm": "yes" if is_warm else "no"}


def warm_peers(suite: Suite, rounds: int) -> Row:
    """Time with no edit and after one to a body. Stale results of two breaking edits and their undoing."""
    expected, _ = _floor(suite)
    words, row = [*suite.paths, *word_options(suite)], Row()
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(WarmProcess(suite))
        with socket.create_server(("127.0.0.1", 0)) as free:
            reloading = ["-p", "pytest_hot_reloading.plugin", f"--daemon-port={free.getsockname()[1]}"]
        reloading_env, fast_env = (
            peers.environment(suite, name) for name in ("pytest-hot-reloading", "pytest-fast")
        )
        daemon = subprocess.Popen(
            [suite.python, "-m", "pytest", *reloading, "--daemon", "--daemon-watch-globs=./**/*.py"],
            cwd=suite.repo,
            env=reloading_env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        stack.callback(daemon.kill)
        time.sleep(10)
        contenders = {
            "skim pytest": lambda: process.run(*words),
            "pytest-hot-reloading": lambda: run(suite, *reloading, *words, env=reloading_env),
            "pytest-fast": lambda: run(
                suite, "--fast", "--fast-workers=1", "--fast-ttl=30", *words, env=fast_env
            ),
        }
        for name, contender in contenders.items():
            row[name] = _timed_and_tried(suite, rounds, contender, expected.ids[0].partition("::")[0])
    return row


def _timed_and_tried(suite: Suite, rounds: int, contender: Callable[[], Run], test_file: str) -> str:
    def later() -> Run:
        time.sleep(_PAUSE_SECONDS)
        return contender()

    def body(source: str, number: int) -> str:
        return rewrites.with_statement(source, suite.idle_function, number)

    if later().exit_code:
        return "fails"
    with checkouts.kept(suite.repo / suite.edit):
        runs = interleaved(rounds, {"none": later}) | interleaved(
            rounds, {"body": _after(suite, body, later)}
        )
    stale = 0
    for path in (suite.repo / test_file, suite.repo / suite.edit):
        with checkouts.edited({path: path.read_text() + "\nraise ImportError\n"}):
            stale += later().exit_code == 0
        stale += later().exit_code != 0
    return f"{runs['none'].seconds:.2f} s, {runs['body'].seconds:.2f} s, {stale} stale"
