"""Tells an import's effects, which others can see, from the caches that it fills."""

from __future__ import annotations

import gc
import os
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat import bytecode
from pytest_skim.compat.bytecode import Dotted, Instructions
from pytest_skim.compat.identity import address
from pytest_skim.compat.importing import is_being_imported
from pytest_skim.observe import objects
from pytest_skim.observe.aliases import FirstNames
from pytest_skim.observe.objects import UNKNOWN, Namespaces
from pytest_skim.observe.observation import Function, Observation
from pytest_skim.observe.reflection import ANY_SUBCLASSES, subclasses_name
from pytest_skim.observe.sites import Kind, Site, value_of, values_along
from pytest_skim.observe.state import Difference, Root, State, is_watchable
from pytest_skim.observe.values import Fingerprint, is_cached_attribute
from pytest_skim.records.locate import attributes
from pytest_skim.records.model import COUNTED, EVERY_IMPORT, GROWN, REBOUND, SUBCLASSED, Holder
from pytest_skim.records.places import Places

_KEPT_BY_PYTHON = frozenset(
    {"__builtins__", "__warningregistry__", "__slotnames__", "__annotations__", "__annotations_cache__"}
)
_MOST_STATEMENTS = _MOST_MEMBERS = 1000
_OF_PYTEST = ("pytest", "_pytest")
# Their tables only keep track of live threads, processes and objects, by numbers that differ on every run.
_BOOKKEEPERS = frozenset({"threading", "weakref", "multiprocessing", "subprocess"})
_OF_THE_PROCESS = Holder(REBOUND, "", EVERY_IMPORT)


