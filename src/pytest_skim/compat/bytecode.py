"""CPython's bytecode, read only around the instructions of interest: `dis` is a hundred times slower."""

from __future__ import annotations

import dis
import opcode
import re
import sys
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import NamedTuple


def operations(*names: str) -> frozenset[int]:
    """Those that this interpreter has."""
    return frozenset(number for name in names if (number := opcode.opmap.get(name, 256)) < 256)


def _starting(*prefixes: str) -> frozenset[int]:
    return operations(*(name for name in opcode.opmap if name.startswith(prefixes)))


def _pattern(numbers: frozenset[int]) -> re.Pattern[bytes]:
    return re.compile(b"[%s]" % re.escape(bytes(numbers)))


GLOBAL = operations("LOAD_GLOBAL", "LOAD_NAME")
ATTRIBUTE = operations("LOAD_ATTR", "LOAD_METHOD")
CALL = operations("CALL", "CALL_KW", "CALL_FUNCTION_EX")
IMPORT = operations("IMPORT_NAME")
DISCARD = operations("POP_TOP")
STORE_ATTRIBUTE = operations("STORE_ATTR", "DELETE_ATTR")
STORE_ITEM = operations("STORE_SUBSCR", "DELETE_SUBSCR")
STORE_GLOBAL = operations("STORE_GLOBAL", "DELETE_GLOBAL")
CONTAINS = operations("CONTAINS_OP")
CONSTANT = operations("LOAD_CONST", "LOAD_SMALL_INT")
_LOCAL = _starting("LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF") - operations("LOAD_FAST_AND_CLEAR")
_PAIR = operations("LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW", "STORE_FAST_LOAD_FAST")
_PADDING = operations("CACHE", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "KW_NAMES")
_JUMPS = frozenset({*opcode.hasjrel, *opcode.hasjabs})
_BRANCHES = _starting("POP_JUMP", "JUMP_IF", "PUSH_EXC_INFO")
_STORES = STORE_ATTRIBUTE | STORE_ITEM | STORE_GLOBAL | operations("STORE_DEREF")
_STORE_VARIABLE = operations("STORE_NAME", "STORE_GLOBAL", "STORE_FAST", "STORE_DEREF")
_STORE_LOCAL = operations("STORE_FAST", "STORE_DEREF", "STORE_FAST_LOAD_FAST")
_PLAIN_CALL = operations("CALL")
_IN_AN_IMPORT = _STORE_VARIABLE | operations("IMPORT_FROM", "SWAP", "POP_TOP")
_SUBSCRIPT = operations("BINARY_SUBSCR") or operations("BINARY_OP")
_RETURN = operations("RETURN_VALUE")
_BINARY, _ADDITIONS = operations("BINARY_OP"), (0, 10, 13, 23)
_WITH_CONSTANT = frozenset(number for number in opcode.hasconst if number < 256)
_COPY = operations("COPY")
_NULL = operations("PUSH_NULL")
_EXTENDED = opcode.opmap["EXTENDED_ARG"]
_PATTERNS: dict[frozenset[int], re.Pattern[bytes]] = {}
# The low bits of these arguments are flags.
_SHIFTS = {
    opcode.opmap["LOAD_GLOBAL"]: 1,
    opcode.opmap["LOAD_ATTR"]: int(sys.version_info >= (3, 12)),
    opcode.opmap["IMPORT_NAME"]: 2 if hasattr(sys, "get_lazy_imports") else 0,
}
_FUNCTION_FLAG = 0x1  # CO_OPTIMIZED
_STARRED = 0x4 | 0x8  # CO_VARARGS and CO_VARKEYWORDS


class Dotted(NamedTuple):
    """A variable and attributes of it, as in `os.path.join`."""

    names: tuple[str, ...]
    is_global: bool = False


class Constant(NamedTuple):
    value: object


Operand = Dotted | Constant | None  # None is computed


def only_stores_constants(code: CodeType, unread: Sequence[str]) -> bool:
    """As `self.seen = True` does, without a look at the variables in `unread`."""
    plain = ("RESUME", "NOP", "LOAD_CONST", "LOAD_SMALL_INT", "STORE_ATTR", "STORE_GLOBAL", "RETURN_")
    return all(
        step.opname.startswith(plain)
        or (step.opname in ("LOAD_FAST", "LOAD_FAST_BORROW") and step.argval not in unread)
        for step in dis.get_instructions(code)
    )


