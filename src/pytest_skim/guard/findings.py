"""What a check has found: a stable code, a cause with its place, and a remedy."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Code(enum.Enum):
    """The names are promised to users, in lower case and with hyphens. The values are the remedies."""

    # skim audit
    NOTHING_COLLECTED = "Check the folder that pytest starts in, testpaths and python_files."
    COLLECTION_ERROR = "Mend it. If your command is `python -m pytest`, use `python -m pytest_skim audit`."
    NARROWED = "Take the option out, and give it only to the job that needs it."
    DROPPED_BY_HOOK = "Make the hook keep the tests, or skip them so that the summary counts them."
    TESTPATHS_MISSING = "Correct the entry in testpaths, or take it out."
    TESTPATHS_OVERRIDDEN = "Move the path from addopts or PYTEST_ADDOPTS to testpaths."
    OUTSIDE_TESTPATHS = "Add the folder to testpaths, or move the tests."
    CONFIG_SHADOWED = "Keep all of pytest's settings in one file."
    CONFIG_IGNORED = "Put the settings in the section that this pytest reads from this file."
    SUBFOLDER = "Start pytest in the project's root, and keep one configuration there."
    PYTHON_FILES = "Rename the file, or add its pattern to python_files."
    PYTHON_CLASSES = "Rename the class, or add its pattern to python_classes."
    NORECURSEDIRS = "Rename the folder, or set norecursedirs without this pattern."
    COLLECT_IGNORE = "Take the entry out, or skip the tests so that the summary counts them."
    CONFTEST_NOT_LOADED = "Put it, as conftest.py, in a folder that pytest collects, or delete it."
    DUPLICATE_NAME = "Rename one of the two."
    CLASS_WITH_INIT = "Move the constructor's work to setup_method or a fixture."
    DUNDER_TEST = "Set `__test__ = True` in the class, or `__test__ = False` if it is not meant to run."
    NOT_COLLECTED = "Look for a decorator that returns no function, an abstract class, or a disabled plugin."
    SKIPPED_AT_IMPORT = "Install what the file needs, or make sure that another job runs it."
    UNTRACKED = "`git add` the file, or CI will never see it."
    EXIT_CODE_IGNORED = "Let the test command's exit code fail the job."
    ASSERTS_REMOVED = "Run tests without -O and PYTHONOPTIMIZE."
    UNITTEST_DISCOVER = "Run the tests with pytest, or on Python 3.12 or newer."
    # skim audit --check
    TEST_LOST = "Bring the tests back, or save the inventory again if the loss is meant."
    NEWLY_SKIPPED = "Make the tests run, or save the inventory again if the skip is meant."
    NEWLY_XFAILED = "Mend the tests, or save the inventory again if the xfail is meant."
    # skim receipts
    NO_RECEIPT = "Run pytest with --skim-receipt, and keep the file that it writes."
    UNFINISHED = "Look for os._exit, a crash, a time-out or a kill in the run's log."
    NOT_PASSED = "Mend the cause, and run the tests again."
    TOO_MANY_SKIPPED = "`pytest -rsx` shows why. If that is meant, give --max-skipped."
    NOTHING_COMPARED = "Name an earlier commit in --skim-changed=REF, or run the whole suite."
    WRONG_NONCE = "This is another run's receipt. Give the run its nonce in SKIM_NONCE."
    WRONG_COMMIT = "Run the tests on a clean checkout of that commit."
    UNBACKED_CLAIM = "Paste the last line of the run that wrote the receipt."
    SHARD_MISSING = "Give the receipts of all shards. Each needs a name of its own, and must be kept."
    SHARD_DOUBLED = "Check one run of one matrix at a time."
    PLANS_DIFFER = "Give every shard the same checkout, durations file and arguments."
    ENVIRONMENTS_DIFFER = (
        "Shard each leg of a matrix on its own, and check it on its own. Or give --allow-mixed."
    )
    NOT_RUN = "Mend the shards that are missing, failed or planned differently, and run all again."
    RAN_TWICE = "Run all shards again from one plan."
    NOTHING_SELECTED = "Check the paths, -k and -m that the shards are given."
    BELOW_FLOOR = "`skim audit` lists the tests on disk that are not collected."

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")


class Place(NamedTuple):
    """A file, with a line where one is known, or the name of a variable."""

    file: str = ""
    line: int = 0
    variable: str = ""

    def __str__(self) -> str:
        return self.variable or (f"{self.file}:{self.line}" if self.line else self.file)


class Finding(NamedTuple):
    code: Code
    place: Place
    cause: str
    hides: tuple[str, ...] = ()  # the ids of files, classes, functions or single tests
    is_note: bool = False  # the user asked for it, so it explains a loss and fails nothing

    @property
    def files(self) -> list[str]:
        return sorted({test_id.partition("::")[0] for test_id in self.hides})

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if any(self.place) else self.cause
