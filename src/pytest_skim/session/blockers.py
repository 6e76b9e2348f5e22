"""What keeps a run from skipping, with the lines to blame. `skim doctor` shows it."""

from __future__ import annotations

import glob
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_skim.compat.collection import hooks_of
from pytest_skim.observe.watch import Unwatched
from pytest_skim.plan.verdict import Reason
from pytest_skim.session.files import File
from pytest_skim.session.skipper import Skipper

DIAGNOSIS_VARIABLE = "SKIM_DIAGNOSIS"
_LIST_HOOKS = ("pytest_collection_modifyitems", "pytest_deselected", "pytest_collection_finish")
_OWN_COLLECTOR = "a plugin's own collector makes its tests"


class Blocker(NamedTuple):
    why: str
    files: list[str]  # that are imported for it. With none, it concerns the whole run
    places: list[str]  # "path:line"
    remedies: list[tuple[str, str]]  # a setting, and an entry for it


class Diagnosis(NamedTuple):
    imported: int = 0
    files: int = 0
    restarted: str = ""
    blockers: list[Blocker] = []  # noqa: RUF012 - never changed
    skipped: list[str] = []  # noqa: RUF012

    @classmethod
    def read(cls, path: Path) -> Diagnosis:
        if not path.exists():  # the collection did not come to its end
            return cls()
        found = cls(*json.loads(path.read_bytes()))
        path.unlink()
        return found._replace(blockers=[Blocker(*fields) for fields in found.blockers])


class Diagnosing:
    def __init__(self, config: pytest.Config, path: str) -> None:
        self._run: Any = config.pluginmanager.get_plugin("skim-run")
        self._path = Path(path)

    def pytest_collection_finish(self) -> None:
        skipper, idle = self._run.skipper, self._run.idle_because
        if skipper is None or skipper.fault:
            found = Diagnosis(blockers=[Blocker(idle or f"an internal fault: {skipper.fault!r}", [], [], [])])
        elif skipper.is_helper:
            return
        else:
            names = {file.name for file in skipper.files}
            imported = {file.name for file in skipper.files if file.is_imported}
            blockers = sorted(_blockers(skipper), key=lambda one: -len(one.files))
            found = Diagnosis(
                len(imported), len(names), self._run.restarted_because, blockers, sorted(names - imported)
            )
        self._path.write_text(json.dumps(found), encoding="ascii")


def _blockers(skipper: Skipper) -> Iterator[Blocker]:
    groups: dict[tuple[str, tuple[Unwatched, ...]], list[File]] = {}
    uses = list(skipper.workspace.observer.watcher.unwatched)
    for file in skipper.files:
        if not file.is_plain:
            groups.setdefault((f"{_OWN_COLLECTOR}: {type(file.node).__module__}", ()), []).append(file)
        elif file.is_imported and file.verdict.reason is not Reason.SELECTED:
            why = file.verdict.detail
            groups.setdefault((why, tuple(use for use in uses if _is_behind(use, file))), []).append(file)
    for (why, behind), files in groups.items():
        places = [f"{use.path}:{use.line}" if use.line else use.path for use in behind]
        places += _hooks_named_in(why, skipper) if why.startswith("a hook") else []
        names = [*dict.fromkeys(file.name for file in files)]
        yield Blocker(why, names, [*dict.fromkeys(places)], [*dict.fromkeys(map(_remedy, behind))])


def _is_behind(use: Unwatched, file: File) -> bool:
    why = file.verdict.detail
    if f"{use.what} during collection" not in why:
        return False
    if ", in " in why:  # another file than the one that was being imported
        return why.endswith(f", in {use.path}")
    return use.path == use.during and (use.path in why.replace(",", "").split() or use.path == file.name)


def _remedy(use: Unwatched) -> tuple[str, str]:
    words = use.command[2].split() if use.command[:2] == ("/bin/sh", "-c") else use.command
    # Skim cannot run a command again through the shell, and a setting has one on each line.
    if words and shlex.join(words) == " ".join(words):
        return "skim_commands", " ".join(words)
    return "skim_ignore_inputs", glob.escape(use.path)


def _hooks_named_in(why: str, skipper: Skipper) -> Iterator[str]:
    workspace = skipper.workspace
    for name in _LIST_HOOKS:
        for hook in workspace.plugins.unknown(hooks_of(workspace.config.hook, name)):
            code = getattr(hook.function, "__code__", None)
            if code is not None and f" {workspace.plugins.describe(hook)} " in why:
                yield f"{workspace.places.portable(code.co_filename)}:{code.co_firstlineno} ({name})"
