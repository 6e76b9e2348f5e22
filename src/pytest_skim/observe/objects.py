"""Looks at live objects without running any of their code."""

from __future__ import annotations

import functools
import gc
import sys
import types
import weakref
from typing import Any

from pytest_skim.compat.identity import address
from pytest_skim.records.locate import attributes
from pytest_skim.records.places import Places

UNKNOWN: Any = type("Unknown", (), {})()
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented), range})
CACHED: Any = type(functools.cache(len))
_HEAP_TYPE = 1 << 9
_mro = vars(type)["__mro__"].__get__
_flags = vars(type)["__flags__"].__get__
_class_dict = vars(type)["__dict__"].__get__
_offset = vars(type)["__dictoffset__"].__get__
qualified_name = vars(type)["__qualname__"].__get__
_slots: dict[int, list[str]] = {}  # by the id of a class, for as long as that lives
_PLAIN_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def is_module(value: object) -> bool:
    return issubclass(type(value), types.ModuleType)


def ancestry(cls: Any) -> tuple[type, ...]:
    found: tuple[type, ...] = _mro(cls) or (cls,)
    return found


def is_changeable(cls: type) -> bool:
    return bool(_flags(cls) & _HEAP_TYPE)


def home_of(cls: Any) -> str:
    """The name of the module that a class says it is from."""
    try:
        name = vars(type)["__module__"].__get__(cls)
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def origin_of(cls: Any) -> str:
    """The name of the module that defines a class. It may claim another, as the public one."""
    home, start, first = home_of(cls), qualified_name(cls) + ".", ""
    for member in list(_class_dict(cls).values()) if is_changeable(cls) else ():
        if type(member) is types.FunctionType and member.__code__.co_qualname.startswith(start):
            if (module := str(member.__globals__.get("__name__"))) == home:
                return home
            first = first or module
    return first if first in sys.modules else home


def class_attribute(cls: type, name: str) -> Any:
    for base in ancestry(cls):
        if name in (members := _class_dict(base)):
            return members[name]
    return UNKNOWN


def own_namespace(value: object) -> dict[Any, Any] | None:
    """The very dictionary of a module, a class or an instance."""
    kind = type(value)
    if issubclass(kind, type):
        namespace: dict[Any, Any] = gc.get_referents(_class_dict(value))[0]
        return namespace
    if not _offset(kind):
        return None
    if kind is types.ModuleType or kind is types.FunctionType:
        return vars(value)
    for base in _mro(kind):
        if type(descriptor := _class_dict(base).get("__dict__")) in _PLAIN_DESCRIPTORS:
            found = descriptor.__get__(value)
            return found if isinstance(found, dict) else None
    return None


def keeps_all_in_attributes(cls: type) -> bool:
    """No base but `object` is built in."""
    return all(map(is_changeable, ancestry(cls)[:-1]))


def slot_values(value: object) -> dict[str, Any]:
    if address(kind := type(value)) not in _slots:
        members = (pair for base in _mro(kind)[:-1] for pair in _class_dict(base).items())
        _slots[address(kind)] = [name for name, one in members if type(one) is types.MemberDescriptorType]
        weakref.finalize(kind, _slots.pop, address(kind)).atexit = False
    return {name: one for name in _slots[address(kind)] if (one := _slot_value(value, name)) is not UNKNOWN}


def _slot_value(value: object, name: str) -> Any:
    for base in _mro(type(value)):
        if type(slot := _class_dict(base).get(name)) is types.MemberDescriptorType:
            try:
                return slot.__get__(value)
            except (AttributeError, TypeError):
                break
    return UNKNOWN


def cell_values(function: types.FunctionType) -> list[Any]:
    return gc.get_referents(*function.__closure__ or ())


def attribute(value: object, name: str) -> Any:
    """UNKNOWN where only running code could tell."""
    if name == "__class__":
        return type(value)
    if is_class(value):
        found = class_attribute(value, name)  # type: ignore[arg-type]
    elif (namespace := own_namespace(value)) is not None and name in namespace:
        return dict.__getitem__(namespace, name)
    else:
        found = class_attribute(type(value), name)
        if type(found) is types.MemberDescriptorType:
            try:
                return found.__get__(value)
            except AttributeError:
                return UNKNOWN
    if type(found) in (staticmethod, classmethod):
        return found.__func__
    is_routine = type(found) in (
        types.FunctionType,
        types.MethodDescriptorType,
        types.ClassMethodDescriptorType,
    )
    return found if is_routine or class_attribute(type(found), "__get__") is UNKNOWN else UNKNOWN


def by_name(module: str, qualified: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        found = attribute(found, part) if is_module(found) or is_class(found) else UNKNOWN
    return found


def attribute_name(qualified: str) -> str:
    """By which code calls a function: a private method's name is mangled."""
    owner, _, name = qualified.rpartition(".")
    cls = owner.rpartition(".")[2].lstrip("_")
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{cls}{name}" if is_private and cls.isidentifier() else name


def is_cached_function(module: str, qualified: str) -> bool:
    """Whether `functools.cache` or `lru_cache` stands before it."""
    owner = qualified.rpartition(".")[0]
    cls = by_name(module, owner) if owner else UNKNOWN
    found = class_attribute(cls, attribute_name(qualified)) if is_class(cls) else by_name(module, qualified)
    for _ in range(5):
        if type(found) is CACHED:
            return True
        is_wrapped = type(found) in (property, staticmethod, classmethod)
        found = (
            (found.fget if type(found) is property else found.__func__)
            if is_wrapped
            else attribute(found, "__wrapped__")
        )
    return False


class Namespaces:
    """Names the project's modules by their paths, and its classes as "path::Class"."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._paths: dict[str, str] = {}
        self._lineages: dict[int, tuple[weakref.ref[type], list[str]]] = {}

    def of_file(self, file: object) -> str:
        """Empty unless it is the project's."""
        if type(file) is not str or file[:1] in ("", "<"):
            return ""
        if file not in self._paths:
            places = self._places
            self._paths[file] = places.portable(places.owner(file)[1]) if places.is_project(file) else ""
        return self._paths[file]

    def of_module(self, module: object) -> str:
        return self.of_file(attributes(module).get("__file__"))

    def of_class(self, cls: type) -> str:
        path = self.of_module(sys.modules.get(origin_of(cls)))
        return path and f"{path}::{qualified_name(cls)}"

    def module_name_of(self, cls: type) -> str:
        """The module that defines a class of the project's, or that any other class claims."""
        origin = origin_of(cls)
        return origin if self.of_module(sys.modules.get(origin)) else home_of(cls)

    def behind(self, value: object) -> list[str]:
        """All the project's namespaces in which an attribute of this value is looked up."""
        if is_module(value):
            return [path] if (path := self.of_module(value)) else []
        if is_class(value):
            return self._lineage(value) + self._lineage(type(value))
        return self._lineage(type(value))

    def _lineage(self, cls: Any) -> list[str]:
        # A reference would keep a discarded class in its base's `__subclasses__()`.
        if (known := self._lineages.get(address(cls))) is None or known[0]() is not cls:
            lineage = list(filter(None, map(self.of_class, ancestry(cls))))
            known = self._lineages[address(cls)] = weakref.ref(cls), lineage
        return known[1]
