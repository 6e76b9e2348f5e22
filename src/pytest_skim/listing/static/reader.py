"""Reads test files and conftests. There is one reader in each process."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cache.source import read_whole
from pytest_skim.listing.static.collector import Collector
from pytest_skim.listing.static.finder import Finder
from pytest_skim.listing.static.fixtures import Holder
from pytest_skim.listing.static.hooks import Hooks
from pytest_skim.listing.static.model import Context, Effects, Listing
from pytest_skim.listing.static.namespaces import visible
from pytest_skim.listing.static.parameters import Expander
from pytest_skim.scan.library import Library
from pytest_skim.scan.naming import Naming
from pytest_skim.scan.parsing import PARSE_ERRORS
from pytest_skim.scan.reading import newer_syntax
from pytest_skim.scan.reading.machine import Machine
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.values import Undecided, elements
from pytest_skim.scan.resolve import Unknown
from pytest_skim.scan.survey import Surveyor

# Their hooks change no id, or do so only in ways that the collector models.
_UNDERSTOOD = frozenset({
    "_hypothesis_pytestplugin", "anyio", "inline_snapshot", "pytest_asyncio", "pytest_benchmark",
    "pytest_cov", "pytest_django", "pytest_randomly", "pytest_skim", "xdist",
})  # fmt: skip
_HINT = "if its syntax is newer than this Python, install pytest-skim[profile] to read it"
_PYTEST_EXPORTS = {name: vars(pytest).get(name) for name in pytest.__all__}
_IGNORE_LISTS = ("collect_ignore", "collect_ignore_glob")


class Reader:
    def __init__(self, context: Context, store: Store, meddlers: Sequence[str] = ()) -> None:
        """`meddlers` are files that change other modules' objects. They are read before any other."""
        self._context = context
        self._meddlers = meddlers
        self.finder = Finder(context)
        self._naming = Naming(context.settings["python_classes"], context.settings["python_functions"])
        self._library = Library(store, context.settings["bytecode_suffix"], tuple)
        self._surveyor = Surveyor(self._library, self.finder, self.finder.is_installed, self._naming)
        self._generation = -1

    def _enter(self, path: str) -> None:
        self.finder.enter(path)
        self.finder.module_name(path)
        if self._generation != self.finder.generation:
            self._machine = Machine(self.finder, _PYTEST_EXPORTS)
            self._expander = Expander(self._machine, self._context)
            self._holders: dict[Module, Holder] = {}
            self._effects: dict[Module, Effects] = {}
            for meddler in self._meddlers:
                self.finder.enter(meddler)
                self._machine.importer.file_module(meddler)
            self.finder.enter(path)
            self._generation = self.finder.generation

    def effects(self, conftest: str) -> Effects:
        """Of a conftest and the plugins that it names, or, with no path, of the run's plugins."""
        try:
            return self._effects_of(conftest)
        except Exception as error:
            why = self._fault(conftest or "a plugin", error)
            return Effects(on_all=why, adds_files=why)

    def listing(self, path: str) -> tuple[Listing, bool]:
        """The file's tests, and whether it changes other modules' objects."""
        try:
            return self._listing_of(path)
        except Exception as error:
            return Listing(hidden=self._fault(path, error)), False

    def _fault(self, path: str, error: Exception) -> str:
        """A fault of skim's costs one file's tests. What was half read is dropped."""
        self._generation = -1
        return f"internal fault on {os.path.basename(path)} ({type(error).__name__}: {error})"

    def _effects_of(self, conftest: str) -> Effects:
        self._enter(conftest or os.path.join(self._context.root, "conftest.py"))
        if not conftest:
            return self._merged(self._plugins(self._context.plugins))
        module = self._machine.importer.file_module(conftest)
        if module.source.tree is None:
            why = f"{module.label} cannot be parsed"
            return Effects(on_folder=why, adds_files=why)
        return self._merged([module, *self._named_plugins(module)])

    def _merged(self, modules: Iterable[Module]) -> Effects:
        whole = Effects()
        for module in modules:
            whole = whole.joined(self._follow_hooks(module))
        return whole

    def _follow_hooks(self, module: Module) -> Effects:
        if module not in self._effects:
            hooks = Hooks(self._machine, self._context, module, self._holder(module).names)
            self._effects[module] = Effects() if _is_understood(module) else hooks.effects()
        return self._effects[module]

    def _holder(self, module: Module) -> Holder:
        if module not in self._holders:
            names = visible(self._machine, module, module.names, _IGNORE_LISTS.__contains__)
            if _is_understood(module):
                names.pop("pytest_generate_tests", None)
            self._holders[module] = Holder(names)
        return self._holders[module]

    def _plugins(self, names: Iterable[str], seen: tuple[Module, ...] = ()) -> Iterator[Module]:
        for module in map(self._machine.importer.find, names):
            if isinstance(module, Module) and module not in seen:
                self._machine.load(module)
                yield module
                yield from self._named_plugins(module, (*seen, module))

    def _named_plugins(self, module: Module, seen: tuple[Module, ...] = ()) -> Iterator[Module]:
        named = self._holder(module).names.get("pytest_plugins", ())
        try:
            names = named.split(",") if isinstance(named, str) else elements(named)
            if not all(isinstance(name, str) for name in names):
                raise Undecided
        except Undecided:
            names, module.doubt = [], f"pytest_plugins in {module.label} is computed"
        return self._plugins(names, seen)

    def _listing_of(self, path: str) -> tuple[Listing, bool]:
        self._enter(path)
        content = read_whole(path)
        if content is None:
            return Listing(hidden="it cannot be read", error="it cannot be read"), False
        importer = self._machine.importer
        conftests = [importer.file_module(one) for one in self.finder.conftests(os.path.dirname(path))]
        plugins = [
            *self._plugins(self._context.plugins),
            *(p for c in conftests for p in self._named_plugins(c)),
        ]
        self._merged([*plugins, *conftests])  # their start-up hooks may change what the file imports
        module = importer.file_module(path)
        if error := self._syntax_error(module, content):
            return Listing(
                hidden=error if newer_syntax.is_available() else f"{error}; {_HINT}", error=error
            ), False
        suspects, hidden = self._survey(module, content)
        own_plugins = list(self._named_plugins(module))
        holders = [self._holder(one) for one in dict.fromkeys([*plugins, *own_plugins, *conftests])]
        collector = Collector(self._machine, self._context, self._expander, self._naming, module)
        tests = self._machine.apart(module, lambda: collector.tests(holders, suspects))
        if not isinstance(tests, list):
            return Listing(hidden=tests.why), False
        hidden = hidden or collector.hidden or module.hidden or module.doubt
        spreads = f"{module.label} sets pytest_plugins" if any(map(self._bears_on_ids, own_plugins)) else ""
        meddlers, self._machine.meddlers = self._machine.meddlers - set(conftests), set()
        return Listing(tests, hidden, spreads=spreads), any(one.is_eager for one in meddlers)

    def _bears_on_ids(self, plugin: Module) -> bool:
        holder = self._holder(plugin)
        has_cases = any(
            provider.params is not None or provider.doubt for provider in holder.providers.values()
        )
        return has_cases or any(name.startswith("pytest_") for name in holder.names)

    def _survey(self, module: Module, content: bytes) -> tuple[set[str], str]:
        if self._library.facts(content).problem:
            content = (newer_syntax.in_older_syntax(module.source.text) or "").encode() or content
        try:
            return {
                test[0] for test in self._surveyor.possible_tests(module.location.file, module.name, content)
            }, ""
        except Unknown as unknown:
            return set(), str(unknown)

    def _syntax_error(self, module: Module, content: bytes) -> str:
        if self._library.compiles(module.location.file, content):
            return ""
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(content, module.label, "exec", dont_inherit=True)
        except PARSE_ERRORS as error:
            if module.source.has_newer_syntax():
                return ""
            line = getattr(error, "lineno", None)
            return (
                f"{type(error).__name__}{f' at line {line}' if line else ''}: {getattr(error, 'msg', error)}"
            )
        return ""


def _is_understood(plugin: Module) -> bool:
    return plugin.installed and plugin.name.partition(".")[0] in _UNDERSTOOD