class Effects:
    def __init__(self, names: Namespaces, places: Places, fingerprint: Fingerprint) -> None:
        self._names = names
        self._places = places
        self._fingerprint = fingerprint
        self._state = State()
        self._first_names = FirstNames()
        self._behind: dict[tuple[int, str], tuple[object, list[Root]]] = {}

    def name_shared_objects(self) -> None:
        self._first_names.add_new_modules()

    def resume(self, seen: Observation) -> None:
        self._state.resume(seen.roots)
        seen.roots, seen.process = self._state.named, _process()

    def suspend(self, seen: Observation) -> None:
        """Another import begins, or this one ends."""
        differences, caches = self._state.compare()
        seen.differences += differences
        seen.function_caches.update({name: cache.__wrapped__ for root, cache, name in caches if root.owner})
        self._state.named = {}
        if (now := _process()) != seen.process:
            entries = {os.path.abspath(entry) for entry in set(now[0]) ^ set(seen.process[0])}
            seen.folders += [seen.process[1], now[1]] if now[1] != seen.process[1] else []
            # A library may add its own folders.
            is_harmless = now[0] == seen.process[0] or (entries and all(map(self._is_of_a_library, entries)))
            if now[2:] != seen.process[2:] or not is_harmless:
                self._add(seen, _OF_THE_PROCESS, sorted(entries))

    def _is_of_a_library(self, path: str) -> bool:
        return self._places.installed.is_under_site(path)

    def time_passes(self) -> None:
        self._state.time_passes()

    def watch(self, function: Function, seen: Observation) -> None:
        """Call before the function runs."""
        roots = [] if function.library in _BOOKKEEPERS else function.roots
        if roots is None:
            is_own, names = function.namespace is seen.namespace, function.code.co_names
            # The project's own import statements are followed as they run.
            imported = [] if function.path else list(map(sys.modules.get, function.imports))
            behind = (root for module in imported for root in self._within(module, names, set(), False))
            roots = [root for root in (*self._roots_of(function, is_own), *behind) if root]
            if not is_own and not is_being_imported(function.namespace) and None not in imported:
                function.roots = roots
        for root in roots:
            self._state.watch(root)

    def watch_module(self, module: object, functions: Iterable[Function]) -> None:
        """These functions have just got hold of it, or are about to."""
        for function in functions:
            for root in self._within(module, function.lookups, set()):
                self._state.watch(root)

    def watch_result(self, name: str, value: object, seen: Observation) -> None:
        """A cache's new entry is first seen when the import ends, with all that its caller has done to it."""
        kind = type(value)
        is_state = issubclass(kind, list | dict | set) or (self._names.behind(kind) and is_watchable(value))
        has_finaliser = objects.class_attribute(kind, "__del__") is not UNKNOWN  # it must not come later
        if is_state and not has_finaliser and not objects.is_class(value) and not self._state.known(value):
            seen.results.append(Root(value, "", name))

    def _judge_result(self, result: Root, seen: Observation) -> None:
        found = result.differences()
        for root in [root for root in seen.roots if root.holds(result.value)] if found else ():
            known = {address(one.changed) for one in seen.differences}
            for difference in (one for one in found if root.owner and address(one.changed) not in known):
                self._judge(difference._replace(root=root), seen)

    def _roots_of(self, function: Function, is_own: bool) -> Iterator[Root]:
        namespace, code = function.namespace, function.code
        module = sys.modules.get(namespace.get("__name__"))  # type: ignore[arg-type]
        if is_own:  # what it has from other modules by name is watched from the import statement on
            for other in filter(objects.is_module, map(namespace.get, code.co_names)):
                yield from self._within(other, code.co_names, {address(module)})
            return
        owner = self._names.of_file(namespace.get("__file__"))
        if attributes(module) is namespace and (
            "globals" in code.co_names or Instructions(code).has(bytecode.STORE_GLOBAL)
        ):
            yield self._state.root(module, owner, "")
        # A method reaches its class through its first argument.
        for name in (*code.co_names, code.co_qualname.partition(".")[0]):
            value = namespace.get(name)
            if objects.is_module(value):
                yield from self._within(value, code.co_names, set(), is_stored=bool(owner))
            elif value is not None:
                yield from self._of_value(value, owner, name)

    def _within(
        self, module: Any, names: Iterable[str], seen: set[int], is_stored: bool = True
    ) -> Iterator[Root]:
        namespace, owner = attributes(module), self._names.of_module(module)
        if address(module) in seen or str(namespace.get("__name__")).partition(".")[0] in _OF_PYTEST:
            return
        if is_being_imported(namespace) and not str(namespace.get("__file__")).endswith(".py"):
            return  # compiled code is about to fill it
        seen.add(address(module))
        if is_stored:
            yield self._state.root(module, owner, "")
        for name in namespace.keys() & names:
            if objects.is_module(value := namespace[name]):
                yield from self._within(value, names, seen, is_stored)
            else:
                yield from self._of_value(value, owner, name)

    def _of_value(self, value: Any, owner: str, name: str) -> list[Root]:
        if (known := self._behind.get(key := (address(value), name))) is None:
            known = self._behind[key] = value, list(filter(None, self._new_roots(value, owner, name)))
        return known[1]

    def _new_roots(self, value: Any, owner: str, name: str) -> Iterator[Root]:
        if not is_watchable(value) or name.startswith("__") or value is sys.path_importer_cache:
            return
        if not objects.is_class(value):
            yield self._state.root(value, owner, name)
        for cls in objects.ancestry(value if objects.is_class(value) else type(value))[:-1]:
            if is_watchable(cls):
                home = self._names.of_class(cls).partition("::")[0]
                yield self._state.root(cls, home, objects.qualified_name(cls).rpartition(".")[2])

    def at_statement(self, site: Site, frame: types.FrameType, seen: Observation) -> None:
        """A statement that hands something to a library is there for its effect, which may lie in C."""
        subject = site.operands[0]
        assert isinstance(subject, Dotted)
        along = values_along(subject, frame)
        if not along:
            return
        library = self._library_of(along, site)
        # The project's own functions are watched as they run.
        is_whole = len(along) == len(subject.names)
        calls_the_project = is_whole and self._names.of_module(sys.modules.get(self._home(along[-1])))
        if (
            not library
            and site.kind is Kind.STATEMENT
            and (calls_the_project or (is_whole and len(along) == 1))
        ):
            return
        said = [getattr(operand, "names", None) for operand in site.operands]
        values = [value_of(operand, frame) for operand in site.operands[1:]]
        # The subject and its methods are others' state, which others change too.
        change = said, [value for value in values if not any(value is one for one in along)]
        if library:
            self._add(seen, Holder(REBOUND, "", f"library {library}"), change)
        elif len(seen.changed) < _MOST_STATEMENTS:
            seen.changed.append((along[:-1] if is_whole and site.kind is Kind.STATEMENT else along, change))

    def _judge_statement(self, along: list[Any], change: object, seen: Observation) -> None:
        """It has changed one of these objects, perhaps out of sight. That is an effect if it is another's."""
        for value in reversed(along):
            if objects.is_class(value) or type(value) is types.FunctionType:
                owner = self._names.of_module(sys.modules.get(self._home(value)))
                name = objects.qualified_name(value) if objects.is_class(value) else value.__name__
                names = {name.partition(".")[0]}
            elif not objects.is_module(value) and (root := self._root_of(value, seen)) is not None:
                root.settle_owner(self._names)
                owner, names = root.owner, {root.name, *self._first_names_in(root, root.value, value)}
            else:
                continue
            if owner and owner != seen.path:
                self._add_to_all(seen, [Holder(GROWN, owner, name) for name in names], (change,))
                return

    def _root_of(self, value: object, seen: Observation) -> Root | None:
        known = sorted(self._state.known(value), key=lambda root: root not in seen.roots)
        return known[0] if known else next((root for root in seen.roots if root.holds(value)), None)

    def _library_of(self, along: list[Any], site: Site) -> str:
        for value in reversed(along):
            home = self._home(value)
            is_pytests = home.partition(".")[0] in _OF_PYTEST and site.kind is Kind.STATEMENT
            if is_pytests or self._names.of_module(sys.modules.get(home)):
                return ""
            is_named = objects.is_module(value) or objects.is_class(value) or _is_routine(value)
            if not is_named:
                # An object that C code keeps, or one that is given items, is a value of the importer's own.
                is_called = site.kind is Kind.STATEMENT and type(along[-1]) is types.FunctionType
                is_set = site.kind is Kind.STORE and value is along[-1] and site.operands[1] != (None,)
                is_named = (is_called or is_set) and objects.own_namespace(value) is not None
            is_method = value is along[-1] and len(along) > 1 and not objects.is_module(along[-2])
            if is_named and home not in ("builtins", "") and not (is_method and _is_routine(value)):
                return home.partition(".")[0].lstrip("_")
        return ""

    def _home(self, value: Any) -> str:
        if objects.is_module(value):
            return str(attributes(value).get("__name__"))
        if type(value) in (types.FunctionType, types.BuiltinFunctionType):
            return str(value.__module__ or objects.home_of(type(getattr(value, "__self__", None))))
        return self._names.module_name_of(value if objects.is_class(value) else type(value))

    def finish(self, seen: Observation, stubs: Iterable[str]) -> None:
        """`stubs` have entered `sys.modules` without an import."""
        self.name_shared_objects()
        for name, earlier in seen.assigned.items():
            if (now := os.environ.get(name)) != earlier:
                self._add(seen, Holder(REBOUND, "", f"$ {name}"), now)
        if seen.folders[:1] != seen.folders[-1:]:
            self._add(seen, _OF_THE_PROCESS, seen.folders[-1])
        for name in stubs:
            self._add(seen, _OF_THE_PROCESS, name)
        for difference in seen.differences:
            self._judge(difference, seen)
        for result in seen.results:
            self._judge_result(result, seen)
        for along, change in seen.changed:
            self._judge_statement(along, change, seen)
        if configured := sorted(f.code.co_name for f in seen.functions if _configures_logging(f)):
            self._add(seen, Holder(REBOUND, "", "library logging"), configured)
        for root in seen.roots:
            if root.has_iterator:
                root.settle_owner(self._names)
            if root.has_iterator and root.owner and root.owner != seen.path:
                names = {root.name, *self._first_names_in(root, root.value)}
                self._add_to_all(seen, [Holder(GROWN, root.owner, one) for one in names], (seen.source,))
            if root.owner:
                seen.names |= self._first_names.of(root.held)
        for cls in _classes_in(seen.namespace or {}, seen.name):
            for base in objects.ancestry(cls)[1:-1]:
                self._add(seen, Holder(SUBCLASSED, "", subclasses_name(base)), cls)
        for function in seen.functions:
            code = function.code
            if function.path and not bytecode.is_function(code) and "<locals>" in code.co_qualname:
                self._add(seen, Holder(SUBCLASSED, "", ANY_SUBCLASSES), code.co_qualname)
        seen.looked_at = [root for root in seen.roots if root.name]
        seen.differences, seen.changed, seen.results, seen.roots = [], [], [], {}

    def _judge(self, difference: Difference, seen: Observation) -> None:
        root, name, host, old, new, changed = difference
        is_attribute = host is not UNKNOWN
        root.settle_owner(self._names)
        if (root.owner and root.owner == seen.path) or name in _KEPT_BY_PYTHON:
            return
        if (old is UNKNOWN and objects.is_module(host) and objects.is_module(new)) or _is_remade(old, new):
            return
        if not root.owner and self._is_a_side_table(new):
            return
        if type(old) is int and type(new) is int and self._is_counter(name, seen):
            if root.owner:
                self._add(seen, Holder(COUNTED, root.owner, name), new - old)
            return
        is_replaced = is_attribute and not _is_blank(old) and not _is_copy_with_more(old, new)
        names = {name} if objects.is_class(root.value) else {name, root.name} - {""}
        names |= self._first_names_in(root, root.value, changed)
        if not is_replaced and self._is_cache(difference, seen):
            seen.fills.update(one for one in names if root.owner and not one.startswith("__"))
            if (
                root.owner and (seen.changed or seen.results) and is_watchable(new)
            ):  # it may have changed since
                seen.roots[self._state.root(new, root.owner, name)] = None
            return
        kind = REBOUND if is_attribute and old is not UNKNOWN else GROWN
        self._add_to_all(seen, [Holder(kind, root.owner, held) for held in names], (name, new))

    def _first_names_in(self, root: Root, *values: object) -> set[str]:
        return self._first_names.of(address(value) for value in values if address(value) in root.held)

    def _is_a_side_table(self, entries: Any) -> bool:
        """Notes under weak keys: on a library's classes, or on functions that a decorator has just made."""
        pairs = entries if type(entries) is tuple and entries else [None]
        keys = [one[0]() if type(one) is tuple and type(one[0]) is weakref.ref else None for one in pairs]
        return all(
            (type(key) is types.FunctionType and "<locals>" in key.__code__.co_qualname)
            or (key is not None and objects.is_class(key) and not self._names.of_class(key))
            for key in keys
        )

    def _is_counter(self, name: str, seen: Observation) -> bool:
        """Code of the owner's moves it by one, as it numbers the objects that it makes."""
        return any(
            name in function.code.co_names
            and function.namespace is not seen.namespace
            and Instructions(function.code).counts()
            for function in seen.functions
        )

    def _is_cache(self, difference: Difference, seen: Observation) -> bool:
        """It is one if the code that keeps it gave a value to its caller, and would do so without it."""
        root, name, host, _, new, changed = difference
        is_lazy = (
            is_cached_attribute(type(host), name) or objects.attribute(host, "__getattr__") is not UNKNOWN
        )
        if is_lazy and any(f.code.co_name in (name, "__getattr__", "__get__") for f in seen.functions):
            return True
        has_keys = host is UNKNOWN and issubclass(type(changed), dict)  # a cache may have one as its key
        pairs = (one[-1] if type(one) is tuple and one else one for one in new) if has_keys else ()  # type: ignore[attr-defined]
        if self._has_own_definition(list(pairs) if has_keys else new, seen):
            return False
        users = [f for f in seen.functions if name in f.names or (host is None and name == root.name)]
        if root.owner and any(f.namespace is seen.namespace and name in f.code.co_names for f in users):
            return _is_cached_function(root.value)
        return any(function.keeps_as_a_cache_does and function not in seen.for_effect for function in users)

    def _has_own_definition(self, value: Any, seen: Observation, depth: int = 3) -> bool:
        """Whether a class or function of this import is what was stored, as in `[(function, order)]`."""
        if type(value) in (tuple, list, set):
            members = list(value)[:_MOST_MEMBERS] if depth else []
            return any(self._has_own_definition(one, seen, depth - 1) for one in members)
        return (objects.is_class(value) or _is_routine(value)) and self._home(value) == seen.name

    def _add(self, seen: Observation, holder: Holder, *change: object) -> None:
        self._add_to_all(seen, [holder], change)

    def _add_to_all(self, seen: Observation, holders: Iterable[Holder], change: object) -> None:
        found = self._fingerprint.of_change(change)
        for holder in holders:
            seen.effects.setdefault(holder.key, set()).add(found)
            seen.aliases.update((namespace, holder.name) for namespace in self._fingerprint.namespaces)


