"""Plugins whose collection hooks are known, so that they need no experiment. `nox -s plugins` tests them."""

from __future__ import annotations

import enum
from collections.abc import Container
from typing import NamedTuple


class Changes(enum.IntEnum):
    """What hooks may do to the list of tests."""

    NONE = 0
    REMOVES = 1
    SORTS = 2  # by a key of each test
    REORDERS = 3


class Known(NamedTuple):
    """What it does to a test depends on no other test, and what it keeps is for the terminal alone."""

    distribution: str = ""
    majors: Container[int] = ()  # the versions for which that holds, where a distribution is named
    before: Changes = Changes.NONE  # deselection
    after: Changes = Changes.NONE
    option: str = ""  # without which it leaves the list alone
    needs_whole_files: bool = False
    remakes_by_mark: bool = False  # after selection, it replaces the tests for which `will_be_remade` holds


# They change no file's tests, so records hold with them or without.
BYSTANDERS = frozenset({"_pytest", "pytest_skim", "xdist", "pytest_cov", "__channelexec__"})
# By the name of the top-level module.
KNOWN = {
    **dict.fromkeys([*BYSTANDERS, "_hypothesis_pytestplugin", "pytest_asyncio", "pytest_trio"], Known()),
    "anyio": Known(remakes_by_mark=True),
    "pytest_django": Known(before=Changes.SORTS),
    "pytest_html": Known("pytest_html", {3, 4}),
    "pytest_instafail": Known("pytest_instafail", {0}),
    "pytest_randomly": Known(before=Changes.REORDERS, option="randomly_reorganize"),
    "pytest_split": Known(after=Changes.REORDERS, option="splits"),
    "pytest_sugar": Known("pytest_sugar", {0, 1}),
    "syrupy": Known("syrupy", range(4, 9), needs_whole_files=True),  # with compat/syrupy.py
}
