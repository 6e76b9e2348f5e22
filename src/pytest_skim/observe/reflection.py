"""What happens at a site: names that are computed, namespaces that are listed, the clock and the machine."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Any

from pytest_skim.compat.bytecode import Constant, Dotted, Instructions, Operand, is_function
from pytest_skim.observe import objects
from pytest_skim.observe.objects import UNKNOWN, Namespaces
from pytest_skim.observe.observation import Function, Observation
from pytest_skim.observe.sites import OUTSIDE, Kind, Site, value_of, values_along
from pytest_skim.observe.watch import Watcher
from pytest_skim.records import inputs
from pytest_skim.records.model import EVERY_IMPORT

CLOCK, _CHANCE, _LOAD = "reads the clock", "uses random numbers", "looks at the machine's state"
_TODAY = inputs.MACHINE + "datetime.date.today"
# With the number of arguments from which they are told the time instead.
_UNREPEATABLE = {
    **{f"time.{name}": (CLOCK, 1) for name in ("time", "time_ns", "localtime", "gmtime", "ctime", "asctime")},
    "time.strftime": (CLOCK, 2),
    **{f"os.{name}": (_CHANCE, 9) for name in ("urandom", "getpid", "getppid")},
    **{f"os.{name}": (_LOAD, 9) for name in ("getloadavg", "statvfs")},
}
# The standard library uses the clock and chance for time stamps, time limits and the names of files.
_FOR_ITSELF = frozenset({"logging", "tempfile", "subprocess", "threading", "queue", "selectors", "platform"})


ANY_SUBCLASSES = "subclasses any class"  # for one that a function has made, whose bases are not known


def subclasses_name(cls: type) -> str:
    return f"subclasses {objects.qualified_name(cls)}"


class Reflection:
    def __init__(self, names: Namespaces, watcher: Watcher, imported: Callable[[str], None]) -> None:
        self._names = names
        self._watcher = watcher
        self._imported = imported

    def at(self, site: Site, frame: FrameType, function: Function, seen: Observation) -> bool:
        """Returns whether the site may show something else the next time."""
        operands = site.operands
        match site.kind:
            case Kind.LOOKUP:
                name = value_of(operands[1], frame)
                if type(name) is not str:
                    self._listed(operands[0], frame, function, seen)
                elif name == "__dict__":
                    self._namespace(operands[0], frame, function, seen)
                elif name not in seen.names:
                    seen.names.update([name, *name.split(".")])
            case Kind.LISTING:
                self._listed(operands[0], frame, function, seen)
            case Kind.NAMESPACE:
                table, key = (value_of(operand, frame) for operand in [*operands, None, None][1:3])
                if table is sys.modules and type(key) is str:
                    seen.enumerated.update(self._names.behind(sys.modules.get(key)))
                    return True
                return self._namespace(operands[0], frame, function, seen)
            case Kind.SUBCLASSES:
                known = value_of(operands[0], frame)
                bases = (
                    [known] if objects.is_class(known) and known is not type else _in_hand(frame, function)
                )
                seen.names.update([ANY_SUBCLASSES], map(subclasses_name, filter(objects.is_class, bases)))
            case Kind.OWN_NAMES:
                seen.enumerated.add(function.path)
                return False
            case Kind.ANY_MODULE | Kind.IMPORT_BY_NAME:
                self._module_by_name(site, frame, function, seen)
            case Kind.COMMAND_LINE:
                self._command_line(operands, frame)
            case Kind.PATH:
                _note_path(frame, seen)
            case Kind.OUTSIDE | Kind.TODAY:
                return self._outside(site, frame, function, seen)
        return True

    def blindly(self, site: Site, frame: FrameType, function: Function, seen: Observation) -> None:
        """Once the function has returned, its variables show only the last round of a loop."""
        self.at(site, frame, function, seen)
        if site.kind in (Kind.LOOKUP, Kind.LISTING, Kind.NAMESPACE, Kind.SUBCLASSES):
            self.at(Site(site.kind, [None, None]), frame, function, seen)

    def _namespace(self, subject: Operand, frame: FrameType, function: Function, seen: Observation) -> bool:
        value = value_of(subject, frame)
        if value is UNKNOWN or objects.is_class(value) or objects.is_module(value):
            self._listed(subject, frame, function, seen)
            return True
        return subject != Dotted(("self",))  # a method of an instance will not be called on a class

    def _listed(self, subject: Operand, frame: FrameType, function: Function, seen: Observation) -> None:
        along = values_along(subject, frame) if isinstance(subject, Dotted) else []
        if isinstance(subject, Dotted) and len(along) == len(subject.names):
            seen.enumerated.update(self._names.behind(along[-1]))
        elif not isinstance(subject, Constant):
            seen.reflects |= bool(function.path)
            for value in (*along, *_in_hand(frame, function)):
                seen.enumerated.update(self._names.behind(value))
                if type(value) is str and value.replace(".", "").isidentifier():
                    seen.names.update(value.split("."))

    def _module_by_name(self, site: Site, frame: FrameType, function: Function, seen: Observation) -> None:
        *table, key = [*site.operands, None][: 2 if site.kind is Kind.ANY_MODULE else 1]
        if table and value_of(table[0], frame) is not sys.modules:
            return
        name = value_of(key, frame)
        if type(name) is str and (function.path or self._names.of_module(sys.modules.get(name))):
            self._imported(name)
            for member in function.strings:  # as in `fromlist`
                if f"{name}.{member}" in sys.modules:
                    self._imported(f"{name}.{member}")
        elif function.path:
            seen.modules.add(EVERY_IMPORT)

    def _command_line(self, operands: Sequence[Operand], frame: FrameType) -> None:
        subject, flag = (value_of(operand, frame) for operand in operands)
        askers = self._watcher.askers(frame) if operands[0] is None or subject is sys.argv else None
        if askers and askers.project:
            is_flag = type(flag) is str and flag.startswith("-")
            self._watcher.depend(askers, inputs.OPTION + (flag if is_flag else "-"))

    def _outside(self, site: Site, frame: FrameType, function: Function, seen: Observation) -> bool:
        callee, *arguments = site.operands
        assert isinstance(callee, Dotted)
        key, why = _outside_input(callee, values_along(callee, frame), len(arguments), bool(function.path))
        seen.has_read_the_clock |= why == CLOCK
        if why == CLOCK and site.kind is Kind.TODAY and not callee.names[-1].startswith(("utc", "gm")):
            key, why = _TODAY, ""
        askers = self._watcher.askers(frame) if key or why else None
        if askers and why == _CHANCE and (askers.libraries or function.library not in ("", "uuid")):
            return True  # for a seed or an id of its own. Tests that differ by chance show in the self-check
        if askers and askers.project and _FOR_ITSELF.isdisjoint(askers.modules):
            if key:
                self._watcher.depend(askers, key)
            else:
                self._watcher.give_up(askers, why)
        return bool(key or why) or not callee.is_global


def renamed_outside_calls(code: CodeType, frame: FrameType) -> Iterator[tuple[int, Site]]:
    """Sites for calls such as `self.clock()`. Ask as it starts: most of a function's callees show by then."""
    steps = Instructions(code)
    own = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :]
    for index, callee in steps.calls_without_arguments():
        is_bound_later = not is_function(code) or (len(callee.names) == 1 and callee.names[0] in own)
        if is_bound_later or any(_outside_input(callee, values_along(callee, frame), 0, True)):
            yield from ((offset, Site(Kind.OUTSIDE, [callee])) for offset in steps.offsets(index))


