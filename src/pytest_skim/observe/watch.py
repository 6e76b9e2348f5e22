"""Attributes each input that is touched during collection to the code that asked for it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Container
from types import CodeType, FrameType
from typing import Any, NamedTuple

from pytest_skim.cache.source import read_text
from pytest_skim.observe import interceptors as taps
from pytest_skim.observe.executed import Executed
from pytest_skim.records import inputs
from pytest_skim.records.graph import Graph, Node
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.places import Owner

_IMPORT_MACHINERY = ("importlib._bootstrap", "_frozen_importlib", "zipimport", "_pytest.assertion.rewrite")
# They search sys.path for distributions, which every record depends on anyway.
_METADATA = ("importlib.metadata", "importlib_metadata", "pkg_resources")
_PATH_HELPERS = frozenset({"pathlib", "pathlib._local", "pathlib._abc", "genericpath", "posixpath", "ntpath"})
# Most accesses are pytest's walk and skim's own. This spares them the look at the whole stack.
_OF_NO_INTEREST = ("_pytest.main", "_pytest.python", "_pytest.pathlib", "_pytest.config", "pytest_skim.")
# It reads every module for constants to put into examples, which shape no id.
_READS_ALL_MODULES = ("hypothesis.internal.constants_ast", "_hypothesis_pytestplugin")
_ENVIRON_HELPERS = frozenset({"os", "collections.abc", "_collections_abc"})
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
_STAT_FIELD = re.compile(r"\.st_(?:size|mode)")
# Like libraries, they keep what they have read for later callers.
_CACHING = frozenset({"gettext", "linecache", "mimetypes", "zoneinfo"})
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


class Askers(NamedTuple):
    """The stack, from the access up to the import or the hook call that it is part of."""

    project: list[str]  # innermost first
    libraries: list[str]
    modules: list[str]  # the names of the modules in between that belong to neither


class Watcher:
    """Every module on the stack depends on the input, as any of them may keep it for later callers.

    What a library does as it loads, or in its own hooks, goes to the graph's shared node if the
    project could be what it looks at, and is ignored otherwise.
    """

    def __init__(self, graph: Graph, values: Inputs) -> None:
        self.scope = graph.startup
        self.fault: Exception | None = None
        # Variables that project code has set in this scope: their earlier value, and who set them.
        self.assigned: dict[str, tuple[str | None, str]] = {}
        self.read_assigned: set[str] = set()  # project files that read a variable which the project has set
        self.writes = 0  # to files and variables
        self.executed = Executed()
        self.before_module: Callable[[CodeType], None] = lambda code: None  # of the project
        self._graph = graph
        self._inputs = values
        self._places = values.places
        self._files_read: set[str] = set()
        self._ever_assigned: set[str] = set()
        self._met: set[tuple[object, ...]] = set()
        self._listings: set[tuple[Any, ...]] = set()  # of the environment: path, line, scope and askers
        self._scratch: tuple[str, ...] = ()
        self._taps = contextlib.ExitStack()

    def start(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "exec": self._executed,
            "compile": self._compiled,
            "code.__new__": lambda _, arguments: self.executed.code_copied(arguments[0]),
            "subprocess.Popen": self._ran,
            "sqlite3.connect": self._opened_database,
            "tempfile.mkdtemp": self._made_scratch,
            "tempfile.mkstemp": self._made_scratch,
            **{event: functools.partial(self._unwatchable, what) for event, what in _UNWATCHABLE.items()},
        }
        safely = self._safely
        self._taps.enter_context(self.executed.watching())
        self._taps.enter_context(taps.audit_events({name: safely(f) for name, f in handlers.items()}))
        self._taps.enter_context(taps.path_probes(safely(self._probed)))
        self._taps.enter_context(taps.environment_access(safely(self._read), safely(self._wrote)))
        self._taps.enter_context(taps.import_attempts(safely(self._imported)))

    def stop(self) -> None:
        self._taps.close()

    def option_read(self, frame: FrameType, name: str) -> None:
        # Not through pytest's other functions, which consult the verbosity all the time.
        if _caller(frame, past={"_pytest.config"}).startswith(("_pytest.", "pluggy.", "pytest_skim.")):
            return
        askers = self._askers(frame)
        if askers and askers.project:
            self._depend(askers, inputs.OPTION + name)

    def _safely(self, handler: Callable[..., None]) -> Callable[..., None]:
        def handle(frame: FrameType, detail: object) -> None:
            try:
                handler(frame, detail)
            except Exception as error:  # it would surface in the project's own call
                self.fault = self.fault or error

        return handle

    def _askers(self, frame: FrameType | None) -> Askers | None:
        """None when skim itself asks."""
        askers = Askers([], [], [])
        namespace: object = None
        is_module = False
        while frame is not None:
            if frame.f_globals is not namespace:  # most frames are called from their own module
                namespace = frame.f_globals
                name, file = frame.f_globals.get("__name__"), frame.f_globals.get("__file__")
                if isinstance(name, str) and name.startswith("pluggy."):
                    break
                if is_module := isinstance(file, str):
                    owner, label = self._places.owner(str(file))
                    if owner is Owner.SKIM:
                        return askers if askers.project else None
                    if owner is Owner.RUNTIME:
                        askers.modules.append(str(name))
                    else:
                        (askers.project if owner is Owner.PROJECT else askers.libraries).append(label)
            if is_module and frame.f_code.co_name == "<module>" and frame.f_code.co_filename != "<string>":
                break
            frame = frame.f_back
        return askers

    def _owners(self, askers: Askers) -> list[Node]:
        if not askers.project:
            return [self._graph.shared] if askers.libraries else [self.scope]
        return [self.scope, *map(self._graph.file, askers.project)]

    def _depend(self, askers: Askers, key: str) -> None:
        if (request := (key, self.scope, *askers.project, *askers.libraries, *askers.modules)) in self._met:
            return
        self._met.add(request)
        value = self._inputs.value(key)
        keepers = (*askers.libraries, *_CACHING.intersection(askers.modules))
        libraries = map(self._graph.library, keepers if askers.project else ())
        for node in (*self._owners(askers), *libraries):
            node.inputs[key] = value

    def _note_write(self, written: str) -> None:
        self._graph.written[written] = self.scope
        self.writes += 1

    def _follow_writer(self, askers: Askers, written: str, what: str) -> None:
        writer = self._graph.written.get(written)
        if writer is not None and writer is not self.scope and askers.project:
            writer.effect = writer.effect or f"it writes {what}, which another file reads"
            self.scope.edges.add(writer)

    def _path_access(self, frame: FrameType, path: object) -> tuple[Askers, str] | None:
        """The askers and the portable path, if this access is an input."""
        caller = _caller(frame)
        if caller.startswith(_OF_NO_INTEREST) or caller in _READS_ALL_MODULES:
            return None
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        given = os.fsdecode(path)
        full = os.path.abspath(given)
        if not self._places.is_project(full) or full.startswith(self._scratch + _SYSTEM_FOLDERS):
            return None
        askers = self._askers(frame)
        if askers is None or not (askers.project or askers.libraries):
            return None
        if (
            (not askers.project and _READS_ALL_MODULES[1] in askers.libraries)
            or not (
                inputs.TOOL_FOLDERS.isdisjoint(full.split(os.sep))
                or (askers.project and _PYTEST_VALUES in full)
            )
            or not (askers.project or self._places.in_tree(full))
            or (askers.project and inputs.is_version_module(askers.project[0]))
            or any(name.startswith(_METADATA) for name in (*askers.modules, *askers.libraries))
            or askers.modules[:2].count("tempfile")
        ):
            return None
        name = self._places.portable(full)
        if self._inputs.is_ignored(name):
            return None
        if not os.path.isabs(given):
            self._depend(askers, inputs.WORKING_FOLDER)
        return askers, name

    def _opened(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path, _, flags = arguments
        if str(path).endswith((".py", ".pyc")) and _within_import(frame):
            return
        if access := self._path_access(frame, path):
            askers, name = access
            if flags & _WRITING:
                self._note_write(name)
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._read_file(askers, name)

    def _read_file(self, askers: Askers, name: str) -> None:
        self._files_read.add(name)
        self._follow_writer(askers, name, name)
        self._depend(askers, inputs.FILE + name)

    def _listed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path = "." if arguments[0] is None else arguments[0]
        if not _within_import(frame) and (access := self._path_access(frame, path)):
            askers, name = access
            for written in list(self._graph.written):
                if not written.startswith("$") and (os.path.dirname(written) or os.curdir) == name:
                    self._follow_writer(askers, written, written)
            # An entry's own `stat` passes no tap.
            wants_more = any(_STAT_FIELD.search(read_text(file)) for file in set(askers.project))
            self._depend(askers, (inputs.LONG_LISTING if wants_more else inputs.LISTING) + name)

    def _probed(self, frame: FrameType, path: object) -> None:
        if _caller(frame) == "inspect":  # to find a frame's module, it looks at the path of every module
            return
        if access := self._path_access(frame, path):
            askers, name = access
            if self._places.is_above_root(self._places.local(name)):
                return
            self._follow_writer(askers, name, name)
            self._depend(askers, inputs.PROBE + name)
            # A cache checks that a file is still there, and then serves what it read earlier.
            if name in self._files_read or (askers.project and _wants_size(frame)):
                self._read_file(askers, name)

    def _made_scratch(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        self._scratch += (os.path.abspath(os.fsdecode(arguments[0])),)

    def _read(self, frame: FrameType, name: str | None) -> None:
        if _caller(frame, past=_ENVIRON_HELPERS).startswith((*_OF_NO_INTEREST, "gettext")):
            return
        askers = self._askers(frame)
        if askers is None or not (askers.project or askers.libraries):
            return
        if name is None:
            if askers.project and "subprocess" not in askers.modules:
                self.read_assigned.update(askers.project if self._ever_assigned else ())
                self._note_listing(frame, askers)
        elif not self._inputs.is_ignored(name):
            # The standard library reads these to find programs, temporary folders and the terminal.
            on_own_account = not askers.project or not set(askers.modules) <= _ENVIRON_HELPERS
            if not (on_own_account and inputs.INCIDENTAL_VARIABLE.fullmatch(name)):
                self._follow_writer(askers, f"${name}", f"the environment variable {name}")
                self.read_assigned.update(askers.project if name in self._ever_assigned else ())
                self._depend(askers, inputs.VARIABLE + name)

    def _note_listing(self, frame: FrameType, askers: Askers) -> None:
        while frame.f_back and frame.f_globals.get("__name__") in _ENVIRON_HELPERS:
            frame = frame.f_back
        self._listings.add((frame.f_code.co_filename, frame.f_lineno, self.scope, *askers.project))

    def settle(self) -> None:
        """Finish the graph. This reads source, and only a run that writes records needs it."""
        from pytest_skim.scan.environ import prefix_at

        prefixes = {}
        for path, line in {listing[:2] for listing in self._listings}:
            text = read_text(path) if self._places.is_project(path) else ""
            prefixes[path, line] = prefix_at(text, line) if "startswith" in text else ""
        for path, line, scope, *project in self._listings:
            prefix = prefixes[path, line]
            for node in (scope, *map(self._graph.file, project)):
                node.inputs[inputs.ENVIRONMENT + prefix] = self._inputs.value(inputs.ENVIRONMENT + prefix)
            for file in () if prefix else project:
                self._graph.file(file).lists_environment = True

    def _wrote(self, frame: FrameType, name: str) -> None:
        askers = self._askers(frame)
        if askers is not None:
            self._note_write(f"${name}")
            self._ever_assigned.update([name] if askers.project else ())
            if askers.project and not self._inputs.is_ignored(name):
                # Whether the assignment changes anything depends on the value before it.
                self._depend(askers._replace(libraries=[]), inputs.VARIABLE + name)
                self.assigned.setdefault(name, (os.environ.get(name), askers.project[0]))

    def _imported(self, frame: FrameType, name: str) -> None:
        self._graph.attempted.add(name)
        if askers := self._askers(_past_importlib(frame)):
            for node in self._owners(askers):
                node.imports.add(name)

    def _executed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        code = arguments[0]
        if isinstance(code, CodeType) and self._is_project_source(code.co_filename):
            self.before_module(code)
            self.executed.module_started(code)
            self._loaded(frame, code.co_filename)

    def _compiled(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        path = arguments[1]  # it may fail, and never run
        if isinstance(path, str) and self._is_project_source(path) and _within_import(frame):
            self._loaded(frame, path)

    def _is_project_source(self, path: str) -> bool:
        return not path.startswith("<") and self._places.is_project(path)

    def _loaded(self, frame: FrameType, path: str) -> None:
        if askers := self._askers(_past_importlib(frame)):
            loaded = self._graph.file(self._places.owner(path)[1])
            for node in self._owners(askers):
                node.edges.add(loaded)

    def _ran(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        _, words, folder, _ = arguments
        argv = words.split() if isinstance(words, str) else [os.fsdecode(word) for word in words]
        askers = self._askers(frame)
        if askers and askers.project:
            name = self._inputs.commands.name(argv, os.path.abspath(os.fsdecode(folder or ".")))
            program = os.path.basename(argv[0])
            if name is not None:
                self._depend(askers._replace(libraries=[]), inputs.COMMAND + name)
            elif not self._inputs.is_ignored(program):
                self._taint(askers, f"runs {program}")

    def _opened_database(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if os.fsdecode(arguments[0]) not in ("", ":memory:") and "mode=memory" not in str(arguments[0]):
            self._unwatchable("opens a database", frame, arguments)

    def _unwatchable(self, what: str, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        askers = self._askers(frame)
        if askers and askers.project and askers.modules[:1] != ["subprocess"]:
            self._taint(askers, what)

    def _taint(self, askers: Askers, what: str) -> None:
        culprit = self._places.portable(askers.project[0])
        if not inputs.is_version_module(culprit) and not self._inputs.is_ignored(culprit):
            for node in self._owners(askers):
                node.taint = node.taint or f"{culprit} {what} during collection"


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
    return _caller(frame).startswith(_IMPORT_MACHINERY)


def _wants_size(frame: FrameType | None) -> bool:
    """Whether the caller gets the numbers from `stat`, as opposed to a yes or no."""
    entry_point = "stat"
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names:
        entry_point, frame = frame.f_code.co_name, frame.f_back
    return entry_point in ("stat", "getsize")
