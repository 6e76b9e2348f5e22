"""The progress bar. The collecting process keeps its count in a small file."""

from __future__ import annotations

import contextlib
import os
import sys

_WIDTH = 24


def report(path: str, done: int, total: int) -> None:
    with contextlib.suppress(OSError), open(path, "wb", buffering=0) as file:
        file.write(b"%d %d." % (done, max(done, total)))


class Bar:
    def __init__(self) -> None:
        self.is_shown = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._line = ""

    def show(self, path: str) -> None:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if self.is_shown and (text := file.read()).endswith(b"."):
                done, total = map(int, text[:-1].split())
                filled = "#" * (_WIDTH * done // max(total, 1))
                self._draw(f"collecting [{filled:{_WIDTH}}] {done}/{total} files")

    def _draw(self, line: str) -> None:
        if line != self._line:
            print(f"\r{line:{len(self._line)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._line = line

    def close(self) -> None:
        self._draw("")
