"""An observation -> the record of an import."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterable

from pytest_skim.observe import objects
from pytest_skim.observe.borrowing import Borrowing
from pytest_skim.observe.caches import Caches
from pytest_skim.observe.effects import digests
from pytest_skim.observe.observation import Function, Observation, Scope, names_in
from pytest_skim.observe.observer import Observer
from pytest_skim.observe.paths import Paths
from pytest_skim.observe.watch import IMPORTED, UNWATCHABLE
from pytest_skim.records import inputs
from pytest_skim.records.changes import OF_THE_STANDARD_LIBRARY
from pytest_skim.records.locate import location_of
from pytest_skim.records.model import Import, Trace
from pytest_skim.records.validity import Validity


class Traces:
    def __init__(self, observer: Observer, validity: Validity, fillers: dict[str, set[str]]) -> None:
        """`fillers` has, for each of the project's caches, what has added to it so far."""
        self._observer = observer
        self._names = observer.names
        self._inputs = validity.inputs
        self._parts = validity.parts
        self._caches = Caches(observer.names, validity, fillers)
        self._borrowing = Borrowing()
        self._paths = Paths(validity.inputs)
        self._library_names: dict[frozenset[Function], str] = {}

    def record(self, seen: Observation) -> Import:
        """Without its values and versions."""
        own = [function for function in seen.functions if function.path]
        names = seen.names.union(*(function.names for function in own))
        library_key = self._of_libraries(seen)
        # What a library does in its hooks, after the first file, takes nothing from the project's caches.
        via_libraries = frozenset() if seen is self._observer.start_up else self._of_other_packages(seen)
        self._add_kept(seen, names, via_libraries)
        imports, submodules = self._resolve_imports(seen, names)
        variables = (key for key in seen.inputs if key.startswith(inputs.VARIABLE))
        names.update(f"$ {key.removeprefix(inputs.VARIABLE)}" for key in variables)
        made = (name for name in seen.made if os.path.lexists(self._inputs.places.local(name)))
        seen.inputs.update({inputs.MADE + name: "" for name in made})
        for key in self._paths.keys(seen, self._observer.watcher.scratch):
            seen.inputs.setdefault(key, self._inputs.value(key))
        ran = seen.by_module(own, self._names)
        modules = {*seen.modules, *imports, *ran, seen.path}
        modules.update(self._names.of_file(f.namespace.get("__file__")) for f in seen.functions)
        starred = (self._names.of_module(sys.modules.get(name)) for name in seen.stars)
        enumerated = sorted({*seen.enumerated, *starred} - {""})
        trace = Trace(ran, sorted(names), library_key, enumerated, sorted(modules - {""}), seen.reflects)
        trace = trace._replace(state=self.state_of(seen, names)) if seen.scope is Scope.FILE else trace
        key = self._parts.put(trace)
        return Import(
            source=seen.source,
            name=seen.name,
            trace=key,
            inputs=dict(sorted(seen.inputs.items())),
            imports=imports,
            submodules=submodules,
            inherits=[]
            if seen is self._observer.before_files
            else self._caches.used_by(names, via_libraries),
            horizon=seen.horizon,
            unwatchable=seen.unwatchable,
            effects=digests(seen.effects),
            fills=self._caches.filled_by(seen, self._observer.watcher.kept),
            borrowed=self._borrowing.of(seen),
        )

    def state_of(self, seen: Observation, names: set[str]) -> list[list[str]]:
        found: set[tuple[str, ...]] = {(root.owner, root.name) for root in seen.looked_at if root.owner}
        for root in seen.looked_at:
            is_named = not root.owner and root.name in names and not objects.is_class(root.value)
            if own := is_named and list(filter(self._names.of_class, root.classes)):
                bases = {base.__name__ for cls in own for base in objects.ancestry(cls)[:-1]}
                found.add(("", root.name, *sorted(bases)))
        return sorted(map(list, found))

    def as_inherited(self, name: str, record: Import) -> str:
        """What it used, without what it gave. It is checked against the versions of whoever inherits it."""
        return self._parts.put(
            record._replace(fills={}, source="", name=name, versions="", submodules=(), effects={}, values="")
        )

    def _of_libraries(self, seen: Observation) -> str:
        functions = frozenset(function for function in seen.functions if not function.path)
        if functions not in self._library_names:
            if len(self._library_names) > 100:
                self._library_names.clear()
            self._library_names[functions] = self._parts.put(sorted(_marked(functions)))
        return self._library_names[functions]

    def _of_other_packages(self, seen: Observation) -> frozenset[str]:
        return names_in(f for f in seen.functions if not f.path and f.library not in sys.stdlib_module_names)

    def _add_kept(self, seen: Observation, names: set[str], library_names: frozenset[str]) -> None:
        """What a function read for an earlier import, and may have served this one from memory."""
        kept, keys = self._observer.watcher.kept if seen.kept is None else seen.kept, set[str]()
        for function in (f for f in seen.functions if f.path or library_names) if kept else ():
            if (entry := kept.get(function.key)) and function.may_serve_from_memory:
                keys |= entry[2]
        for code, is_behind_a_cache, read in list(kept.values()):
            if not is_behind_a_cache:
                continue
            name = objects.attribute_name(code.co_qualname)
            if not name.startswith("__") and (name in names or name in library_names):
                keys |= read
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
                if failed := self._names.of_file(locator.file_of(name)):
                    keys.append(inputs.FILE + failed)
        if seen.scope is Scope.MODULE:
            folder, file = os.path.split(places.local(seen.path).removesuffix(f"{os.sep}__init__.py"))
            keys.append(self._inputs.entry_key(folder, file.partition(".")[0]))
        seen.inputs.update({key: self._inputs.value(key) for key in keys})
        return list(dict.fromkeys(imports)), sorted(set(submodules))


def _marked(functions: frozenset[Function]) -> set[str]:
    standard = {function for function in functions if function.library in sys.stdlib_module_names}
    return {*names_in(functions - standard), *(OF_THE_STANDARD_LIBRARY + name for name in names_in(standard))}


def _with_parents(name: str) -> Iterable[str]:
    return itertools.accumulate(name.split("."), "{}.{}".format) if name else ()
