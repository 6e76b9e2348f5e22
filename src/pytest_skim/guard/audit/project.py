"""The two sides of an audit together: the tree on disk, and what pytest made of it."""

from __future__ import annotations

import functools
import glob
import posixpath

from pytest_skim.guard.audit.collection import Collection
from pytest_skim.guard.audit.config_files import NAMES, ConfigFile, read_config_file
from pytest_skim.guard.audit.patterns import enclosing, matching
from pytest_skim.guard.audit.tree import Tree
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.narrowing import DESTS, PATH, Narrowing, Origin
from pytest_skim.scan.naming import Naming
from pytest_skim.scan.outline import Definition
from pytest_skim.sharding import git


class Project:
    def __init__(self, seen: Collection, tree: Tree) -> None:
        """`tree` has been read ahead, and serves if it starts where pytest's root does."""
        self.seen = seen
        self.root = seen.root
        self.git_top, self.tracked = None, None
        self.without_git = "not in a git repository, or git is missing"
        try:
            if git.ignored(self.root) != {"."}:  # an ignored folder is as good as outside the repository
                self.git_top, self.tracked = git.top(self.root), git.tracked(self.root)
        except git.Refused as refusal:
            self.without_git = str(refusal)
        # With nothing to go by, pytest takes the folder that it starts in for the root.
        is_rooted = seen.config_file or (self.root / "setup.py").exists()
        extent = self.root if is_rooted else self.git_top or self.root
        self.tree = tree if tree.root == extent == self.root else Tree(self.root, extent)
        self.naming = Naming(seen.settings["python_classes"], seen.settings["python_functions"])
        self.paths = [given for given in seen.narrowings if given.option == PATH]
        self.collected = {*seen.definitions, *seen.definitions.values()}

    @functools.cached_property
    def testpaths(self) -> dict[str, list[str]]:
        """Each entry, with the paths that it stands for."""
        return {entry: self.expand(entry) for entry in self.seen.settings["testpaths"]}

    def expand(self, pattern: str, folder: str = ".") -> list[str]:
        start = self.root / folder
        return [
            self.seen.relative(start / path) for path in glob.glob(pattern, root_dir=start, recursive=True)
        ]

    @functools.cached_property
    def wanted_paths(self) -> set[str]:
        return {path for paths in self.testpaths.values() for path in paths}

    def is_outside_testpaths(self, file: str) -> bool:
        return bool(self.wanted_paths) and not enclosing(file, self.wanted_paths)

    @functools.cached_property
    def used_names(self) -> set[str]:
        """What test code calls, imports or extends."""
        outlines = {*self.tree.outline_likely_tests(), *map(self.tree.outline, self.seen.modules)}
        return {name for outline in outlines for name in outline.used_names()}

    def may_define_tests(self, file: str) -> bool:
        return any(map(self.naming.is_either, self.tree.defined_names(file)))

    def is_test_file(self, file: str) -> bool:
        return matching(self.seen.settings["python_files"], self.root / file) is not None

    @functools.cached_property
    def config_files(self) -> list[ConfigFile]:
        """Every file in the tree that holds settings for pytest, or that pytest would stop at."""
        names = (file for file in self.tree.files if posixpath.basename(file) in NAMES)
        return list(filter(None, (read_config_file(name, self.tree.text(name)) for name in names)))

    @functools.cached_property
    def subprojects(self) -> set[str]:
        """The folders with a configuration of their own."""
        return {config.folder for config in self.config_files} - {"."}

    def definition(self, function: str) -> Definition | None:
        file, *path = function.split("::")
        return self.tree.outline(file).by_path.get(tuple(path))

    def setting(self, name: str, value: str = "") -> Place:
        """Where a setting is written. It has no line if it is not."""
        file = self.seen.config_file
        return Place(file, self.tree.line_of(file, rf"([\w.]+\.)?{name}\s*[=:]", value))

    def narrowed(self, given: Narrowing, effect: str, hides: tuple[str, ...] = ()) -> Finding:
        place = Place()
        if given.origin == Origin.VARIABLE:
            place = Place(variable=str(given.origin))
        elif given.origin == Origin.ADDOPTS:
            place = self.setting("addopts", given.value or given.option)
        elif given.origin == Origin.PLUGIN:
            setter = rf".*\boption\b.*\b{DESTS[given.option]}\b"
            places = (Place(file, self.tree.line_of(file, setter)) for file in sorted(self.seen.conftests))
            place = next((place for place in places if place.line), place)
        return Finding(
            Code.NARROWED, place, f"{given} {effect}", hides, is_note=given.origin == Origin.COMMAND
        )
