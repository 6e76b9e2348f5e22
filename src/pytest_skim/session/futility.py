"""Whether records could be of any use. All depend on the start-up, which may differ in every run."""

from __future__ import annotations

import sys

from pytest_skim.observe.observation import Observation
from pytest_skim.records import history
from pytest_skim.records.changes import EFFECTS, IMPORTS, Changes, differences
from pytest_skim.records.model import Holder, Summary
from pytest_skim.records.store import Evicted
from pytest_skim.session.workspace import Workspace

_LATE = "after the first file"


def cause(workspace: Workspace, first_file: str) -> str:
    """Why no record of this run would ever hold, if so. Call just before the first file is judged."""
    observer = workspace.observer
    try:
        why = _unwatchable(workspace, observer.before_files)
        why = why or workspace.history.about(history.START_UP).get(_LATE, "")
        varying = [] if why else _varying(workspace)
        if not (why or varying) or _has_held(workspace, first_file):
            return ""
        why = why or _use_of(workspace, varying)
    except Evicted:
        return ""
    return why and f"{observer.start_up.name} {why}"


def remember(workspace: Workspace) -> None:
    """Call after a collection. The later hooks run too late for the same run to act on what they do."""
    observer = workspace.observer
    if observer.start_up is observer.before_files:
        return
    if why := _unwatchable(workspace, observer.start_up):
        workspace.history.learn(history.START_UP, _LATE, why)
    else:
        workspace.history.forget(history.START_UP, _LATE)


def _unwatchable(workspace: Workspace, hooks: Observation) -> str:
    """Only what the hooks do themselves, which is seen also in a run that records nothing."""
    uses = (use for use in workspace.observer.watcher.unwatched if not use.during)
    return hooks.unwatchable if any(hooks.unwatchable.startswith(use.what) for use in uses) else ""


def _has_held(workspace: Workspace, file: str) -> bool:
    """A run with other options may have had a start-up that can be checked, and its records are good."""
    records = workspace.records.records(file)
    return any(workspace.validity.check_inherited(record.imported) is None for record in records)


def _varying(workspace: Workspace) -> list[str]:
    """The modules that gave other values than last time, unedited. An unwatchable one comes first."""
    validity, paths = workspace.validity, []
    for path, now in validity.observed.items():
        then = validity.stored(path)
        if then and (then.source, then.inputs) == (now.source, now.inputs) and then.values != now.values:
            paths.append(path)
    paths.sort(key=lambda path: not validity.observed[path].unwatchable)
    return paths if paths and validity.observed[paths[0]].unwatchable else []


def _use_of(workspace: Workspace, paths: list[str]) -> str:
    validity = workspace.validity
    found = [
        change
        for path in paths
        if (then := validity.stored(path))
        for change in differences(validity.values(then.values), validity.values(validity.values_now(path)))
    ]
    values = [(0, change) for change in found if change.namespace not in (EFFECTS, IMPORTS)]
    holders = [(0, Holder.parse(change.name)) for change in found if change.namespace == EFFECTS]
    changes = Changes({}, values, holders, dict, validity.module_name, lambda: Summary({}, "", (), {}))
    start_up = workspace.modules.traces.record(workspace.observer.before_files)
    use = changes.used_by(validity.usage(start_up), sys.maxsize)
    return use and f"{use}: {paths[0]} {validity.observed[paths[0]].unwatchable}"
