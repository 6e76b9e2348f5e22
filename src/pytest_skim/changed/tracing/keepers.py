"""Caches that no name of the project leads to, as a library's loaded templates.

When a test reads something, or is the first to run a function, each caller on the stack may keep the
result. One does if its object or its module's variables differ when the test ends. A later test that
comes to the same state inherits what was used beneath that caller.
"""

from __future__ import annotations

import collections
import functools
import weakref
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from pytest_skim.changed.tracing.snapshot import MAKERS, may_assign, size_of
from pytest_skim.changed.tracing.uses import Traced, Uses
from pytest_skim.compat import bytecode
from pytest_skim.compat.identity import address
from pytest_skim.compat.starts import arguments_of
from pytest_skim.observe import objects
from pytest_skim.observe.watch import IMPORT_MACHINERY
from pytest_skim.records import inputs

_RUNNER = ("_pytest.", "pluggy.", "pytest_skim.", "unittest.case")
_STORES = bytecode.STORE_ATTRIBUTE | bytecode.STORE_ITEM | bytecode.STORE_GLOBAL
_MOST_CALLS = 2000  # of one function in a test
_FEW = 3
_ANYWHERE = "*"
_Place = tuple[bool, str]  # whether it is an attribute, and its name


def is_of_the_runner(namespace: dict[str, Any]) -> bool:
    name = namespace.get("__name__")
    return type(name) is str and name.startswith(_RUNNER)


class _Call:
    """A function on the stack, for one test."""

    def __init__(self, frame: FrameType, code: CodeType, receiver: object) -> None:
        self.code, self.namespace = code, frame.f_globals
        self.receiver = _weakly(receiver)
        self._tables = _given_items(code)
        self.before = self.state()
        self.used: set[tuple[str, Traced | int]] = set()  # each with the argument that its path has, if any

    def state(self) -> dict[_Place, tuple[object, int]]:
        """For each attribute and each global variable that it names."""
        names, receiver, found = (*self.code.co_names, _name_of(self.code)), self.receiver(), {}
        for name in names if receiver is not None else ():
            if (value := objects.attribute(receiver, name)) is not objects.UNKNOWN:
                found[True, name] = size_of(value, name in self._tables)
        found.update(
            {
                (False, name): size_of(self.namespace[name], name in self._tables)
                for name in self.namespace.keys() & names
            }
        )
        return dict(found)

    def changed(self) -> list[_Place]:
        """A value that the function itself cannot have replaced was a test's patch."""
        before, found = self.before, []
        for place, (identity, size) in self.state().items():
            if place in before and before[place][0] == identity:
                found += [place] if before[place][1] < size else []
            elif place not in before or may_assign(self.code, place[1], is_global=not place[0]):
                found.append(place)
        return found


class _Cache:
    def __init__(self, uses: Uses, name: str) -> None:
        self.name = name
        self.number = uses.shared(f"the cached value of {name}")
        self.used: set[Traced | int] = set()
        self.by_key: dict[str, set[int]] = collections.defaultdict(set)  # files that an argument names
        self.lookups: dict[tuple[str, ...], int] = {}


