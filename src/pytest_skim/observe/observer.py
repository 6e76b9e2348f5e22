"""Follows the imports of a run, and traces those whose record does not hold."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import itertools
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from time import time  # an import may patch the module's
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Protocol

from pytest_skim.compat import importing
from pytest_skim.compat.bytecode import Instructions, is_function
from pytest_skim.compat.identity import address
from pytest_skim.compat.plugins import KNOWN
from pytest_skim.compat.tracing import RESULT, tracer_for
from pytest_skim.observe import chance, objects, sites
from pytest_skim.observe.observation import Function, Observation, Scope
from pytest_skim.observe.reflection import CLOCK, Reflection, renamed_outside_calls
from pytest_skim.observe.sites import Kind, Site
from pytest_skim.observe.watch import Watcher
from pytest_skim.records import inputs
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.locate import attributes

if TYPE_CHECKING:
    from pytest_skim.observe.effects import Effects
    from pytest_skim.observe.values import Fingerprint

START_UP = "pytest's start-up"
_HOT, _HOT_IN_THE_PROJECT = 500, 50_000  # visits of one site
_MOST_FRAMES = 4
NOT_TRACED = "ran where skim could not trace it"
# They take from `__code__` only what a function's fingerprint has.
READ_HEADERS = ("inspect", "_pytest.", "pluggy.", "pytest_skim.", "unittest.mock", "asyncio.", "typing")


class Modules(Protocol):
    def needs_tracing(self, path: str) -> bool: ...

    def ended(self, seen: Observation) -> None:
        """A project module's import has succeeded."""


