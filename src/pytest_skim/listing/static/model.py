"""What reading gives. All but `Entry` pass through JSON, so they hold only lists, text and numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

ANY = "*"


class Context(NamedTuple):
    """All that reading a file depends on, apart from other files."""

    root: str
    conftest_limit: str | None  # the confcutdir, or None under --noconftest
    import_mode: str
    search_path: Sequence[str]
    plugins: Sequence[str]  # module names
    settings: Mapping[str, Any]
    built_in_fixtures: Sequence[str]
    given: Sequence[str]  # the flags of options that pytest itself does not have
    options: Mapping[str, Any]  # pytest's own switches, as hooks may read them


class Test(NamedTuple):
    """One test function under one name."""

    names: Sequence[str]  # its classes', then its own
    file: str
    line: int
    marks: Sequence[str] = ()
    attributes: Sequence[str] = ()  # which `-k` matches too
    cases: Sequence[str] = ("",)  # what each id has after the name
    case_marks: Sequence[Sequence[str]] = ()  # empty if no case has a mark of its own
    reason: str = ""
    has_open_ids: bool = False  # there may be other ids than these
    has_open_marks: bool = False
    possible_marks: Sequence[str] = ()  # and attributes: they depend on a condition


class Listing(NamedTuple):
    tests: Sequence[Test] = ()
    hidden: str = ""  # why the file may hold more tests
    error: str = ""
    spreads: str = ""  # how it may change the files after it

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> Listing:
        return cls([Test(*test) for test in fields[0]], *fields[1:])


class Effects(NamedTuple):
    """What a conftest, or the plugins, may do to a collection. Each text is a reason, or empty."""

    ignored: Mapping[str, Sequence[Sequence[str]]] = {}  # by variable: the sure paths, and the possible ones
    on_all: str = ""  # any test of the run may be changed or removed
    on_folder: str = ""  # the same, in its folder
    adds_files: str = ""
    adds_names: str = ""  # any file of its folder may have more tests
    puts_back: str = ""  # deselected tests may return
    marks: Sequence[str] = ()  # those that it may add, or ANY
    takes_value: Mapping[str, bool] = {}  # its options

    def joined(self, other: Effects) -> Effects:
        fields: Any = (
            own or more
            if isinstance(own, str)
            else {**more, **own}
            if isinstance(own, dict)
            else [*own, *more]
            for own, more in zip(list[Any](self), list[Any](other), strict=True)
        )
        return Effects(*fields)


class Entry(NamedTuple):
    id: str
    file: str
    line: int
    marks: Sequence[str]
    reason: str  # empty if it is complete
