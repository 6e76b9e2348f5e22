"""Fingerprints of live values: equal in two processes if the values are alike."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import copy
import copyreg
import functools
import gc
import io
import itertools
import os
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.bytecode import Instructions, with_nested
from pytest_skim.compat.identity import address
from pytest_skim.observe import objects
from pytest_skim.observe.chance import draw_of, is_seeded_by_chance
from pytest_skim.observe.objects import ATOMS, UNKNOWN, Namespaces
from pytest_skim.records import outline
from pytest_skim.records.changes import DOCSTRING, FIXTURE, FOR_EVERY_TEST, ORDER
from pytest_skim.records.locate import attributes
from pytest_skim.records.model import IDENTITY, Values

_MOST_OBJECTS = 5000  # behind one name
_UNIQUE = "?"  # starts the digest of a value that cannot be read
_WORTH_SHARING = 200
_PER_MEMBER = 40  # objects, in a class that a library has made
_DEPTH_OF_A_CHANGE = 4  # in instances and functions
_ADDRESSES = range(2**46 + 16, 2**47, 16)
_ADDRESS = re.compile(r" at 0x[0-9a-f]{8,}|:(\d{14,15})\b")  # pydantic names a class in the second way
# They say where a module or class is, or keep what Python has worked out about it.
_NO_VALUES = frozenset(
    {
        *("__builtins__", "__cached__", "__file__", "__loader__", "__package__", "__spec__", "__module__"),
        *("__dict__", "__weakref__", "__slotnames__", "__warningregistry__", "_abc_impl"),
        *("@py_builtins", "@pytest_ar", "__annotations_cache__", *outline.DERIVED_NAMES),
    }
)
_USED_BY_NAME = frozenset({DOCSTRING, "__all__", "__annotations__", "__annotate__", "__annotate_func__"})
_SPECIAL_IN_MODULES = frozenset({"__getattr__", "__dir__", "__path__", "__name__"})
_NO_INSTANCES = (*ATOMS, tuple, type, types.FunctionType, types.ModuleType)
_VARIANCE = ("__covariant__", "__contravariant__", "__infer_variance__")
_NAME = re.compile(r"\w+")
_SEQUENCES = (list, tuple, collections.deque)
_PLAIN = frozenset({"builtins", "types", "typing", "functools", "operator", "collections", "weakref"})
_OF_THE_PROCESS = ("_pytest.config", "_pytest.main", "_pytest.capture", "_thread", "_io")
_SLOTS_OF_C = (types.WrapperDescriptorType, types.MethodDescriptorType)
_BY_NAME = (
    *(types.BuiltinFunctionType, types.WrapperDescriptorType, types.MethodDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.ClassMethodDescriptorType),
)
_DESCRIBED_TEXT: dict[type, Callable[[Any], str]] = {
    str: str.__repr__,
    bytes: bytes.__repr__,
    int: hex,
    float: float.__repr__,
}


class _Unreadable(Exception):
    pass


def module_digest(name: str) -> str:
    """Of a value that is this module itself."""
    return digest_text(f"module {name}")[:12]


def _without_address(match: re.Match[str]) -> str:
    return match[0] if match[1] and int(match[1]) not in _ADDRESSES else " address"


def _unique() -> str:
    return _UNIQUE + os.urandom(6).hex()


class _Large(NamedTuple):
    """A value with many objects behind it. Another that leads to one of those takes its digest."""

    digest: str
    namespaces: set[str]
    kept: object  # so that no id is used again


class Fingerprint:
    """Of one value. It stops at modules, and at classes that have a name of their own."""

    def __init__(self, names: Namespaces, root: str, code: Mapping[str, types.CodeType]) -> None:
        """`code` is that of the project's modules, by path."""
        self._names = names
        self._root = root
        self._code = code
        self._cached: dict[int, tuple[type, set[str]]] = {}
        self._library_classes: dict[int, _Large] = {}
        self._layouts: dict[int, tuple[type, list[str], Any]] = {}
        self._counters: dict[tuple[int, str], tuple[type, bool]] = {}
        self._repeated: dict[str, set[str]] = {}
        self._singletons: dict[str, dict[int, str]] = {}
        self._depth, self._deepest = 0, -1
        self._enough = sys.maxsize
        self._is_unreadable = False
        self._words: list[str] = []
        self._docstrings: list[object] = []
        self._seen: dict[int, tuple[int, object]] = {}
        self._shared: dict[int, _Large] = {}
        self._class_words: dict[int, tuple[type, str, list[str], bool]] = {}
        self._globals: Mapping[str, object] = {}
        self._first_names: dict[int, str] = {}
        self.namespaces: set[str] = set()  # those that the last value leads to
        self.classes: list[type] = []  # the named ones that it came upon
        self.cost = 0  # in objects, with those of the classes that libraries have made

    def forget(self) -> None:
        """Call whenever code has run."""
        self._shared.clear()
        self._globals, self._first_names = {}, {}

    def within(self, namespace: Mapping[str, object]) -> None:
        """Until `forget`. Equal objects are then told apart by the module's names for them."""
        self._globals = namespace
        members = list(namespace.items())
        for name, module in list(members):
            theirs = list(attributes(module).items())
            members += [(f"{name}.{key}", one) for key, one in theirs if type(one) is object]
        self._first_names = {address(one): name for name, one in reversed(members) if _has_identity(one)}

    def of_change(self, value: object) -> str:
        """Of what an import has added to another's state: often an object that leads to all of that state."""
        self._deepest = _DEPTH_OF_A_CHANGE
        try:
            return self.of(value).partition(" ")[0]
        finally:
            self._deepest = -1
            self.forget()

    def of(self, value: object, add: Callable[[Any], None] | None = None) -> str:
        """A digest of the value, and after a space one of its docstrings. Unique if it cannot be read."""
        self._words, self._docstrings, self._seen = [], [], {}
        self.namespaces, self.classes, self._depth, self._is_unreadable = set(), [], 0, False
        self.cost = 0
        try:
            (add or self._add)(value)
            text = "\0".join(self._words).replace(self._root, "")
            whole = digest_text(_ADDRESS.sub(_without_address, text))[:12]
        except Exception:
            whole = _unique()
        whole = _unique() if self._is_unreadable else whole
        self.cost += len(self._seen)
        if len(self._seen) > _WORTH_SHARING and add is None:
            self._shared.update(dict.fromkeys(self._seen, _Large(whole, self.namespaces, self._seen)))
        self._seen = {}
        return f"{whole} {digest_text(*self._docstrings)[:8]}" if self._docstrings else whole

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind is not str and (name := self._first_names.get(address(value))):
            self._words.append(name)
        if kind is str or value is None or kind is bool:
            self._words.append(repr(value))
        elif kind is int:
            self._words.append("address" if value in _ADDRESSES else draw_of(value) or format(value, "x"))
        elif kind is tuple:
            self._add_all("tuple", value)
        elif kind is dict:
            self._add_all("dict", [*value, *value.values()] if not value or self._is_new(value) else [kind])
        elif kind is list:
            self._add_all("list", value if not value or self._is_new(value) else [kind])
        elif type(kind) is type and kind in ATOMS:
            self._words.append(repr(value))
        elif issubclass(kind, type):
            self._add_class(value)
        elif issubclass(kind, types.ModuleType):
            self._words.append(f"module {attributes(value).get('__name__')}")
            self.namespaces.update(self._names.behind(value))
        elif self._depth == self._deepest:
            self._add_class(kind)
        else:
            self._depth += 1
            self._add_function(value) if kind is types.FunctionType else self._add_instance(value)
            self._depth -= 1

    def _is_new(self, value: object) -> bool:
        key = address(value)
        if key in self._seen:
            self._words.append(f"again {self._seen[key][0]}")
        elif type(value) is not types.FunctionType and (large := self._shared.get(key)):
            self._words.append(large.digest)
            self._is_unreadable |= large.digest.startswith(_UNIQUE)
            self.namespaces |= large.namespaces
        elif len(self._seen) > self._enough:
            self._words.append("more")
        elif len(self._seen) > _MOST_OBJECTS:
            raise _Unreadable
        else:
            self._seen[key] = len(self._seen), value
            return True
        return False

    def _add_all(self, label: str, values: Iterable[object]) -> None:
        self._words.append(label)
        for value in values:
            self._add(value)
        self._words.append("end")

    def _add_unordered(self, values: Iterable[object]) -> None:
        words, parts = self._words, []
        for value in values:
            self._words = []
            self._add(value)
            parts.append("\0".join(self._words))
        self._words = words
        words += "set", *sorted(parts), "end"

    def _add_class(self, cls: type) -> None:
        if (known := self._class_words.get(address(cls))) is None:
            home, name = objects.home_of(cls), objects.qualified_name(cls)
            origin = self._names.module_name_of(cls)
            is_named = not objects.is_changeable(cls) or objects.by_name(origin, name) is cls
            known = cls, f"class {home} {name}", self._names.behind(cls), is_named
            if is_named:  # any other may yet get its name
                self._class_words[address(cls)] = known
        self._words.append(known[1])
        self.namespaces.update(known[2])
        if known[3]:
            self.classes.append(cls)
        elif self._names.of_class(cls):
            self._add_members(cls)
        elif self._deepest < 0:
            self._add_made_by_a_library(cls)

    def _add_members(self, cls: type, is_brief: bool = False) -> None:
        if self._is_new(cls):
            members = list((objects.own_namespace(cls) or {}).items())
            self._add_all("bases", [type(cls), *objects.ancestry(cls)[1:]])
            for pair in (pair for pair in members if pair[0] not in _NO_VALUES):
                self._enough = len(self._seen) + _PER_MEMBER if is_brief else self._enough
                self._add(pair)

    def _add_made_by_a_library(self, cls: type) -> None:
        """Once in a run: every lazy string of Django's, for one, has a class with a hundred methods."""
        if address(cls) not in self._library_classes:
            self._library_classes[address(cls)] = _Large("", set(), cls)
            inner = copy.copy(self)
            inner._shared, inner._globals, inner._first_names = {}, {}, {}
            digest = inner.of(cls, functools.partial(inner._add_members, is_brief=True)).partition(" ")[0]
            self._library_classes[address(cls)] = _Large(digest, inner.namespaces, cls)
            self.cost += inner.cost
        self._words.append(self._library_classes[address(cls)].digest)
        self.namespaces |= self._library_classes[address(cls)].namespaces

    def _add_function(self, function: types.FunctionType) -> None:
        code, module = function.__code__, function.__module__
        path = self._names.of_file(code.co_filename)
        self._words += "function", str(module), function.__name__, function.__qualname__, path
        is_of_a_library = not path and not self._names.of_module(sys.modules.get(module))
        if (
            is_of_a_library and objects.by_name(module, function.__qualname__) is function
        ) or not self._is_new(function):
            return
        is_told_by_name = not code.co_filename.startswith("<") and not (
            path and self._is_ambiguous(path, code)
        )
        self._words.append(repr(outline.header(code) if is_told_by_name else outline.body(code, True)[1:]))
        self._docstrings.append(function.__doc__ if type(function.__doc__) is str else None)
        # From Python 3.14 on, asking for the annotations would evaluate them.
        annotate = getattr(function, "__annotate__", None)
        self._add(outline.body(annotate.__code__) if annotate else function.__annotations__ or None)
        self._add_all("defaults", (function.__defaults__, function.__kwdefaults__, function.__dict__ or None))
        self._add(getattr(function, "__type_params__", None) or None)
        self._add_all("closure", gc.get_referents(*function.__closure__ or ()))

    def _is_ambiguous(self, path: str, code: types.CodeType) -> bool:
        """Whether its module has another function of that name, as with lambdas."""
        if path not in self._repeated and path in self._code:
            counts = collections.Counter(one.co_qualname for one in with_nested(self._code[path]))
            self._repeated[path] = {name for name, count in counts.items() if count > 1}
        return code.co_name == "<lambda>" or code.co_qualname in self._repeated.get(path, ())

    def _add_instance(self, value: Any) -> None:
        kind = type(value)
        self._add_class(kind)
        namespace = objects.own_namespace(value)
        if name := self._library_name(value):
            self._words.append(name)
            return
        if kind is object or is_seeded_by_chance(value) or not self._is_new(value):
            return
        if objects.qualified_name(kind) == "ForwardRef":  # it keeps what it is first resolved to
            self._add_globals(_NAME.findall(str(objects.attribute(value, "__forward_arg__"))), self._globals)
        self._add_content(value, namespace)
        cached = self._cached_attributes(kind) if namespace else ()
        for key, member in list(dict.items(namespace)) if namespace else ():
            if key == DOCSTRING:
                self._docstrings.append(member if type(member) is str else None)
            elif (key not in cached or _is_flat(member)) and not (
                type(member) is int and self._is_counter(kind, key)
            ):
                self._add(key)
                self._add(member)

    def _add_globals(self, names: Iterable[str], namespace: Mapping[str, object]) -> None:
        self._add_all("globals", [namespace.get(name) for name in names])

    def _is_counter(self, kind: type, name: str) -> bool:
        """Whether the class numbers its instances by it. One more instance anywhere shifts all later ones."""
        if (address(kind), name) not in self._counters:
            homes = (objects.own_namespace(base) or {} for base in objects.ancestry(kind))
            methods = (one for home in homes if type(home.get(name)) is int for one in home.values())
            codes = (one.__code__ for one in methods if type(one) is types.FunctionType)
            self._counters[address(kind), name] = kind, any(Instructions(code).counts(name) for code in codes)
        return self._counters[address(kind), name][1]

    def _cached_attributes(self, kind: type) -> set[str]:
        if address(kind) not in self._cached:
            names = {
                name for base in objects.ancestry(kind)[:-1] for name in objects.own_namespace(base) or ()
            }
            self._cached[address(kind)] = kind, {name for name in names if is_cached_attribute(kind, name)}
        return self._cached[address(kind)][1]

    def _library_name(self, value: object) -> str:
        """For an object that belongs to a library. What imports do to it counts as their effect."""
        home = objects.home_of(type(value))
        if home == "logging" and type(name := objects.attribute(value, "name")) is str:
            return f"{name} {objects.attribute(value, 'level')}"
        has_content = type(value) in (io.StringIO, io.BytesIO, threading.local)
        if home.startswith(_OF_THE_PROCESS) and not has_content:
            return home
        if home not in self._singletons:
            module = sys.modules.get(home)
            own = () if self._names.of_module(module) else attributes(module).items()
            self._singletons[home] = {address(member): key for key, member in list(own)}
        return self._singletons[home].get(address(value), "")

    def _add_content(self, value: Any, namespace: object) -> None:
        """What the object has besides its dictionary."""
        if address(kind := type(value)) not in self._layouts:
            self._layouts[address(kind)] = kind, *_layout(kind)
        _, slots, base = self._layouts[address(kind)]
        if issubclass(kind, collections.defaultdict):
            slots = [*slots, "default_factory"]
        if base is collections.deque:
            self._add(base.maxlen.__get__(value))
        if slots:
            self._add_all("slots", [objects.attribute(value, name) for name in slots])
        if base in (set, frozenset):
            self._add_unordered(list(base.__iter__(value)))
        elif base in _DESCRIBED_TEXT:
            self._words.append(_DESCRIBED_TEXT[base](value))
        elif base is dict or base in _SEQUENCES:
            self._add_all("items", list(dict.items(value) if base is dict else base.__iter__(value)))
        elif base is not None:
            self._add_compiled(value, base, namespace)

    def _add_compiled(self, value: Any, base: Any, namespace: object) -> None:
        if base is objects.CACHED:
            return None
        if base is types.CodeType:
            return self._words.append(repr(outline.body(value, True)))
        if base is weakref.ref or base is weakref.KeyedRef:
            return self._add(weakref.ref.__call__(value))
        if base is itertools.count:
            return self._words.append(base.__repr__(value))
        if base in (types.GeneratorType, types.FrameType, types.TracebackType):
            raise _Unreadable
        if base is type(value) and objects.home_of(base) == "typing":
            return self._add_lazy_type(value, base, namespace)
        if base in _BY_NAME or "cython_function" in base.__name__:
            bound = getattr(value, "__self__", None)
            return self._add_all(getattr(value, "__qualname__", value.__name__), [bound])
        reduce = copyreg.dispatch_table.get(base) or vars(base).get("__reduce__")
        if reduce and base is not types.MethodType and objects.home_of(base) != "itertools":
            with contextlib.suppress(TypeError, AttributeError):
                return self._add(reduce(value))
        if base is contextvars.ContextVar:
            return self._add_all(value.name, [value.get(None), *gc.get_referents(value)])
        if base.__module__ == "array":
            return self._add((value.typecode, base.tobytes(value)))
        if base in (io.StringIO, io.BytesIO):
            return self._add(base.getvalue(value))
        # Only these types are known to keep all their state in objects that the collector is shown.
        is_plain = objects.home_of(base) in _PLAIN or base in (itertools.chain, itertools.cycle)
        parts = [part for part in gc.get_referents(value) if part is not namespace] if is_plain else []
        text = base.__repr__(value) if is_plain and not parts and "__repr__" in vars(base) else ""
        if not (parts or text) and self._deepest < 0 and self._enough == sys.maxsize:
            raise _Unreadable
        self._docstrings += [part for part in parts if base is property and type(part) is str]
        return self._add_all(text, (part for part in parts if base is not property or type(part) is not str))

    def _add_lazy_type(self, value: Any, base: type, namespace: object) -> None:
        """A type variable or alias. Only the first to ask for its value runs the function that gives it."""
        parts = [part for part in gc.get_referents(value) if part is not namespace]
        self._add_all(str(getattr(value, "__name__", "")), parts)
        self._add_all("variance", [getattr(value, name) for name in _VARIANCE if name in vars(base)])
        for function in (part for part in parts if type(part) is types.FunctionType):
            self._words.append(repr(outline.body(function.__code__)))
            names = (name for code in with_nested(function.__code__) for name in code.co_names)
            self._add_globals(names, function.__globals__)


