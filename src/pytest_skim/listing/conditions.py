"""All that a collection depended on, in a form that can be checked without pytest."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import pytest

from pytest_skim.compat.collection import named_paths
from pytest_skim.listing.hooks import Hooks, may_collect_any_file
from pytest_skim.plan.verdict import Reason
from pytest_skim.records import inputs
from pytest_skim.records.edits import TOP_LEVEL
from pytest_skim.records.model import Import
from pytest_skim.records.places import Places
from pytest_skim.session.recorder import Recorder
from pytest_skim.session.skipper import Skipper


class Conditions(NamedTuple):
    values: list[tuple[str, str]]
    modules: dict[str, list[str]]
    reads_options: bool  # project code reads an option that only pytest can work out
    import_roots: set[str]  # the folders on sys.path that project modules came from


def conditions_of(
    skipper: Skipper, recorder: Recorder, walked: Collection[str], other_files: Collection[str]
) -> Conditions | None:
    """None if something cannot be checked again. `other_files` have tests and no record."""
    workspace, files = skipper.workspace, skipper.files
    places, value = workspace.places, workspace.inputs.value
    if any(file.is_imported and file.record is None for file in files) or any(
        file.verdict.reason in (Reason.ALWAYS, Reason.UNWATCHABLE) for file in files
    ):
        return None
    records = [(file.name, file.record.imported) for file in files if file.record]
    plugins = [plugin.label for plugin in workspace.plugins.relevant if plugin.path]
    run = [("", part) for part in (*recorder.start_up(), Import(imports=plugins))]
    used = workspace.validity.behind([*records, *run])
    if any(record.unwatchable for _, record in used) or any(file.record is None for file in files):
        return None
    recorded = {pair for _, record in used for pair in record.inputs.items()}
    tops = {pair for pair in recorded if pair[0].startswith(inputs.TOP)}
    options = {
        pair for pair in recorded if pair[0].startswith(inputs.OPTION) and pair[0][len(inputs.OPTION)] != "-"
    }
    recorded -= tops | options
    ran = {path: set(names) for path, names in recorder.versions.summary(one for _, one in used).ran.items()}
    for path, _ in used:
        ran.setdefault(path, set()).add(TOP_LEVEL)
    modules = {path: [recorder.versions.source_of(path), *sorted(ran[path])] for path in sorted(ran) if path}
    read = {*other_files, *(file.path for file in files if file.record and file.record.is_surveyed)}
    read.update(file.path for file in (files if Hooks(workspace).may_sort_by_line else ()))
    folders = {
        *walked,
        *(folder for folder in workspace.locator.listed if _holds_project_code(folder, places)),
    }
    if any(_has_changed_since(folder, workspace.started_ns, folders) for folder in walked):
        return None
    names = {key.removeprefix(inputs.TOP) for key, _ in tops}
    kind = inputs.SOURCES if _walk_sees_only_sources(skipper) else inputs.LISTING
    keys = [
        *(inputs.FILE + places.portable(path) for path in read),
        *((kind if folder in walked else inputs.SOURCES) + places.portable(folder) for folder in folders),
        *(
            workspace.inputs.entry_key(folder, name)
            for folder in folders.intersection(workspace.locator.search_path)
            for name in names.intersection(workspace.locator.listing(folder))
        ),
        *_start_up_keys(skipper.session, places.portable),
    ]
    # The likeliest to have changed come first.
    values = [*((key, value(key)) for key in sorted(keys)), *sorted(recorded)]
    import_roots = {
        os.path.dirname(path.removesuffix("/__init__.py")) or os.curdir
        for _, found in tops
        for path in found.split()
    }
    return Conditions(values, modules, bool(options), import_roots - {os.curdir})


def _holds_project_code(folder: str, places: Places) -> bool:
    inside = os.path.join(folder, "_")
    return places.is_project(inside) and not places.installed.is_under_site(inside)


def _walk_sees_only_sources(skipper: Skipper) -> bool:
    config = skipper.session.config
    return (
        ".*" in config.getini("norecursedirs")
        and not vars(config.option).get("doctestglob")
        and not may_collect_any_file(skipper.workspace)
    )


def _has_changed_since(folder: str, since_ns: int, known: Collection[str]) -> bool:
    """Whether it may have gained something after pytest looked."""
    with contextlib.suppress(OSError):
        if os.stat(folder).st_mtime_ns < since_ns:
            return False
        with os.scandir(folder) as entries:
            return any(
                inputs.is_source(entry) and entry.path not in known and entry.stat().st_ctime_ns > since_ns
                for entry in entries
            )
    return True


def _start_up_keys(session: pytest.Session, portable: Callable[[str], str]) -> Iterator[str]:
    """What decides the configuration, the first conftests and the paths to walk."""
    config = session.config
    named: Sequence[str] = [str(path) for path in named_paths(session)]
    for path in {*named, str(config.invocation_params.dir), str(config.rootpath)}:
        yield inputs.PROBE + portable(path)
        yield inputs.CONFIGURATION + portable(path if os.path.isdir(path) else os.path.dirname(path))
        yield inputs.GLOB + glob.escape(portable(path)) + "/test*/conftest.py"
    if config.inipath is not None:
        yield inputs.FILE + portable(str(config.inipath))
    if config.args_source is not config.ArgsSource.ARGS:
        for pattern in config.getini("testpaths"):
            yield (inputs.GLOB if glob.has_magic(pattern) else inputs.PROBE) + pattern
