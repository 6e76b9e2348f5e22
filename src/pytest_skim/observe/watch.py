"""Attributes each input from outside to the import that asked for it, and to the code that may keep it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple, Protocol

from pytest_skim.compat.bytecode import with_nested
from pytest_skim.compat.identity import address
from pytest_skim.compat.importing import import_attempts
from pytest_skim.observe import interceptors, objects
from pytest_skim.observe.observation import Kept, Observation
from pytest_skim.records import inputs
from pytest_skim.records.commands import asks_about_the_machine
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.model import REBOUND, Holder
from pytest_skim.records.places import Owner

# In place of an input's key, for what a function has imported, and for what cannot be checked again.
IMPORTED, UNWATCHABLE = "imported:", "unwatchable:"
IMPORT_MACHINERY = ("importlib._bootstrap", "_frozen_importlib", "zipimport", "_pytest.assertion.rewrite")
# They search sys.path for distributions, which every record depends on anyway, bar the project's own.
METADATA = ("importlib.metadata", "importlib_metadata", "pkg_resources")
_PATH_HELPERS = frozenset({"pathlib", "pathlib._local", "pathlib._abc", "genericpath", "posixpath", "ntpath"})
# Most accesses are pytest's walk and skim's own. This spares them the look at the whole stack.
_OF_NO_INTEREST = ("_pytest.main", "_pytest.python", "_pytest.pathlib", "_pytest.config", "pytest_skim.")
# It reads every module for constants to put into examples, which shape no id.
READS_ALL_MODULES = ("hypothesis.internal.constants_ast", "_hypothesis_pytestplugin")
# They read variables to find programs, temporary folders and the terminal, and hand none on.
_OWN_AFFAIRS = frozenset({"subprocess", "tempfile", "argparse"})
_ENVIRON_HELPERS = frozenset({"os", "collections.abc", "_collections_abc"})
_SYSTEM_FOLDERS = ("/proc/", "/sys/")
_STAT_FIELDS = frozenset({"st_size", "st_mode"})
_TIME_FIELDS = frozenset({"st_mtime", "st_mtime_ns", "getmtime", "st_ctime", "st_ctime_ns", "getctime"})
_PYTEST_VALUES = os.path.join(".pytest_cache", "v", "")  # what `config.cache.get` reads
_WRITING = os.O_WRONLY | os.O_RDWR
_UNWATCHABLE = {
    "os.system": "runs a shell command",
    "os.exec": "runs a program",
    "os.spawn": "runs a program",
    "os.posix_spawn": "runs a program",
    "os.fork": "starts a process",
    "socket.connect": "opens a connection",
    "socket.sendto": "opens a connection",
    "socket.getaddrinfo": "looks up a host",
    "socket.gethostbyname": "looks up a host",
}


class Refused(BaseException):
    """Raised in a hook that is only being tried, as it opens a file to write."""


class Askers(NamedTuple):
    """The stack, from the access up to the import or the hook call that it is part of."""

    project: list[str]  # innermost first
    libraries: list[str]
    modules: list[str]  # the names of the modules in between that belong to neither
    frames: list[FrameType]


class Unwatched(NamedTuple):
    """A use of something that cannot be checked again."""

    what: str
    path: str
    line: int
    command: tuple[str, ...]
    during: str  # the import of this module or test file; empty in a hook


class Observations(Protocol):
    start_up: Observation

    @property
    def current(self) -> Observation:
        """The innermost that is no library's import."""

    def contain(self, error: Exception) -> None: ...

    def imported(self, name: str) -> None: ...


