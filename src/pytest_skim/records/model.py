"""A record: what one real collection of one file gave."""

from __future__ import annotations

import enum
import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pytest_skim.cache.hashes import digest

# No -m expression can name this mark. It is on the tests that a hook has taken out.
REMOVED = " removed"
_WORD = re.compile(r"\w+")
ADDRESS = re.compile(r"0x[0-9a-f]{8,}")


class Outcome(enum.StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"


class Group(NamedTuple):
    """Tests that differ only in their own name, as deselection saw them."""

    id_prefix: str  # an id is this and a name
    plain_names: Sequence[str]  # file, classes and function: what --skim-name matches
    keywords: Sequence[str]  # what -k matches, besides each test's name
    marks: Sequence[str]
    names: list[str]
    definition: Sequence[Any] = ()  # path ("" for the file itself), first line, and the path's content hash
    whole_id: str = ""  # of its one test, where that does not end in the name

    def ids(self) -> list[str]:
        return [self.whole_id] if self.whole_id else [self.id_prefix + name for name in self.names]

    def lines(self) -> bytes:
        text = self.whole_id or self.id_prefix + f"\n{self.id_prefix}".join(self.names)
        return f"{text}\n".encode("utf-8", "backslashreplace")


class Tests:
    """A file's groups, as JSON text."""

    __test__ = False

    def __init__(self, encoded: bytes) -> None:
        self.encoded = encoded

    @classmethod
    def of(cls, groups: Sequence[Group]) -> Tests:
        text = json.dumps(groups, ensure_ascii=False, separators=(",", ":"))
        return cls(text.encode("utf-8", "surrogatepass"))

    @functools.cached_property
    def key(self) -> str:
        return digest(self.encoded)

    @functools.cached_property
    def _text(self) -> str:
        return self.encoded.decode("utf-8", "surrogatepass")

    def vocabulary(self) -> str:
        """Each run of letters and digits in any name, once, in lower case."""
        names = self._text if "\\" not in self._text else "\0".join(_strings(self.groups()))
        return " ".join(sorted(set(_WORD.findall(names.lower()))))

    def groups(self) -> list[Group]:
        return [Group(*fields) for fields in json.loads(self._text)]

    def present(self) -> list[Group]:
        """Those that reached deselection, in the order that the hooks gave them."""
        return [group for group in self.groups() if REMOVED not in group.marks]

    @property
    def lines(self) -> bytes:
        """The ids of those, ready to print."""
        return b"".join([group.lines() for group in self.present()])

    def signature(self) -> str:
        """Equal for the same tests, in any order and at any memory addresses."""
        lines = []
        for group in self.groups():
            shared = digest(repr(group[:4]).encode("utf-8", "surrogatepass"))
            lines += [shared + name for name in group.names]
        if "0x" in self._text:
            lines = [ADDRESS.sub("0x", line) for line in lines]
        return digest("\n".join(sorted(lines)).encode("utf-8", "surrogatepass"))


def _strings(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        yield from (*group.plain_names, *group.keywords, *group.marks, *group.names)


@functools.cache
def _telling_parts(word: str) -> list[str]:
    return _WORD.findall(word.lower()) if word.isascii() else []


class Record(NamedTuple):
    source: str  # the file's content hash
    import_state: str  # its folders, its conftests, and the plugins and side effects before it
    hooks: str  # the plugins and conftests whose hooks saw every item
    inputs: list[str]  # the roots of its dependency graph
    definers: list[str] | None  # where its facts are confirmed: the modules that can change its tests
    outcome: str
    tests: str  # the key of its Tests
    claims: list[str]  # top-level project modules that it was the first to import
    stored_at: float
    vocabulary: str = ""  # of its Tests: most files are ruled out by this alone
    names: str = ""  # a digest of its tests' names in order, and of the files with tests before it
    collected: int = 0
    present: int = 0  # how many of those reached deselection
    deselected: int = 0  # how many of those a run reports as deselected when it selects none
    skip_report: list[str | int] | None = None  # path, line and message of a module-level skip
    must_import: str = ""  # why other files need it imported, if they do
    interleaves: bool = False  # pytest may group some of its tests with those of other files
    predecessors: str = ""  # the files that were imported before it
    is_divisible: bool = False  # no hook moved its tests, and its functions do not affect each other
    holds_objects: bool = False  # its facts are confirmed, but some parameters are the code under test's
    is_surveyed: bool = False  # its source showed that it has no test, and it was not imported

    def mentions(self, word: str) -> bool:
        """False when none of its names and marks can contain the word, in any letter case."""
        return all(map(self.vocabulary.__contains__, _telling_parts(word)))

    def holds_under(self, hooks: str | None) -> bool:
        """None stands for hooks that are not all known yet."""
        return hooks in (None, self.hooks)