def is_function(code: CodeType) -> bool:
    """As opposed to the body of a module or a class."""
    return bool(code.co_flags & _FUNCTION_FLAG)


def with_nested(code: CodeType) -> list[CodeType]:
    found = [code]
    for outer in found:
        found += [constant for constant in outer.co_consts if type(constant) is CodeType]
    return found


class Instructions:
    """An instruction is known by its index, which is half its offset."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.operations, self._arguments = code.co_code[::2], code.co_code[1::2]

    def find(self, wanted: frozenset[int]) -> list[int]:
        if not wanted:  # this interpreter has none of them
            return []
        if wanted not in _PATTERNS:
            _PATTERNS[wanted] = _pattern(wanted)
        return [match.start() for match in _PATTERNS[wanted].finditer(self.operations)]

    def has(self, wanted: frozenset[int]) -> bool:
        return not wanted.isdisjoint(self.operations)

    def offsets(self, index: int) -> tuple[int, ...]:
        """Where tracing reports it: Python 3.11 reports its prefix instead."""
        return (2 * index, 2 * index - 2) if self.operations[index - 1] == _EXTENDED else (2 * index,)

    def argument(self, index: int) -> int:
        is_extended = index and self.operations[index - 1] == _EXTENDED
        return self._arguments[index] | (self.argument(index - 1) << 8 if is_extended else 0)

    def name(self, index: int) -> str:
        return self.code.co_names[self.argument(index) >> _SHIFTS.get(self.operations[index], 0)]

    def constant(self, index: int) -> object:
        is_listed = self.operations[index] == opcode.opmap["LOAD_CONST"]
        if is_listed or self.operations[index] in CONSTANT:
            return self.code.co_consts[self.argument(index)] if is_listed else self.argument(index)
        return None

    def first(self) -> int:
        """The first that tracing reports."""
        return self.operations.index(opcode.opmap["RESUME"]) + 1

    def before(self, index: int) -> int:
        index -= 1
        while index > 0 and self.operations[index] in _PADDING:
            index -= 1
        return max(index, 0)

    def after(self, index: int) -> int:
        index += 1
        while index < len(self.operations) - 1 and self.operations[index] in _PADDING:
            index += 1
        return min(index, len(self.operations) - 1)

    def is_discarded_call(self, index: int) -> bool:
        """`index` may lie in the call's cache, as a calling frame's does."""
        call = self.before(index + 1) if self.operations[index] in _PADDING else index
        return self.operations[call] in CALL and self.operations[self.after(call)] in DISCARD

    def leaves_a_with(self, call: int) -> bool:
        """Whether it is the call `__exit__(None, None, None)`."""
        for _ in range(3):
            call = self.before(call)
            if self.operations[call] not in CONSTANT or self.constant(call) is not None:
                return False
        return True

    def imports(self) -> Iterator[tuple[int, str, tuple[str, ...]]]:
        """Each import's index, its module with leading dots, and the names after `from ... import`."""
        for index in self.find(IMPORT):
            members, level = self.constant(self.before(index)), self.constant(self.before(self.before(index)))
            dots = "." * level if isinstance(level, int) else ""
            yield index, dots + self.name(index), members if isinstance(members, tuple) else ()

    def bound_by_import(self, index: int) -> Iterator[tuple[str, list[str]]]:
        """The variables that an import statement sets, each with the attributes that lead to its value."""
        attributes: list[str] = []
        while (operation := self.operations[index := self.after(index)]) in _IN_AN_IMPORT:
            if operation == opcode.opmap["IMPORT_FROM"]:
                attributes.append(self.name(index))
            elif operation in _STORE_VARIABLE:
                is_named = operation in opcode.hasname
                yield self.name(index) if is_named else self._local_names()[self.argument(index)], attributes
                attributes = []

    def attribute_loads(self, name: str) -> Iterator[int]:
        number, raw = self.code.co_names.index(name), self.code.co_code
        for operation in ATTRIBUTE:
            shift = _SHIFTS.get(operation, 0)
            for flag in range(1 << shift):
                instruction, at = bytes([operation, (number << shift | flag) & 0xFF]), -1
                while (at := raw.find(instruction, at + 1)) >= 0:
                    if at % 2 == 0 and self.name(at // 2) == name:
                        yield at // 2

    def is_local(self, index: int) -> bool:
        return self.operations[index] in _LOCAL

    def stores_and_returns(self) -> bool:
        """The shape of a function that fills a cache: it branches, keeps something, and gives a value."""
        names = self.code.co_names
        keeps = "setdefault" in names or (self.has(_BRANCHES) and (self.has(_STORES) or "setattr" in names))
        results = map(self.before, self.find(_RETURN) if keeps else ())
        return any(self.operations[index] not in CONSTANT for index in results)

    def stores_by_its_arguments(self) -> bool:
        """Whether all that it uses have a say in where it stores. If not, its first caller's serve all."""
        code = self.code
        count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & _STARRED).bit_count()
        used = {one.names[0] for index in self.find(_LOCAL | _PAIR) for one in self._variables(index)}
        keys: list[str] = []
        for index in self.find(STORE_ITEM | STORE_ATTRIBUTE):
            keys += self._variables_behind(index, 2 if self.operations[index] in STORE_ITEM else 1)
        for index in self.find(GLOBAL | ATTRIBUTE):
            places = {"setdefault": 1, "setattr": 2}.get(self.name(index), 0)
            arguments = (self.call_arguments(index) or []) if places else []
            keys += (one.names[0] for one in arguments[:places] if isinstance(one, Dotted))
        sources: dict[str, set[str]] = {}
        for index in self.find(_STORE_LOCAL):
            number = self.argument(index) >> 4 * (self.operations[index] in _PAIR)
            sources.setdefault(self._local_names()[number], set()).update(self._variables_behind(index, 1))
        for key in keys:
            keys += sources.pop(key, ())
        return used.intersection(code.co_varnames[:count]) <= {*keys, "self", "cls"}

    def _variables_behind(self, end: int, values: int) -> list[str]:
        """Those in the expressions that leave this many values just before `end`."""
        start = self.start_of(end, values)
        steps = [index for index in range(start, end) if self.operations[index] not in _PADDING]
        found = [one.names[0] for index in steps for one in self._variables(index)]
        is_half = self.operations[start] in _PAIR and sum(map(self._stack_effect, steps)) > values
        return found[is_half:]

    def calls_without_arguments(self) -> Iterator[tuple[int, Dotted]]:
        """What is called, and the instruction that loads it."""
        for call in self.find(_PLAIN_CALL):
            last = self.before(call)
            last = self.before(last) if self.operations[last] in _NULL else last
            if not self.argument(call) and (callee := self.ending_at(last)):
                yield last, callee

    def assigned(self, operations: frozenset[int]) -> frozenset[str]:
        """The names of the attributes or the global variables that it sets."""
        return frozenset(map(self.name, self.find(operations)))

    def may_store(self) -> bool:
        """Into an object, itself or by a method such as `append`."""
        is_dropped = (self.is_discarded_call(self.before(index)) for index in self.find(DISCARD))
        return self.has(_STORES) or "setdefault" in self.code.co_names or any(is_dropped)

    def may_change(self, name: str) -> bool:
        """What has this name: by setting it or its items, or by a method whose result it drops."""
        if name in self.assigned(STORE_GLOBAL | STORE_ATTRIBUTE):
            return True
        for index in self.find(STORE_ITEM | STORE_ATTRIBUTE | DISCARD):
            start = self.start_of(index, 2 if self.operations[index] in STORE_ITEM else 1)
            if (subject := self.starting_at(start)) and name in subject.names:
                return True
        return "setdefault" in self.code.co_names

    def uses_first_constant(self) -> bool:
        return any(self.argument(index) == 0 for index in self.find(_WITH_CONSTANT))

    def counts(self, name: str = "") -> bool:
        """Whether it adds or subtracts one. Given a name: to that attribute, and not of `self`."""
        for index in self.find(_BINARY):
            one = self.before(index)
            if self.argument(index) in _ADDITIONS and self.constant(one) == 1:
                load = self.before(one)
                if not name:
                    return True
                if self.operations[load] in ATTRIBUTE and self.name(load) == name:
                    owner = self.before(load)
                    owner = self.before(owner) if self.operations[owner] in _COPY else owner
                    return self.ending_at(owner) != Dotted(("self",))
        return False

    def _local_names(self) -> list[str]:
        return [*dict.fromkeys([*self.code.co_varnames, *self.code.co_cellvars]), *self.code.co_freevars]

    def _variables(self, index: int) -> list[Dotted]:
        operation = self.operations[index]
        if operation in GLOBAL:
            return [Dotted((self.name(index),), operation == opcode.opmap["LOAD_GLOBAL"])]
        if operation not in _LOCAL and operation not in _PAIR:
            return []
        names, number = self._local_names(), self.argument(index)
        return [Dotted((names[n],)) for n in (divmod(number, 16) if operation in _PAIR else [number])]

    def ending_at(self, index: int) -> Dotted | None:
        """The dotted name whose last part this instruction loads."""
        attributes = []
        while self.operations[index] in ATTRIBUTE:
            attributes.append(self.name(index))
            index = self.before(index)
        variables = self._variables(index)
        if not variables or self.operations[self.before(index)] == opcode.opmap["JUMP_FORWARD"]:
            return None
        return variables[-1]._replace(names=(*variables[-1].names, *reversed(attributes)))

    def item_ending_at(self, index: int) -> list[Operand]:
        """The table and the key, if this instruction ends an expression such as `a.b[c.d]`."""
        if self.operations[index] not in _SUBSCRIPT:
            return []
        key = self.ending_at(last := self.before(index))
        for _ in key.names if key else ():
            last = self.before(last)
        is_plain = key and self.operations[self.after(last)] not in _PAIR
        return [self.ending_at(last), key] if is_plain else []

    def is_jumped_to(self, index: int) -> bool:
        """Then the instruction before it need not be what gave its operand, as in `(a or b).c`."""
        targets = dis.findlabels(self.code.co_code)  # type: ignore[arg-type]
        return not set(targets).isdisjoint(self.offsets(index))

    def starting_at(self, index: int) -> Dotted | None:
        index = self.after(index) if self.operations[index] in _NULL else index
        while self.operations[self.after(index)] in ATTRIBUTE:
            index = self.after(index)
        return self.ending_at(index)

    def _stack_effect(self, index: int) -> int:
        operation = self.operations[index]
        if sys.version_info < (3, 12) and operation == opcode.opmap["CALL"]:  # with its PRECALL
            return -self.argument(index) - 1
        argument = self.argument(index) if operation >= opcode.HAVE_ARGUMENT else None
        effect: int = opcode.stack_effect(operation, argument, jump=False)
        return effect

    def start_of(self, end: int, values: int) -> int:
        """The first instruction of the expressions that leave this many values just before `end`."""
        index, depth = end, 0
        while index > 0 and depth < values:
            index = self.before(index)
            depth += self._stack_effect(index)
        return index

    def operands(self, start: int, end: int) -> list[Operand]:
        """Every dotted name and constant in a range."""
        found: list[Operand] = []
        while start < end:
            if self.operations[start] in CONSTANT:
                found.append(Constant(self.constant(start)))
            elif self._variables(start):
                found += [*self._variables(start)[:-1], self.starting_at(start)]
            start = self.after(start)
        return found

    def call_arguments(self, callee: int) -> list[Operand] | None:
        """Those of the call of what this instruction loads. None if that is not seen to be called."""
        index = self.after(callee)
        index = self.after(index) if self.operations[index] in _NULL else index
        stack: list[Operand] = []
        while index < len(self.operations) - 1:
            operation, effect = self.operations[index], self._stack_effect(index)
            if operation in CALL and len(stack) + effect < 0:
                if operation == opcode.opmap["CALL_FUNCTION_EX"]:
                    return [None, None]
                count = len(stack) - (operation != opcode.opmap["CALL"])  # the keywords' names come last
                return stack[:count] if self.argument(index) == count else None
            if operation in _JUMPS:  # the arguments before the condition are known
                return [*stack[:-1], None, None] if stack else None
            top = stack[-1] if stack else None
            if operation in CONSTANT:
                stack.append(Constant(self.constant(index)))
            elif variables := self._variables(index):
                stack += [*variables, None][:effect]
            elif operation in ATTRIBUTE and isinstance(top, Dotted):
                stack[-1:] = [top._replace(names=(*top.names, self.name(index))), None][: effect + 1]
            elif effect > 0 and operation not in ATTRIBUTE:
                stack += [None] * effect
            elif len(stack) + effect < 1:
                return None
            else:
                stack[len(stack) + min(effect, 0) - 1 :] = [None] * (1 + max(effect, 0))
            index = self.after(index)
        return None
