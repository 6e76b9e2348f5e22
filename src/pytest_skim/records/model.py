"""A record: what one real collection of one file gave."""

from __future__ import annotations

import enum
import functools
import json
import re
import sys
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


# A holder is a piece of state that an import has changed: "KIND OWNER NAME", with a tab between.
GROWN = "grown"  # a container, or a namespace that gained a name
REBOUND = "rebound"  # a name that has another value now, or anything of the whole process
SUBCLASSED = "subclassed"
COUNTED = "counted"  # a number that moves by one at a time
EVERY_IMPORT = "*"  # a name that every import is taken to mention
IDENTITY = ""  # stands for a namespace's bases and special names, which are used unmentioned


class Holder(NamedTuple):
    kind: str
    owner: str  # the portable path of a project module, or empty
    name: str  # what code that uses it mentions

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def parse(key: str) -> Holder:
        return Holder(*key.split("\t"))

    @property
    def key(self) -> str:
        return "\t".join(self)

    @property
    def reaches_tests(self) -> bool:
        """The other kinds matter only to code that is seen to ask for them."""
        return self.kind in (GROWN, REBOUND)


class Trace(NamedTuple):
    """What an import used of the project. A namespace is a module's path, or "path::Class"."""

    ran: dict[str, list[str]]  # the functions of each module
    names: list[str]  # that project code mentioned
    library_names: str  # the key of those that other code mentioned
    enumerated: list[str]  # namespaces
    modules: list[str]  # those that it had in hand
    reflects: bool  # it looked up an unknown name in an unknown object
    # A test file's. For each object that it looked at: its module's path and its name. For a library's: an
    # empty path, its name, and the bases of the project's classes in it.
    state: Sequence[Sequence[str]] = ()


ITS_USERS = sys.maxsize  # the horizon of what filled a cache


class Import(NamedTuple):
    """One observed import of a module, collection of a file, or start-up. It leaves out nested imports."""

    source: str = ""  # the content hash
    name: str = ""  # in `sys.modules`
    trace: str = ""  # the key of its Trace
    versions: str = ""  # the key of the sources and values of the modules that were loaded with it
    inputs: dict[str, str] = {}  # noqa: RUF012 - never changed
    imports: Sequence[str] = ()  # project modules, in order
    submodules: Sequence[str] = ()  # of libraries, which it loads
    inherits: Sequence[str] = ()  # keys of the start-up, and of what filled the caches that it used
    unwatchable: str = ""  # something that it depends on and that cannot be checked again
    effects: dict[str, str] = {}  # noqa: RUF012 - holders, each with a digest of the change
    fills: dict[str, str] = {}  # noqa: RUF012 - for each cache of the project, what adding to it used
    values: str = ""  # the key of a module's fingerprints
    within: Sequence[str] = ()  # those of its imports that were still loading: they form a cycle with it
    horizon: int = 0  # how many of those modules had begun to load when it ended. Later ones are no input
    borrowed: Sequence[str] = ()  # submodules that it names, and leaves to others to import


class Summary(NamedTuple):
    """Of all the traces that were made with one set of versions. After most edits, none has to be read."""

    ran: dict[str, list[str]]
    names: str  # with a tab before and after each
    of_hooks: Sequence[str]  # those that hooks mentioned after the first file
    enumerators: dict[str, list[str]]  # the keys of the traces that listed a namespace, or that reflect


class Values(NamedTuple):
    """A module's fingerprints."""

    namespaces: dict[str, dict[str, str]]  # for each name, a digest of its value and one of its docstrings
    aliases: dict[str, list[str]]  # for a namespace, the "namespace::name" entries that lead to it


class Record(NamedTuple):
    imported: Import
    import_state: str  # its folders, its conftests, and the plugins before it
    hooks: str  # the plugins and conftests whose hooks saw every item
    outcome: str
    tests: str  # the key of its Tests
    claims: Sequence[str]  # top-level project modules that it was the first to import
    stored_at: float
    reads: dict[str, str] = {}  # noqa: RUF012 - the earlier files' effects that it used
    vocabulary: str = ""  # of its Tests: most files are ruled out by this alone
    names: str = ""  # a digest of its tests' names in order, and of the files with tests before it
    collected: int = 0
    present: int = 0  # how many of those reached deselection
    deselected: int = 0  # how many of those a run reports as deselected when it selects none
    skip_report: list[str | int] | None = None  # path, line and message of a skip for a missing module
    interleaves: bool = False  # pytest may group some of its tests with those of other files
    predecessors: str = ""  # the files that were imported before it
    is_divisible: bool = False  # no hook moved its tests, and its functions do not affect each other
    affects_only_by_import: bool = True  # making its tests changed nothing for other files
    is_remade: bool = False  # a plugin replaces some of its tests once they are selected
    is_surveyed: bool = False  # its source showed that it has no test, and it was not imported

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> Record:
        return cls(Import(*fields[0]), *fields[1:])

    @property
    def source(self) -> str:
        return self.imported.source

    def mentions(self, word: str) -> bool:
        """False when none of its names and marks can contain the word, in any letter case."""
        return all(map(self.vocabulary.__contains__, _telling_parts(word)))

    def holds_under(self, hooks: str | None) -> bool:
        """None stands for hooks that are not all known yet."""
        return hooks in (None, self.hooks)
