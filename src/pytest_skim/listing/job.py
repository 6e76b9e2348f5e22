"""What `skim list` asks of the pytest that it starts."""

from __future__ import annotations

import enum
import json
from collections.abc import Sequence
from typing import NamedTuple


class Mode(enum.StrEnum):
    """From the cheapest to the surest. A run that cannot give the answer names a later one."""

    REFRESH = "refresh"  # import only the files without a valid record
    SELECT = "select"  # import the files with selected tests, and let pytest select
    EVERYTHING = "everything"


class Job(NamedTuple):
    arguments: Sequence[str]
    listings: str
    mode: Mode
    as_json: bool
    place: str  # the start of the names of its files
    shows_progress: bool
    most_files: int  # to import in one process, which bounds its memory
    start: int = 0  # the number of the first file that earlier processes have not come to

    @classmethod
    def read(cls, path: str) -> Job:
        with open(path, "rb") as file:
            job = cls(*json.load(file))
        return job._replace(mode=Mode(job.mode))