def _outside_input(callee: Dotted, along: list[Any], arguments: int, is_project: bool) -> tuple[str, str]:
    """An input's key, or else why there can be none."""
    last, count = callee.names[-1], len(callee.names)
    function: Any = along[-1] if len(along) == count else UNKNOWN
    owner = along[count - 2] if len(along) >= count - 1 > 0 else UNKNOWN
    if type(function) is functools.partial:
        arguments, function = arguments + len(function.args), function.func
    if type(function) is BuiltinFunctionType:  # under whichever name
        last, owner = function.__name__, function.__self__
    if last in ("now", "utcnow", "today"):
        bases = objects.ancestry(owner if objects.is_class(owner) else type(owner))
        if (date := objects.by_name("datetime", "date")) in bases:
            return (_TODAY, "") if owner is date else ("", CLOCK)
    if last not in OUTSIDE or not callable(function):
        return "", ""
    for home in ("os", "time", "socket", "platform", "random"):
        name = f"{home}.{last.removeprefix('_')}"
        if objects.by_name(*name.split(".")) is not function:
            continue
        if name in inputs.MACHINE_FUNCTIONS:
            return inputs.MACHINE + name, ""
        if name == "os.getcwd":
            return inputs.WORKING_FOLDER, ""
        usual = {"random": _CHANCE, "time": CLOCK if is_project else ""}.get(home, "")
        why, told_from = _UNREPEATABLE.get(name, (usual, 9))
        return "", why if arguments < told_from else ""
    return "", ""


def _note_path(frame: FrameType, seen: Observation) -> None:
    """A path becomes a string. C code may open that, where no audit event shows it."""
    caller = str((frame.f_back or frame).f_globals.get("__name__")).partition(".")[0]
    if caller not in sys.stdlib_module_names and caller not in ("_pytest", "pytest_skim"):
        code, variables = frame.f_code, frame.f_locals
        first, *rest = (variables[name] for name in code.co_varnames[: 2 if code.co_name == "join" else 1])
        parts = [first, *(rest[0] if rest else ())]
        if all(type(part) is str or objects.home_of(type(part)).startswith("pathlib") for part in parts):
            seen.paths.add(os.path.abspath(os.path.join(*parts)))


def _in_hand(frame: FrameType, function: Function) -> Iterable[Any]:
    """The variables of a function, and the members of those that are small collections."""
    namespace = frame.f_globals
    values = [namespace[name] for name in function.code.co_names if name in namespace]
    if frame.f_locals is not namespace:
        values += frame.f_locals.values()
    inner = (
        one for value in values if type(value) in (list, tuple, set) and len(value) < 100 for one in value
    )
    return [*values, *inner]
