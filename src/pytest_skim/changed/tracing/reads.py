"""What tests take from outside: files, variables, modules by name, programs and connections."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from pytest_skim.changed.model import LISTED, UNTRACED
from pytest_skim.compat.importing import import_attempts
from pytest_skim.observe import interceptors
from pytest_skim.observe.watch import IMPORT_MACHINERY, IMPORTED, METADATA, READS_ALL_MODULES, wants_numbers
from pytest_skim.records import inputs
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.places import absolute

_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")
_OF_THE_RUN = ("_pytest.", "pluggy.", "pytest_skim.", "xdist.", "coverage.", *READS_ALL_MODULES)
_PROCESSES = ("os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.fork", "os.forkpty", "os.startfile")
_MOST_LOOKS = 5  # at the stack for one input, to see who may keep it
Handler = Callable[..., None]


class Reads:
    """Tests replace much of the standard library, so values are taken only when they have ended."""

    def __init__(
        self,
        values: Inputs,
        note: Callable[[FrameType, str, bool], None],
        safely: Callable[[Handler], Handler],
    ) -> None:
        self.databases: set[str] = set()  # their keys
        self._written: set[str] = set()
        self._inputs, self._places = values, values.places
        self._note, self._safely = note, safely
        self._temporary = tuple({os.path.join(f(tempfile.gettempdir()), "") for f in (str, os.path.realpath)})
        self._names: dict[str, str] = {}
        self._looks = collections.Counter[str]()
        self._bound: list[Callable[[], Any]] = []

    def start(self, stack: contextlib.ExitStack, others: Mapping[str, Handler]) -> None:
        handlers: dict[str, Handler] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "sqlite3.connect": self._opened_database,
            "pickle.find_class": lambda frame, arguments: self.asked_for(frame, arguments[0]),
            "subprocess.Popen": self._ran,
            "socket.bind": lambda frame, arguments: self._bound.append(weakref.ref(arguments[0])),
            "socket.connect": self._connected,
            **dict.fromkeys(_PROCESSES, self._started),
        }
        safely = self._safely
        handlers = {**others, **{event: safely(handler) for event, handler in handlers.items()}}
        stack.enter_context(interceptors.audit_events(handlers))
        stack.enter_context(interceptors.path_probes(safely(self._probed)))
        stack.enter_context(interceptors.environment_access(safely(self._variable), lambda frame, name: None))
        stack.enter_context(import_attempts(safely(self._imported)))

    def is_temporary(self, path: str) -> bool:
        return path.startswith(self._temporary) and not self._places.in_tree(path)

    def add(self, frame: FrameType, key: str) -> None:
        self._looks[key] += 1
        self._note(frame, key, self._looks[key] <= _MOST_LOOKS or key.startswith((inputs.FILE, UNTRACED)))

    def _name(self, path: object) -> str:
        """Portable, or empty if it can be no input."""
        if not isinstance(path, str | bytes | os.PathLike):
            return ""
        try:
            full = os.fsdecode(path)
            full = full if full in self._names else absolute(full)
        except (OSError, TypeError, ValueError):  # the test's own call will say so
            return ""
        if type(full) is not str or self.is_temporary(full):
            return ""
        if full not in self._names:
            places = self._places
            is_input = places.is_project(full) and not full.startswith(_SYSTEM_FOLDERS)
            name = (
                places.portable(full)
                if is_input and inputs.TOOL_FOLDERS.isdisjoint(full.split(os.sep))
                else ""
            )
            is_above = places.is_above_root(full) and not places.in_tree(full)
            self._names[full] = "" if is_above or self._inputs.is_ignored(name) else name
        return self._names[full]

    def _access(self, frame: FrameType, kind: str, path: object) -> None:
        if (name := self._name(path)) and name not in self._written and _is_for_a_test(frame, name):
            self.add(frame, kind + name)

    def _opened(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path, _, flags = arguments
        if not flags & (os.O_WRONLY | os.O_TRUNC):
            self._access(frame, inputs.FILE, path)
        elif flags & (os.O_TRUNC | os.O_EXCL):
            self._written.add(self._name(path))

    def _opened_database(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        self.databases.add(inputs.FILE + self._name(arguments[0]))
        self._access(frame, inputs.FILE, arguments[0])

    def _listed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        self._access(frame, inputs.LISTING, "." if arguments[0] is None else arguments[0])

    def _probed(self, frame: FrameType, path: object) -> None:
        if self._name(path):
            asker = str(frame.f_globals.get("__name__"))
            # linecache checks the file, and then serves what it read earlier.
            is_read = asker == "linecache" or (wants_numbers(frame) and "shutil" not in asker)
            self._access(frame, inputs.FILE if is_read else inputs.PROBE, path)

    def _variable(self, frame: FrameType, name: str | None) -> None:
        if name is not None and self._inputs.is_ignored(name):
            return
        asker = _past(frame, lambda module: module in ("os", "collections.abc"))
        if name is None or inputs.INCIDENTAL_VARIABLE.fullmatch(name):
            file = asker.f_globals.get("__file__")
            if type(file) is not str or not self._places.is_project(file):
                return
        if _is_for_a_test(asker, ""):
            self.add(frame, inputs.ENVIRONMENT if name is None else inputs.VARIABLE + name)

    def _imported(self, frame: FrameType, name: str) -> None:
        if frame.f_code.co_name == "_gcd_import":
            self.asked_for(frame, name)
        else:
            self.add(frame, IMPORTED + name)

    def asked_for(self, frame: FrameType, name: str) -> None:
        self.add(frame, IMPORTED + LISTED + name)

    def _ran(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        _, words, folder, environment = arguments
        argv = words.split() if isinstance(words, str) else [os.fsdecode(word) for word in words]
        name = self._inputs.commands.name(argv, absolute(os.fsdecode(folder or ".")), environment)
        if name is not None:
            self.add(frame, inputs.COMMAND + name)
        elif argv and not self._inputs.is_ignored(program := os.path.basename(argv[0])):
            self.add(frame, f"{UNTRACED}runs {program}")

    def _started(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if frame.f_globals.get("__name__") != "subprocess":
            self.add(frame, UNTRACED + "starts a process")

    def _connected(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        """A server in another process may run the project's code. One in this process is traced."""
        where = arguments[1]
        port = where[1] if type(where) is tuple and where[1:] else where
        for reference in list(self._bound):
            try:
                own = reference().getsockname()
            except (AttributeError, OSError):
                self._bound.remove(reference)
                continue
            if (own[1] if type(own) is tuple else own) == port:
                return
        name = ":".join(map(str, where[:2])) if type(where) is tuple else str(where)
        if not self._inputs.is_ignored(name):
            self.add(frame, f"{UNTRACED}connects to {name}")


def _past(frame: FrameType, only_passes_on: Callable[[str], bool]) -> FrameType:
    while frame.f_back is not None and only_passes_on(str(frame.f_globals.get("__name__"))):
        frame = frame.f_back
    return frame


def _is_for_a_test(frame: FrameType | None, name: str) -> bool:
    """Not if pytest asks, or Python as it looks for modules and distributions."""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        is_import = module.startswith(IMPORT_MACHINERY) and frame.f_code.co_name != "get_data"
        if is_import and frame.f_code.co_name != "_call_with_frames_removed":
            return False
        if module.startswith(METADATA):
            return "-info/" in name
        if module == "inspect" and frame.f_code.co_name in ("getsourcefile", "getmodule"):
            return False  # it looks at the path of every module
        if module.partition(".")[0] not in sys.stdlib_module_names:
            return not module.startswith(_OF_THE_RUN) or frame.f_code.co_name == "copy_example"
        frame = frame.f_back
    return True
