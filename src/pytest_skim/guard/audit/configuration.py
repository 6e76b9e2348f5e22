"""Checks of how pytest is set up and started."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.guard.audit.collection import is_within
from pytest_skim.guard.audit.config_files import ConfigFile
from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.narrowing import PATH, RUN_NOTHING, Origin
from pytest_skim.guard.text import counted, some_of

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
    wanted = {path for paths in project.testpaths.values() for path in paths}
    if added and wanted and wanted != set(project.seen.start_paths):
        cause = f"testpaths has no effect, because of {added[0]}"
        yield Finding(Code.TESTPATHS_OVERRIDDEN, project.setting("testpaths"), cause)


def subfolder(project: Project) -> Iterator[Finding]:
    """A start outside the root switches testpaths off. `unreached.py` has the files that it loses."""
    extra = sorted(filter(project.is_outside_testpaths, project.seen.modules))
    if extra and not project.paths:
        cause = (
            f"pytest is started in {project.relative(Path.cwd())}, where testpaths does not apply, so it "
            f"collects {counted(len(extra), 'file')} that a run from the root does not: {some_of(extra)}"
        )
        yield Finding(Code.SUBFOLDER, project.setting("testpaths"), cause)


def config_files(project: Project) -> Iterator[Finding]:
    seen = project.seen
    for config in project.config_files:
        place = Place(config.file, project.tree.line_of(config.file, f"[{config.section}"))
        if config.folder != ".":
            is_collected = any(is_within(file, config.folder) for file in seen.modules)
            if is_collected and (names := _differences(project, config)):
                cause = (
                    f"this run collects {config.folder} without this file; a run from there "
                    f"uses it, with other {' and '.join(names)}"
                )
                yield Finding(Code.SUBFOLDER, place, cause)
        elif not config.settings or seen.is_config_chosen:
            continue
        elif config.file != seen.config_file and seen.config_file and not _is_fallback(project):
            cause = (
                f"pytest reads {seen.config_file}, and not these settings: {some_of(list(config.settings))}"
            )
            yield Finding(Code.CONFIG_SHADOWED, place, cause)
        elif config.file != seen.config_file or not seen.has_settings:
            cause = f"pytest {seen.environment['pytest']} does not read [{config.section}] from this file"
            yield Finding(Code.CONFIG_IGNORED, place, cause)


def _is_fallback(project: Project) -> bool:
    """pytest falls back on a pyproject.toml without settings, which then shadows nothing."""
    return project.seen.config_file == "pyproject.toml" and not project.seen.has_settings


def _differences(project: Project, config: ConfigFile) -> list[str]:
    settings = project.seen.settings
    names = [
        name
        for name, default in _DEFAULT_NAMING.items()
        if set(config.words(name) or default) != set(settings[name])
    ]
    own = {given.option for given in project.seen.narrowings if given.origin == Origin.ADDOPTS}
    theirs = {option for option in _SELECTING for word in config.words("addopts") if word.startswith(option)}
    files = [file for file in project.seen.modules if is_within(file, config.folder)]
    paths = [project.relative(project.root / config.folder / path) for path in config.words("testpaths")]
    misses_some = paths and not all(
        any(is_within(file, path) or "*" in path for path in paths) for file in files
    )
    return names + ["addopts"] * bool(theirs - own) + ["testpaths"] * bool(misses_some)


def optimization(project: Project) -> Iterator[Finding]:
    if project.seen.optimize:
        place = Place(variable="PYTHONOPTIMIZE") if os.environ.get("PYTHONOPTIMIZE") else Place()
        yield Finding(
            Code.ASSERTS_REMOVED, place, "Python runs with -O, which removes the asserts of helpers"
        )
