"""The progress bar. Each collecting process keeps its count in a small file."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable

_WIDTH = 24


def report(path: str, done: int, total: int) -> None:
    with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
        file.write(b"%d %d." % (done, max(done, total)))


class Bar:
    def __init__(self) -> None:
        self.is_shown = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._counts: dict[str, list[int]] = {}
        self._line = ""

    def show(self, paths: Iterable[str]) -> None:
        counts = [self._count(path) for path in paths] if self.is_shown else []
        done, total = (sum(count[index] for count in counts) for index in (0, 1))
        if total:
            self._draw(f"collecting [{'#' * (_WIDTH * done // total):{_WIDTH}}] {done}/{total} files")

    def _count(self, path: str) -> list[int]:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if (text := file.read()).endswith(b"."):
                self._counts[path] = [int(number) for number in text[:-1].split()]
        return self._counts.get(path, [0, 0])

    def _draw(self, line: str) -> None:
        if line != self._line:
            print(f"\r{line:{len(self._line)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._line = line

    def close(self) -> None:
        self._draw("")
