"""State that a file takes its tests from, and that files of other shards fill, where no record tells."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from pytest_skim.compat.bytecode import with_nested
from pytest_skim.compat.identity import address
from pytest_skim.observe import objects
from pytest_skim.observe.observation import Observation, names_in
from pytest_skim.records.changes import describe_holder
from pytest_skim.records.model import GROWN, SUBCLASSED, Holder
from pytest_skim.session.files import File
from pytest_skim.session.skipper import Skipper

# What top-level statements and those in their blocks call, index, decorate with or inherit from.
_STATEMENT = re.compile(
    r"\nclass \w+\([^)]*|\n@(?!pytest\.)[\w.]+|\n(?:\w+ = )?[\w.]+(?:[(\[]| [+|]=)"
    r"|\n(?:for|if|with|try)\b.*(?:\n[ \t].*)+"
)
_WORD = re.compile(r"\w+")


class _Unimported(NamedTuple):
    file: File  # that would have imported it
    module: str
    words: frozenset[str]


class Registries:
    """Source only picks the modules worth a look. They are then imported, and their effects observed."""

    def __init__(self, skipper: Skipper) -> None:
        self._skipper, self._workspace = skipper, skipper.workspace
        self._unimported: list[_Unimported] = []
        self._users: dict[tuple[str, str], set[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._unimported)

    def note(self, file: File, module: str, text: str) -> None:
        if words := frozenset(_WORD.findall("".join(_STATEMENT.findall(text)))):
            self._unimported.append(_Unimported(file, module, words))

    def missed_by(self, file: File, seen: Observation) -> str:
        """Call just after its collection."""
        names = {*seen.names, *names_in(function for function in seen.functions if function.path)}
        changed: dict[Holder, str] = {}
        ways = {*self._ways_to_fill(seen), *self._bases(names)}
        for suspect in [one for one in self._unimported if not ways.isdisjoint(one.words)]:
            self._unimported.remove(suspect)
            if not suspect.file.is_imported and suspect.module not in sys.modules:
                holders = self._skipper.effects.of_importing(suspect.file, suspect.module)
                changed.update(dict.fromkeys(holders, suspect.file.name))
        for holder, culprit in changed.items():
            if holder.name in names and (holder.owner if holder.kind == GROWN else holder.kind == SUBCLASSED):
                what = describe_holder(holder, lambda path: self._workspace.modules.loaded.get(path, path))
                return f"{file.name} uses {what}, which {culprit} changes"
        return ""

    def _ways_to_fill(self, seen: Observation) -> Iterator[str]:
        """The names of the project's objects that it looked at, and of the functions beside them that do."""
        observer = self._workspace.observer
        for root in seen.looked_at:
            root.settle_owner(observer.names)
            name, owner = root.name, root.owner
            if (name, owner) not in self._users:
                codes = with_nested(observer.code[owner])[1:] if owner in observer.code else []
                users = (code.co_qualname.partition(".")[0] for code in codes if name in code.co_names)
                self._users[name, owner] = {name, *users}
            yield from self._users[name, owner]

    def _bases(self, names: set[str]) -> Iterator[str]:
        """The names of the project's classes whose subclasses it asked for, and of those subclasses."""
        if not any(name.startswith("subclasses ") for name in names):
            return
        classes, seen = [(object, False)], set[int]()
        for cls, is_below in classes:
            is_asked_for = f"subclasses {objects.qualified_name(cls)}" in names
            if is_below := is_below or (is_asked_for and bool(self._workspace.observer.names.of_class(cls))):
                yield cls.__name__
            new = [one for one in type.__subclasses__(cls) if address(one) not in seen]
            seen.update(map(address, new) if is_below else ())
            classes += ((one, is_below) for one in new)
