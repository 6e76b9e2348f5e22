"""The receipt: what one pytest run selected and finished, and how it ended."""

from __future__ import annotations

import enum
import itertools
import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NotRequired, TypedDict

from pytest_skim import userfiles
from pytest_skim.sharding.durations import is_number
from pytest_skim.sharding.shard import Shard

VERSION = 1
NONCE_VARIABLE = "SKIM_NONCE"
# As pytest's last line names them.
OUTCOMES = ("passed", "failed", "error", "skipped", "xfailed", "xpassed")
SKIPS = ("skipped", "xfailed")  # they finish, and prove nothing


class Ending(enum.StrEnum):
    PASSED = "passed"
    NOTHING_PASSED = "nothing-passed"
    FAILED_ASSERTION = "failed-assertion"
    FIXTURE_ERROR = "fixture-error"
    COLLECTION_ERROR = "collection-error"
    INTERRUPTED = "interrupted"
    INTERNAL_ERROR = "internal-error"
    USAGE_ERROR = "usage-error"
    NOTHING_COLLECTED = "nothing-collected"
    TOO_MANY_WARNINGS = "too-many-warnings"
    BELOW_FLOOR = "below-floor"
    WORKER_CRASHED = "worker-crashed"
    OTHER_FAILURE = "other-failure"
    NOT_RUN = "not-run"
    NOTHING_TO_RUN = "nothing-to-run"
    UNFINISHED = "unfinished"


MEANINGS = {
    Ending.PASSED: "every selected test finished, some passed, and none failed",
    Ending.NOTHING_PASSED: "every selected test was skipped or xfailed",
    Ending.FAILED_ASSERTION: "a test failed",
    Ending.FIXTURE_ERROR: "a test's setup or teardown failed",
    Ending.COLLECTION_ERROR: "a file could not be collected",
    Ending.INTERRUPTED: "the run stopped before its last test",
    Ending.INTERNAL_ERROR: "pytest or a plugin crashed",
    Ending.USAGE_ERROR: "pytest refused an argument or a setting, or could not load a first conftest",
    Ending.NOTHING_COLLECTED: "no test was selected",
    Ending.TOO_MANY_WARNINGS: "there were more warnings than max_warnings allows",
    Ending.BELOW_FLOOR: "fewer tests were selected than the floor, or none of them passed",
    Ending.WORKER_CRASHED: "an xdist worker died in a test",
    Ending.OTHER_FAILURE: "no test failed, but a plugin failed the run, as a coverage threshold does",
    Ending.NOT_RUN: "no test was meant to run, as under --collect-only",
    Ending.NOTHING_TO_RUN: "the shard is empty, or the change affects no selected test",
    Ending.UNFINISHED: "the process died, or is still running",
}


class Test(TypedDict):
    id: str
    outcome: NotRequired[str]  # once it has finished
    seconds: NotRequired[float]


class ShardPart(TypedDict):
    number: int
    total: int
    plan: str
    selection: str  # a digest of what chose among the tests
    selected: NotRequired[str]  # a digest of all shards' tests, from a shard that collected them
    packages: NotRequired[dict[str, str]]  # the versions of those that are installed
    floor: int  # for all shards together
    files: dict[str, list[int]]  # each file that has to run, and the shards that have a piece of it
    left_to_others: list[str]  # the other pieces' tests, in the files that this shard has a piece of
    unaffected: NotRequired[
        list[str]
    ]  # files that --skim-changed left out here, and such tests of split files


class Change(TypedDict):
    base: str
    affected: int  # test files
    unaffected: int


