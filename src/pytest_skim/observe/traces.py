"""An observation -> the record of an import."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Iterable

from pytest_skim.compat.bytecode import is_function
from pytest_skim.observe import objects
from pytest_skim.observe.effects import digests
from pytest_skim.observe.observation import Function, Observation, Scope
from pytest_skim.observe.observer import Observer
from pytest_skim.observe.paths import Paths
from pytest_skim.observe.watch import IMPORTED, UNWATCHABLE
from pytest_skim.records import inputs
from pytest_skim.records.locate import location_of
from pytest_skim.records.model import Import, Trace
from pytest_skim.records.validity import Validity

_CACHED = type(functools.cache(len))


class Traces:
    def __init__(
        self, observer: Observer, validity: Validity, fillers: dict[str, tuple[str, Import]]
    ) -> None:
        """`fillers` has, for each of the project's caches, the last import that added to it."""
        self._observer = observer
        self._names = observer.names
        self._inputs = validity.inputs
        self._parts = validity.parts
        self._fillers = fillers
        self._paths = Paths(validity.inputs)
        self._library_names: dict[frozenset[Function], tuple[frozenset[str], str]] = {}
        self._is_cached = functools.cache(_is_cached)
        self.ran: dict[str, dict[str, list[str]]] = {}  # by the key of a trace

    def record(self, seen: Observation) -> Import:
        """Without its values and versions."""
        own = [function for function in seen.functions if function.path]
        names = seen.names.union(*(function.names for function in own))
        library_names, library_key = self._of_libraries(seen)
        self._add_kept(seen, names, library_names)
        imports, submodules = self._resolve_imports(seen, names)
        variables = (key for key in seen.inputs if key.startswith(inputs.VARIABLE))
        names.update(f"$ {key.removeprefix(inputs.VARIABLE)}" for key in variables)
        for key in self._paths.keys(seen):
            seen.inputs.setdefault(key, self._inputs.value(key))
        ran = self._ran(seen, own)
        modules = {*seen.modules, *imports, *ran, seen.path}
        modules.update(self._names.of_file(f.namespace.get("__file__")) for f in seen.functions)
        starred = (self._names.of_module(sys.modules.get(name)) for name in seen.stars)
        enumerated = sorted({*seen.enumerated, *starred} - {""})
        trace = Trace(ran, sorted(names), library_key, enumerated, sorted(modules - {""}), seen.reflects)
        key = self._parts.put(trace)
        self.ran[key] = ran
        used = (filler for name, filler in self._fillers.items() if name in names or name in library_names)
        return Import(
            source=seen.source,
            name=seen.name,
            trace=key,
            inputs=dict(sorted(seen.inputs.items())),
            imports=imports,
            submodules=submodules,
            inherits=sorted(self.as_inherited(*filler) for filler in dict(used).items()),
            unwatchable=seen.unwatchable,
            effects=digests(seen.effects),
            fills=sorted({*seen.fills, *(f.code.co_name for f in own if self._is_cached(f))}),
        )

    def as_inherited(self, name: str, record: Import) -> str:
        """What it used, without what it gave. It is checked against the versions of whoever inherits it."""
        return self._parts.put(
            Import(
                "",
                name,
                record.trace,
                "",
                record.inputs,
                record.imports,
                (),
                record.inherits,
                record.unwatchable,
            )
        )

    def _of_libraries(self, seen: Observation) -> tuple[frozenset[str], str]:
        functions = frozenset(function for function in seen.functions if not function.path)
        if functions not in self._library_names:
            names = frozenset[str]().union(*(function.names for function in functions))
            if len(self._library_names) > 100:
                self._library_names.clear()
            self._library_names[functions] = names, self._parts.put(sorted(names))
        return self._library_names[functions]

    def _ran(self, seen: Observation, own: Iterable[Function]) -> dict[str, list[str]]:
        ran: dict[str, set[str]] = {}
        inspected = ((self._names.of_file(code.co_filename), code) for code in seen.inspected)
        for path, code in itertools.chain(((f.path, f.code) for f in own), inspected):
            if path != seen.path or is_function(code):
                ran.setdefault(path, set()).add(code.co_qualname)
        return {path: sorted(functions) for path, functions in sorted(ran.items())}

    def _add_kept(self, seen: Observation, names: set[str], library_names: frozenset[str]) -> None:
        """What a function read for an earlier import, and may have served this one from memory."""
        kept, keys = self._observer.watcher.kept, set[str]()
        for function in seen.functions if kept else ():
            if (entry := kept.get(function.key)) and function.may_fill_a_cache:
                keys |= entry[2]
        for code, is_behind_a_cache, read in list(kept.values()):
            if is_behind_a_cache and (code.co_name in names or code.co_name in library_names):
                keys |= set() if code.co_name.startswith("__") else read
        for key in sorted(keys - seen.inputs.keys()):
            if key.startswith(UNWATCHABLE):
                seen.unwatchable = seen.unwatchable or key.removeprefix(UNWATCHABLE)
            elif not key.startswith(IMPORTED):
                seen.inputs[key] = self._inputs.value(key)
            elif (name := key.removeprefix(IMPORTED)) not in seen.imports:
                seen.imports[name] = None
                seen.enumerated.add(self._names.of_module(sys.modules.get(name)))

    def _resolve_imports(self, seen: Observation, names: set[str]) -> tuple[list[str], list[str]]:
        """The project's modules, and the libraries' submodules. What could take their place is an input."""
        places, locator, keys = self._inputs.places, self._inputs.locator, []
        locator.follow_sys_path()
        wanted = [*([seen.name] if seen.scope is not Scope.START_UP else []), *seen.imports]
        imports, submodules = [], [name for name in seen.loaded if "." in name and name in sys.modules]
        for name in dict.fromkeys(part for one in wanted for part in _with_parents(one)):
            parent, _, last = name.rpartition(".")
            file = location_of(sys.modules.get(name)).file
            path = self._names.of_file(file)
            if not parent and name != seen.name and name in {one.partition(".")[0] for one in seen.imports}:
                keys.append(inputs.TOP + name)
            if path:
                imports += [path] if file.endswith(".py") and path != seen.path else []
            elif name in sys.modules:
                submodules += [name] if parent else []
                names.add(f"library {name.partition('.')[0]}")
            else:
                folders = filter(places.is_project, location_of(sys.modules.get(parent)).folders)
                keys += [self._inputs.entry_key(folder, last) for folder in folders]
                if failed := self._names.of_file(locator.file_of(name) or None):
                    keys.append(inputs.FILE + failed)
        if seen.scope is Scope.MODULE:
            folder, file = os.path.split(places.local(seen.path).removesuffix(f"{os.sep}__init__.py"))
            keys.append(self._inputs.entry_key(folder, file.partition(".")[0]))
        seen.inputs.update({key: self._inputs.value(key) for key in keys})
        return list(dict.fromkeys(imports)), sorted(set(submodules))


def _with_parents(name: str) -> Iterable[str]:
    return itertools.accumulate(name.split("."), "{}.{}".format) if name else ()


def _is_cached(function: Function) -> bool:
    found = objects.by_name(str(function.namespace.get("__name__")), function.code.co_qualname)
    if found is objects.UNKNOWN and "." in function.code.co_qualname:
        home, _, name = function.code.co_qualname.rpartition(".")
        cls = objects.by_name(str(function.namespace.get("__name__")), home)
        found = objects.class_attribute(cls, name) if objects.is_class(cls) else found
    for _ in range(5):
        if type(found) is _CACHED:
            return True
        found = found.fget if type(found) is property else objects.attribute(found, "__wrapped__")
    return False
