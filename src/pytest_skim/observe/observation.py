"""What is seen of one import while it runs."""

from __future__ import annotations

import contextlib
import enum
import functools
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any

from pytest_skim.compat.bytecode import STORE_ATTRIBUTE, STORE_GLOBAL, Instructions, is_function
from pytest_skim.compat.identity import address
from pytest_skim.observe.objects import Namespaces, attribute_name, is_cached_function

if TYPE_CHECKING:
    from pytest_skim.observe.sites import Site
    from pytest_skim.observe.state import Difference, Root

_DOTTED = re.compile(r"[^\W\d][\w.:]*")
_FIELD = re.compile(r"\.(\w+)")
_LONGEST_NAME = 200
# By the id of a function's code: that code, whether a cache stands before it, and what it has read.
Kept = dict[int, tuple[CodeType, bool, set[str]]]


class Scope(enum.Enum):
    START_UP = enum.auto()  # everything outside the others: hooks, and the walk
    FILE = enum.auto()  # the collection of a test file, with its own import
    MODULE = enum.auto()  # the import of a project module
    LIBRARY = enum.auto()  # the import of any other module


class Function:
    """A code object that has run."""

    def __init__(self, code: CodeType, namespace: dict[str, Any], path: str, library: str) -> None:
        self.code = code
        self.key = address(code)
        self.namespace = namespace
        self.path = path  # empty unless it is the project's
        self.library = library
        self.sites: dict[int, Site] = {}
        self.has_statement_sites = False
        self.roots: list[Root] | None = None

    @functools.cached_property
    def name(self) -> str:
        return attribute_name(self.code.co_qualname)

    @functools.cached_property
    def strings(self) -> list[str]:
        return [text for text in _strings(self.code.co_consts) if len(text) < _LONGEST_NAME]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """Those that it may look up, by an attribute, a variable or a string."""
        code = self.code
        names = {*code.co_names, *code.co_freevars}
        for text in filter(_DOTTED.fullmatch, self.strings):
            names.update(text.replace(":", ".").split("."))
        for text in self.strings:  # as in "{0.name}".format(value)
            names.update(_FIELD.findall(text) if "{" in text else ())
        sets_its_own = "__doc__" in code.co_names and not is_function(code)
        if sets_its_own and not any(Instructions(code).attribute_loads("__doc__")):
            names.discard("__doc__")
        return frozenset(names | {f"library {self.library}"} if self.library else names)

    @functools.cached_property
    def lookups(self) -> frozenset[str]:
        """Its names, and those in a dotted string, as `mock.patch` takes."""
        dotted = (text for text in self.strings if "." in text and _DOTTED.fullmatch(text))
        return frozenset(self.code.co_names).union(*(text.split(".") for text in dotted))

    @functools.cached_property
    def imports(self) -> list[str]:
        """The modules that its import statements name."""
        package, found = self.namespace.get("__package__"), []
        for _, module, _ in Instructions(self.code).imports():
            with contextlib.suppress(ImportError):
                found.append(importlib.util.resolve_name(module, package))
        return found

    @functools.cached_property
    def assigned(self) -> frozenset[str]:
        """The attributes that it sets, unless it does so for a new object."""
        return (
            frozenset()
            if self.code.co_name == "__init__"
            else Instructions(self.code).assigned(STORE_ATTRIBUTE)
        )

    @functools.cached_property
    def is_cached(self) -> bool:
        return is_cached_function(str(self.namespace.get("__name__")), self.code.co_qualname)

    @functools.cached_property
    def may_serve_from_memory(self) -> bool:
        """What it read for an earlier caller."""
        tables = (self.namespace.get(name) for name in self.code.co_names)
        has_state = any(type(one) is dict and one is not sys.modules for one in tables)
        has_state = is_function(self.code) and (has_state or Instructions(self.code).has(STORE_GLOBAL))
        return has_state or (self.may_fill_a_cache and self.library not in sys.stdlib_module_names)

    @functools.cached_property
    def may_fill_a_cache(self) -> bool:
        # A cached property's `__get__` runs only on a miss, and serves all such properties.
        is_getter = self.code.co_name == "__get__" and not self.path
        return not is_getter and is_function(self.code) and Instructions(self.code).stores_and_returns()

    @functools.cached_property
    def keeps_as_a_cache_does(self) -> bool:
        """What the project's stores must not depend on who called it first."""
        return self.may_fill_a_cache and (not self.path or Instructions(self.code).stores_by_its_arguments())

    @functools.cached_property
    def may_give_what_it_keeps(self) -> bool:
        """Without parameters, it may stand behind a cache of another name."""
        is_own = bool(self.path) and is_function(self.code)
        return is_own and (not self.code.co_argcount or self.is_cached or self.may_fill_a_cache)


