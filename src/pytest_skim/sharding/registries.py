"""State that a file takes its tests from, and that files of other shards fill, where no record tells."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from pytest_skim.compat.identity import address
from pytest_skim.observe import objects
from pytest_skim.observe.observation import Observation, names_in
from pytest_skim.records.changes import describe_holder
from pytest_skim.records.model import COUNTED, GROWN, SUBCLASSED, Holder, Trace
from pytest_skim.session.files import File
from pytest_skim.session.skipper import Skipper
from pytest_skim.sharding.writers import Writers

# What top-level statements and those in their blocks call, index, decorate with or inherit from.
_STATEMENT = re.compile(
    r"\nclass \w+\([^)]*|\n@(?!pytest\.)[\w.]+|\n(?:\w+ = )?[\w.]+(?:[(\[]| [+|]=)"
    r"|\n(?:for|if|with|try)\b.*(?:\n[ \t].*)+"
)
_WORD = re.compile(r"\w+")
_ANY_MODULE = frozenset({"import_module", "__import__"})


class _Unimported(NamedTuple):
    file: File  # that would have imported it
    module: str
    words: frozenset[str]  # of its statements
    text: str  # unless it is a test file


class Registries:
    """Source only picks the modules worth a look. They are then imported, and their effects observed."""

    def __init__(self, skipper: Skipper) -> None:
        self._skipper, self._workspace = skipper, skipper.workspace
        self._unimported: list[_Unimported] = []
        self._writers = Writers(self._workspace.observer.code, self._workspace.modules.loaded)
        self._known: dict[tuple[str, str], tuple[int, set[str]]] = {}  # with the number of modules then

    def __bool__(self) -> bool:
        return bool(self._unimported)

    def note(self, file: File, module: str, text: str) -> None:
        words = frozenset(_WORD.findall("".join(_STATEMENT.findall(text))))
        if words or module != file.module_name:
            self._unimported.append(_Unimported(file, module, words, text * (module != file.module_name)))

    def missed_by(self, file: File, seen: Observation) -> str:
        """Call just after its collection."""
        trace, changed = self._trace_of(file, seen), dict[Holder, str]()
        names = set(trace.names)
        state, bases = set(self._state_used(file, trace, names)), set(self._bases(names))
        of_libraries = {name: kinds for path, name, *kinds in trace.state if not path}
        bases.update(of_libraries, *of_libraries.values())
        while suspects := self._suspects(state, bases):  # each may have another way to fill it
            for suspect in suspects:
                self._unimported.remove(suspect)
                if not suspect.file.is_imported and suspect.module not in sys.modules:
                    holders = self._skipper.effects.of_importing(suspect.file, suspect.module)
                    changed.update(dict.fromkeys(holders, suspect.file.name))
        for holder, culprit in changed.items():
            is_filled = holder.kind == GROWN and (holder.owner or holder.name in of_libraries)
            is_used = is_filled or (holder.owner, holder.name) in state
            if holder.name in names and holder.kind != COUNTED and (is_used or holder.kind == SUBCLASSED):
                what = describe_holder(holder, lambda path: self._workspace.modules.loaded.get(path, path))
                return f"{file.name} uses {what}, which {culprit} changes"
        return ""

    def _trace_of(self, file: File, seen: Observation) -> Trace:
        """Its record's, if it has one by now."""
        workspace = self._workspace
        if known := file.observed or (not seen.is_traced and file.record and file.record.imported):
            return workspace.validity.usage(known).trace
        names = {*seen.names, *names_in(function for function in seen.functions if function.path)}
        modules = {workspace.observer.names.of_module(sys.modules.get(name)) for name in seen.imports}
        modules.update(function.path for function in seen.functions)
        state = workspace.modules.traces.state_of(seen, names)
        return Trace({}, list(names), "", [], list(modules), False, state)

    def _state_used(self, file: File, trace: Trace, names: set[str]) -> Iterator[tuple[str, str]]:
        """The project's objects that it looked at, and the variables that it named and a function sets."""
        yield from ((self._writers.first_holder(path, name), name) for path, name, *_ in trace.state if path)
        for path in set(trace.modules) - {"", file.name}:
            yield from ((path, name) for name in self._writers.rebound(path) & names)

    def _suspects(self, state: set[tuple[str, str]], bases: set[str]) -> list[_Unimported]:
        """Modules that use a way to change these as they load, and helpers that may pass one on."""
        ways, writers, count = set(bases), set[str](), len(self._workspace.modules.loaded)
        for key in state:
            if self._known.get(key, (0,))[0] != count:
                self._known[key] = count, self._writers.of(*key)
            ways.update([key[1]], (code.co_qualname.partition(".")[0] for code in self._writers.users(*key)))
            writers |= self._known[key][1]
        ways |= writers | (_ANY_MODULE if ways else set())
        passing = re.compile(rf"\b(?:{'|'.join(map(re.escape, writers))})\b" if writers else "(?!)")
        return [one for one in self._unimported if not ways.isdisjoint(one.words) or passing.search(one.text)]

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