def digests(effects: dict[str, set[str]]) -> dict[str, str]:
    return {key: digest_text(*sorted(changes))[:12] for key, changes in sorted(effects.items())}


def _configures_logging(function: Function) -> bool:
    """A logger that is new shows no difference, and asking for one is no effect."""
    return function.library == "logging" and function.code.co_name in ("setLevel", "addHandler", "addFilter")


def _process() -> tuple[Any, ...]:
    try:
        folder = os.getcwd()
    except OSError:
        folder = ""
    return (
        [entry for entry in sys.path if type(entry) is str],
        folder,
        len(sys.meta_path),
        len(sys.path_hooks),
    )


def _is_routine(value: object) -> bool:
    return type(value) in (types.FunctionType, types.BuiltinFunctionType, types.MethodType)


def _is_cached_function(value: Any) -> bool:
    return type(value) is types.FunctionType and "__wrapped__" in value.__dict__


def _is_blank(value: Any) -> bool:
    """As a variable is until its first use."""
    kind = type(value)
    return (
        value is UNKNOWN
        or kind is object
        or (kind in (type(None), bool, str, tuple, list, dict) and not value)
    )


def _is_remade(old: Any, new: Any) -> bool:
    """The same function once more, around the very same values."""

    def parts(function: types.FunctionType) -> list[int]:
        cells, defaults = gc.get_referents(*function.__closure__ or ()), function.__defaults__ or ()
        named = [*(function.__kwdefaults__ or {}).values(), *vars(function).values()]
        return list(map(address, [function.__code__, function.__globals__, *cells, *defaults, *named]))

    return type(old) is type(new) is types.FunctionType and parts(old) == parts(new)


def _is_copy_with_more(old: Any, new: Any) -> bool:
    """As an object makes of a shared table, before it adds to it."""
    if type(old) is not type(new) or not issubclass(type(old), dict):
        return False
    entries = {(address(key), address(value)) for key, value in dict.items(new)}
    return all((address(key), address(value)) in entries for key, value in dict.items(old))


def _classes_in(namespace: dict[str, Any], module: str) -> Iterator[type]:
    values = list(namespace.values())
    values += [
        one for value in values if type(value) in (list, tuple, dict) for one in gc.get_referents(value)
    ]
    found = list(filter(objects.is_class, values))
    seen = set()
    for cls in found:
        home = objects.origin_of(cls)
        is_made_here = home == module or objects.by_name(home, objects.qualified_name(cls)) is not cls
        if is_made_here and objects.is_changeable(cls) and address(cls) not in seen:
            seen.add(address(cls))
            yield cls
            found += filter(objects.is_class, list((objects.own_namespace(cls) or {}).values()))
