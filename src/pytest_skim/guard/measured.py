"""Turns what receipts measured into a durations file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from pytest_skim.guard.receipt import Receipt
from pytest_skim.sharding.durations import SPLITS_NAME, Durations, is_plausible
from pytest_skim.sharding.names import file_of, without_addresses

_WHOLE_FILES = re.compile(r"the path (?!.*::)|--(?:ignore|skim-shard|skim-changed)")


def save_durations(path: Path, receipts: Sequence[Receipt], all_is_well: bool) -> int:
    """Merge into the file, and return how many tests were measured.

    A file that ran whole loses its old entries, so that deleted tests weigh nothing.
    """
    durations = Durations.load(path) if path.is_file() else Durations(is_splits=path.name == SPLITS_NAME)
    measured = (test for receipt in receipts for test in receipt.tests if "seconds" in test)
    tests = {without_addresses(t["id"]): t["seconds"] for t in measured if is_plausible(t["seconds"])}
    if all_is_well and all(_WHOLE_FILES.match(option) for r in receipts for option in r.narrowed_by):
        files = set(map(file_of, tests))
        durations.tests = {test: s for test, s in durations.tests.items() if file_of(test) not in files}
    durations.tests.update(tests)
    for receipt in receipts:
        durations.imports.update({file: s for file, s in receipt.import_seconds.items() if is_plausible(s)})
    durations.save(path)
    return len(tests)
