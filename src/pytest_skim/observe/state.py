"""Finds what an import changes in the objects that were there before it.

Comparing everything after each file would take far too long. So only the objects are compared that the
import's code names, and those close behind them, from the moment when that code starts.
"""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import operator
import os
import sys
import threading
import types
import warnings
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pytest_skim.compat.identity import address
from pytest_skim.observe import objects
from pytest_skim.observe.chance import is_seeded_by_chance
from pytest_skim.observe.objects import ATOMS, UNKNOWN
from pytest_skim.records.locate import attributes

_MOST_PARTS = 120  # behind one name, nearest first
_CONTAINERS = (dict, list, set, collections.deque, types.CellType)
_WEAK_CONTAINERS = ("weakref", "_weakrefset")
_OF_THE_RUN = ("_pytest.", "pluggy.", "pytest_skim.", "_frozen_importlib", "importlib.")
# These are watched in other ways, or change with every import.
_WATCHED_ELSEWHERE = frozenset(
    {"modules", "path", "meta_path", "path_importer_cache", "stdin", "stdout", "stderr"}
)
_OF_THE_TRACER = frozenset({"_trace_hook", "_profile_hook"})
# Every logger leads to all others, and asking for one rearranges them.
_BETWEEN_LOGGERS = frozenset({"manager", "parent", "_cache"})


class Difference(NamedTuple):
    root: Root
    name: str  # of the attribute that holds the container, or that has changed
    host: object  # the module, class or instance whose attribute has changed; UNKNOWN for a container
    old: object  # UNKNOWN for something that is new
    new: object
    changed: object = None  # the instance or the container


class _Part:
    __slots__ = ("container", "copy", "host", "name", "referents")

    def __init__(self, container: Any, name: str, host: object) -> None:
        self.container, self.name, self.host = container, name, host
        self.remember()

    def remember(self) -> None:
        self.referents = gc.get_referents(self.container)
        self.copy: dict[Any, Any] | None = None
        if self.host is self.container:
            self.copy = objects.slot_values(self.host)
        elif self.host is not UNKNOWN:
            self.copy = dict(dict.items(self.container))


def _are_same(old: list[object], new: list[object]) -> bool:
    return len(old) == len(new) and not any(map(operator.is_not, old, new))