class Observer:
    """Imports nest, so there is a stack of observations. What happens counts for the innermost."""

    def __init__(self, values: Inputs) -> None:
        self.fault: Exception | None = None
        self.names = objects.Namespaces(values.places)
        self.start_up = Observation(Scope.START_UP, START_UP)
        self.before_files = self.start_up  # the part of it that no test file can have affected
        self.watcher = Watcher(self, values)
        self.before_module: Callable[[CodeType], None] = lambda code: None  # of the project
        self.code: dict[str, CodeType] = {}  # of each project module that has run
        self.begun: dict[str, None] = {}  # the project's modules, in the order of loading
        self.unwatched: dict[str, str] = {}  # the paths and names of the others that are loaded
        self._inputs = values
        self._stack = [self.start_up]
        self._functions: dict[int, Function] = {}
        self._reflection = Reflection(self.names, self.watcher, self.imported)
        self._interceptors = contextlib.ExitStack()
        self._thread = threading.get_ident()
        self._is_busy = self._is_on = self._has_begun_an_import = False

    def start(self, modules: Modules) -> None:
        self._modules = modules
        self._tracer = tracer_for(self)
        self._interceptors.callback(self._tracer.close)
        events: dict[str, Callable[..., None]] = {
            "exec": self._executed,
            "object.__getattr__": self._inspected,
            "pickle.find_class": self._unpickled,
        }
        self.watcher.start(self._interceptors, events)
        self._interceptors.enter_context(importing.import_ends(self._import_ended))
        self._interceptors.enter_context(chance.seeding())
        self._is_on = True
        self._tracer.restart()

    def stop(self) -> None:
        self._is_on = False
        self._interceptors.close()
        # Nothing here may keep the project's objects alive while tests run.
        for function in self._functions.values():
            function.roots = None
        self._functions.clear()
        vars(self).pop("_effects", None)
        vars(self).pop("fingerprint", None)

    def get_ready(self) -> None:
        """Do now what the first traced import would have to."""
        self._effects.name_shared_objects()

    def contain(self, error: Exception) -> None:
        self.fault = self.fault or error

    def resting(self) -> contextlib.AbstractContextManager[None]:
        """Around skim's own work."""
        return self._tracer.resting()

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Around work that is no part of the run."""
        return self._switching()

    def compare_state(self) -> None:
        """Note what has changed so far."""
        if self._stack[-1].is_watching_state:
            with self._switching():
                self._stack[-1].has_run_project_code = False

    def first_file_is_next(self) -> None:
        with self._switching():
            self.before_files.horizon = self.horizon
            self.before_files.kept = {
                key: (c, b, set(read)) for key, (c, b, read) in self.watcher.kept.items()
            }
            self._stack[0] = self.start_up = Observation(Scope.START_UP, START_UP)

    @property
    def horizon(self) -> int:
        return len(self.begun)

    @property
    def asked_for(self) -> list[str]:
        """The project's modules that a library has imported."""
        modules = map(sys.modules.get, self.watcher.asked_by_libraries)
        return sorted(set(map(self.names.of_module, modules)) - {""})

    @property
    def in_progress(self) -> list[Observation]:
        return [seen for seen in self._stack if seen.scope is Scope.MODULE]

    @property
    def current(self) -> Observation:
        return next(seen for seen in reversed(self._stack) if seen.scope is not Scope.LIBRARY)

    @functools.cached_property
    def fingerprint(self) -> Fingerprint:
        from pytest_skim.observe.values import Fingerprint

        return Fingerprint(self.names, self._inputs.places.root, self.code)

    @functools.cached_property
    def _effects(self) -> Effects:
        from pytest_skim.observe.effects import Effects

        return Effects(self.names, self._inputs.places, self.fingerprint)

    # The stack.

    @contextlib.contextmanager
    def collecting(self, path: str, name: str, is_traced: bool) -> Iterator[Observation]:
        seen = Observation(Scope.FILE, name, path, is_traced)
        with self._switching():
            self._push(seen)
        try:
            yield seen
        finally:
            with self._switching():
                while seen in self._stack:
                    self._pop(has_failed=self._stack[-1] is not seen)

    @contextlib.contextmanager
    def standing_in(self) -> Iterator[None]:
        """Skim imports something for a skipped file. That is no part of the start-up."""
        with self.collecting("", "", is_traced=False):
            yield

    @contextlib.contextmanager
    def _switching(self) -> Iterator[None]:
        """Skim's own work between two observations, which is part of neither."""
        self._is_busy = True
        self._tracer.pause()
        try:
            self._stack[-1].times.append(time())
            self._suspend(self._stack[-1])
            yield
            if (top := self._stack[-1]).is_watching_state:
                self._effects.resume(top)
                self._watch_imported(top)
        except Exception as error:
            self.contain(error)
        finally:
            self._is_busy = False
            self._stack[-1].times.append(time())
            if self._stack[-1].is_traced and self._is_on and not self.fault:
                self._tracer.restart()

    def _suspend(self, top: Observation) -> None:
        try:
            if top.is_watching_state:
                self._effects.suspend(top)
            elif "_effects" in vars(self):
                self._effects.time_passes()
        except Exception as error:
            self.contain(error)
        # Coverage may take the tracer's place before there is any project code to miss.
        may_have_missed = self._has_begun_an_import or self.unwatched
        if not self._tracer.sees_everything and top.is_traced and may_have_missed:
            top.unwatchable = top.unwatchable or NOT_TRACED

    def _push(self, seen: Observation) -> None:
        if seen.scope is not Scope.LIBRARY:
            seen.source = seen.path and self._inputs.value(inputs.MODULE + seen.path)
            self._has_begun_an_import = True
            seen.last_module = next(reversed(sys.modules))
        self._stack.append(seen)

    def _pop(self, has_failed: bool) -> None:
        seen = self._stack.pop()
        seen.horizon = self.horizon
        if seen.scope is Scope.LIBRARY:
            return
        if seen.is_traced:
            from pytest_skim.observe import stamps

            self._effects.finish(seen, self._stubs(seen))
            if not seen.has_read_the_clock and stamps.has_one_of_its_own(seen, self.names):
                self.watcher.give_up_on(seen, CLOCK)
        if seen.scope is Scope.FILE:
            return
        if not has_failed:
            self._modules.ended(seen)
        elif seen.is_traced:
            self.current.absorb(seen)
        else:
            self.current.unwatchable = f"imports {seen.path}, which failed"

    def _stubs(self, seen: Observation) -> list[str]:
        new = itertools.takewhile(seen.last_module.__ne__, list(itertools.islice(reversed(sys.modules), 50)))
        foreign = (name for name in new if attributes(sys.modules[name]).get("__spec__") is None)
        return [name for name in foreign if any(name in f.strings for f in seen.functions if f.path)]

    def _executed(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        code = arguments[0]
        if self._is_busy or type(code) is not CodeType or code.co_filename.startswith("<s"):
            return
        path, top = self.names.of_file(code.co_filename), self._stack[-1]
        if not path and top.scope is Scope.LIBRARY:
            if name := importing.name_being_imported(frame):
                self.current.loaded.append(name)
            return
        name = importing.name_being_imported(frame)
        if path:
            self.before_module(code)
            self.code[path], self.begun[path] = code, None
        if threading.get_ident() != self._thread or not name:
            self.unwatched.update({path: name} if path and name else {})
        elif path and path == top.path and top.scope is Scope.FILE:
            top.name, top.namespace = name, attributes(sys.modules.get(name))
        else:
            with self._switching():
                self._push(self._for_module(name, path))

    def _for_module(self, name: str, path: str) -> Observation:
        if not path:
            self.current.loaded.append(name)
            return Observation(Scope.LIBRARY, name, is_traced=False)
        if self.current is not self.start_up:
            self.current.imports[name] = None
        seen = Observation(Scope.MODULE, name, path, self._modules.needs_tracing(path))
        seen.namespace = attributes(sys.modules.get(name))
        return seen

    def _import_ended(self, name: str, has_failed: bool) -> None:
        top = self._stack[-1]
        if self._is_busy or threading.get_ident() != self._thread:
            return
        is_its_end = top.name == name and top.scope in (Scope.MODULE, Scope.LIBRARY)
        # A module that imports itself takes its lock again.
        if is_its_end and not importing.is_running(name, sys._getframe()):
            with self._switching():
                self._pop(has_failed)

    def imported(self, name: str) -> None:
        """The running code asks for this module, which may be loaded already."""
        seen = self.current
        seen.imports[name] = None
        if seen.is_watching_state and seen is self._stack[-1] and not self._is_busy:
            seen.awaited.append(name)
            self._is_busy = True
            try:
                self._watch_imported(seen)
            finally:
                self._is_busy = False

    def _watch_imported(self, seen: Observation) -> None:
        for name in {part for one in seen.awaited for part in (one, one.partition(".")[0])}:
            module = sys.modules.get(name)
            new = [function for function in seen.importers if (name, function) not in seen.followed]
            if new and module is not None and attributes(module) is not seen.namespace:
                self._effects.watch_module(module, new)
                if not importing.is_being_imported(attributes(module)):
                    seen.followed.update((name, function) for function in new)
        seen.awaited = [name for name in seen.awaited[-4:] if name not in sys.modules]

    # What the tracer reports.

    def _function(self, code: CodeType, frame: FrameType) -> Function:
        if (function := self._functions.get(address(code))) is None:
            path, namespace = self.names.of_file(code.co_filename), frame.f_globals
            library = "" if path else str(namespace.get("__name__")).partition(".")[0]
            function = self._functions[address(code)] = Function(code, namespace, path, library)
            if path or self.names.of_file(namespace.get("__file__")):  # or made for it, as by `dataclass`
                function.sites.update(renamed_outside_calls(code, frame))
            function.sites.update(sites.sites_of(code, bool(path), library))
        return function

    def started(self, frame: FrameType, code: CodeType) -> Collection[int]:
        seen = self._stack[-1]
        try:
            function = self._function(code, frame)
            seen.functions[function] = None
            seen.has_run_project_code |= bool(function.path)
            if seen.is_watching_state and (function.path or not _is_called_by_pytest(frame)):
                self._effects.watch(function, seen)
                if function.path and self._runs_for_effect(frame, seen):
                    seen.importers = seen.importers or {function: None}
                    seen.for_effect.add(function)
                    if not function.has_statement_sites:
                        function.has_statement_sites = True
                        function.sites.update(sites.statements_of(code))
                if function.path and is_function(code):
                    self._note_library_beneath(function, frame, seen)
            return {*function.sites, RESULT} if function.may_give_what_it_keeps else function.sites
        except Exception as error:
            self.contain(error)
            return ()

    def _note_library_beneath(self, function: Function, frame: FrameType, seen: Observation) -> None:
        """It may keep the result, as a lazy object does."""
        for _ in range(_MOST_FRAMES):
            if (caller := frame.f_back) is None or self.names.of_file(caller.f_globals.get("__file__")):
                return
            if beneath := self._functions.get(address((frame := caller).f_code)):
                seen.called_back.setdefault(function, set()).update(beneath.assigned)

    def gave(self, code: CodeType, result: object) -> None:
        try:
            if (seen := self._stack[-1]).is_watching_state:
                self._effects.watch_result(code.co_name, result, seen)
        except Exception as error:
            self.contain(error)

    def _runs_for_effect(self, frame: FrameType | None, seen: Observation) -> bool:
        """Whether this is the import's top level, or a function whose result the top level drops."""
        while frame is not None and is_function(frame.f_code):
            frame = frame.f_back
            if frame is None or not Instructions(frame.f_code).is_discarded_call(frame.f_lasti // 2):
                return False
        return frame is not None and frame.f_globals is seen.namespace

    def reached(self, frame: FrameType, code: CodeType, offset: int) -> bool:
        try:
            function = self._functions[address(code)]
            return self._at(function.sites[offset], frame, function)
        except Exception as error:
            self.contain(error)
            return False

    def returned(self, frame: FrameType, code: CodeType) -> None:
        try:
            function = self._functions[address(code)]
            for site in list(function.sites.values()):
                self._at(site, frame, function)
                self._reflection.blindly(site, frame, function, self._stack[-1])
        except Exception as error:
            self.contain(error)

    def _at(self, site: Site, frame: FrameType, function: Function) -> bool:
        seen = self._stack[-1]
        if site.kind is Kind.IMPORT:
            module, members = (sites.value_of(operand, frame) for operand in site.operands)
            try:
                name = importlib.util.resolve_name(module, frame.f_globals.get("__package__"))
            except ImportError:
                return False
            seen.importers = dict.fromkeys([*list(seen.importers)[:1], function])
            self.imported(name)
            seen.stars += [name] if members == ("*",) else []
            for member in members:
                if f"{name}.{member}" in sys.modules:
                    self.imported(f"{name}.{member}")
            return False
        if site.kind in (Kind.STATEMENT, Kind.STORE):
            if seen.is_watching_state and self._runs_for_effect(frame, seen):
                self._effects.at_statement(site, frame, seen)
                return True
            return False
        count = seen.visits[site] = seen.visits.get(site, 0) + 1
        if count % _HOT == 0 and site.kind in (Kind.LOOKUP, Kind.NAMESPACE):
            # In a hot loop, it is cheaper to take it that any name may be looked up.
            is_for_the_project = bool((askers := self.watcher.askers(frame)) and askers.project)
            if not is_for_the_project or (seen.scope is Scope.MODULE and count >= _HOT_IN_THE_PROJECT):
                seen.reflects |= is_for_the_project
                return False
        return self._reflection.at(site, frame, function, seen)

    def _unpickled(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        module, qualified = arguments
        if not self._is_busy and self.current.is_traced:
            self.current.names.update(qualified.split("."))
            self.imported(module)

    def _inspected(self, frame: FrameType, arguments: tuple[Any, ...]) -> None:
        """Whoever takes a function's code may look at its body."""
        if self._is_busy or not self._stack[-1].is_traced:
            return
        if not str(frame.f_globals.get("__name__")).startswith(READ_HEADERS):
            function = arguments[0]
            if self.names.of_file(function.__code__.co_filename):
                self._stack[-1].inspected.append(function.__code__)


def _is_called_by_pytest(frame: FrameType | None) -> bool:
    """Through the standard library and known plugins alone. What pytest has them do is no file's effect."""
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("_pytest", "pluggy", "pytest_skim"):
            return True
        if package not in sys.stdlib_module_names and package not in KNOWN:
            return False
        frame = frame.f_back
    return False
