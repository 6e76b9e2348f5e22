"""Attributes and inheritance."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pytest_skim.scan.reading import natives
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.values import (
    MUTABLE,
    UNBOUND,
    Builtin,
    Class,
    Definition,
    Either,
    External,
    Function,
    Instance,
    Lazy,
    Mark,
    Named,
    Stub,
    Symbol,
    Undecided,
    Unknown,
    Watched,
    either,
    options_of,
)

if TYPE_CHECKING:
    from pytest_skim.scan.reading.machine import Machine

# Bases that add no test, no constructor and no name.
_NEUTRAL_BASES = ("abc.ABC", "typing.Generic")


def is_container(value: Any) -> bool:
    return any(type(option) in (*MUTABLE, bytearray, Watched) for option in options_of(value))


def is_external(value: Any, *names: str) -> bool:
    return isinstance(value, External) and value.name in names


def attribute(value: Any, name: str, machine: Machine) -> Any:
    if isinstance(value, Module):
        return machine.force(machine.importer.member(value, name))
    if isinstance(value, External):
        return machine.external(f"{value.name}.{name}", value)
    if isinstance(value, Definition):
        return _defined_attribute(value, name, machine)
    if isinstance(value, Either):  # where it is unbound, this line fails
        bound = [option for option in value.options if option is not UNBOUND]
        return either([attribute_or_unknown(option, name, machine) for option in bound], value.why)
    if isinstance(value, Stub):
        return value.attributes.get(name, Unknown(f"{name} is only known to a run"))
    if isinstance(value, Mark) and name == "with_args":
        return Builtin(
            lambda *more, **named: Mark(value.name, [*value.arguments, *more], value.keywords | named)
        )
    if isinstance(value, Instance) and isinstance(method := machine.force(value.cls.lookup(name)), Function):
        return _bound(method, value, value.cls, machine)
    if isinstance(value, Symbol):
        value.refuse()
    return natives.attribute(value, name)


def attribute_or_unknown(value: Any, name: str, machine: Machine) -> Any:
    try:
        return attribute(value, name, machine)
    except Undecided as undecided:
        return Unknown(str(undecided))


def _defined_attribute(owner: Definition, name: str, machine: Machine) -> Any:
    if name == "__name__":
        return owner.__name__
    if name == "__dict__" and isinstance(owner, Function):
        owner.doubt = owner.doubt or "its __dict__ is used at import"
    found = owner.lookup(name) if isinstance(owner, Class) else owner.attributes.get(name, UNBOUND)
    if found is UNBOUND or owner.is_replaced:
        raise Undecided(f"the source does not show {owner.name}.{name}")
    found = machine.force(found)
    if not isinstance(owner, Class):
        return found
    if isinstance(found, Function):
        return _bound(found, UNBOUND, owner, machine)
    if type(found) in (str, int, object) and not name.startswith("_") and _is_plain_enum(owner):
        return Named(f"{owner.name}.{name}")
    if not is_plain(owner) or (isinstance(found, Instance) and found.cls.lookup("__get__") is not UNBOUND):
        raise Undecided(f"{owner.name}.{name} may be computed")
    return machine.exported(name, found, owner.module)


def _bound(method: Function, instance: Any, cls: Class, machine: Machine) -> Any:
    first = {"classmethod": cls, "staticmethod": UNBOUND}.get(method.descriptor, instance)
    if first is UNBOUND:
        return method
    return Builtin(lambda *rest, **named: machine.call(method, [first, *rest], named, method.name))


def _is_plain_enum(cls: Class) -> bool:
    """Whether its members are distinct, and print as `Class.NAME`."""
    values = [
        v
        for name, v in cls.attributes.items()
        if not name.startswith("_") and not isinstance(v, Function | Lazy)
    ]
    return (
        len(cls.ancestors) == 1
        and is_external(cls.ancestors[0], "enum.Enum")
        and "__str__" not in cls.attributes
        and all(type(value) in (str, int, object) for value in values)
        and len({type(value) for value in values}) == 1
        and len(set(values)) == len(values)
    )


def is_plain(cls: Class) -> bool:
    """Whether the class is all that its source and its ancestors' show."""
    return not any(map(is_foreign, cls.ancestors)) and not any(
        one.is_replaced or has_own_metaclass(one) for one in cls.lineage
    )


