"""One test file's course through a run."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.collection import is_doctest_module
from pytest_skim.plan.verdict import DIVIDING, Facts, Reason, Verdict
from pytest_skim.records.model import Import, Record, Tests
from pytest_skim.session.function_filter import FunctionFilter
from pytest_skim.session.import_state import Setting

if TYPE_CHECKING:
    from pytest_skim.scan.survey import Survey

_SIMPLE_PATH = re.compile(r"[\w./-]+")
_UNDECIDED = Verdict(Reason.STOOD_DOWN, "")


class File:
    """Most files are skipped, and keep most of these defaults."""

    is_doctest = False
    is_plain = True  # any other collector gets no record, and only a gate can skip it
    turn = 0  # how many files come before it
    position = 0  # how many items come before its own
    module_name = ""
    source_hash = ""
    setting: Setting | None = None
    verdict = _UNDECIDED
    latest: Record | None = None  # the valid one, or else the newest
    survey: Survey | None = None
    claims: Mapping[str, str] = {}  # where each top-level module that it loads first comes from

    is_imported = False
    predecessors = ""
    tested_predecessors = ""  # only those with tests
    loaded_first: Sequence[str] = ()  # top-level project modules
    observed: Import | None = None  # if its collection was traced
    late_effects: dict[str, set[str]]  # with that. It grows when a later file reads what it wrote
    modules: Sequence[str] = ()  # those of the project that it was the first to load
    items: Sequence[pytest.Item] = ()
    reports: Sequence[pytest.CollectReport] = ()  # those that did not pass
    function_filter: FunctionFilter | None = None  # where some of its tests were not made
    state_after_import: object = None
    affects_only_by_import = False  # making its tests changed nothing for other files
    is_divisible = False
    interleaves = is_remade = False
    collected = 0
    present = 0
    deselected = 0
    tests: Tests | None = None  # as deselection saw them

    def __init__(
        self,
        parent: pytest.Collector,
        path: str,
        name: str,
        node: pytest.Module | None = None,
        is_plain: bool = True,
    ) -> None:
        """`name` is its portable path. Without a `node`, one is made if the file is needed."""
        self.parent = parent
        self.path = path
        self.basename = path.rpartition(os.sep)[2]
        self.name = name
        self.id = name if node is None else node.nodeid
        self.is_doctest = node is not None and is_doctest_module(node)
        self.is_plain = is_plain
        self.key = name + "::doctest" * self.is_doctest + "::other" * (not is_plain)
        if node is not None:
            self.node = node
        self.facts = Facts(self.key, self.id, self.basename, is_plain=is_plain)

    @property
    def record(self) -> Record | None:
        """A valid one."""
        return self.facts.record

    @property
    def outline(self) -> Record | None:
        """That, or only what a folder's summary has of it."""
        return self.facts.record

    @property
    def lacks_tests(self) -> bool:
        """pytest would have made some that the selection leaves out."""
        is_skipped = self.verdict.reason is Reason.NOT_SELECTED and not self.is_imported
        return is_skipped or self.function_filter is not None

    @property
    def is_skipped_unrecorded(self) -> bool:
        """As by `--skim-name`, or for being another shard's."""
        is_chosen_by_name = self.record is None and self.facts.is_test_file and self.survey is not None
        return not self.is_imported and (
            is_chosen_by_name or (self.latest is None and self.verdict.reason in DIVIDING)
        )

    def names_digest(self) -> str:
        return f"{digest_text(*[item.name for item in self.items])[:16]} {self.tested_predecessors[:16]}"

    def repeats_its_record(self, by_names_alone: bool) -> bool:
        """A quick look. Marks may depend on the files with tests that were imported before it."""
        record = self.record
        if record is None or self.reports or self.function_filter:
            return False
        now = self.names_digest()
        return record.names == now or (by_names_alone and record.names.split(" ")[0] == now.split(" ")[0])

    @functools.cached_property
    def node(self) -> pytest.Module:
        # pytest would work these out through pathlib, which takes longer than the rest of the node.
        is_simple = _SIMPLE_PATH.fullmatch(self.name) and self.parent.nodeid == self.name.rpartition("/")[0]
        known: dict[str, Any] = {"name": self.basename, "nodeid": self.name} if is_simple else {}
        node: pytest.Module = pytest.Module.from_parent(self.parent, path=Path(self.path), **known)
        return node
