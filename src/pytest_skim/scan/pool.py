"""Helper processes that scan ahead.

They work from the end of the list while the caller works from its start, and the caller never
waits for them: a helper that is slow, or fails to start, only costs its head start.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    import subprocess

_MAX_HELPERS = 7
_FILES_PER_HELPER = 60
_START = "import sys; sys.path.append(sys.argv[1]); from pytest_skim.scan.pool import work; work()"


def facts_key(content_hash: str) -> str:
    return f"facts:{sys.implementation.cache_tag}:{content_hash}"


def syntax_key(content_hash: str) -> str:
    return f"syntax:{sys.implementation.cache_tag}:{content_hash}"


def spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((cores or 1) - 1, _MAX_HELPERS)


class Pool:
    def __init__(self, paths: Iterable[str], bytecode_suffix: str) -> None:
        self._resources = contextlib.ExitStack()
        self._outputs: list[IO[bytes]] = []
        last_first = list(paths)[::-1]
        count = min(spare_cores(), len(last_first) // _FILES_PER_HELPER)
        with contextlib.suppress(OSError):
            for index in range(count):
                self._start(last_first[index::count], bytecode_suffix)

    def _start(self, paths: list[str], bytecode_suffix: str) -> None:
        import subprocess
        import tempfile

        folder = self._resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        job, results = os.path.join(folder, "job"), os.path.join(folder, "results")
        with open(job, "w", encoding="ascii") as file:
            json.dump([paths, bytecode_suffix], file)
        home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        flags = ["-I", "-S", *["-B"] * sys.dont_write_bytecode]
        with open(job, "rb") as stdin, open(results, "wb") as stdout:
            process = subprocess.Popen(
                [sys.executable, *flags, "-c", _START, home],
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.DEVNULL,
            )
        self._resources.callback(_stop, process)
        self._outputs.append(self._resources.enter_context(open(results, "rb")))  # noqa: SIM115

    def finished(self) -> Iterator[tuple[str, bytes]]:
        """The cache entries that the helpers have completed since the last call."""
        for output in self._outputs:
            while (line := output.readline()).endswith(b"\n"):
                key, _, value = line[:-1].partition(b" ")
                yield key.decode(), value
            output.seek(-len(line), os.SEEK_CUR)

    def close(self) -> None:
        self._outputs = []
        self._resources.close()


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def work() -> None:
    from pytest_skim.scan.extract import extract
    from pytest_skim.scan.source import read_source
    from pytest_skim.scan.syntax import compiles_cleanly, has_bytecode
    from pytest_skim.store.hashes import digest

    gc.set_threshold(1_000_000)
    paths, bytecode_suffix = json.load(sys.stdin)
    for path in paths:
        source = read_source(path)
        if source is None:
            continue
        content_hash, facts = digest(source), extract(source)
        entries = {facts_key(content_hash): facts.encode()}
        if not facts.problem and not has_bytecode(path, source, bytecode_suffix):
            entries[syntax_key(content_hash)] = bytes([compiles_cleanly(source)])
        for key, value in entries.items():
            sys.stdout.buffer.write(b"%s %s\n" % (key.encode(), value))
        sys.stdout.buffer.flush()
