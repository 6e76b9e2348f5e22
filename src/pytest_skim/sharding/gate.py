"""Turns files away before they are imported: other shards' and workers', and unaffected ones."""

from __future__ import annotations

from pytest_skim.observe.observation import Observation
from pytest_skim.plan.verdict import Exclusion, Reason
from pytest_skim.session.files import File
from pytest_skim.session.skipper import Skipper
from pytest_skim.sharding.effects import Effects
from pytest_skim.sharding.registries import Registries
from pytest_skim.sharding.share import Share


class Gate:
    """It only saves imports. Which tests run is for `Share` to say, whatever was imported."""

    def __init__(self, skipper: Skipper, share: Share) -> None:
        self.skipper = skipper
        self._share = share
        self._registries = Registries(skipper)
        self._effects = Effects(skipper.workspace, skipper.static, self._registries.note)

    def exclusion(self, file: File) -> Exclusion | None:
        return self._share.exclusion(file.path)

    def guessed_effect(self, file: File) -> str:
        return self._effects.of(file)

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
