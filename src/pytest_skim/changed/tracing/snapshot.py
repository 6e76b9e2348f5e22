"""State as addresses and sizes. A reference would keep alive what a test expects to be freed."""

from __future__ import annotations

import collections
import itertools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_skim.compat import bytecode
from pytest_skim.compat.identity import address
from pytest_skim.observe import objects
from pytest_skim.observe.objects import ATOMS, CACHED, Namespaces
from pytest_skim.observe.sites import statements_of
from pytest_skim.observe.state import is_watchable

MAKERS = ("__init__", "__new__")  # their object is new, so it has kept nothing yet
_CONTAINERS: tuple[Any, ...] = (dict, list, set, collections.deque)
_INERT = frozenset({*ATOMS, types.BuiltinFunctionType, types.ModuleType, frozenset, property})
_MOST_OBJECTS, _MOST_MEMBERS = 100, 10  # behind one name, and of one container


# What has changed: which value the name has, or something in a container, a function or another object.
BINDING, CONTAINER, CLOSURE, OBJECT = range(4)


class Label(NamedTuple):
    name: str
    owners: tuple[str, ...] = ()  # the classes that have the name, or the functions that a wrapper holds
    part: int = BINDING


_Member = tuple[int, Label, Any]  # with the address of what holds it


class Snapshot:
    """Of one value and those close behind it. Empty if nothing can be kept there."""

    def __init__(self) -> None:
        self.sizes: dict[tuple[int, Label], int] = {}
        self._holders: dict[int, tuple[int, Label]] = {}

    @classmethod
    def of(cls, name: str, value: Any, names: Namespaces) -> Snapshot:
        snapshot = cls()
        if objects.is_class(value):
            snapshot._add(list(_class_members(value, names)), names)
        elif value is None or is_watchable(value):
            snapshot._add([(0, Label(name), value)], names)
        return snapshot

    def _add(self, pending: list[_Member], names: Namespaces) -> None:
        sizes, holders = self.sizes, self._holders
        for holder, label, value in pending:
            kind = type(value)
            is_inert = (type(kind) is type and kind in _INERT) or issubclass(kind, type)
            if label.part == BINDING:
                sizes[holder, label] = (
                    int(value is not None and value is not False) if is_inert else address(value)
                )
            if not is_inert and len(holders) < _MOST_OBJECTS and (own := address(value)) not in holders:
                holders[own] = holder, label
                part = label.part or (CONTAINER if issubclass(kind, _CONTAINERS) else OBJECT)
                content, size = _content(Label(label.name, label.owners, part), value, names, pending)
                sizes[own, content] = size

    def changes(self, before: Snapshot, overwritten: set[Label]) -> Iterator[tuple[Label, Label | None]]:
        """Each with the name through which its object has come in, if that is new.

        A name whose value gives way, as the latest request does, joins `overwritten`.
        """
        for (holder, label), size in self.sizes.items() if self.sizes != before.sizes else ():
            if size != (old := before.sizes.get((holder, label), 0)):
                overwritten.update([label] if old and label.part == BINDING else ())
                within = None
                while holder:
                    is_new, (holder, name) = holder not in before._holders, self._holders[holder]
                    within = name if is_new else within
                if within not in overwritten:
                    yield label, within


def _content(label: Label, value: Any, names: Namespaces, pending: list[_Member]) -> tuple[Label, int]:
    """Adds its members to `pending`, and gives its own size."""
    kind, own, size = type(value), address(value), 0
    if kind is CACHED:
        inside = value.__wrapped__
        inside = inside.__func__ if type(inside) is types.MethodType else inside
        wrapped = [one.__code__ for one in [inside] if type(one) is types.FunctionType]
        return Label(label.name, tuple(map(function_label, wrapped)), CLOSURE), value.cache_info().misses
    if kind is types.FunctionType:
        cells = objects.cell_values(value)
        held = (function_label(one.__code__) for one in (value, *cells) if type(one) is types.FunctionType)
        label = Label(label.name, tuple(held), CLOSURE)
        inner = (*cells, *(value.__defaults__ or ()), *value.__dict__.values())
        pending += ((own, label, one) for one in inner if type(one) is not types.FunctionType)
        return label, _blanks(cells)
    if issubclass(kind, _CONTAINERS) or kind is tuple:
        size = _length(value) if kind is not tuple else 0
        members = dict.values(value) if issubclass(kind, dict) else value if kind in (list, tuple) else ()
        first = list(itertools.islice(members, _MOST_MEMBERS))
        pending += ((own, label, one) for one in first)
        size = size * _MOST_OBJECTS + _blanks(first)
        if issubclass(kind, collections.defaultdict) and type(value.default_factory) is types.FunctionType:
            label = label._replace(owners=(*label.owners, function_label(value.default_factory.__code__)))
    if kind not in _CONTAINERS and is_watchable(value) and objects.home_of(kind) != "logging":
        owners = tuple(names.behind(value))
        attributes = {**(objects.own_namespace(value) or {}), **objects.slot_values(value)}
        pending += ((own, Label(name, owners) if owners else label, one) for name, one in attributes.items())
        size += 0 if owners else len(attributes)
        label = label._replace(owners=(*label.owners, *owners)) if issubclass(kind, _CONTAINERS) else label
    return label, size


def _blanks(values: list[Any]) -> int:
    return sum(one is None or one is False for one in values)


def _class_members(cls: type, names: Namespaces) -> Iterator[_Member]:
    owners = tuple(names.behind(cls))
    for base in filter(names.behind, objects.ancestry(cls) if owners else ()):
        for name, one in list((objects.own_namespace(base) or {}).items()):
            kind = type(one)
            is_plain = kind is types.FunctionType and not one.__closure__ and not one.__dict__
            if not (is_plain or kind in (property, classmethod) or name.startswith("__")):
                yield 0, Label(name, owners), one
    yield from [(0, Label(""), None)] if owners else []  # it may yet gain a member


def size_of(value: Any, is_mapping: bool) -> tuple[object, int]:
    """The first differs when the value is replaced, and the second when it is a container that grows."""
    kind = type(value)
    if type(kind) is type and kind in ATOMS:
        return value if kind is not float else repr(value), 0
    if issubclass(kind, _CONTAINERS):
        return address(value), _length(value)
    members = list(dict.values(objects.own_namespace(value) or {})) if is_mapping else ()
    return address(value), sum(_length(one) for one in members if issubclass(type(one), _CONTAINERS))


def function_label(code: types.CodeType) -> str:
    return f"{code.co_filename}:{code.co_firstlineno}"


def may_fill(code: types.CodeType, label: Label) -> bool:
    """A container may be filled under another name. With any other object, that is seldom so."""
    name = label.name
    if code.co_name == "__missing__":
        return True
    if label.part == BINDING:
        return may_assign(code, name)
    if label.part == CLOSURE or name not in code.co_names:
        return False
    if label.part == CONTAINER or "setdefault" in code.co_names:
        return bytecode.Instructions(code).may_store()
    return any(name in getattr(site.operands[0], "names", ()) for site in statements_of(code).values())


def may_assign(code: types.CodeType, name: str, is_global: bool = False) -> bool:
    steps = bytecode.Instructions(code)
    if is_global:
        return name in steps.assigned(bytecode.STORE_GLOBAL)
    is_computed = not {"setattr", "__dict__", "__setattr__"}.isdisjoint(code.co_names)
    return is_computed or name == code.co_name or name in steps.assigned(bytecode.STORE_ATTRIBUTE)


def _length(container: Any) -> int:
    return int(next(base for base in _CONTAINERS if issubclass(type(container), base)).__len__(container))
