"""Watches all of a start-up that is to be paused: what it reads and runs, and what it must not do."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NoReturn

from pytest_skim.compat.importing import import_attempts
from pytest_skim.compat.tracing import function_starts
from pytest_skim.observe import interceptors
from pytest_skim.observe.observer import READ_HEADERS
from pytest_skim.observe.watch import IMPORT_MACHINERY, METADATA, wants_numbers
from pytest_skim.warm.files import Files, shown
from pytest_skim.warm.seeds import Seeds
from pytest_skim.warm.stamps import stamp

_PASSING_ON = ("pytest_skim.observe.interceptors", "pathlib", "genericpath", os.path.__name__, "os", "glob")
_ALSO_PASSING_ON = ("collections.abc", "_collections_abc", "contextlib", "subprocess")
_PLUMBING = sys.stdlib_module_names | {"diskcache"}
_NULL = os.path.abspath(os.devnull)
_LINE_NUMBERS = frozenset({"f_lineno", "tb_lineno"})
_CHANGES = ("remove", "rename", "rmdir", "symlink", "link", "chmod", "chown", "truncate", "utime")
_FORBIDDEN = {
    **dict.fromkeys(["os.system", "os.exec", "os.spawn", "os.fork", "os.forkpty"], "starts a process"),
    **dict.fromkeys(["os.startfile", "winreg.SetValue", "winreg.DeleteValue"], "changes the system"),
    **dict.fromkeys(["socket.connect", "socket.sendto", "socket.getaddrinfo"], "uses the network"),
    **dict.fromkeys(["builtins.input", "builtins.breakpoint"], "asks for input"),
}


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """Up to the import that the call is part of."""
    while frame is not None:
        yield frame
        frame = None if frame.f_code.co_name == "<module>" else frame.f_back


def _module(frame: FrameType | None) -> str:
    """The one that makes an access, past those that only pass it on."""
    while frame is not None:
        name = str(frame.f_globals.get("__name__"))
        if name not in _ALSO_PASSING_ON and name.partition("._")[0] not in _PASSING_ON:
            return name
        frame = frame.f_back
    return ""


def _asker(frame: FrameType) -> str:
    """The nearest module that is not the standard library's."""
    names = (str(one.f_globals.get("__name__")) for one in _callers(frame))
    others = (name for name in names if name.partition(".")[0] not in _PLUMBING and name not in _PASSING_ON)
    return next(others, "")


def _is_skims(frame: FrameType) -> bool:
    """Skim brings its own state up to date before each run."""
    return _asker(frame).startswith("pytest_skim.")


def is_project_file(path: str) -> bool:
    return not path.startswith(("<", os.path.dirname(os.__file__))) and "-packages" + os.sep not in path


