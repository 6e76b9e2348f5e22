"""How long tests and imports took: a file that all machines share. pytest-split's is one too."""

from __future__ import annotations

import collections
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_skim import userfiles
from pytest_skim.sharding.names import file_of, without_addresses

VERSION = 1
SPLITS_NAME = ".test_durations"
DEFAULT_NAMES = (".skim_durations", SPLITS_NAME)
_LONGEST = 24 * 3600


@dataclass
class Durations:
    """In seconds."""

    tests: dict[str, float] = field(default_factory=dict)
    imports: dict[str, float] = field(default_factory=dict)
    is_splits: bool = False  # pytest-split's format has no place for imports

    @classmethod
    def load(cls, path: Path) -> Durations:
        document = userfiles.read_json(path, "durations file")
        if isinstance(document, dict) and "format" in document:
            document = userfiles.checked_document(document, path, "durations", VERSION)
            return cls(_seconds(document.get("tests"), path), _seconds(document.get("imports"), path))
        return cls(_seconds(document, path), is_splits=True)

    def save(self, path: Path) -> None:
        """Sorted, and one entry a line, for the sake of diffs."""
        document: Mapping[str, object] = self.tests
        if not self.is_splits:
            document = {
                "format": "skim-durations",
                "version": VERSION,
                "imports": self.imports,
                "tests": self.tests,
            }
        userfiles.write(path, json.dumps(document, indent=1, sort_keys=True) + "\n")

    def by_file(self) -> dict[str, dict[str, float]]:
        """Each known file's tests. A file may be known to have none."""
        files: dict[str, dict[str, float]] = collections.defaultdict(
            dict, {name: {} for name in self.imports}
        )
        for test_id, seconds in self.tests.items():
            files[file_of(test_id)][test_id] = seconds
        return dict(files)


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def is_plausible(seconds: float) -> bool:
    """A test that freezes or moves the clock is measured as years long, or as less than nothing."""
    return 0 <= seconds < _LONGEST


def _seconds(entries: object, path: Path) -> dict[str, float]:
    try:
        # Early versions of pytest-split wrote a list of pairs.
        pairs = dict(entries) if isinstance(entries, list) else entries
    except (TypeError, ValueError):
        pairs = None
    if not isinstance(pairs, dict):
        raise userfiles.Problem(f"{path} is no durations file: it must map test ids to seconds")
    for name, seconds in pairs.items():
        if not isinstance(name, str) or not is_number(seconds):
            raise userfiles.Problem(f"{path} is damaged: {name!r} has {seconds!r} for its seconds")
    return {without_addresses(name): seconds for name, seconds in pairs.items() if is_plausible(seconds)}