@dataclass
class Receipt:
    """Readers pass over fields that they do not know, so a new field needs no new version."""

    nonce: str
    argv: list[str]
    commit: str | None
    dirty: bool | None
    started: str
    ended: str | None = None
    exit_code: int | None = None
    ending: Ending = Ending.UNFINISHED
    counts: dict[str, int] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    root: str = ""  # from the top of the repository to the rootdir, where ids start
    git_error: str | None = None
    narrowed_by: list[str] = field(default_factory=list)
    collection_errors: list[str] = field(default_factory=list)
    collection_skips: list[str] = field(default_factory=list)
    changed: Change | None = None
    shard: ShardPart | None = None
    import_seconds: dict[str, float] = field(default_factory=dict)
    tests: list[Test] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """One field a line, with the long list last."""
        document = {"format": "skim-receipt", "version": VERSION, **vars(self)}
        lines = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in document.items())
        userfiles.write(path, f"{{\n{lines}\n}}\n")

    @classmethod
    def load(cls, path: Path) -> Receipt:
        document = userfiles.read_document(path, "receipt", VERSION)
        try:
            receipt = cls(**{f.name: document[f.name] for f in fields(cls) if f.name in document})
            receipt.ending = Ending(receipt.ending)
            texts = receipt.narrowed_by + receipt.collection_errors + receipt.ids() + [receipt.commit or ""]
            texts += [receipt.root, *receipt.environment.values()]
            if {*map(type, texts)} - {str} or {*map(type, receipt.counts.values())} - {int}:
                raise TypeError("a field has the wrong type")
            receipt._check_measures()
        except KeyError as error:
            raise userfiles.Problem(f"{path} is damaged: it lacks {error}") from None
        except (TypeError, ValueError, AttributeError) as error:
            raise userfiles.Problem(f"{path} is damaged: {error}") from None
        if receipt.ending in (Ending.PASSED, Ending.NOTHING_PASSED) and not receipt._bears_out_a_pass():
            raise userfiles.Problem(
                f"{path} is damaged: it says {receipt.ending}, and its tests or exit code do not"
            )
        if receipt.ending is Ending.NOTHING_TO_RUN and (
            receipt.tests or not (receipt.shard or receipt.changed)
        ):
            raise userfiles.Problem(f"{path} is damaged: it says nothing-to-run, and its other fields do not")
        return receipt

    def _check_measures(self) -> None:
        numbers = [self.changed["affected"], self.changed["unaffected"]] if self.changed else []
        texts = [self.changed["base"]] if self.changed else []
        if part := self.shard:
            numbers += [
                part["number"],
                part["total"],
                part["floor"],
                *itertools.chain(*part["files"].values()),
            ]
            texts += [part["plan"], part["selection"], part.get("selected", ""), *part["left_to_others"]]
            texts += [*part.get("packages", {}).values(), *part.get("unaffected", ())]
            if not Shard(part["number"], part["total"]).is_valid:
                raise ValueError("there can be no such shard")
        seconds = [*self.import_seconds.values(), *(test.get("seconds", 0) for test in self.tests)]
        if {*map(type, numbers)} - {int} or {*map(type, texts)} - {str} or not all(map(is_number, seconds)):
            raise TypeError("a field has the wrong type")

    @property
    def is_without_failure(self) -> bool:
        """Whether it also proves enough depends on the other shards."""
        return self.ending in (Ending.PASSED, Ending.NOTHING_PASSED, Ending.NOTHING_TO_RUN)

    @property
    def compared_nothing(self) -> bool:
        """Whether `--skim-changed` left every test out because its base was the commit itself."""
        if not self.changed or self.changed["affected"] or not self.changed["unaffected"]:
            return False
        return self.changed["base"] == self.commit and self.dirty is False

    def ids(self, *outcomes: str | None) -> list[str]:
        """The tests with one of these outcomes, or all. None stands for "not finished"."""
        return [test["id"] for test in self.tests if not outcomes or test.get("outcome") in outcomes]

    def summary(self) -> dict[str, object]:
        """Without the long lists."""
        short = {name: value for name, value in vars(self).items() if name not in ("tests", "import_seconds")}
        if self.shard:
            short["shard"] = {
                k: v
                for k, v in self.shard.items()
                if k not in ("files", "left_to_others", "packages", "unaffected")
            }
        return short

    def tally(self) -> str:
        return ", ".join(f"{self.counts[kind]} {kind}" for kind in OUTCOMES if self.counts.get(kind))

    def _bears_out_a_pass(self) -> bool:
        return self.exit_code == 0 and bool(self.tests) and not self.ids("failed", "error", None)


def new_nonce() -> str:
    return os.urandom(8).hex()
