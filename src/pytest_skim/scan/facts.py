"""Facts: what one file's bytes say about its namespace, independent of any configuration."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from pytest_skim.cache.database import to_json

# Kinds of binding.
IMPORT = "i"  # `target` is "module" or "module:member"
ALIAS = "a"  # `target` is a dotted name
FUNCTION = "f"
CLASS = "c"
DATA = "d"  # a literal or a container: not callable, whatever it holds
FALSE = "0"  # the constant False
VALUE = "v"  # any other expression

LAMBDA = "<lambda>"  # among the names passed to calls


class Binding(NamedTuple):
    """One way in which a name gets its value. A name can have several, and any may be the last."""

    kind: str
    refs: Sequence[str] = ()  # names in the expression, or the decorators of a definition
    lines: Sequence[int] = ()  # a definition's first and last line
    target: str = ""
    bases: Sequence[Binding] = ()
    metaclass: Sequence[str] = ()
    members: Mapping[str, Sequence[Binding]] = MappingProxyType({})


Namespace = Mapping[str, Sequence[Binding]]


class Facts(NamedTuple):
    problem: str = ""  # why nothing else is known
    names: Namespace = MappingProxyType({})
    stars: Sequence[str] = ()
    exported: Sequence[str] | None = None  # `__all__`, when it is one literal
    required: Sequence[str] = ()  # imports that run at import time and must succeed
    optional: Sequence[str] = ()  # those under `try` or a condition
    called: Sequence[str] = ()  # names called at import time
    passed: Sequence[str] = ()  # names given to those calls
    stored: Sequence[str] = ()  # dotted names assigned at import time; "?" stands for an expression
    traits: int = 0  # of the code that runs at import time
    raises: bool = False  # `assert` or `raise` at import time

    def encode(self) -> bytes:
        return to_json(self._replace(names=_pack(self.names)))

    @classmethod
    def decode(cls, encoded: bytes) -> Facts:
        facts = cls(*json.loads(encoded))
        return facts._replace(names=_unpack(facts.names))


def _pack(names: Namespace) -> Any:
    return {name: [_fields(binding) for binding in bindings] for name, bindings in names.items()}


def _fields(binding: Binding) -> Any:
    if binding.kind != CLASS:
        return binding[:4]
    return (
        *binding[:4],
        [_fields(base) for base in binding.bases],
        binding.metaclass,
        _pack(binding.members),
    )


def _unpack(names: Any) -> Namespace:
    return {name: [_binding(fields) for fields in bindings] for name, bindings in names.items()}


def _binding(fields: Any) -> Binding:
    if fields[0] != CLASS:
        return Binding(*fields[:4])
    bases = [_binding(base) for base in fields[4]]
    return Binding(*fields[:4])._replace(bases=bases, metaclass=fields[5], members=_unpack(fields[6]))
