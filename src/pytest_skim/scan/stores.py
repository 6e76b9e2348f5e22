"""The attributes that compiled code assigns."""

from __future__ import annotations

import dis
import itertools
import re
from collections.abc import Iterator
from types import CodeType

_STORE, _EXTEND = dis.opmap["STORE_ATTR"], dis.EXTENDED_ARG
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_BRANCHING = re.compile(r"JUMP|FOR_ITER|NOP|RETURN|WITH|LOAD_SPECIAL")


def attributes_stored(code: CodeType) -> Iterator[str]:
    """A constructor's own do not count, nor a constant that a module assigns come what may."""
    if "setattr" in code.co_names:
        yield from _given_to_setattr(code)
    if code.co_name == "__init__":
        yield from _stored_elsewhere(code)
        return
    operations, operands, at = code.co_code[::2], code.co_code[1::2], -1
    fixed = set(_fixed_stores(code)) if code.co_name == "<module>" and _STORE in operations else ()
    while (at := operations.find(_STORE, at + 1)) >= 0:
        if 2 * at not in fixed:
            yield code.co_names[
                operands[at] | (operands[at - 1] << 8 if operations[at - 1] == _EXTEND else 0)
            ]


def _fixed_stores(module: CodeType) -> Iterator[int]:
    """The offsets of `name.attribute = CONSTANT` before the first branch, `try` or `with`."""
    earlier = "", ""
    for instruction in dis.get_instructions(module):
        if _BRANCHING.search(instruction.opname):
            return
        if instruction.opcode == _STORE and earlier[0] in _CONSTANTS and earlier[1] == "LOAD_NAME":
            yield instruction.offset
        earlier = earlier[1], instruction.opname


def _stored_elsewhere(constructor: CodeType) -> Iterator[str]:
    for owner, store in itertools.pairwise(dis.get_instructions(constructor)):
        # One instruction may load two locals.
        local = owner.argval[-1:] if isinstance(owner.argval, tuple) else (owner.argval,)
        if store.opcode == _STORE and local != constructor.co_varnames[:1]:
            yield store.argval


def _given_to_setattr(code: CodeType) -> Iterator[str]:
    is_in_call = False
    for instruction in dis.get_instructions(code):
        if instruction.argval == "setattr" or instruction.opname == "POP_TOP":
            is_in_call = instruction.argval == "setattr"
        elif is_in_call and instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str):
            yield instruction.argval.rpartition(".")[2]  # monkeypatch takes a dotted name