def _has_identity(value: object) -> bool:
    """Whether it matters that it is this one, and not an equal one."""
    return (
        not issubclass(type(value), (*_NO_INSTANCES, frozenset)) and objects.home_of(type(value)) != "typing"
    )


def _is_flat(value: Any) -> bool:
    """What a cached attribute leads to is left out, as it depends on who has asked. Plain data is not."""
    members = value if type(value) in (list, tuple) else [value]
    return all(type(type(one)) is type and type(one) in ATOMS for one in members)


def _layout(kind: type) -> tuple[list[str], Any]:
    """Its slots, and the nearest base that is written in C."""
    slots: list[str] = []
    for base in objects.ancestry(kind)[:-1]:
        members = objects.own_namespace(base) or {}
        if "__slots__" in members:
            slots += (name for name, one in members.items() if type(one) is types.MemberDescriptorType)
        elif _is_compiled(base, members) and base not in (collections.OrderedDict, collections.defaultdict):
            return slots, base
    return slots, None


def _is_compiled(cls: type, members: Mapping[str, object]) -> bool:
    """Whether a class is written in C, and so may have state that no attribute shows."""
    slots = (one for one in members.values() if type(one) in _SLOTS_OF_C)
    is_its_own = any(getattr(one, "__objclass__", None) is cls for one in slots)
    return (
        is_its_own or type(members.get("__new__")) is types.BuiltinFunctionType or "__module__" not in members
    )


