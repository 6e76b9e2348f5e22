"""Turns files away before they are imported: other shards', unaffected ones, and those for the queue."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import NamedTuple

from pytest_skim.plan.verdict import Exclusion, Reason
from pytest_skim.session.files import File
from pytest_skim.session.reasons import against_skipping
from pytest_skim.session.skipper import Skipper
from pytest_skim.sharding.effects import Effects
from pytest_skim.sharding.hooks import ListHooks
from pytest_skim.sharding.share import Share


class ImportState(NamedTuple):
    """What a file would have been imported under, in its turn."""

    path: list[str]
    conftest: ModuleType | None
    folder: str
    environment: dict[str, str]


class Gate:
    """It only saves imports. Which tests run is for `Share` to say, whatever was imported."""

    def __init__(self, skipper: Skipper, share: Share, queues: bool) -> None:
        workspace = skipper.workspace
        self._skipper = skipper
        self.stand_in_for_earlier = skipper.stand_in_for_earlier
        self.stand_in_for_skipped = skipper.stand_in_for_skipped
        self._share = share
        self._wants_to_queue = queues
        self._effects = Effects(workspace, skipper.static)
        self._hooks = ListHooks(workspace.config, workspace.plugins)
        self._objections: tuple[int, dict[Reason, str]] = (-1, {})
        self._states: dict[File, ImportState] = {}
        self._state = ImportState([], None, "", {})
        self._first_objection = skipper.objection
        # A coverage threshold needs every file imported, but by any one worker.
        self._may_queue = skipper.objection in ("", against_skipping(workspace.config, workspace.settings))

    @property
    def queues(self) -> bool:
        return self._wants_to_queue and self._may_queue and self._skipper.objection == self._first_objection

    def exclusion(self, file: File) -> Exclusion | None:
        exclusion = self._share.exclusion(file.path)
        if exclusion is None and self.queues:
            state = ImportState(list(sys.path), sys.modules.get("conftest"), os.getcwd(), dict(os.environ))
            if self._state != state:  # the files of a folder share one
                self._state = state
            self._states[file] = self._state
        return exclusion

    def guessed_effect(self, file: File) -> str:
        return self._effects.of(file)

    def objections(self) -> Mapping[Reason, str]:
        self.objection(Reason.QUEUED)
        return self._objections[1]

    def objection(self, reason: Reason) -> str:
        """Why the hooks registered so far need the files that are skipped for this reason."""
        registered = self._skipper.workspace.plugins.registrations
        if self._objections[0] != registered:
            objections = {
                Reason.OTHER_SHARD: self._hooks.against_shards(),
                Reason.QUEUED: self._hooks.against_workers() if self._wants_to_queue else "",
            }
            self._objections = registered, objections
        return self._objections[1].get(reason, "")

    @property
    def collects_everything(self) -> bool:
        """Whether every shard does, by the end of the walk."""
        is_asked_to = self._skipper.objection or self.objection(Reason.OTHER_SHARD)
        left_out = (Reason.OTHER_SHARD, Reason.QUEUED)
        return bool(is_asked_to) and all(
            file.verdict.reason not in left_out for file in self._skipper.skipped
        )

    @property
    def has_finishing_hook(self) -> bool:
        return bool(self._hooks.after_collection())

    def after_item_hooks(self, removed_tests: bool) -> str:
        is_partial = any(file.verdict.reason is Reason.OTHER_SHARD for file in self._skipper.skipped)
        return self._hooks.after_removal() if removed_tests and is_partial else ""

    def passed_over(self) -> list[tuple[File, ImportState]]:
        """This run's files that have not been imported: queued, or without a selected test."""
        if self._skipper.objection != self._first_objection:  # all are imported, or the run starts again
            return []
        return [(file, state) for file, state in self._states.items() if not file.is_imported]
