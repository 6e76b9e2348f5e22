"""Which shard this run is: the value of `--skim-shard`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from pytest_skim.userfiles import Problem

_MOST_SHARDS = 10_000
# The variables for the index and the total, and the first index.
_CI_SYSTEMS = (
    ("CI_NODE_INDEX", "CI_NODE_TOTAL", 1),  # GitLab
    ("CIRCLE_NODE_INDEX", "CIRCLE_NODE_TOTAL", 0),
    ("BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT", 0),
    ("SYSTEM_JOBPOSITIONINPHASE", "SYSTEM_TOTALJOBSINPHASE", 1),  # Azure Pipelines
    ("BITBUCKET_PARALLEL_STEP", "BITBUCKET_PARALLEL_STEP_COUNT", 0),
    ("SEMAPHORE_JOB_INDEX", "SEMAPHORE_JOB_COUNT", 1),
)
_MATRIX_JOB = re.compile(r".*: \[.*\]")  # as GitLab names the jobs of `parallel: matrix`


class Shard(NamedTuple):
    number: int  # from 1
    total: int

    @property
    def is_valid(self) -> bool:
        return 1 <= self.number <= self.total <= _MOST_SHARDS

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


def parse_shard(value: str, environment: Mapping[str, str]) -> Shard:
    if value == "auto":
        return _from_ci(environment)
    if shard := _checked(value, first=1):
        return shard
    raise Problem(f"--skim-shard takes I/N with I from 1 to N, or auto, not {value!r}")


def _from_ci(environment: Mapping[str, str]) -> Shard:
    if environment.get("CI_NODE_TOTAL", "1") != "1" and _MATRIX_JOB.fullmatch(
        environment.get("CI_JOB_NAME", "")
    ):
        raise Problem(
            "--skim-shard=auto: CI_NODE_INDEX numbers the legs of `parallel: matrix` here, "
            "so each leg would run only a part of the suite; give I/N from a variable of the matrix"
        )
    for index, total, first in _CI_SYSTEMS:
        if environment.get(total):
            # GitLab sets no index for a job that is not parallel.
            given = environment.get(index, str(first) if environment[total] == "1" else "")
            if shard := _checked(f"{given}/{environment[total]}", first):
                return shard
            raise Problem(f"--skim-shard=auto: {index} is no index from {first} that fits {total}")
    totals = ", ".join(total for _, total, _ in _CI_SYSTEMS)
    raise Problem(f"--skim-shard=auto: none of {totals} is set; give I/N, as GitHub Actions needs too")


def _checked(value: str, first: int) -> Shard | None:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", value.strip())
    shard = match and Shard(int(match[1]) + 1 - first, int(match[2]))
    return shard if shard and shard.is_valid else None
