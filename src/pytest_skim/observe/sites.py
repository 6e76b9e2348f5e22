"""The instructions at which code does something that its names alone do not show."""

from __future__ import annotations

import builtins
import enum
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

from pytest_skim.compat import bytecode
from pytest_skim.compat.bytecode import Constant, Dotted, Instructions, Operand
from pytest_skim.observe import objects
from pytest_skim.observe.objects import UNKNOWN


class Kind(enum.Enum):
    IMPORT = enum.auto()  # operands: the module, and the names after `from ... import`
    IMPORT_BY_NAME = enum.auto()  # `__import__(name)`
    LOOKUP = enum.auto()  # operands: an object, and the name that is looked up in it
    LISTING = enum.auto()  # operands: an object whose names are listed
    NAMESPACE = enum.auto()  # the same for `__dict__` and `vars`, which leave an instance's class out.
    # For `table[key].__dict__`, those two follow
    OWN_NAMES = enum.auto()  # `globals()`
    SUBCLASSES = enum.auto()
    ANY_MODULE = enum.auto()  # `sys.modules[name]`
    OUTSIDE = enum.auto()  # operands: a function that may read the clock or the machine, and its arguments
    TODAY = enum.auto()  # the same, where only the date of its result is used
    COMMAND_LINE = enum.auto()  # operands: the flag that is looked for
    PATH = enum.auto()  # a function of the standard library that gives a path as a string
    STATEMENT = enum.auto()  # a call whose result is dropped. Operands: the callee, then all that it names
    STORE = enum.auto()  # an assignment to an attribute or an item. The same operands


class Site:
    __slots__ = ("kind", "operands")

    def __init__(self, kind: Kind, operands: Sequence[Operand]) -> None:
        self.kind, self.operands = kind, operands


_LOOKUPS = frozenset({"getattr", "hasattr"})
_GETTERS = frozenset({"attrgetter", "methodcaller", "__getattribute__"})
_LISTINGS = frozenset({"dir", "vars"})
# Functions of C that no audit event reports. The name only chooses the site: the object there decides.
OUTSIDE = frozenset(
    [
        "time",
        "time_ns",
        "localtime",
        "gmtime",
        "ctime",
        "asctime",
        "strftime",
        "monotonic",
        "monotonic_ns",
        "perf_counter",
        "perf_counter_ns",
        "now",
        "utcnow",
        "today",
        "urandom",
        "_urandom",
        "getpid",
        "getppid",
        "random",
        "randint",
        "randrange",
        "choice",
        "choices",
        "sample",
        "shuffle",
        "uniform",
        "getrandbits",
        "randbytes",
        "getuid",
        "geteuid",
        "getgid",
        "getegid",
        "getgroups",
        "getlogin",
        "cpu_count",
        "sched_getaffinity",
        "gethostname",
        "uname",
        "node",
        "release",
        "getcwd",
        "getloadavg",
        "statvfs",
    ]
)
_IN_ANY_CODE = (
    _LOOKUPS | _GETTERS | _LISTINGS | OUTSIDE | {"__dict__", "__subclasses__", "__import__", "argv"}
)
_IN_THE_PROJECT = _IN_ANY_CODE | {"globals", "locals", "modules", "invocation_params"}
_PATH_MAKERS = {("pathlib", "__str__"), ("pathlib", "__fspath__"), ("posixpath", "join"), ("ntpath", "join")}
_OF_THE_DATE = frozenset({"year", "month", "day", "date", "weekday", "tm_year", "tm_mon", "tm_mday"})
_TIME = ("hour", "minute", "second", "microsecond")
_NAME_LOADS = bytecode.GLOBAL | bytecode.ATTRIBUTE
_STATEMENT_ENDS = bytecode.DISCARD | bytecode.STORE_ATTRIBUTE | bytecode.STORE_ITEM


def sites_of(code: CodeType, is_project: bool, library: str) -> dict[int, Site]:
    """By offset."""
    if (library, code.co_name) in _PATH_MAKERS:
        return {2 * Instructions(code).first(): Site(Kind.PATH, [])}
    wanted = (_IN_THE_PROJECT if is_project else _IN_ANY_CODE).intersection(code.co_names)
    if not (wanted or is_project):
        return {}
    steps = Instructions(code)
    found = list(_named(steps, wanted)) if wanted else []
    if is_project:
        found += [(i, Site(Kind.IMPORT, [*map(Constant, rest)])) for i, *rest in steps.imports()]
    return {offset: site for index, site in found for offset in steps.offsets(index)}