class StartUp:
    """It runs in the background, for many runs. So it is ended before it can change anything outside."""

    def __init__(self, refuse: Callable[[str], NoReturn]) -> None:
        self.files = Files(time.time_ns())
        self.seeds = Seeds()
        self.variables: set[str | None] = set()  # None stands for all
        self.modules: dict[str, list[CodeType]] = {}  # by file, for each time that it was executed
        self.ran: dict[str, set[str]] = {}  # the qualified names, by file
        self.appended: dict[str, int] = {}  # the size of each file as it was opened
        self.may_run: Callable[[list[str], str], object] = lambda argv, folder: False
        self._refuse = refuse
        self._is_on = True
        self._listeners: dict[str, Callable[[FrameType, Any], None]] = {}
        self._until_paused, self._patches = contextlib.ExitStack(), contextlib.ExitStack()
        self._handlers: dict[str, Callable[[FrameType, Any], None]] = {
            "open": self._opened,
            "exec": self._executed,
            "object.__getattr__": self._inspected,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.mkdir": self._made_folder,
            "subprocess.Popen": self._ran,
            "sqlite3.connect": self._opened_database,
            **{f"os.{name}": self._changed for name in _CHANGES},
            **{event: functools.partial(self._forbidden, what) for event, what in _FORBIDDEN.items()},
        }

    def start(self) -> None:
        handlers, listeners, guarded, get_frame = (
            self._handlers,
            self._listeners,
            self._guarded,
            sys._getframe,
        )

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and (event != "object.__getattr__" or arguments[1] == "__code__"):
                guarded(handlers[event], get_frame(1), arguments)
            elif event in listeners:
                listeners[event](get_frame(1), arguments)

        sys.addaudithook(audit)
        probed, read = (functools.partial(guarded, one) for one in (self._probed, self._read))
        self._patches.enter_context(interceptors.path_probes(probed))
        self._patches.enter_context(interceptors.environment_access(read, read))
        self._patches.enter_context(import_attempts(lambda _, name: self.files.names.add(name)))
        self._until_paused.enter_context(function_starts(self._started))

    def stop(self) -> None:
        self._is_on = False
        self._handlers.clear()
        self._until_paused.close()

    def listen(self, events: list[str], listener: Callable[[FrameType, Any], None]) -> None:
        """To audit events during a run. A hook cannot be removed, so this one may as well serve."""
        self._listeners.update(dict.fromkeys(events, listener))

    def remove_patches(self) -> None:
        """Call once skim's own, which lie over these, are gone."""
        self._patches.close()

    def _guarded(self, handler: Callable[[FrameType, Any], None], frame: FrameType, detail: object) -> None:
        if self._is_on:
            self._is_on = False
            try:
                handler(frame, detail)
            except Exception as error:
                self._refuse(f"of an internal fault: {error!r}")
            finally:
                self._is_on = True

    def _forbidden(self, what: str, frame: FrameType, _: object = None) -> None:
        if not _is_skims(frame):
            files = [one.f_code.co_filename for one in _callers(frame)]
            culprit = next(filter(is_project_file, files), files[-1])
            self._refuse(f"{shown(culprit)} {what} during the start-up")

    def _started(self, frame: FrameType, code: CodeType) -> bool:
        self.ran.setdefault(code.co_filename, set()).add(code.co_qualname)
        if code.co_filename.endswith("random.py") and code.co_name in ("seed", "getrandbits"):
            if not any(one.f_globals.get("__name__") == "tempfile" for one in _callers(frame)):
                self.seeds.note(frame, _asker(frame))
            return True
        if _LINE_NUMBERS.isdisjoint(code.co_names):
            return False
        for caller in _callers(frame) if self._is_on else ():  # it may keep the number of any of their lines
            self.files.exact.add(caller.f_code.co_filename)
        return True

    def _executed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if type(code := arguments[0]) is CodeType and os.path.isabs(code.co_filename):
            self.modules.setdefault(code.co_filename, []).append(code)

    def _inspected(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if not str(frame.f_globals.get("__name__")).startswith(READ_HEADERS):
            code = arguments[0].__code__
            self.ran.setdefault(code.co_filename, set()).add(code.co_qualname)

    def _path(self, frame: FrameType, path: object) -> str:
        """Empty if the access is of no concern."""
        if not isinstance(path, str | bytes | os.PathLike):
            return ""
        full = os.path.abspath(os.fsdecode(path))
        if "__pycache__" in full or full.startswith(("/proc/", "/sys/")) or full in (_NULL, "/dev/urandom"):
            return ""
        is_scratch = any(
            one.f_code.co_name in ("TemporaryFile", "_get_default_tempdir") for one in _callers(frame)
        )
        # On Windows, capture's `TemporaryFile` goes by another name.
        is_scratch = is_scratch or (os.name == "nt" and _asker(frame) == "_pytest.capture")
        return "" if is_scratch or _is_skims(frame) else full

    def _opened(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        given, _, flags = arguments
        is_import = _module(frame).startswith(IMPORT_MACHINERY) and str(given).endswith((".py", ".pyc"))
        if not (path := self._path(frame, given)):
            return
        if is_import and _module(frame.f_back) != "pkgutil":  # it may not compile, and so never run
            self.files.stamps.setdefault(path, stamp(path))
        elif flags & os.O_APPEND and os.path.isfile(path):  # as a log's handler does
            self.appended[path] = os.path.getsize(path)
            self.files.probed(path, by_identity=True)
        elif flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) or path.startswith("/dev/"):
            self._forbidden(f"writes {shown(path)}", frame)
        else:
            self.files.read(path)

    def _changed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if path := self._path(frame, arguments[0]):
            self._forbidden(f"changes {shown(path)}", frame)

    def _made_folder(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if (path := self._path(frame, arguments[0])) and os.path.isdir(path):
            self.files.probed(path)
        else:
            self._changed(frame, arguments)

    def _listed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        # Searches for modules and conftests count by what they would find.
        is_search = _module(frame).startswith((*IMPORT_MACHINERY, *METADATA, "_pytest."))
        if not is_search and (path := self._path(frame, "." if arguments[0] is None else arguments[0])):
            self.files.listed(path)

    def _probed(self, frame: FrameType, given: object) -> None:
        if not _module(frame).startswith(("_pytest.", "inspect")) and (path := self._path(frame, given)):
            self.files.probed(path)
            while frame.f_globals.get("__name__") == _PASSING_ON[0] and frame.f_back:
                frame = frame.f_back
            if wants_numbers(frame) and os.path.isfile(path):
                self.files.stat(path)

    def _read(self, frame: FrameType, name: str | None) -> None:
        if name is not None or not _is_skims(frame):
            self.variables.add(name)

    def _ran(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        """A library may ask about the machine as it loads. Skim runs the project's known commands again."""
        _, words, folder, _ = arguments
        argv = words.split() if isinstance(words, str) else [os.fsdecode(word) for word in words]
        codes = [one.f_code for one in _callers(frame)]
        is_a_librarys = codes[-1].co_name == "<module>" and not any(
            is_project_file(code.co_filename) for code in codes
        )
        if not is_a_librarys and not self.may_run(argv, os.path.abspath(os.fsdecode(folder or "."))):
            self._forbidden(f"runs {os.path.basename(argv[0])}", frame)

    def _opened_database(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        if os.fsdecode(arguments[0]) != ":memory:":
            self._forbidden("opens a database", frame)
