"""The two sides of an audit together: the tree on disk, and what pytest made of it."""

from __future__ import annotations

import functools
import glob
import os
import posixpath
from pathlib import Path

from pytest_skim.guard import git
from pytest_skim.guard.audit.collection import Collection, is_within
from pytest_skim.guard.audit.config_files import NAMES, ConfigFile, read_config_file
from pytest_skim.guard.audit.patterns import matching
from pytest_skim.guard.audit.tree import Tree
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.narrowing import PATH, Narrowing, Origin
from pytest_skim.scan.naming import Naming


class Project:
    def __init__(self, seen: Collection, tree: Tree | None) -> None:
        """`tree` has been read ahead, and serves if it starts where pytest's root does."""
        self.seen = seen
        self.root = seen.root
        # A folder that git ignores is as good as outside the repository.
        self.git_top = None if git.ignored(self.root) == {"."} else git.top(self.root)
        # With nothing to go by, pytest takes the folder that it starts in for the root.
        is_rooted = seen.config_file or (self.root / "setup.py").exists()
        extent = self.root if is_rooted else self.git_top or self.root
        self.tree = tree if tree and tree.root == extent == self.root else Tree(self.root, extent)
        self.naming = Naming(seen.settings["python_classes"], seen.settings["python_functions"])
        self.paths = [given for given in seen.narrowings if given.option == PATH]
        self.collected = {*seen.definitions, *seen.definitions.values()}

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root).replace(os.sep, "/")

    @functools.cached_property
    def testpaths(self) -> dict[str, list[str]]:
        """Each entry, with the paths that it stands for."""
        return {
            entry: [
                self.relative(self.root / p) for p in glob.glob(entry, root_dir=self.root, recursive=True)
            ]
            for entry in self.seen.settings["testpaths"]
        }

    def is_outside_testpaths(self, file: str) -> bool:
        paths = [path for paths in self.testpaths.values() for path in paths]
        return bool(paths) and not any(is_within(file, path) for path in paths)

    def is_reachable(self, file: str) -> bool:
        return any(is_within(file, path) for path in self.seen.start_paths)

    def is_test_file(self, file: str) -> bool:
        return matching(self.seen.settings["python_files"], self.root / file) is not None

    @functools.cached_property
    def config_files(self) -> list[ConfigFile]:
        """Every file in the tree that holds settings for pytest, or that pytest would stop at."""
        names = (file for file in self.tree.files if posixpath.basename(file) in NAMES)
        return list(filter(None, (read_config_file(name, self.tree.text(name)) for name in names)))

    def subproject_of(self, file: str) -> str | None:
        """The folder with a configuration of its own that the file is in."""
        folders = (config.folder for config in self.config_files if config.folder != ".")
        return next((folder for folder in folders if is_within(file, folder)), None)

    def setting(self, name: str, *words: str) -> Place:
        """Where a setting is written, or would be."""
        file = self.seen.config_file
        return Place(file, self.tree.line_of(file, "pytest", name, *words) if file else 0)

    def narrowed(self, given: Narrowing, effect: str, hides: tuple[str, ...] = ()) -> Finding:
        place = Place()
        if given.origin == Origin.VARIABLE:
            place = Place(variable=str(given.origin))
        elif given.origin == Origin.ADDOPTS:
            place = self.setting("addopts", given.value or given.option)
        return Finding(
            Code.NARROWED, place, f"{given} {effect}", hides, is_note=given.origin == Origin.COMMAND
        )
