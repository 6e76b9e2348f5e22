"""Checks for tests that are lost although pytest opens their file."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from pytest_skim.guard.audit.patterns import enclosing
from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.scan.outline import Definition
from pytest_skim.sharding.names import file_of
from pytest_skim.userfiles import counted, some_of


def nothing_collected(project: Project) -> Iterator[Finding]:
    if not project.seen.selected:
        yield Finding(Code.NOTHING_COLLECTED, Place(project.seen.config_file), "pytest selects no test")


def dropped_tests(project: Project) -> Iterator[Finding]:
    for rule, ids in project.seen.dropped.items():
        files = list(dict.fromkeys(map(file_of, ids)))
        effect = f"deselects {counted(len(ids), 'test')} in {some_of(files)}"
        if rule.narrowing:
            yield project.narrowed(rule.narrowing, effect, tuple(ids))
        else:
            yield Finding(rule.code, rule.place, f"the hook {rule.detail} {effect}", tuple(ids))


def stopped_files(project: Project) -> Iterator[Finding]:
    tree, stopped = project.tree, project.seen.stopped
    below: dict[str, list[str]] = {}
    for file in tree.python_files:
        if (path := enclosing(file, stopped)) and project.is_test_file(file):
            below.setdefault(path, []).append(file)
    for path, rule in stopped.items():
        files = below.get(path, [path])
        tests = sum(len(tree.outline(file).tests(project.naming)) for file in files)
        subject = "it" if rule.place.file == path else path
        verb = "is skipped at import" if rule.code is Code.SKIPPED_AT_IMPORT else "cannot be collected"
        size = f", with {counted(tests, 'test')}" if tests else ""
        cause = f"{subject} {verb}{size}: {rule.detail}"
        yield Finding(rule.code, rule.place, cause, tuple(files))


def duplicate_names(project: Project) -> Iterator[Finding]:
    """Also in the base classes and helpers that collected tests are written in."""
    sources = set(map(file_of, project.seen.definitions.values()))
    files = project.seen.modules | sources.intersection(project.tree.files)
    for file in filter(project.may_define_tests, sorted(files)):
        outline = project.tree.outline(file)
        for hidden, line in (*outline.replaced, *_replaced_by_a_star(project, file)):
            owner = outline.by_path.get(hidden.path[:-1])
            is_in_use = (
                owner is None
                or owner.is_test_class(project.naming)
                or hidden.id_in(file) in project.collected
            )
            if is_in_use and hidden.tests(project.naming):
                cause = f"{hidden.name} is replaced by another of that name on line {line}"
                yield Finding(Code.DUPLICATE_NAME, Place(file, hidden.line), cause, (hidden.id_in(file),))


def _replaced_by_a_star(project: Project, file: str) -> Iterator[tuple[Definition, int]]:
    """The source cannot tell, but what pytest collects under the name is written in another file."""
    outline, definitions = project.tree.outline(file), project.seen.definitions
    for own in (definition for definition in outline.top if definition.line < outline.last_star_import):
        name = f"{own.id_in(file)}::"
        sources = {file_of(source) for test, source in definitions.items() if f"{test}::".startswith(name)}
        if sources and file not in sources:
            yield own, outline.last_star_import


def barred_classes(project: Project) -> Iterator[Finding]:
    for class_id, rule in project.seen.barred.items():
        file, cls = file_of(class_id), project.definition(class_id)
        if cls is None or _runs_elsewhere(project, file, cls):
            continue
        if rule.code is Code.CLASS_WITH_INIT or cls.name not in project.used_names:
            cause = f"{cls.name} {rule.detail}, so pytest collects none of its tests"
            yield Finding(rule.code, Place(file, cls.line), cause, (class_id,))


def misnamed_classes(project: Project) -> Iterator[Finding]:
    """A base class or a test double has such methods too, but something uses it."""
    naming, patterns = project.naming, " ".join(project.seen.settings["python_classes"])
    for file in filter(project.may_define_tests, sorted(project.seen.modules - project.seen.stopped.keys())):
        for cls in project.tree.outline(file).top:
            tests = [method for method in cls.methods(naming) if method.asserts and not method.returns]
            if not tests or cls.is_test_class(naming) or _runs_elsewhere(project, file, cls):
                continue
            if cls.name not in project.used_names:
                cause = (
                    f"{cls.name} has {counted(len(tests), 'test')}, and misses python_classes ({patterns})"
                )
                yield Finding(Code.PYTHON_CLASSES, Place(file, cls.line), cause, (cls.id_in(file),))


def uncollected(project: Project, explained: Sequence[str]) -> Iterator[Finding]:
    """Tests that are plainly written in a collected file, and that no other finding accounts for."""
    seen, naming = project.seen, project.naming
    # A decorator may have replaced a test by several, whose names start like its own.
    known = sorted({*project.collected, *explained})
    is_partial = any("::" in given.value for given in project.paths)
    for file in () if is_partial else sorted(seen.modules - seen.stopped.keys() - set(explained)):
        if not project.may_define_tests(file) or "__test__" in project.tree.text(file):
            continue
        for top in project.tree.outline(file).top:
            if top.is_conditional or top.id_in(file) in explained:
                continue
            tests = (test for test in top.tests(naming) if not test.is_conditional)
            missing = [test for test in tests if not _starts_any(test.id_in(file), known)]
            if missing and project.used_names.isdisjoint([top.name, *(test.name for test in missing)]):
                cause = f"pytest does not collect {some_of([test.name for test in missing])}"
                hides = tuple(test.id_in(file) for test in missing)
                yield Finding(Code.NOT_COLLECTED, Place(file, missing[0].line), cause, hides)


def _starts_any(start: str, ordered: Sequence[str]) -> bool:
    index = bisect.bisect_left(ordered, start)
    return any(
        re.fullmatch(r"|[\[:].*|_\d.*", text[len(start) :])
        for text in itertools.takewhile(
            lambda text: text.startswith(start), (ordered[i] for i in range(index, len(ordered)))
        )
    )


def _runs_elsewhere(project: Project, file: str, cls: Definition) -> bool:
    return any(method.id_in(file) in project.collected for method in cls.methods(project.naming))


def untracked_files(project: Project) -> Iterator[Finding]:
    tracked = project.tracked
    if tracked is None:
        cause = f"untracked test files are not looked for: {project.without_git}"
        yield Finding(Code.UNTRACKED, Place(), cause, is_note=True)
        return
    with_tests = set(map(file_of, project.seen.definitions))
    for file in sorted((with_tests | project.seen.conftests) - tracked):
        path = project.root / file
        is_foreign = not project.seen.is_own(file) or not path.is_file()
        if not is_foreign and project.seen.relative(path.resolve()) not in tracked:
            is_ignored = enclosing(file, project.tree.ignored)
            cause = "a rule in .gitignore keeps it out of git" if is_ignored else "git does not track it"
            yield Finding(Code.UNTRACKED, Place(file, 1), cause)