def is_foreign(ancestor: Any) -> bool:
    return not isinstance(ancestor, Class) and not is_external(ancestor, *_NEUTRAL_BASES)


def has_own_metaclass(cls: Class) -> bool:
    return cls.metaclass is not None and not is_external(cls.metaclass, "abc.ABCMeta")


def instantiate(cls: Class) -> Any:
    if not is_plain(cls) or cls.lookup("__new__") is not UNBOUND:
        return Unknown(f"{cls.name}() is called at import")
    special = ("__getattr__", "__getattribute__", "__name__", "__class__")
    is_nameless = all(cls.lookup(name) is UNBOUND for name in special)
    return Instance(cls, is_nameless and not any(_names_instances(one.module) for one in cls.lineage))


@functools.lru_cache(maxsize=256)
def _names_instances(module: Module) -> bool:
    pattern = r"self\.__name__\s*=|update_wrapper\(\s*self|\)\(self\)|self,\s*[\"']__name__"
    return re.search(pattern, module.source.text) is not None


def set_attribute(owner: Any, name: str, value: Any, machine: Machine) -> None:
    for option in options_of(owner):
        is_sure = option is owner
        if isinstance(option, Definition):
            is_sure &= machine.may_change(option)
            if name == "__name__" and is_sure and isinstance(value, str):
                option.name = value
            elif (
                name == "__wrapped__"
                and is_sure
                and isinstance(option, Function)
                and _can_wrap(option, value)
            ):
                option.wrap(value)
            elif name in ("__name__", "__signature__", "__wrapped__", "__bases__", "__dict__"):
                option.doubt, option.is_replaced = f"its {name} is assigned", True
            elif name not in ("__doc__", "__qualname__"):
                option.attributes[name] = value if is_sure else Unknown(f"{name} may be assigned")
        elif isinstance(option, Module) and not _only_wraps(value, option, name, machine):
            machine.note_change(option)
            option.names[name] = Unknown(f"{option.name}.{name} is assigned elsewhere")
        elif isinstance(option, Stub):
            option.attributes[name] = (
                value if is_sure and not machine.branch else Unknown(f"{name} may be assigned")
            )
        elif isinstance(option, Unknown) and name in ("pytestmark", "__test__") and machine.running.is_eager:
            machine.running.doubt = f"{name} is set on something unknown"
        elif isinstance(option, Instance) and name == "__name__":
            option.is_nameless = False


def _can_wrap(wrapper: Function, wrapped: Any) -> bool:
    return isinstance(wrapped, Function) and not wrapped.patches and wrapped.original is not wrapper


def _only_wraps(value: Any, module: Module, name: str, machine: Machine) -> bool:
    """Whether an assignment replaces a function of the code under test by a wrapper, which changes no id."""
    if module.is_eager or not isinstance(value, Function) or value.wrapped is None:
        return False
    return value.wrapped is machine.force(module.names.get(name))


def ancestors_from(bases: Sequence[Any]) -> list[Any]:
    """Python's C3 order."""
    bases = [base for base in bases if base is not object]
    chains = [[base, *base.ancestors] if isinstance(base, Class) else [base] for base in bases] + [bases]
    order = []
    while chains := [chain for chain in chains if chain]:
        later = {_identity(one) for chain in chains for one in chain[1:]}
        head = next((chain[0] for chain in chains if _identity(chain[0]) not in later), chains[0][0])
        order.append(head)
        chains = [[one for one in chain if _identity(one) != _identity(head)] for chain in chains]
    return order


def _identity(base: Any) -> object:
    return base.name if isinstance(base, External) else id(base)
