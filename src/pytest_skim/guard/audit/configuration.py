"""Checks of how pytest is set up and started."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.guard.audit.config_files import ConfigFile
from pytest_skim.guard.audit.patterns import enclosing
from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.narrowing import PATH, RUN_NOTHING, Origin
from pytest_skim.userfiles import counted, some_of

_DEFAULT_NAMING = {
    "python_files": ["test_*.py", "*_test.py"],
    "python_classes": ["Test"],
    "python_functions": ["test"],
}
_SELECTING = ("-k", "-m", "--ignore", "--deselect")
_EFFECTS = {
    **dict.fromkeys(RUN_NOTHING.values(), "keeps every test from running"),
    **dict.fromkeys(("--last-failed", "--stepwise"), "leaves tests out after a failure"),
    "--skim-name": "selects by name",
    "--skim-shard": "runs a part of the suite",
    "--skim-changed": "runs only what a change reaches",
}


def standing_options(project: Project) -> Iterator[Finding]:
    """Those that narrow a run in a way that one collection does not show."""
    for given in project.seen.narrowings:
        if given.origin == Origin.COMMAND:
            continue
        if given.option in _EFFECTS:
            yield project.narrowed(given, _EFFECTS[given.option])
        elif given.option == PATH and "::" in given.value:
            yield project.narrowed(given, "selects a part of one file")


def testpaths(project: Project) -> Iterator[Finding]:
    for entry, paths in project.testpaths.items():
        if not paths:
            place = project.setting("testpaths", entry)
            yield Finding(Code.TESTPATHS_MISSING, place, f"testpaths names {entry!r}, which does not exist")
    added = [given for given in project.paths if given.origin != Origin.COMMAND]
    if added and project.wanted_paths and project.wanted_paths != project.seen.start_paths:
        cause = f"testpaths has no effect, because of {added[0]}"
        yield Finding(Code.TESTPATHS_OVERRIDDEN, project.setting("testpaths"), cause)


def subfolder(project: Project) -> Iterator[Finding]:
    """A start outside the root switches testpaths off. `unreached.py` has the files that it loses."""
    extra = sorted(filter(project.is_outside_testpaths, project.seen.modules))
    if extra and not project.paths:
        folder = project.seen.relative(Path.cwd())
        cause = (
            f"pytest is started in {folder}, where testpaths does not apply, so it "
            f"collects {counted(len(extra), 'file')} that a run from the root does not: {some_of(extra)}"
        )
        yield Finding(Code.SUBFOLDER, project.setting("testpaths"), cause)


def unread_settings(project: Project) -> Iterator[Finding]:
    seen = project.seen
    # For want of anything better pytest names a pyproject.toml without settings, which shadows nothing.
    is_configured = seen.config_file and (seen.has_settings or seen.config_file != "pyproject.toml")
    for config in project.config_files:
        if config.folder != "." or not config.settings or seen.is_config_chosen:
            continue
        if config.file != seen.config_file and is_configured:
            cause = (
                f"pytest reads {seen.config_file}, and not these settings: {some_of(list(config.settings))}"
            )
            yield Finding(Code.CONFIG_SHADOWED, _place_of(project, config), cause)
        elif not seen.has_settings:
            cause = f"pytest {seen.environment['pytest']} does not read [{config.section}] from this file"
            yield Finding(Code.CONFIG_IGNORED, _place_of(project, config), cause)


def nested_settings(project: Project) -> Iterator[Finding]:
    """A folder's own configuration counts only for a run that starts in it, or names it."""
    files: dict[str | None, list[str]] = {}
    for file in project.seen.modules:
        files.setdefault(enclosing(file, project.subprojects), []).append(file)
    for config in project.config_files:
        if config.folder in files and (names := _differences(project, config, files[config.folder])):
            cause = (
                f"this run collects {config.folder} without this file; "
                f"a run from there reads it, and has other {' and '.join(names)}"
            )
            yield Finding(Code.SUBFOLDER, _place_of(project, config), cause)


def _place_of(project: Project, config: ConfigFile) -> Place:
    return Place(config.file, project.tree.line_of(config.file, re.escape(f"[{config.section}")))


def _differences(project: Project, config: ConfigFile, files: list[str]) -> list[str]:
    """The settings by which a run in the folder would collect other tests than this one has there."""
    seen = project.seen
    differs = {
        name: set(config.words(name) or default) != set(seen.settings[name])
        for name, default in _DEFAULT_NAMING.items()
    }
    unshared = tuple(set(_SELECTING) - {given.option for given in seen.narrowings})
    differs["addopts"] = any(word.startswith(unshared) for word in config.words("addopts"))
    paths = {path for entry in config.words("testpaths") for path in project.expand(entry, config.folder)}
    differs["testpaths"] = bool(paths) and not all(enclosing(file, paths) for file in files)
    return [name for name in differs if differs[name]]


def optimization(project: Project) -> Iterator[Finding]:
    if project.seen.optimize:
        place = Place(variable="PYTHONOPTIMIZE") if os.environ.get("PYTHONOPTIMIZE") else Place()
        yield Finding(
            Code.ASSERTS_REMOVED, place, "Python runs with -O, which removes the asserts of helpers"
        )