class Root:
    """A module's namespace, or one value in it with the containers behind that."""

    def __init__(self, value: object, owner: str, name: str) -> None:
        """`owner` is the path of the project module that has it, or empty."""
        self.value, self.owner, self.name = value, owner, name
        self.compared_at = -1
        self._is_settled = False
        self._is_deep = not objects.is_module(value)
        self._held: dict[int, object] = {}  # now or earlier
        self._find_parts()
        self._remember()

    def _find_parts(self) -> None:
        """Anew whenever there are more, so that which count, and their names, do not depend on the past."""
        value, name = self.value, self.name
        self._iterators: list[object] = []  # and random generators: their state lies in C
        self._parts: list[_Part] = []
        self._caches: list[tuple[Any, str]] = []
        self._seen: set[int] = set()
        if objects.is_class(value) or not self._is_deep:
            self._parts.append(namespace := _Part(objects.own_namespace(value), name, value))
            self._grow(list((namespace.copy or {}).items()))
        else:
            self._grow([(name, value)])

    def settle_owner(self, names: objects.Namespaces) -> None:
        """It was found in some module, which may only have imported it. Its owner is the first to load."""
        if not self._is_settled and self._is_deep and not objects.is_class(self.value):
            holders = (
                one for one in list(sys.modules.values()) if attributes(one).get(self.name) is self.value
            )
            self.owner = next(map(names.of_module, holders), self.owner)
        self._is_settled = True

    def __bool__(self) -> bool:
        return bool(self._parts or self._caches or self._iterators)

    @property
    def has_iterator(self) -> bool:
        return not all(map(is_seeded_by_chance, self._iterators))

    def _remember(self) -> None:
        self._containers = [part.container for part in self._parts]
        self._referents = gc.get_referents(*self._containers)
        self._misses = [cache.cache_info().misses for cache, _ in self._caches]

    def _grow(self, pending: list[tuple[Any, Any]]) -> None:
        for name, value in pending if self._is_deep else ():
            kind = type(value)
            if len(self._parts) >= _MOST_PARTS or len(pending) > 2000:
                break
            if (
                not is_watchable(value)
                or (name in _BETWEEN_LOGGERS and objects.home_of(kind) == "logging")
                or issubclass(kind, type | types.ModuleType)
                or address(value) in self._seen
            ):
                continue
            self._seen.add(address(value))
            self._held[address(value)] = value
            if kind is objects.CACHED:
                self._caches.append((value, name))
                pending += _results_in(value, name)
            elif kind is types.FunctionType:
                inner = (*(value.__closure__ or ()), *(value.__defaults__ or ()), *value.__dict__.values())
                pending += ((name, one) for one in inner)
            else:
                pending += self._add(name, value)

    def _add(self, name: str, value: Any) -> list[tuple[Any, Any]]:
        kind, inner = type(value), []
        namespace = objects.own_namespace(value)
        if any(objects.home_of(base) == "_random" for base in objects.ancestry(kind)):
            self._iterators.append(value)
        if namespace is not None:
            self._parts.append(_Part(namespace, name, value))
            is_weak = objects.home_of(kind) in _WEAK_CONTAINERS  # nobody knows it by its inner `data`
            inner += [(name if is_weak else key, one) for key, one in list(dict.items(namespace))]
        has_slots = objects.class_attribute(kind, "__slots__") not in (UNKNOWN, ())
        if has_slots and objects.keeps_all_in_attributes(kind):
            self._parts.append(part := _Part(value, name, value))
            inner += (part.copy or {}).items()
        elif issubclass(kind, _CONTAINERS) or (has_slots and not issubclass(kind, tuple)):
            self._parts.append(part := _Part(value, name, UNKNOWN))
            inner += ((name, one) for one in part.referents[:_MOST_PARTS] if one is not namespace)
        elif issubclass(kind, tuple | types.MethodType | functools.partial | staticmethod | classmethod):
            inner += ((name, one) for one in gc.get_referents(value)[:_MOST_PARTS])
        elif namespace is None and objects.class_attribute(kind, "__next__") is not UNKNOWN:
            self._iterators.append(value)
        return inner

    def filled_caches(self) -> list[tuple[Any, str]]:
        """Ask before `differences`."""
        pairs = zip(self._caches, self._misses, strict=True)
        filled = [(cache, name) for (cache, name), misses in pairs if cache.cache_info().misses != misses]
        known = len(self._parts)
        self._grow([result for pair in filled for result in _results_in(*pair)])
        self._containers += [part.container for part in self._parts[known:]]
        self._referents += [one for part in self._parts[known:] for one in part.referents]
        return filled

    @property
    def held(self) -> Collection[int]:
        """The ids of the objects that it watches, other than a module or a class."""
        return self._held

    @property
    def classes(self) -> list[type]:
        """Those in its containers."""
        return list(filter(objects.is_class, self._referents))

    def holds(self, value: object) -> bool:
        return value is self.value or address(value) in self._held

    def differences(self) -> list[Difference]:
        """Since the last call."""
        found: list[Difference] = []
        if not _are_same(self._referents, gc.get_referents(*self._containers)):
            for part, now in zip(list(self._parts), map(gc.get_referents, self._containers), strict=True):
                if not _are_same(part.referents, now):
                    changed = part.container if part.host is UNKNOWN else part.host
                    found += (one._replace(changed=changed) for one in self._differences_in(part))
            if self._is_deep and any(_may_have_parts(difference.new) for difference in found):
                self._find_parts()
        elif not self._caches:
            return found
        self._remember()
        return found

    def _differences_in(self, part: _Part) -> Iterator[Difference]:
        referents, copy = part.referents, part.copy
        part.remember()
        if copy is not None and part.copy is not None:
            is_longer = _are_same(referents, part.referents[: len(referents)]) and len(copy) < len(part.copy)
            is_longer &= part.host is not part.container
            keys = (
                list(part.copy)[len(copy) :] if is_longer else [*part.copy, *(copy.keys() - part.copy.keys())]
            )
            for key in keys:
                old, new = copy.get(key, UNKNOWN), part.copy.get(key, UNKNOWN)
                is_a_logger = key in _BETWEEN_LOGGERS and objects.home_of(type(new)) == "logging"
                if old is not new and not _are_equal_atoms(old, new) and not is_a_logger:
                    yield Difference(self, str(key), part.host, old, new)
            return
        if type(part.container) is types.CellType:
            old, new = (next(iter(content), UNKNOWN) for content in (referents, part.referents))
            yield from [] if _are_equal_atoms(old, new) else [Difference(self, part.name, None, old, new)]
            return
        added = part.referents[len(referents) :]
        if not _are_same(referents, part.referents[: len(referents)]):
            before = set(map(address, referents))
            added = [one for one in part.referents if address(one) not in before]
        if isinstance(part.container, dict):  # its referents may lack the keys
            fresh = set(map(address, added))
            entries = (pair for pair in reversed(dict.items(part.container)) if address(pair[1]) in fresh)
            added = list(itertools.islice(entries, len(added))) or added
        elif isinstance(part.container, set):
            yield from (Difference(self, part.name, UNKNOWN, UNKNOWN, (one,)) for one in added or [None])
            return
        yield Difference(self, part.name, UNKNOWN, UNKNOWN, tuple(added))