def names_in(functions: Iterable[Function]) -> frozenset[str]:
    return frozenset[str]().union(*(function.names for function in functions))


def _strings(constants: tuple[object, ...] | frozenset[object]) -> Iterator[str]:
    for value in constants:
        if type(value) is str:
            yield value
        elif isinstance(value, tuple | frozenset):
            yield from _strings(value)


class Observation:
    def __init__(self, scope: Scope, name: str = "", path: str = "", is_traced: bool = True) -> None:
        self.scope = scope
        self.name = name  # the module's
        self.path = path  # portable
        self.is_traced = is_traced  # if not, its record still holds
        self.is_watching_state = is_traced and scope is not Scope.START_UP
        self.source = ""
        self.horizon = 0
        self.has_run_project_code = False  # since the state was last compared
        self.kept: Kept | None = None  # as it was at its end, if it is recorded later
        self.last_module = ""  # in `sys.modules` when it began
        self.namespace: dict[str, Any] | None = None
        self.bound: dict[str, int] = {}  # how many names it had when each module within it ended
        self.inspected: list[CodeType] = []  # functions that did not run, but whose code was taken
        self.functions: dict[Function, None] = {}
        self.names: set[str] = set()  # that it has computed
        self.enumerated: set[str] = set()
        self.modules: set[str] = set()  # that it has had in hand without an import
        self.reflects = False
        self.visits: dict[Site, int] = {}
        self.imports: dict[str, None] = {}  # module names, whether they exist or not
        self.stars: list[str] = []
        self.loaded: list[str] = []  # the libraries' modules
        self.inputs: dict[str, str] = {}
        self.unwatchable = ""
        self.has_read_the_clock = False
        self.times: list[float] = []  # when each stretch between nested imports began and ended
        self.paths: set[str] = set()  # that it has built
        self.listed: set[str] = set()  # folders

        self.roots: dict[Root, None] = {}
        self.looked_at: list[Root] = []  # those with a name, once it has ended
        self.awaited: list[str] = []  # modules to watch once they are loaded
        self.importers: dict[Function, None] = {}  # its top level, and the last function to import
        self.followed: set[tuple[str, Function]] = set()  # modules that are watched for these
        self.differences: list[Difference] = []
        self.effects: dict[str, set[str]] = {}
        self.aliases: set[tuple[str, str]] = set()  # a namespace, and a holder's name that leads to it now
        self.fills: set[str] = set()  # the names of the project's caches that it has added to
        self.function_caches: dict[str, object] = {}  # the same for `functools.cache`, with their functions
        self.results: list[Root] = []  # of functions that may have kept them, as they were when returned
        self.called_back: dict[Function, set[str]] = {}  # by a library: the attributes that this sets
        self.changed: list[tuple[list[object], object]] = []  # by a statement: the objects, and its operands
        self.made: set[str] = set()  # files and folders
        self.for_effect: set[Function] = set()  # those whose result the top level has dropped
        self.assigned: dict[str, str | None] = {}  # environment variables, with their earlier values
        self.process: tuple[Any, ...] = ()
        self.folders: list[str] = []  # the working folder, before and after each change that it made

    def by_module(self, functions: Iterable[Function], names: Namespaces) -> dict[str, list[str]]:
        """Their qualified names, with those of the inspected ones. Its own top level goes without saying."""
        ran: dict[str, set[str]] = {}
        inspected = ((names.of_file(code.co_filename), code) for code in self.inspected)
        for path, code in (*((f.path, f.code) for f in functions), *inspected):
            if path != self.path or is_function(code):
                ran.setdefault(path, set()).add(code.co_qualname)
        return {path: sorted(qualified) for path, qualified in sorted(ran.items())}

    def absorb(self, failed: Observation) -> None:
        """A module that failed to import has no record: what it used counts for its importer."""
        self.functions.update(failed.functions)
        self.imports.update(failed.imports)
        self.inputs.update(failed.inputs)
        self.effects.update(failed.effects)
        self.differences += failed.differences
        self.inspected += failed.inspected
        self.stars += failed.stars
        self.loaded += failed.loaded
        self.names |= failed.names
        self.enumerated |= failed.enumerated
        self.modules |= failed.modules
        self.paths |= failed.paths
        self.reflects |= failed.reflects
        self.unwatchable = self.unwatchable or failed.unwatchable
