"""A project's files on disk."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_skim import userfiles
from pytest_skim.cache.source import read_source, read_text
from pytest_skim.scan.outline import Outline
from pytest_skim.scan.walk import ENVIRONMENT_MARKERS, Entry, walk
from pytest_skim.sharding import git

# Other people's code, and copies of the project's own.
_FOREIGN_PATH = re.compile(
    r"(^|/)(\.(git|hg|svn|tox|nox|eggs)|node_modules|site-packages|__pycache__|.*\.egg(-info)?"
    r"|build/(lib|bdist)[^/]*)$|^mutants$"
)
_FOREIGN_MARKERS = ENVIRONMENT_MARKERS | {"CACHEDIR.TAG", ".git"}
_DEFINED = re.compile(rb"(?:def|class)[ \t]+([^\s(:\[]+)")


class Tree:
    """Paths start at `root`, with forward slashes. What git ignores is left out."""

    def __init__(self, root: Path, extent: Path | None = None) -> None:
        """`extent` is a folder above the root, if the project starts there."""
        self.root = root
        self.extent = extent or root
        self.ignored: set[str] = set()
        with contextlib.suppress(git.Refused):  # the check for untracked files passes git's words on
            self.ignored = git.ignored(self.extent) or set()
        self.files = sorted(map(self._from_root, self._walk()))
        self.python_files = [file for file in self.files if file.endswith(".py")]
        self._names: dict[str, set[str]] = {}
        self._outlines: dict[str, Outline] = {}

    def _from_root(self, path: str) -> str:
        if self.extent == self.root:
            return path
        return os.path.relpath(self.extent / path, self.root).replace(os.sep, "/")

    def _walk(self) -> Iterator[str]:
        top = os.path.join(self.extent, "")

        def name_of(entry: Entry) -> str:
            return entry.path.removeprefix(top).replace(os.sep, "/")

        def is_own(folder: Entry) -> bool:
            return name_of(folder) not in self.ignored and not _FOREIGN_PATH.search(name_of(folder))

        for entry in walk(top, is_own, markers=_FOREIGN_MARKERS):
            if entry.is_file(follow_symlinks=False) and name_of(entry) not in self.ignored:
                yield name_of(entry)

    def outline_likely_tests(self) -> list[Outline]:
        """Most of the audit's reading, and possible before pytest's settings are known."""
        return [
            self.outline(file)
            for file in self.python_files
            if any(name.startswith("test") for name in self.defined_names(file))
        ]

    def defined_names(self, file: str) -> set[str]:
        """A glance, much cheaper than an outline."""
        if file not in self._names:
            names = _DEFINED.findall(read_source(str(self.root / file)) or b"")
            self._names[file] = {name.decode(errors="replace") for name in set(names)}
        return self._names[file]

    def outline(self, file: str) -> Outline:
        if file not in self._outlines:
            self._outlines[file] = Outline(read_text(str(self.root / file)))
        return self._outlines[file]

    def text(self, file: str) -> str:
        return userfiles.decode(read_source(str(self.root / file)) or b"")

    def line_of(self, file: str, start: str, value: str = "") -> int:
        """The first line that matches the pattern `start`, or better, the next one with `value`. Else 0."""
        lines = list(enumerate(self.text(file).split("\n"), 1))
        first = next((number for number, line in lines if re.match(start, line.lstrip())), 0)
        rest = (number for number, line in lines[first - 1 :] if value in line.partition("#")[0])
        return first and next(rest, first)
