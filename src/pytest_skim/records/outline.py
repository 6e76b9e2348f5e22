"""Two versions of a module's compiled code -> the functions that differ."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from types import CodeType

from pytest_skim.compat.bytecode import Instructions, is_function, operations, with_nested
from pytest_skim.compat.identity import address

_HAS_DOCSTRING = 0x4000000  # from Python 3.14 on
_STORE_NAME = operations("STORE_NAME")
_INTRINSIC = operations("CALL_INTRINSIC_1", "CALL_INTRINSIC_2")
_MAKING = operations("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE", "BUILD_TUPLE")
# From Python 3.13 on, a class's own code holds these, which follow from its line and its methods' bodies.
DERIVED_NAMES = ("__firstlineno__", "__static_attributes__")


def header(code: CodeType) -> tuple[object, ...]:
    """What can be told of a function without running it, apart from its docstring."""
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 0xC).bit_count()
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return (
        code.co_qualname,
        counts,
        code.co_varnames[:count],
        code.co_flags & ~_HAS_DOCSTRING,
        code.co_freevars,
    )


def body(code: CodeType, is_deep: bool = False) -> tuple[object, ...]:
    """What it does, at whichever lines. Unless `is_deep`, its nested functions count by their headers."""
    if not is_function(code) and DERIVED_NAMES[0] in code.co_names:
        return _class_body(code, is_deep)
    lazy = _lazy_types(code)
    constants = [_constant(value, is_deep or address(value) in lazy) for value in code.co_consts]
    if is_function(code) and not Instructions(code).uses_first_constant():
        constants[:1] = []  # its docstring, which counts for the code around it
    return (
        header(code),
        code.co_code,
        tuple(constants),
        code.co_names,
        code.co_varnames,
        code.co_exceptiontable,
    )


def _lazy_types(code: CodeType) -> set[int]:
    """The code of type aliases and bounds. It runs once for all who ask, so it counts for the code around."""
    steps, found = Instructions(code), set()
    for index in steps.find(_INTRINSIC):
        while steps.operations[index := steps.before(index)] in _MAKING:
            pass
        if type(value := steps.constant(index)) is CodeType:
            found.add(address(value))
    return found


def _constant(value: object, is_deep: bool) -> object:
    if type(value) is frozenset:
        return sorted(map(repr, value))
    if type(value) is not CodeType:
        return hex(value) if type(value) is int else repr(value)
    if is_deep or not is_function(value) or value.co_name.startswith(("__annotate", "<generic")):
        return body(value, is_deep)
    first = value.co_consts[:1]
    return header(value), first if first and type(first[0]) is str else None, value.co_flags


def _class_body(code: CodeType, is_deep: bool) -> tuple[object, ...]:
    import dis

    steps, lazy = Instructions(code), _lazy_types(code)
    derived = {2 * steps.before(i) for i in steps.find(_STORE_NAME) if steps.name(i) in DERIVED_NAMES}
    listed = (step for step in dis.get_instructions(code) if step.offset not in derived)
    return tuple(
        (
            step.opname,
            _constant(step.argval, is_deep or address(step.argval) in lazy)
            if step.opcode in dis.hasconst
            else step.argrepr or step.arg,
        )
        for step in listed
    )


def _functions(module: CodeType) -> dict[str, list[CodeType]]:
    found = collections.defaultdict(list)
    for code in with_nested(module):
        found[code.co_qualname].append(code)
    return found


def compare(old: CodeType, new: CodeType) -> tuple[list[str], dict[str, int]]:
    """The qualified names whose code differs, and the first line now of each function that has moved."""
    before, now = _functions(old), _functions(new)
    changed, lines = [], {}
    for name, versions in before.items():
        if not _same(versions, now.get(name, [])):
            changed.append(name)
        for one, other in zip(versions, now.get(name, ()), strict=False):
            if one.co_firstlineno != other.co_firstlineno:
                lines[str(one.co_firstlineno)] = other.co_firstlineno
    return changed, lines


def counterparts(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    now = _functions(new)
    for name, versions in _functions(old).items():
        yield from zip(versions, now.get(name, ()), strict=False)


def _same(old: list[CodeType], new: list[CodeType]) -> bool:
    return old == new or list(map(body, old)) == list(map(body, new))