def _may_have_parts(value: Any) -> bool:
    if type(value) is tuple:
        return any(map(_may_have_parts, value))
    return is_watchable(value) and not issubclass(type(value), type | types.ModuleType)


def _results_in(cache: Any, name: str) -> list[tuple[str, object]]:
    """Among its referents, its table comes just before its function. A bounded one's results come first."""
    *links, table = itertools.takewhile(lambda one: one is not cache.__wrapped__, gc.get_referents(cache))
    results = links if cache.cache_info().maxsize or type(table) is not dict else list(table.values())
    return [(name, one) for one in results[:20] if type(one) not in (tuple, types.FunctionType)]


def _are_equal_atoms(old: object, new: object) -> bool:
    kind = type(old)
    return kind is type(new) and type(kind) is type and kind in ATOMS and old == new


def is_watchable(value: Any) -> bool:
    kind = type(value)
    if kind is types.FunctionType:
        return bool(value.__closure__ or value.__defaults__ or value.__dict__)
    if type(kind) is type and (kind in ATOMS or kind is types.BuiltinFunctionType):
        return False
    if issubclass(kind, type):
        return objects.is_changeable(value) and not objects.home_of(value).startswith(_OF_THE_RUN)
    if value is os.environ or value is sys.modules or value is sys.path or value is sys.meta_path:
        return False
    return not objects.home_of(kind).startswith((*_OF_THE_RUN, "_io"))


class State:
    """All roots so far, and those that the running code has named."""

    def __init__(self) -> None:
        self._roots: dict[int, dict[str, Root]] = collections.defaultdict(dict)
        self._moment = 0
        self.named: dict[Root, None] = {}

    def root(self, value: object, owner: str, name: str) -> Root:
        """One for each name of the value, or an effect's name would depend on what was traced before it."""
        if (root := self._roots[address(value)].get(name)) is None:
            root = self._roots[address(value)][name] = Root(value, owner, name)
            root.compared_at = self._moment
        return root

    def known(self, value: object) -> list[Root]:
        return list(self._roots.get(address(value), {}).values())

    def watch(self, root: Root) -> None:
        if root not in self.named:
            self.named[root] = None
            if root.compared_at != self._moment:  # whoever changed it meanwhile, it was not this code
                root.differences()

    def resume(self, named: dict[Root, None]) -> None:
        self.named = {}
        for root in named:
            self.watch(root)

    def compare(self) -> tuple[list[Difference], list[tuple[Root, Any, str]]]:
        """What has changed behind the roots that were named, and the function caches that were filled."""
        self._moment += 1
        found, filled = [], []
        for root in list(self.named):
            filled += [(root, *pair) for pair in root.filled_caches()]
            found += root.differences()
            root.compared_at = self._moment
        # pytest puts the streams and the warning filters back itself.
        own = {
            address(sys): _WATCHED_ELSEWHERE,
            address(warnings): vars(warnings).keys(),
            address(threading): _OF_THE_TRACER,
        }
        return [one for one in found if one.name not in own.get(address(one.host), ())], filled

    def time_passes(self) -> None:
        """Code has run unwatched."""
        self._moment += 1