def is_cached_attribute(kind: type, name: object) -> bool:
    """As `functools.cached_property` and its like leave in an instance."""
    descriptor = objects.class_attribute(kind, name) if type(name) is str else UNKNOWN
    if (
        descriptor is UNKNOWN
        or type(descriptor) is types.FunctionType
        or objects.class_attribute(type(descriptor), "__get__") is UNKNOWN
    ):
        return False
    is_overriding = objects.class_attribute(type(descriptor), "__set__") is not UNKNOWN
    return not is_overriding and not (objects.own_namespace(descriptor) or {}).keys().isdisjoint(
        ("func", "fget")
    )


def module_values(
    path: str,
    module: object,
    fingerprint: Fingerprint,
    names: Namespaces,
    fixture_of: Callable[[str, object], tuple[str, bool] | None],
    imported: Iterable[tuple[str, Mapping[str, object], Values]],
    libraries: Iterable[Mapping[str, object]],
    earlier: Values,
    may_vary: Callable[[], bool],
) -> Values:
    """Name by name, for the module and for the classes that it defines.

    What it has from a module in `imported` keeps the fingerprint that it had there, and what it has from
    one of the `libraries` goes by its name. What could not be read in `earlier` is not tried again.
    Nor will a costly value be that differs from it, if the module `may_vary` from run to run.
    """
    values = Values({}, collections.defaultdict(list))
    namespace = attributes(module)
    fingerprint.within(namespace)
    known = dict(_re_exported(namespace, imported))
    for theirs in libraries:
        shared = (name for name in namespace.keys() & theirs.keys() if theirs[name] is namespace[name])
        objects_ = (
            name
            for name in shared
            if not names.behind(namespace[name]) and objects.own_namespace(namespace[name])
        )
        known.update({name: (digest_text(theirs.get("__name__"), name)[:12], []) for name in objects_})
    unreadable = {
        name: list[str]() for name, one in earlier.namespaces.get(path, {}).items() if one[0] == _UNIQUE
    }
    for other, entries in earlier.aliases.items() if unreadable else ():
        for home, _, name in (entry.rpartition("::") for entry in entries):
            unreadable.get(name, []).extend([other] if home == path else [])
    known = {name: (_unique(), others) for name, others in unreadable.items()} | known
    pending: dict[str, Any] = {path: module}
    order = [path]
    for key in order:
        owner = pending[key]
        members = {name: one for name, one in _members(owner, path == key) if name not in _NO_VALUES}
        prints = values.namespaces[key] = {ORDER: digest_text(*members)[:12]}
        special = [] if key == path else [fingerprint.of((type(owner), *objects.ancestry(owner)[1:]))]
        for name, member in members.items():
            leads_to: Iterable[str]
            if key == path and name in known:
                found, leads_to = known[name]
                classes = []
            else:
                found, leads_to, classes = fingerprint.of(member), fingerprint.namespaces, fingerprint.classes
                is_new = found != earlier.namespaces.get(key, {}).get(name, found)
                if is_new and key == path and fingerprint.cost > _MOST_OBJECTS and may_vary():
                    found = _unique()
            for cls in [member] if objects.is_class(member) else classes:
                if (inner := names.of_class(cls)).startswith(path + "::") and inner not in pending:
                    pending[inner] = cls
                    order.append(inner)
            for other in leads_to:
                values.aliases[other].append(f"{key}::{name}")
            prints[name] = f"doc {found}" if name == DOCSTRING else found
            if _is_special(name, key == path):
                special.append(f"{name} {found.partition(' ')[0]}")
            elif key == path and (offer := _offer(name, member, fixture_of)):
                prints[offer] = digest_text(prints.get(offer), name, found.partition(" ")[0])[:12]
                for other in leads_to:
                    values.aliases[other].append(f"{key}::{offer}")
        prints[IDENTITY] = digest_text(*sorted(special))[:12]
    fingerprint.forget()
    return values._replace(aliases=dict(sorted(values.aliases.items())))


