"""Turns files away before they are imported: other shards' and workers', and unaffected ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import pytest

from pytest_skim.observe.observation import Observation
from pytest_skim.plan.verdict import Exclusion, Reason
from pytest_skim.records import inputs
from pytest_skim.records.model import Import
from pytest_skim.session.files import File
from pytest_skim.session.skipper import Skipper
from pytest_skim.sharding.effects import Effects
from pytest_skim.sharding.names import steady
from pytest_skim.sharding.registries import Registries
from pytest_skim.sharding.share import Share

_UNAFFECTED = Exclusion(Reason.UNAFFECTED, "no change reaches its tests, as their traces show")


class Choice(Protocol):
    """Among tests, by their traces."""

    def left_out(self, file: File) -> int:
        """The number of its selected tests, if none of them needs to run."""

    def settle(self, hooks: str) -> None:
        """Called when the walk has ended."""

    def reasons(self, file: File, items: Sequence[pytest.Item]) -> dict[pytest.Item, str]:
        """Why each of these runs that does."""


class Gate:
    """It only saves imports. Which tests run is for `Share` to say, whatever was imported."""

    def __init__(self, skipper: Skipper, share: Share, choice: Choice | None) -> None:
        self._choice = choice
        self.skipper = skipper
        self._share = share
        self._left_out: dict[File, int] = {}
        self._compared: set[str] = set()
        self._registries = Registries(skipper)
        self._effects = Effects(skipper.workspace, skipper.static, self._registries.note)

    def exclusion(self, file: File) -> Exclusion | None:
        return self._share.exclusion(file.path) or self._by_traces(file)

    def _by_traces(self, file: File) -> Exclusion | None:
        share, name = self._share, self._share.meet(file.path)
        # The shards of a split file account for each other's tests, so they all import it.
        if self._choice is None or share.is_split(name) or name in share.ties[1]:
            return None
        if count := self._choice.left_out(file):
            self._left_out[file] = count
        return _UNAFFECTED if count else None

    def reconsider(self, hooks: str) -> list[File]:
        if self._choice is None:
            return []
        self._choice.settle(hooks)
        files, self._left_out = [file for file in self._left_out if not file.is_imported], {}
        for file in files:
            if self._by_traces(file) is None:
                file.facts = file.facts._replace(exclusion=None)
        return [file for file in files if file.facts.exclusion is None]

    def unaffected(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """Those of this run's selected tests that traces leave out."""
        if self._choice is None:
            return []
        skipper, share, found = self.skipper, self._share, list[pytest.Item]()
        selected, counts = set(items), {f: count for f, count in self._left_out.items() if not f.is_imported}
        with skipper.contained():
            for file in skipper.files:
                own, name = [item for item in file.items if item in selected], share.meet(file.path)
                if own and name not in share.ties[1]:
                    reasons = self._choice.reasons(file, own)
                    left_out = [item for item in own if item not in reasons]
                    found += left_out
                    counts[file] = len(left_out)
                    if vars(skipper.session.config.option)["skim_explain"]:
                        share.traced.ways.update({item.nodeid: why for item, why in reasons.items()})
                    if share.is_split(name):
                        share.traced.in_split_files.update(steady(item.nodeid) for item in left_out)
        for file, count in counts.items() if skipper.fault is None else ():
            name = share.meet(file.path)
            share.traced.left_out.update({name: share.traced.left_out.get(name, 0) + count} if count else {})
        return found if skipper.fault is None else []

    def guessed_effect(self, file: File) -> str:
        is_unobserved = file.latest is None or self._loads_an_edit(file.latest.imported)
        return self._effects.of(file) if is_unobserved else ""

    def _loads_an_edit(self, record: Import) -> bool:
        """As the first of the files that are turned away."""
        workspace = self.skipper.workspace
        modules = dict(workspace.validity.closure(record.imports, leaving_out=self._compared))
        self._compared.update(modules)
        unloaded = (pair for pair in modules.items() if pair[0] not in workspace.modules.loaded)
        return any(workspace.inputs.value(inputs.MODULE + path) != one.source for path, one in unloaded)

    @property
    def has_unobserved(self) -> bool:
        return bool(self._registries)

    def missed_by(self, file: File, seen: Observation) -> str:
        return self._registries.missed_by(file, seen)

    @property
    def objection(self) -> str:
        """Why the hooks registered so far need the files of other shards and workers."""
        return self.skipper.objections()[Reason.OTHER_SHARD]

    @property
    def collects_everything(self) -> bool:
        """Whether every shard does, by the end of the walk."""
        left_out = (Reason.OTHER_SHARD, Reason.OTHER_WORKER)
        return bool(self.skipper.objection or self.objection) and all(
            file.verdict.reason not in left_out for file in self.skipper.skipped
        )
