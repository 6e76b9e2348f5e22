"""`skim pytest` in a small project, with a folder of sockets of its own."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


class Warm:
    def __init__(self, project):
        self.project = project
        self.sockets = Path(tempfile.mkdtemp())  # the path of a socket has to be short
        self._seen = str(project.home / "reports" / "probe")
        project.env["XDG_RUNTIME_DIR"] = str(self.sockets)

    def words(self, *arguments):
        return ["-m", "pytest_skim", "pytest", "-p", "probe", "-p", "skim", *self.project.options, *arguments]

    def ask(self, verb):
        from pytest_skim.warm.line import Line

        for path in filter(Path.is_socket, self.sockets.glob("*/*")):
            with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError, EOFError):
                connection.connect(str(path))
                with contextlib.closing(Line(connection.detach())) as line:
                    line.send(verb)
                    return line.receive(60)[0]
        return None

    def settled(self):
        """The status, once nothing runs or warms up."""

        def status():
            now = self.ask("status")
            return now and not now["running"] and all(one["is_ready"] for one in now["processes"]) and now

        return until(status)

    def run(self, *arguments, **keywords):
        """`stage` is the one that served it, and `why` the reason if that was not the last."""
        result = self.project.python(*self.words(*arguments), seen=self._seen, **keywords)
        status = self.settled()
        result.stage = status["last_stage"]
        result.why = "" if result.stage == "project" else status["last_cold"]
        assert "internal fault" not in result.output + result.why, result.output + result.why
        return result

    def agree(self, *arguments, **keywords):
        expected, result = self.project.plain(*arguments, **keywords), self.run(*arguments, **keywords)
        assert result.answer == expected.answer, result.output
        return result

    def start(self, *arguments, words=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            [sys.executable, *(words or self.words(*arguments))],
            cwd=self.project.root,
            env={**self.project.environment(), "SKIM_TEST_PROBE": self._seen},
            text=True,
            **streams | options,
        )

    def close(self):
        self.ask("stop")
        shutil.rmtree(self.sockets)


def keep_size_and_mtime(path, old, new):
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