def _members(owner: object, is_module: bool) -> Iterator[tuple[str, Any]]:
    namespace = objects.own_namespace(owner) or {}
    for name, value in list(namespace.items()):
        # Which submodules a package has depends on what else is loaded.
        if not (is_module and attributes(value).get("__name__") == f"{namespace.get('__name__')}.{name}"):
            yield str(name), value


def _re_exported(
    namespace: Mapping[str, object], imported: Iterable[tuple[str, Mapping[str, object], Values]]
) -> Iterator[tuple[str, tuple[str, list[str]]]]:
    # An instance may lead far, so it is looked for under other names too, as after `import ... as`.
    instances = {
        address(value): name
        for name, value in namespace.items()
        if not issubclass(type(value), _NO_INSTANCES) and name not in _NO_VALUES
    }
    for path, theirs, values in imported:
        prints = values.namespaces.get(path, {})
        pairs = [(name, name) for name in namespace.keys() & prints.keys()]
        found = instances.keys() & map(address, list(theirs.values())) if instances else ()
        pairs += ((instances[key], n) for n in prints if found and (key := address(theirs.get(n))) in found)
        shared = {
            name: f"{path}::{there}"
            for name, there in reversed(pairs)
            if (value := theirs.get(there, UNKNOWN)) is namespace[name]
            and not (type(type(value)) is type and type(value) in ATOMS)
        }
        leads_to: dict[str, list[str]] = {entry: [] for entry in shared.values()}
        for other, entries in values.aliases.items() if shared else ():
            for entry in leads_to.keys() & entries:
                leads_to[entry].append(other)
        yield from ((name, (prints[one.rpartition("::")[2]], leads_to[one])) for name, one in shared.items())


def _is_special(name: str, in_module: bool) -> bool:
    if in_module:
        return name in _SPECIAL_IN_MODULES
    return name.startswith("__") and name.endswith("__") and name not in _USED_BY_NAME


def _offer(name: str, value: object, fixture_of: Callable[[str, object], tuple[str, bool] | None]) -> str:
    """The name under which pytest would hand this to tests, if the module is a plugin."""
    if fixture := fixture_of(name, value):
        return FOR_EVERY_TEST if fixture[1] else FIXTURE + fixture[0]
    return FOR_EVERY_TEST if name.startswith("pytest_") else ""
