"""What differs between the project that a record saw and today's, and whether an import used any of it."""

from __future__ import annotations

import functools
import posixpath
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pytest_skim.records.edits import TOP_LEVEL, Edit
from pytest_skim.records.model import EVERY_IMPORT, IDENTITY, Holder, Summary, Trace, Values

# Among a module's fingerprints: what its import changed elsewhere, and the modules that it imports.
EFFECTS, IMPORTS = "effects", "imports"
OF_THE_STANDARD_LIBRARY = "."  # before a name that its code has mentioned
_WORTH_MOVING = 30
DOCSTRING = "__doc__"
ORDER = " order"  # of a namespace's names: only enumerating it shows that
# What a plugin module offers to every test, and to those that ask for a fixture.
FOR_EVERY_TEST, FIXTURE = " every test", " fixture "


class Change(NamedTuple):
    namespace: str
    name: str
    is_docstring: bool = False  # nothing else of it differs


class Usage:
    """A Trace, ready to be asked."""

    def __init__(self, trace: Trace, library_names: Callable[[], frozenset[str]]) -> None:
        self.trace = trace
        self.names = frozenset(trace.names)
        self.library_names = library_names
        self.in_hand: dict[str, bool] = {}

    def without_listing(self) -> Usage:
        modules = [*self.trace.modules, EVERY_IMPORT]
        return Usage(self.trace._replace(enumerated=[], modules=modules, reflects=False), self.library_names)

    def mentions(self, name: str, in_a_module: bool = False) -> bool:
        """The standard library looks for none but special names in a module that it is handed."""
        if name in self.names or name == EVERY_IMPORT or name in self.library_names():
            return True
        return (not in_a_module or name[:1] == "_") and OF_THE_STANDARD_LIBRARY + name in self.library_names()


def mentions(usage: Usage, holder: Holder) -> bool:
    if holder.name.startswith("subclasses "):  # only a site can name it
        return holder.name in usage.names
    return usage.mentions(holder.name) or (holder.name.startswith("$ ") and "$ *" in usage.names)


def differences(old: Values, new: Values) -> Iterator[Change]:
    for namespace in old.namespaces.keys() | new.namespaces.keys():
        before, now = old.namespaces.get(namespace, {}), new.namespaces.get(namespace, {})
        for name in sorted(before.keys() | now.keys()) if before != now else ():
            then, today = before.get(name, "").partition(" "), now.get(name, "").partition(" ")
            if then != today:
                yield Change(namespace, name, then[0] == today[0])


