"""Checks for files that pytest never opens."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_skim.guard.audit.collection import Rule
from pytest_skim.guard.audit.patterns import enclosing
from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.narrowing import Origin
from pytest_skim.scan.outline import Definition
from pytest_skim.userfiles import counted, some_of

_TEST_LIKE_NAME = re.compile(r"(^|[_.-])(tests?|specs?)([_.-]|\d)|^test|tests?\.py$", re.IGNORECASE)
_CONFTEST_LIKE = re.compile(r"_?conf_?tests?\.py", re.IGNORECASE)


def unopened_files(project: Project) -> Iterator[Finding]:
    """One finding for each rule, however many files it hides."""
    hidden: dict[Finding, dict[str, int]] = {}
    for file in project.tree.python_files:
        if file in project.seen.modules or not (tests := _tests_in(project, file)):
            continue
        if reason := _why_unreached(project, file):
            if project.is_test_file(file) or _TEST_LIKE_NAME.search(posixpath.basename(file)):
                hidden.setdefault(reason, {})[file] = len(tests)
        elif enclosing(file, project.seen.stopped):
            continue
        elif project.is_test_file(file):
            hidden[Finding(Code.DROPPED_BY_HOOK, Place(file), "a collection hook hides")] = {file: len(tests)}
        else:
            patterns = " ".join(project.seen.settings["python_files"])
            cause = f"it has {counted(len(tests), 'test')}, and its name misses python_files ({patterns})"
            yield Finding(Code.PYTHON_FILES, Place(file, tests[0].line), cause, (file,))
    conftests = {file: _why_unreached(project, file) for file in _unloaded_conftests(project)}
    for reason, files in hidden.items():
        cause = f"{reason.cause} {counted(sum(files.values()), 'test')} in {some_of(list(files))}"
        if along := [file for file, why in conftests.items() if why == reason and not reason.is_note]:
            cause += f"; never loaded either: {some_of(along)}"
        yield reason._replace(cause=cause, hides=tuple(files))
    for file, reason in conftests.items():
        if _is_above_root(file) or reason not in hidden:
            yield from _lone_conftest(file, reason)


def _tests_in(project: Project, file: str) -> list[Definition]:
    """The tests that run nowhere, not even through an import or a subclass."""
    tree, naming = project.tree, project.naming
    if not project.may_define_tests(file) or file.endswith("conftest.py"):
        return []
    outline = tree.outline(file)
    tests = [test for test in outline.tests(naming) if test.id_in(file) not in project.collected]
    if project.is_test_file(file) and not project.is_test_file("module.py"):
        heirs = [d for d in outline.top if d.is_test_class(naming) and d.bases and not d.methods(naming)]
        return tests or (heirs if file not in project.seen.imported else [])
    return [test for test in tests if _is_meant_as_test(project, file, test)]


def _is_meant_as_test(project: Project, file: str, test: Definition) -> bool:
    """Outside test files, `test_connection(host)` and base classes are common, and no tests."""
    if test.returns:
        return False
    if file in project.seen.imported:
        is_likely = test.asserts and not test.parameters
    else:
        is_likely = test.asserts or bool(_TEST_LIKE_NAME.search(posixpath.basename(file)))
    return is_likely and test.path[0] not in project.used_names


def _why_unreached(project: Project, file: str) -> Finding | None:
    """The cause ends where its object would follow."""
    if not enclosing(file, project.seen.start_paths):
        return _why_outside(project, file)
    if path := enclosing(file, project.seen.ignored):
        return _why_ignored(project, path, project.seen.ignored[path])
    return None


def _why_outside(project: Project, file: str) -> Finding:
    if folder := enclosing(file, project.subprojects):
        cause = f"{folder} has a configuration of its own: audit there for its"
        return Finding(Code.SUBFOLDER, Place(), cause, is_note=True)
    if any(given.origin == Origin.COMMAND for given in project.paths):
        return Finding(Code.NARROWED, Place(), "the paths on the command line leave out", is_note=True)
    if project.is_outside_testpaths(file):
        cause = f"testpaths does not cover {file.partition('/')[0]}, with"
        return Finding(Code.OUTSIDE_TESTPATHS, project.setting("testpaths"), cause)
    if project.paths:
        return project.narrowed(project.paths[0], "leaves out")
    cause = f"pytest is started in the subfolder {Path.cwd().name}, so it leaves out"
    return Finding(Code.SUBFOLDER, Place(project.seen.config_file), cause)


def _why_ignored(project: Project, path: str, rule: Rule) -> Finding:
    if rule.narrowing:
        return project.narrowed(rule.narrowing, "hides")
    if rule.code is Code.NORECURSEDIRS:
        place = project.setting("norecursedirs", rule.detail)
        cause = f"{rule.detail!r} in {'' if place.line else 'the default '}norecursedirs hides {path}, with"
        return Finding(rule.code, place if place.line else Place(path), cause)
    if rule.code is Code.COLLECT_IGNORE:
        line = project.tree.line_of(rule.place.file, "[^#]*collect_ignore", rule.detail)
        return Finding(rule.code, rule.place._replace(line=line), "collect_ignore hides")
    return Finding(rule.code, rule.place, f"the hook {rule.detail} hides")


def _unloaded_conftests(project: Project) -> Iterator[str]:
    top, loaded = project.git_top, project.seen.conftests | project.seen.imported
    above = [folder / "conftest.py" for folder in project.root.parents if top and folder.is_relative_to(top)]
    for file in sorted({*project.tree.python_files, *map(project.seen.relative, above)} - loaded):
        is_conftest = _CONFTEST_LIKE.fullmatch(posixpath.basename(file))
        if is_conftest and not enclosing(file, project.seen.stopped) and project.tree.text(file).strip():
            yield file


def _lone_conftest(file: str, reason: Finding | None) -> Iterator[Finding]:
    if _is_above_root(file):
        cause = "it is above the rootdir, where pytest does not look"
    elif reason and (reason.is_note or reason.code is Code.SUBFOLDER):
        return
    elif posixpath.basename(file) != "conftest.py":
        cause = "its name is not conftest.py"
    elif reason:
        cause = f"pytest does not enter its folder ({reason.code})"
    else:
        cause = "--noconftest or --confcutdir rules it out"
    yield Finding(Code.CONFTEST_NOT_LOADED, Place(file, 1), f"it is never loaded: {cause}")


def _is_above_root(file: str) -> bool:
    return set(file.split("/")[:-1]) == {".."}
