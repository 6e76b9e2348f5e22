"""A project's files on disk."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.guard import git, text
from pytest_skim.guard.audit.outline import Outline
from pytest_skim.scan.source import read_source, read_text

# Other people's code, and copies of the project's own.
_FOREIGN_PATH = re.compile(
    r"(^|/)(\.(git|hg|svn|tox|nox|eggs)|node_modules|site-packages|__pycache__|.*\.egg(-info)?"
    r"|build/(lib|bdist)[^/]*)$|^mutants$"
)
_FOREIGN_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".git"})
_DEFINED = re.compile(rb"(?:def|class)[ \t]+([^\s(:\[]+)")


class Tree:
    """Paths start at `root`, with forward slashes. What git ignores is left out."""

    def __init__(self, root: Path, extent: Path | None = None) -> None:
        """`extent` is a folder above the root, if the project starts there."""
        self.root = root
        self.extent = extent or root
        self.ignored = git.ignored(self.extent) or set()
        self.files = sorted(map(self._from_root, self._walk("")))
        self._names: dict[str, set[str]] = {}
        self._outlines: dict[str, Outline] = {}

    def _from_root(self, path: str) -> str:
        if self.extent == self.root:
            return path
        return os.path.relpath(self.extent / path, self.root).replace(os.sep, "/")

    def _walk(self, folder: str) -> Iterator[str]:
        try:
            with os.scandir(self.extent / folder) as listing:
                entries = list(listing)
        except OSError:
            return
        if folder and not _FOREIGN_MARKERS.isdisjoint(entry.name for entry in entries):
            return
        for entry in entries:
            path = folder + entry.name
            if path in self.ignored:
                continue
            if entry.is_file(follow_symlinks=False):
                yield path
            elif entry.is_dir(follow_symlinks=False) and not _FOREIGN_PATH.search(path):
                yield from self._walk(f"{path}/")

    @property
    def python_files(self) -> list[str]:
        return [file for file in self.files if file.endswith(".py")]

    def read_ahead(self) -> None:
        """Do most of the reading before pytest's settings are known."""
        for file in self.python_files:
            if any(name.startswith("test") for name in self.defined_names(file)):
                self.outline(file)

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

    def is_used(self, name: str) -> bool:
        """Whether a file that has been outlined calls, imports or extends something of this name."""
        word = re.escape(name)
        use = re.compile(rf"{word}\b(?<!\w{word})(?<!def {word})(?<!class {word})")
        return any(use.search(outline.code) for outline in self._outlines.values())

    def text(self, file: str) -> str:
        return text.decode(read_source(str(self.root / file)) or b"")

    def line_of(self, file: str, *words: str) -> int:
        """The line of the last word that can be found, each after the one before and not in a comment."""
        lines = self.text(file).split("\n")
        found = 0
        for word in words:
            for number, line in enumerate(lines, 1):
                if number >= found and word in line and not line.lstrip().startswith(("#", ";")):
                    found = number
                    break
        return found
