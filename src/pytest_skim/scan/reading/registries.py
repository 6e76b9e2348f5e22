"""Containers that may be filled by constructors, or by hooks that run as a class is made."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pytest_skim.scan.reading.source import changes_to
from pytest_skim.scan.reading.values import UNBOUND, Class, Function, Instance

if TYPE_CHECKING:
    from pytest_skim.scan.reading.machine import Machine

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__attrs_post_init__")
_WORD = re.compile(r"[^\W\d]\w*")
_ALTERED = re.compile(r"(\w+)(?=\.\w+\(|\[| *[+|]=)")
_CALLED = re.compile(r"(\w+)\(")
_MAX_DEPTH = 3


def on_instance(machine: Machine, cls: Class) -> None:
    _spoil(machine, cls, _CONSTRUCTORS, [cls])
    if isinstance(cls.metaclass, Class):
        _spoil(machine, cls.metaclass, ["__call__"], [cls])


def on_class(machine: Machine, cls: Class) -> None:
    for owner in cls.lineage:
        if owner is not cls:
            _spoil(machine, owner, ["__init_subclass__"], [cls])
        if isinstance(owner.metaclass, Class):
            _spoil(machine, owner.metaclass, _CONSTRUCTORS, [cls, owner.metaclass])
    for member in list(cls.attributes.values()):
        if isinstance(member, Instance):
            _spoil(machine, member.cls, ["__set_name__"], [cls, member.cls])


def _spoil(machine: Machine, cls: Class, methods: Iterable[str], receivers: list[Class]) -> None:
    # The containers of other modules count as unknown anyway.
    owners = [one for one in cls.lineage if one.module is machine.running or one.module.supports_tests]
    pending = [
        (owner.attributes[name], 0) for owner in owners for name in methods if name in owner.attributes
    ]
    for lazy, depth in pending:
        function = machine.force(lazy)
        if not isinstance(function, Function) or function.module.installed:
            continue
        text = function.module.source.text_of(function.node)
        words = set(_WORD.findall(text))
        for name in set(_ALTERED.findall(text)):
            if changes_to(name).search(text):
                for value in _meanings(machine, function, name, words, receivers):
                    machine.spoil(value, f"{cls.name}.{function.name}() may change it")
        for name in set(_CALLED.findall(text)) - {function.name} if depth < _MAX_DEPTH else ():
            pending += [(value, depth + 1) for value in _meanings(machine, function, name, (), receivers)]


def _meanings(
    machine: Machine, function: Function, name: str, words: Iterable[str], receivers: list[Class]
) -> Iterator[Any]:
    """As a variable, or as an attribute of a class that the function gets or names."""
    yield function.closure.lookup(name)
    for owner in (*receivers, *map(function.closure.lookup, words)):
        if isinstance(owner, Class) and (found := owner.lookup(name)) is not UNBOUND:
            yield machine.force(found)