class Changes:
    def __init__(
        self,
        edits: Mapping[str, Edit],
        values: Sequence[tuple[int, Change]],
        holders: Sequence[tuple[int, Holder]],
        aliases: Callable[[], Mapping[str, Iterable[str]]],
        module_name: Callable[[str], str],
        summary: Callable[[], Summary],
    ) -> None:
        """A number is that of the module in the order of loading.

        `aliases` gives, for each namespace, the "namespace::name" entries whose values lead to it.
        """
        self._edits = edits
        self._values = sorted(values, key=lambda pair: (not pair[1].name.isidentifier(), pair))
        self._holders = holders
        self._aliases = functools.cache(aliases)
        self._module_name = module_name
        self._summary = summary
        self.traces_read = 0
        self._ways: dict[str, dict[str, set[str]]] = {}

    @property
    def are_costly(self) -> bool:
        """Whether it pays to move the records that have outlasted them on to today's versions."""
        modules = {number for number, _ in (*self._values, *self._holders)}
        return self.traces_read > _WORTH_MOVING or len(modules) > _WORTH_MOVING

    @functools.cached_property
    def _suspects(self) -> tuple[int, set[str]]:
        """The first module with a change that any trace mentions, and the traces that list what changed."""
        if not (self._values or self._holders):
            return sys.maxsize, set()
        summary = self._summary()
        names = [(number, holder.name) for number, holder in self._holders]
        names += [(n, DOCSTRING if change.is_docstring else change.name) for n, change in self._values]
        anyone = (IDENTITY, EVERY_IMPORT)
        mentioned = (
            n for n, name in set(names) if name in anyone or name[0] == "$" or f"\t{name}\t" in summary.names
        )
        namespaces = {EVERY_IMPORT, *(change.namespace for _, change in self._values)}
        listers = {key for namespace in namespaces for key in summary.enumerators.get(namespace, ())}
        return min(mentioned, default=sys.maxsize), listers

    def may_reach(self, trace: str, horizon: int) -> bool:
        first, listers = self._suspects
        return bool(self._edits) or first < horizon or trace in listers

    def used_by(self, usage: Usage, horizon: int) -> str:
        """Completes "the file ...", or is empty."""
        self.traces_read += 1
        for path, edit in self._edits.items():
            if function := edit.touches(usage.trace.ran.get(path, ())):
                what = path if function == TOP_LEVEL else self._dotted(path, function)
                return f"runs {what}, which changed"
        for number, change in self._values:
            if number < horizon and (use := self._use_of(change, usage)):
                return use
        for number, holder in self._holders:
            if number < horizon and mentions(usage, holder):
                return (
                    f"uses {describe_holder(holder, self._module_name)}, which an import now leaves otherwise"
                )
        return ""

    def used_through(self, modules: Sequence[str], trace: str, usage: Callable[[], Usage]) -> bool:
        """Whether a trace would be stale if these modules had the names that have changed in others."""
        listers = self._summary().enumerators
        if not self.may_reach(trace, sys.maxsize) and not any(trace in listers.get(m, ()) for m in modules):
            return False
        changes = (change for _, change in self._values if "::" not in change.namespace)
        read = usage()
        return any(self._use_of(change._replace(namespace=m), read) for change in changes for m in modules)

    def _use_of(self, change: Change, usage: Usage) -> str:
        namespace, name, trace = change.namespace, change.name, usage.trace
        # A hook looks at the objects that a file has put into its tests.
        is_named = (
            name == IDENTITY
            or trace.reflects
            or usage.mentions(name, "::" not in namespace)
            or name in self._summary().of_hooks
        )
        is_named = is_named and (not change.is_docstring or usage.mentions(DOCSTRING))
        if name.startswith(" "):
            is_used = name in usage.names and namespace in trace.modules
        else:
            is_used = is_named and self._has_in_hand(namespace, usage)
        if is_used:
            return f"uses {self._described(change)}, which changed"
        if namespace in trace.enumerated:
            return f"looks through {self._dotted(namespace, '')}, where {self._described(change)} changed"
        return ""

    def _has_in_hand(self, namespace: str, usage: Usage) -> bool:
        """To use a name, code needs the module or the class: by names that lead to it, or by a listing."""
        if namespace not in usage.in_hand:
            usage.in_hand[namespace] = self._search(namespace, usage)
        return usage.in_hand[namespace]

    def _search(self, namespace: str, usage: Usage) -> bool:
        trace, pending, seen = usage.trace, [namespace], {namespace}
        for sought in pending:
            path, _, qualified = sought.partition("::")
            if sought in trace.enumerated or (qualified and usage.mentions(qualified.rpartition(".")[2])):
                return True
            if not qualified and (path in trace.modules or EVERY_IMPORT in trace.modules or path == EFFECTS):
                return True
            ways = self._ways_to(sought)
            homes = {home for name, of_name in ways.items() if usage.mentions(name) for home in of_name}
            if any(home in trace.enumerated for of_name in ways.values() for home in of_name):
                return True
            pending += homes - seen
            seen |= homes
        return False

    def _ways_to(self, namespace: str) -> dict[str, set[str]]:
        """For each name whose value leads to the namespace, the namespaces that have that name."""
        if namespace not in self._ways:
            ways = self._ways[namespace] = {}
            for entry in self._aliases().get(namespace, ()):
                home, _, name = entry.rpartition("::")
                ways.setdefault(name, set()).add(home)
            package, _, last = self._module_name(namespace).rpartition(".")
            if package and "::" not in namespace:
                folder = posixpath.dirname(namespace.removesuffix("/__init__.py"))
                above = f"{folder}/__init__.py"  # a namespace package has no record, and may be in any hand
                ways.setdefault(last, set()).add(above if self._module_name(above) != above else EFFECTS)
        return self._ways[namespace]

    def _described(self, change: Change) -> str:
        home = self._dotted(change.namespace, "")
        if change.name.startswith(FIXTURE):
            return f"the fixture {change.name.removeprefix(FIXTURE)} of {change.namespace}"
        if change.name.startswith(" "):
            return (
                "the order" if change.name == ORDER else f"a hook or an autouse fixture of {change.namespace}"
            )
        name = f"{home}.{change.name}".rstrip(".")
        return f"the docstring of {name.removesuffix('.__doc__')}" if change.is_docstring else name

    def _dotted(self, namespace: str, name: str) -> str:
        path, _, qualified = namespace.partition("::")
        return ".".join(filter(None, [self._module_name(path), qualified, name]))


def describe_holder(holder: Holder, module_name: Callable[[str], str]) -> str:
    word, _, rest = holder.name.partition(" ")
    special = {
        EVERY_IMPORT: "the import system or the working folder",
        "$": f"the environment variable {rest}",
        "plugins": "which plugins there are",
        "file": f"the file {rest}",
        "library": f"the state of {rest}",
        "subclasses": f"the subclasses of {rest}",
    }
    if rest or word in (EVERY_IMPORT, "plugins"):
        return special[word]
    return f"{module_name(holder.owner)}.{word}" if holder.owner else f"a library's {word}"
