"""Models of the built-in functions that look at, or change, other objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytest_skim.scan.reading import natives, objects
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.values import (
    UNBOUND,
    Class,
    Definition,
    Function,
    Symbol,
    Undecided,
    Unknown,
    options_of,
    settled,
)

if TYPE_CHECKING:
    from pytest_skim.scan.reading.machine import Machine


def model_of(function: Any) -> Callable[..., Any] | None:
    return next((model for real, model in _MODELS if real is function), None)


def _getattr(machine: Machine, owner: Any, name: Any, default: Any = UNBOUND) -> Any:
    if default is not UNBOUND and not isinstance(owner, Symbol) and not hasattr(owner, settled(name)):
        return default
    return objects.attribute_or_unknown(owner, name, machine) if isinstance(name, str) else name


def _setattr(machine: Machine, owner: Any, name: Any, value: Any) -> None:
    if isinstance(name, str):
        objects.set_attribute(owner, name, value, machine)
        return
    why = "setattr() is called at import"
    for option in options_of(owner):
        if isinstance(option, Definition | Module):
            option.doubt = why
        elif machine.running.is_eager and not machine.depth:
            machine.running.doubt = why


def _delattr(machine: Machine, owner: Any, name: Any) -> None:
    _setattr(machine, owner, name, Unknown("it is deleted at import"))


def _isinstance(machine: Machine, value: Any, kinds: Any) -> Any:
    try:
        natives.check([kinds], as_text=True)
        if isinstance(value, Definition) and not value.is_replaced:
            return isinstance(object if isinstance(value, Class) else _isinstance, kinds)
        return Unknown(value.why) if isinstance(value, Symbol) else isinstance(value, kinds)
    except Undecided as undecided:
        return Unknown(str(undecided))


def _callable(machine: Machine, value: Any) -> Any:
    return isinstance(value, Definition) or (
        Unknown(value.why) if isinstance(value, Symbol) else callable(value)
    )


def _type(machine: Machine, value: Any, *rest: Any) -> Any:
    return Unknown("type() is called at import") if rest or isinstance(value, Symbol) else type(value)


def _only_reads(machine: Machine, *arguments: Any, **keywords: Any) -> Unknown:
    return Unknown("an object is inspected at import")


def _reaches_namespace(machine: Machine, *arguments: Any) -> Unknown:
    why = "its module reaches into its own namespace"
    machine.running.doubt = why
    return Unknown(why)


def _locals(machine: Machine, *arguments: Any) -> Unknown:
    return _only_reads(machine) if arguments or machine.depth else _reaches_namespace(machine)


def _descriptor(kind: str) -> Callable[..., Any]:
    def wrap(machine: Machine, function: Any) -> Function:
        if not isinstance(function, Function):
            raise Undecided(f"{kind}() is given something unknown")
        method = function.clone()
        method.descriptor = kind
        return method

    return wrap


_MODELS: list[tuple[Any, Callable[..., Any]]] = [
    (getattr, _getattr), (setattr, _setattr), (delattr, _delattr), (isinstance, _isinstance),
    (callable, _callable), (type, _type), (hasattr, _only_reads), (issubclass, _only_reads),
    (print, _only_reads), (globals, _reaches_namespace), (exec, _reaches_namespace), (locals, _locals),
    (vars, _locals), (staticmethod, _descriptor("staticmethod")), (classmethod, _descriptor("classmethod")),
]  # fmt: skip
