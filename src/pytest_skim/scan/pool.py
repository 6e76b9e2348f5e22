"""Helper processes that scan ahead.

They work from the end of the list while the caller works from its start, and the caller never
waits for them: a helper that is slow, or fails to start, only costs its head start.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from typing import IO

from pytest_skim.scan.helper import helper, scratch_folder, spare_cores

_FILES_PER_HELPER = 60


def facts_key(content_hash: str) -> str:
    return f"facts:{sys.implementation.cache_tag}:{content_hash}"


def syntax_key(content_hash: str) -> str:
    return f"syntax:{sys.implementation.cache_tag}:{content_hash}"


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
        folder = self._resources.enter_context(scratch_folder())
        results = os.path.join(folder, "results")
        self._outputs.append(self._resources.enter_context(open(results, "w+b")))  # noqa: SIM115
        self._resources.enter_context(helper(scan_ahead, [paths, bytecode_suffix, results], folder))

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


def scan_ahead(paths: list[str], bytecode_suffix: str, results: str) -> None:
    """A helper's job."""
    from pytest_skim.cache.hashes import digest
    from pytest_skim.cache.source import read_source
    from pytest_skim.scan.extract import extract
    from pytest_skim.scan.syntax import compiles_cleanly, has_bytecode

    for path in paths:
        source = read_source(path)
        if source is None:
            continue
        content_hash, facts = digest(source), extract(source)
        entries = {facts_key(content_hash): facts.encode()}
        if not facts.problem and not has_bytecode(path, source, bytecode_suffix):
            entries[syntax_key(content_hash)] = bytes([compiles_cleanly(source)])
        with open(results, "ab") as output:
            output.writelines(b"%s %s\n" % (key.encode(), value) for key, value in entries.items())