class Watcher:
    """What a library does as it loads, or in its own hooks, counts for the start-up if the project could
    be what it looks at, and is ignored otherwise.
    """

    def __init__(self, observations: Observations, values: Inputs) -> None:
        # What was read while a function ran. It may have kept that for later callers.
        self.kept: Kept = {}
        self.unwatched: dict[Unwatched, None] = {}
        self.is_recording = True  # if not, it spares itself the commonest inputs
        self.writes = 0  # to files and variables
        self.opened_to_write = 0  # any file, also in a tool's folder
        self.asked_by_libraries: set[str] = set()  # the names of modules
        self._refuses_writes = False
        self._observations = observations
        self._inputs = values
        self._places = values.places
        self._files_read: set[str] = set()
        self.written: dict[str, Observation] = {}
        self.scratch: tuple[str, ...] = ()  # the temporary files and folders that this process has made
        self._thread = threading.get_ident()

    def start(self, stack: contextlib.ExitStack, others: dict[str, Callable[..., None]]) -> None:
        """`others` are more handlers of audit events."""
        handlers: dict[str, Callable[..., None]] = {
            **others,
            "open": self._opened,
            "os.putenv": self._put_variable,
            "os.mkdir": self._made_folder,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "subprocess.Popen": self._ran,
            "sqlite3.connect": self._opened_database,
            "tempfile.mkdtemp": self._made_scratch,
            "tempfile.mkstemp": self._made_scratch,
            **{event: functools.partial(self._unwatchable, what) for event, what in _UNWATCHABLE.items()},
        }
        safely = self._safely
        stack.enter_context(interceptors.audit_events({name: safely(f) for name, f in handlers.items()}))
        stack.enter_context(interceptors.path_probes(safely(self._probed)))
        stack.enter_context(interceptors.environment_access(safely(self._read), safely(self._wrote)))
        stack.enter_context(import_attempts(safely(self._imported)))

    @contextlib.contextmanager
    def refusing_writes(self) -> Iterator[None]:
        self._refuses_writes = True
        try:
            yield
        finally:
            self._refuses_writes = False

    def option_read(self, frame: FrameType, name: str) -> None:
        # Not through pytest's other functions, which consult the verbosity all the time.
        if _caller(frame, past={"_pytest.config"}).startswith(("_pytest.", "pluggy.", "pytest_skim.")):
            return
        askers = self.askers(frame)
        if askers and askers.project:
            self.depend(askers, inputs.OPTION + name)

    def _safely(self, handler: Callable[..., None]) -> Callable[..., None]:
        def handle(frame: FrameType, detail: object) -> None:
            try:
                handler(frame, detail)
            except Exception as error:  # it would surface in the project's own call
                self._observations.contain(error)

        return handle

    def askers(self, frame: FrameType | None) -> Askers | None:
        """None when skim itself asks."""
        askers = Askers([], [], [], [])
        namespace: object = None
        is_module = False
        while frame is not None:
            if frame.f_globals is not namespace:  # most frames are called from their own module
                namespace = frame.f_globals
                name, file = frame.f_globals.get("__name__"), frame.f_globals.get("__file__")
                if isinstance(name, str) and name.startswith("pluggy."):
                    return askers
                if is_module := isinstance(file, str):
                    owner, label = self._places.owner(str(file))
                    if owner is Owner.SKIM:
                        return askers if askers.project else None
                    if owner is Owner.RUNTIME:
                        askers.modules.append(str(name))
                    else:
                        (askers.project if owner is Owner.PROJECT else askers.libraries).append(label)
            askers.frames.append(frame)
            if is_module and frame.f_code.co_name == "<module>" and frame.f_code.co_filename != "<string>":
                return askers
            frame = frame.f_back
        current = self._observations.current
        if not askers.project and current.path and threading.get_ident() != self._thread:
            askers.project.append(self._places.local(current.path))  # a thread works for it
        return askers

    def _asking(self, askers: Askers) -> Observation:
        is_own_account = askers.libraries and not askers.project
        return self._observations.start_up if is_own_account else self._observations.current

    def depend(self, askers: Askers, key: str) -> None:
        self._asking(askers).inputs[key] = self._inputs.value(key)
        self._keep(askers, key)

    def _keep(self, askers: Askers, key: str) -> None:
        for frame, caller in zip(askers.frames, askers.frames[1:], strict=False) if askers.project else ():
            code = frame.f_code
            if address(code) not in self.kept:
                self.kept[address(code)] = code, _is_behind_a_cache(frame, caller), set()
            self.kept[address(code)][2].add(key)

    def _follow_writer(self, askers: Askers, name: str) -> None:
        """A file that is written counts as an effect once another import looks at it."""
        writer, reader = self.written.get(name), self._observations.current
        if writer is not None and writer is not reader and askers.project:
            writer.effects.setdefault(Holder(REBOUND, "", f"file {name}").key, set())
            reader.names.add(f"file {name}")

    def _path_access(self, frame: FrameType, path: object) -> tuple[Askers, str] | None:
        """The askers and the portable path, if this access is an input."""
        caller = _caller(frame)
        if caller.startswith(_OF_NO_INTEREST) or caller in READS_ALL_MODULES:
            return None
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        given = os.fsdecode(path)
        full = os.path.abspath(given)
        if not self._places.is_project(full) or full.startswith(self.scratch) or full == os.devnull:
            return None
        askers = self.askers(frame)
        if askers is None or not (askers.project or askers.libraries):
            return None
        is_search = any(name.startswith(METADATA) for name in (*askers.modules, *askers.libraries))
        if (
            (not askers.project and READS_ALL_MODULES[1] in askers.libraries)
            or not (
                inputs.TOOL_FOLDERS.isdisjoint(full.split(os.sep))
                or (askers.project and _PYTEST_VALUES in full)
            )
            or not (askers.project or self._places.in_tree(full))
            or (is_search and not ("-info" + os.sep in full and self._places.in_tree(full)))
            or askers.modules[:2].count("tempfile")
        ):
            return None
        name = self._places.portable(full)
        if self._inputs.is_ignored(name):
            return None
        if not os.path.isabs(given):
            self.depend(askers, inputs.WORKING_FOLDER)
        return askers, name

    def _opened(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path, _, flags = arguments
        if (
            str(path).endswith((".py", ".pyc"))
            and _within_import(frame)
            and _caller(frame.f_back) != "pkgutil"
        ):
            return
        if flags & _WRITING and not _caller(frame).startswith((*IMPORT_MACHINERY, "pytest_skim.")):
            self.opened_to_write += 1
            if self._refuses_writes and threading.get_ident() == self._thread:
                raise Refused
        if access := self._path_access(frame, path):
            askers, name = access
            if flags & _WRITING:
                self.written[name] = self._observations.current
                self.writes += 1
                if askers.project and not flags & os.O_APPEND:
                    self._observations.current.made.add(name)
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._read_file(askers, name)

    def _made_folder(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if (
            not _within_import(frame)
            and (access := self._path_access(frame, arguments[0]))
            and access[0].project
        ):
            self._observations.current.made.add(access[1])

    def _read_file(self, askers: Askers, name: str) -> None:
        self._files_read.add(name)
        self._follow_writer(askers, name)
        if name.startswith("/proc/self/") and askers.libraries:
            return  # it looks for what this process has loaded or used, which is different each time
        if name.startswith("/dev/"):
            self.give_up(askers, f"reads {name}")
        else:
            self.depend(
                askers, (inputs.SYSTEM_FILE if name.startswith(_SYSTEM_FOLDERS) else inputs.FILE) + name
            )

    def _listed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path = "." if arguments[0] is None else arguments[0]
        if not _within_import(frame) and (access := self._path_access(frame, path)):
            askers, name = access
            for written in list(self.written):
                if (os.path.dirname(written) or os.curdir) == name:
                    self._follow_writer(askers, written)
            if askers.project:
                self._observations.current.listed.add(name)
            # An entry's own `stat` passes no interceptor.
            is_long = self._mentions(askers, _STAT_FIELDS)
            self.depend(askers, (inputs.LONG_LISTING if is_long else inputs.LISTING) + name)
            if self._mentions(askers, _TIME_FIELDS):
                self.depend(askers, inputs.TIMES + name)

    def _mentions(self, askers: Askers, names: frozenset[str]) -> bool:
        own = (one.f_code for one in askers.frames if self._places.is_project(one.f_code.co_filename))
        return any(not names.isdisjoint(inner.co_names) for code in own for inner in with_nested(code))

    def _probed(self, frame: FrameType, path: object) -> None:
        # To find a frame's module, `inspect` looks at the path of every module.
        if not self.is_recording or _caller(frame) == "inspect":
            return
        if access := self._path_access(frame, path):
            askers, name = access
            if self._places.is_above_root(self._places.local(name)):
                return
            self._follow_writer(askers, name)
            self.depend(askers, inputs.PROBE + name)
            has_numbers = bool(askers.project) and wants_numbers(frame)
            # A cache checks that a file is still there, and then serves what it read earlier.
            if name in self._files_read or has_numbers:
                self._read_file(askers, name)
            if has_numbers and self._mentions(askers, _TIME_FIELDS):
                self.depend(askers, inputs.TIMES + name)

    def _made_scratch(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        self.scratch += (os.path.abspath(os.fsdecode(arguments[0])),)

    def _read(self, frame: FrameType, name: str | None) -> None:
        if _caller(frame, past=_ENVIRON_HELPERS).startswith((*_OF_NO_INTEREST, "gettext")):
            return
        askers = self.askers(frame)
        if askers is None or not (askers.project or askers.libraries):
            return
        if name is None:
            if askers.project and "subprocess" not in askers.modules:
                self._asking(askers).names.add("$ *")
                self.depend(askers, inputs.ENVIRONMENT)
        elif not self._inputs.is_ignored(name):
            is_for_the_project = askers.project and _OWN_AFFAIRS.isdisjoint(askers.modules)
            if is_for_the_project or not inputs.INCIDENTAL_VARIABLE.fullmatch(name):
                self.depend(askers, inputs.VARIABLE + name)

    def _wrote(self, frame: FrameType, name: str) -> None:
        askers = self.askers(frame)
        if askers is not None:
            self.writes += 1
            if askers.project and not self._inputs.is_ignored(name):
                self._observations.current.assigned.setdefault(name, os.environ.get(name))
                # Whether the assignment changes anything depends on the value before it.
                self.depend(askers, inputs.VARIABLE + name)

    def _put_variable(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        """Past `os.environ`, for the programs that tests start."""
        if frame.f_globals.get("__name__") != "os" and (askers := self.askers(frame)) and askers.project:
            holder = Holder(REBOUND, "", f"$ {os.fsdecode(arguments[0])}")
            self._observations.current.effects.setdefault(holder.key, set())

    def _imported(self, frame: FrameType, name: str) -> None:
        askers = self.askers(_past_importlib(frame)) if self.is_recording else None
        if askers and (askers.project or (askers.libraries and self._is_in_project(name))):
            self._observations.imported(name)
            self._keep(askers, IMPORTED + name)
        if askers and askers.libraries and self._is_from_a_library(askers):
            self.asked_by_libraries.add(name)

    def _is_from_a_library(self, askers: Askers) -> bool:
        files = (frame.f_globals.get("__file__") for frame in askers.frames)
        owners = (self._places.owner(file)[0] for file in files if isinstance(file, str))
        return next((one for one in owners if one is not Owner.RUNTIME), None) is Owner.LIBRARY

    def _is_in_project(self, name: str) -> bool:
        """Libraries try hundreds of names. Only those that lead into the project are of interest."""
        top = name.partition(".")[0]
        where = self._inputs.locator.holder_of(top)
        return bool(where) and self._places.is_project(where)

    def _ran(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        _, words, folder, environment = arguments
        argv = words.split() if isinstance(words, str) else [os.fsdecode(word) for word in words]
        askers = self.askers(frame)
        if askers and askers.project:
            folder = os.fsdecode(folder or ".")
            name = self._inputs.commands.name(argv, os.path.abspath(folder), environment)
            program = os.path.basename(argv[0])
            if name is not None:
                self.depend(askers, inputs.COMMAND + name)
                if not os.path.isabs(folder) and not asks_about_the_machine(name):
                    self.depend(askers, inputs.WORKING_FOLDER)
            elif not self._inputs.is_ignored(program):
                self.give_up(askers, f"runs {program}", argv)

    def _opened_database(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if os.fsdecode(arguments[0]) not in ("", ":memory:") and "mode=memory" not in str(arguments[0]):
            self._unwatchable("opens a database", frame, arguments)

    def _unwatchable(self, what: str, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        askers = self.askers(frame)
        if askers and askers.project and askers.modules[:1] != ["subprocess"]:
            self.give_up(askers, what)

    def give_up(self, askers: Askers, what: str, command: Sequence[str] = ()) -> None:
        culprit, current = self._places.portable(askers.project[0]), self._observations.current
        if not self._inputs.is_ignored(culprit):
            why = f"{what} during collection" + ("" if culprit == current.path else f", in {culprit}")
            current.unwatchable = current.unwatchable or why
            self._keep(askers, UNWATCHABLE + why)
            lines = (one.f_lineno for one in askers.frames if one.f_code.co_filename == askers.project[0])
            self.unwatched[Unwatched(what, culprit, next(lines, 0), tuple(command), current.path)] = None

    def give_up_on(self, seen: Observation, what: str) -> None:
        """Once it has ended, and no line can be told."""
        if not self._inputs.is_ignored(seen.path):
            seen.unwatchable = seen.unwatchable or f"{what} during collection"
            self.unwatched[Unwatched(what, seen.path, 0, (), seen.path)] = None


def _is_behind_a_cache(frame: FrameType, caller: FrameType) -> bool:
    """Whether a later caller may get the function's result by its name alone, without running it."""
    home = str(frame.f_globals.get("__name__"))
    return caller.f_code.co_name == "__get__" or objects.is_cached_function(home, frame.f_code.co_qualname)


def _caller(frame: FrameType | None, past: Container[str] = _PATH_HELPERS) -> str:
    """The name of the module that makes the access, looking past those that only pass it on."""
    while frame is not None:
        name = str(frame.f_globals.get("__name__"))
        if name not in past:
            return name
        frame = frame.f_back
    return ""


def _past_importlib(frame: FrameType) -> FrameType:
    """Half a dozen of its frames lie between two modules."""
    while frame.f_back is not None and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame


def _within_import(frame: FrameType) -> bool:
    return _caller(frame).startswith(IMPORT_MACHINERY)


def wants_numbers(frame: FrameType | None) -> bool:
    """Whether the caller gets the numbers from `stat`, as opposed to a yes or no."""
    entry_point = "stat"
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names:
        entry_point, frame = frame.f_code.co_name, frame.f_back
    return entry_point in ("stat", "getsize", "getmtime")