class _User:
    """Code that names caches."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.names: set[str] = set()
        self.caches: list[_Cache] = []  # those that no object has
        self.test = self.calls = -1
        self.has_receivers = False


class Keepers:
    def __init__(self, uses: Uses, note: Callable[[int], None], on_start: Callable[..., None]) -> None:
        self._uses, self._note, self._on_start = uses, note, on_start
        self.code: dict[int, tuple[CodeType, str]] = {}  # all that has run, with its module's name
        self._in_scope: dict[str, list[tuple[CodeType, str]]] = collections.defaultdict(list)
        self._may_keep: dict[int, tuple[CodeType, bool, bool]] = {}
        self._calls: dict[tuple[int, int], _Call] = {}
        self._caches: list[_Cache] = []
        self._of_receivers: dict[int, tuple[Callable[[], object], dict[str, _Cache]]] = {}
        self._of_modules: dict[tuple[str, str], _Cache] = {}
        self._wanted: dict[str, set[str]] = collections.defaultdict(set)  # a name's classes and modules
        self._alive: dict[str, set[int]] = collections.defaultdict(set)  # the receivers with each name
        self._users: dict[int, _User] = {}
        self._hits: set[tuple[int, int]] = set()
        self._test = 0

    def add(self, code: CodeType, module: str) -> None:
        """Call when any code first runs."""
        self.code[address(code)] = entry = code, module
        for scope in {_ANYWHERE, module, code.co_qualname.rpartition(".")[0]}:
            self._in_scope[scope].append(entry)
        for name in self._wanted.keys() & (*code.co_names, _name_of(code)):
            self._watch(code, module, name)

    def note(self, frame: FrameType | None, used: Traced | int) -> None:
        key = self._uses.keys[used] if isinstance(used, int) else ""
        while frame is not None and not is_of_the_runner(frame.f_globals):
            code, caller = frame.f_code, frame.f_back
            _, stores, is_cached = self._may_keep.get(address(code)) or self._examine(frame, code)
            if stores or is_cached or (caller is not None and self._is_getter(caller, code)):
                arguments = arguments_of(frame, code)
                receiver = arguments[0] if arguments and "." in code.co_qualname else None
                call = self._calls.get(place := (address(code), address(receiver)))
                if call is None or call.receiver() not in (receiver, None):
                    call = self._calls[place] = _Call(frame, code, receiver)
                texts = (one for one in arguments if type(one) is str and one and _is_named(key, one))
                call.used.add((next(texts, ""), used))
            frame = caller

    def _is_getter(self, caller: FrameType, code: CodeType) -> bool:
        return code.co_argcount == 1 and caller.f_code.co_name == "__get__"

    def _examine(self, frame: FrameType, code: CodeType) -> tuple[CodeType, bool, bool]:
        module = str(frame.f_globals.get("__name__"))
        counts = bytecode.is_function(code) and not module.startswith(IMPORT_MACHINERY)
        stores = bytecode.Instructions(code).has(_STORES) or not {"setattr", "setdefault"}.isdisjoint(
            code.co_names
        )
        found = code, counts and stores, counts and objects.is_cached_function(module, code.co_qualname)
        self._may_keep[address(code)] = found
        return found

    def end_test(self) -> None:
        calls, self._calls = self._calls, {}
        self._test += 1
        for call in list(calls.values()):
            code, receiver = call.code, call.receiver()
            module = str(call.namespace.get("__name__"))
            changed = call.changed()
            caches = [
                self._of_receiver(receiver, name) if own else self._of(module, name) for own, name in changed
            ]
            if self._may_keep[address(code)][2]:
                caches.append(self._of(_ANYWHERE, _name_of(code)))
            for cache in caches:
                own = {cache.number, *cache.lookups.values()}
                for key, used in (pair for pair in call.used if pair[1] not in own):
                    (cache.by_key[key] if key else cache.used).add(used)  # type: ignore[arg-type]

    def filled_earlier(self, code: CodeType, is_behind_a_cache: bool, used: Iterable[int]) -> None:
        """Before the tests, where nobody compared the function's state."""
        if is_behind_a_cache:
            self._of(_ANYWHERE, _name_of(code)).used.update(used)
        elif bytecode.is_function(code) and bytecode.Instructions(code).has(_STORES):
            number = self._uses.shared(f"what {code.co_qualname} may have kept", used)
            self._on_start(code, lambda frame: bool(self._note(number)))

    def _of(self, module: str, name: str) -> _Cache:
        if (module, name) not in self._of_modules:
            self._caches.append(cache := _Cache(self._uses, name))
            self._of_modules[module, name] = cache
            self._want(name, [module])
        return self._of_modules[module, name]

    def _of_receiver(self, receiver: object, name: str) -> _Cache:
        key = address(receiver)
        if key not in self._of_receivers:
            self._of_receivers[key] = weakref.ref(receiver, functools.partial(self._forget, key)), {}
        caches = self._of_receivers[key][1]
        if name not in caches:
            classes = objects.ancestry(receiver if objects.is_class(receiver) else type(receiver))
            self._alive[name].add(key)
            self._caches.append(cache := _Cache(self._uses, name))
            caches[name] = cache
            self._want(name, map(objects.qualified_name, classes))
        return caches[name]

    def _forget(self, key: int, _: object) -> None:
        for name in self._of_receivers.pop(key)[1]:
            self._alive[name].discard(key)

    def _want(self, name: str, scopes: Iterable[str]) -> None:
        if new := set(scopes) - self._wanted[name]:
            self._wanted[name] |= new
            for code, module in [entry for scope in new for entry in self._in_scope.get(scope, ())]:
                if name in code.co_names or name == _name_of(code):
                    self._watch(code, module, name)

    def _watch(self, code: CodeType, module: str, name: str) -> None:
        owner = "" if code.co_name in MAKERS else code.co_qualname.rpartition(".")[0]
        if self._wanted[name].isdisjoint([_ANYWHERE, module, owner]):
            return
        if (user := self._users.get(address(code))) is None:
            user = self._users[address(code)] = _User(code)
            self._on_start(code, functools.partial(self._called, user))
        user.names.add(name)
        places = ((scope, one) for one in user.names for scope in (module, _ANYWHERE))
        user.caches = [self._of_modules[place] for place in places if place in self._of_modules]

    def _called(self, user: _User, frame: FrameType) -> bool:
        """Code that names a cache has started."""
        if user.test != self._test:
            user.test, user.calls = self._test, 0
            user.has_receivers = any(map(self._alive.get, user.names))
        user.calls += 1
        is_keyed = bool(user.caches) and any(cache.by_key for cache in user.caches)
        is_last = user.calls > _MOST_CALLS or not (user.has_receivers or is_keyed)
        arguments = [] if is_last else arguments_of(frame, user.code)
        own = [address(arguments[0])] if arguments and address(arguments[0]) in self._of_receivers else []
        if not (own or is_last or user.caches):
            return True
        caches = [*user.caches, *self._caches_of(own, user.names)]
        alive = set[int]().union(*map(self._alive.__getitem__, user.names))
        # To tell a few objects apart is not worth a look at every call.
        is_last |= not alive.isdisjoint(own) and len(alive) <= _FEW and not any(one.by_key for one in caches)
        for cache in (*caches, *self._caches_of(alive if is_last else (), user.names)):
            texts = tuple(one for one in arguments if type(one) is str) if cache.by_key else ()
            if cache.by_key and texts not in cache.lookups:
                cache.lookups[texts] = self._uses.shared(f"the cached value of {cache.name}")
            self._hit(frame, cache.lookups[texts] if cache.by_key else cache.number)
        return not is_last

    def _hit(self, frame: FrameType, number: int) -> None:
        """One cache may be filled from another, as Django's reverse lookups are from its URL patterns."""
        self._note(number)
        if (key := (address(frame.f_code), number)) not in self._hits:
            self._hits.add(key)
            self.note(frame, number)

    def _caches_of(self, receivers: Iterable[int], names: set[str]) -> list[_Cache]:
        known = filter(None, map(self._of_receivers.get, receivers))
        return [caches[name] for _, caches in known for name in caches.keys() & names]

    def finish(self) -> None:
        inherits = self._uses.inherits
        for cache in self._caches:
            for used in cache.used:
                inherits[cache.number].update([used] if isinstance(used, int) else used.beneath)
            for texts, number in cache.lookups.items():
                # With an argument that it was never filled under, it may have served any of them.
                keys = cache.by_key.keys() & texts or cache.by_key
                inherits[number].update([cache.number], *(cache.by_key[key] for key in keys))


def _name_of(code: CodeType) -> str:
    return objects.attribute_name(code.co_qualname)


def _given_items(code: CodeType) -> set[str]:
    """The names in statements such as `self.cache[key] = value`."""
    steps = bytecode.Instructions(code)
    subjects = (steps.starting_at(steps.start_of(index, 2)) for index in steps.find(bytecode.STORE_ITEM))
    return {name for subject in subjects if subject for name in subject.names}


def _is_named(key: str, text: str) -> bool:
    return key.startswith((inputs.FILE, inputs.PROBE)) and key.endswith((f"/{text}", f":{text}"))


def _weakly(value: object) -> Callable[[], Any]:
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: None
