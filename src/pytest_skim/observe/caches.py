"""An import that takes a value from a cache of the project inherits what filling that cache used."""

from __future__ import annotations

import sys
from collections.abc import Container, Iterable

from pytest_skim.compat.bytecode import is_function
from pytest_skim.observe.objects import CACHED, Namespaces
from pytest_skim.observe.observation import Function, Kept, Observation, names_in
from pytest_skim.observe.sites import Kind
from pytest_skim.observe.watch import UNWATCHABLE
from pytest_skim.records import inputs
from pytest_skim.records.model import ITS_USERS, Import, Trace
from pytest_skim.records.validity import Validity

_NAMELESS = (Kind.OUTSIDE, Kind.TODAY, Kind.STATEMENT, Kind.STORE)


class Caches:
    def __init__(self, names: Namespaces, validity: Validity, fillers: dict[str, set[str]]) -> None:
        """`fillers` has, for the name of each cache, the keys of what has added to it so far."""
        self._names = names
        self._validity = validity
        self._parts = validity.parts
        self._fillers = fillers
        self._mentioned: dict[str, frozenset[str]] = {}

    def filled_by(self, seen: Observation, kept: Kept) -> dict[str, str]:
        """What may have run as each was filled, and what was read from outside meanwhile."""
        functions = [function for function in seen.functions if function.path and is_function(function.code)]
        for name, value in list((seen.namespace or {}).items()):
            if type(value) is CACHED and value.__module__ == seen.name and value.cache_info().misses:
                seen.function_caches[name] = value.__wrapped__
        names = {*seen.fills, *seen.function_caches, *(f.name for f in functions if f.is_cached)}
        readers = [function for function in seen.functions if function.key in kept] if names else []
        fills = {}
        for name in sorted(names):
            inner = getattr(seen.function_caches.get(name), "__code__", None)
            start = [
                f
                for f in functions
                if f.code is inner
                or f.name == name
                or (name in f.names and f.may_fill_a_cache)
                or name in seen.called_back.get(f, ())
            ]
            keepers = (f for f in readers if f in start or (not f.path and name in f.assigned))
            read = {key for function in keepers for key in kept[function.key][2]}
            if not start and name in seen.function_caches:  # around a library's function, under another name
                read.update(key for key in seen.inputs if not key.startswith((inputs.TOP, inputs.ENTRY)))
            if start or read:
                filler = Import(
                    name=f"the cached value of {name}",
                    trace=self._trace(seen, _called_from(start, functions)) if start else "",
                    inputs={key: seen.inputs[key] for key in sorted(read & seen.inputs.keys())},
                    unwatchable=seen.unwatchable if UNWATCHABLE + seen.unwatchable in read else "",
                    horizon=ITS_USERS,
                )
                fills[name] = self._parts.put(filler)
        return fills

    def _trace(self, seen: Observation, functions: list[Function]) -> str:
        has_sites = any(site.kind not in _NAMELESS for f in functions for site in f.sites.values())
        names = names_in(functions).union(seen.names if has_sites else ())
        ran = seen.by_module(functions, self._names)
        imported = (self._names.of_module(sys.modules.get(name)) for name in seen.imports if has_sites)
        enumerated = sorted(seen.enumerated - {""}) if has_sites else []
        modules = sorted({*ran, *imported} - {""})
        return self._parts.put(
            Trace(ran, sorted(names), self._parts.put([]), enumerated, modules, has_sites and seen.reflects)
        )

    def used_by(self, *mentioned: Container[str]) -> list[str]:
        """The keys of what filled the caches with these names, and those that it used in turn."""
        pending = [name for name in self._fillers if any(name in names for names in mentioned)]
        for name in pending:
            for key in self._fillers[name]:
                if key not in self._mentioned:
                    filler = self._validity.inherited(key)
                    self._mentioned[key] = self._validity.usage(filler).names if filler.trace else frozenset()
                pending += (self._mentioned[key] & self._fillers.keys()).difference(pending)
        return sorted({key for name in pending for key in self._fillers[name]})


def _called_from(start: Iterable[Function], functions: list[Function]) -> list[Function]:
    """Those that ran and that these may have called: by their names, or unnamed, as `__init__` is."""
    unnamed = (f for f in functions if "<" in f.code.co_qualname or f.code.co_name.startswith("__"))
    reached = dict.fromkeys([*start, *unnamed])
    while True:
        names = names_in(reached)
        if not (new := [f for f in functions if f not in reached and f.code.co_name in names]):
            return list(reached)
        reached.update(dict.fromkeys(new))