def statements_of(code: CodeType) -> dict[int, Site]:
    steps, found = Instructions(code), {}
    for index in steps.find(_STATEMENT_ENDS):
        operation = steps.operations[index]
        call = steps.before(index)
        if operation in bytecode.DISCARD and (not steps.is_discarded_call(call) or steps.leaves_a_with(call)):
            continue
        target = steps.start_of(index, 2 if operation in bytecode.STORE_ITEM else 1)
        start = target if operation in bytecode.DISCARD else steps.start_of(target, 1)
        kind = Kind.STATEMENT if operation in bytecode.DISCARD else Kind.STORE
        if subject := steps.starting_at(target):
            name = Constant(steps.name(index) if operation in bytecode.STORE_ATTRIBUTE else None)
            site = Site(kind, [subject, name, *steps.operands(start, index)])
            found.update(dict.fromkeys(steps.offsets(index), site))
    return found


def _named(steps: Instructions, wanted: frozenset[str]) -> Iterator[tuple[int, Site]]:
    for index in steps.find(_NAME_LOADS):
        if (name := steps.name(index)) in wanted and (site := _site(steps, index, name)):
            yield index, site


def _site(steps: Instructions, index: int, name: str) -> Site | None:
    is_attribute = steps.operations[index] in bytecode.ATTRIBUTE
    if name in ("__dict__", "__subclasses__"):
        last, is_plain = steps.before(index), is_attribute and not steps.is_jumped_to(index)
        subject = steps.ending_at(last) if is_plain else None
        item = steps.item_ending_at(last) if is_plain and not steps.is_jumped_to(last) else []
        return Site(Kind.NAMESPACE if name == "__dict__" else Kind.SUBCLASSES, [subject, *item])
    if name in ("argv", "invocation_params", "modules"):
        return _process_site(steps, index, name)
    arguments = steps.call_arguments(index)
    if name in OUTSIDE:
        callee = steps.ending_at(index)
        kind = Kind.TODAY if arguments == [] and _keeps_only_the_date(steps, index) else Kind.OUTSIDE
        return None if callee is None or arguments is None else Site(kind, [callee, *arguments])
    first, second, *_ = [*(arguments or []), None, None]
    if name in _GETTERS:
        looked_up = (arguments or [None])[-1] if is_attribute else first
        subject = first if name == "__getattribute__" and second else None
        return None if isinstance(looked_up, Constant) else Site(Kind.LOOKUP, [subject, looked_up])
    if is_attribute:
        return None
    if name in _LOOKUPS:
        return None if isinstance(second, Constant) else Site(Kind.LOOKUP, [first, second])
    if name == "__import__":
        return Site(Kind.IMPORT_BY_NAME, [first])
    if name in _LISTINGS and arguments != []:
        # A variable may be called `dir`.
        kind = Kind.LISTING if name == "dir" else Kind.NAMESPACE
        return Site(kind, [first]) if arguments or steps.code.co_name != "<module>" else None
    is_module_level = name == "globals" or not bytecode.is_function(steps.code)
    return Site(Kind.OWN_NAMES, []) if is_module_level else None


def _keeps_only_the_date(steps: Instructions, callee: int) -> bool:
    """As in `now().year` and `now().replace(hour=0, minute=0, second=0, microsecond=0)`."""
    call = next(index for index in steps.find(bytecode.CALL) if index > callee)
    if steps.operations[use := steps.after(call)] not in bytecode.ATTRIBUTE:
        return False
    return steps.name(use) in _OF_THE_DATE or (steps.name(use) == "replace" and _TIME in steps.code.co_consts)


def _process_site(steps: Instructions, index: int, name: str) -> Site | None:
    following = steps.after(index)
    if name == "modules":
        return Site(Kind.ANY_MODULE, [steps.ending_at(index), *steps.operands(following, following + 1)])
    if steps.constant(following) == 0 and steps.operations[steps.after(following)] not in bytecode.CONSTANT:
        return None  # the program's name
    start = steps.before(steps.start_of(following, 1))
    is_search = steps.operations[following] in bytecode.CONTAINS
    flag = steps.constant(start) if is_search else None
    return Site(Kind.COMMAND_LINE, [steps.ending_at(index) if name == "argv" else None, Constant(flag)])


def values_along(operand: Dotted, frame: FrameType) -> list[Any]:
    """The variable's value and then each attribute's, as far as they can be told."""
    name, *rest = operand.names
    value = UNKNOWN
    for namespace in ({} if operand.is_global else frame.f_locals, frame.f_globals, vars(builtins)):
        if name in namespace:
            value = namespace[name]
            break
    found = []
    while value is not UNKNOWN:
        found.append(value)
        value = objects.attribute(value, rest.pop(0)) if rest else UNKNOWN
    return found


def value_of(operand: Operand, frame: FrameType) -> Any:
    if not isinstance(operand, Dotted):
        return UNKNOWN if operand is None else operand.value
    if (
        len(operand.names) == 1
        and not operand.is_global
        and operand.names[0] in (variables := frame.f_locals)
    ):
        return variables[operand.names[0]]
    found = values_along(operand, frame)
    return found[-1] if len(found) == len(operand.names) else UNKNOWN
