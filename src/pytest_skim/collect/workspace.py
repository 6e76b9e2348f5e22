"""The parts of a run that everything else works with."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping

import pytest

from pytest_skim.collect.context import context_of
from pytest_skim.collect.plugins import Plugins
from pytest_skim.collect.settings import Settings
from pytest_skim.collect.surroundings import Surroundings
from pytest_skim.record.book import Book
from pytest_skim.record.commands import Commands
from pytest_skim.record.freshness import Freshness
from pytest_skim.record.graph import Graph
from pytest_skim.record.inputs import Inputs, spelling
from pytest_skim.record.installed import Installed
from pytest_skim.record.lessons import Lessons
from pytest_skim.record.places import Places
from pytest_skim.record.watch import Watcher
from pytest_skim.scan.locate import Locator
from pytest_skim.scan.naming import Naming
from pytest_skim.store.database import Store
from pytest_skim.store.files import FileHashes


class Workspace:
    """Made before the first conftest loads. `open_records` follows once the options are parsed."""

    def __init__(
        self, config: pytest.Config, settings: Settings, store: Store, environment: Mapping[str, str]
    ) -> None:
        self.config = config
        self.settings = settings
        self.store = store
        self.started_ns = time.time_ns()
        self._environment = environment
        self._naming: Naming | None = None
        self._options: dict[str, object] = {}
        self.hashes = FileHashes(store)
        self.places = Places(os.fspath(config.rootpath), Installed(self.hashes))
        self.locator = Locator()
        commands = Commands(settings.commands, self.places, environment)
        self.inputs = Inputs(
            self.places,
            self.hashes,
            self.locator,
            commands,
            environment,
            settings.ignored_inputs,
            self._option,
        )
        self.freshness = Freshness(store, self.inputs)
        self.graph = Graph()
        self.watcher = Watcher(self.graph, self.inputs)
        self.plugins = Plugins(config, self.places)
        self.surroundings = Surroundings(
            config, self.places, self.plugins, self.graph, self.watcher, self.locator
        )

    def naming(self) -> Naming:
        patterns = tuple(self.config.getini("python_classes")), tuple(self.config.getini("python_functions"))
        if self._naming is None or self._naming.patterns != patterns:
            self._naming = Naming(*patterns)
        return self._naming

    def _option(self, name: str) -> object:
        """An option's value, or for a flag such as "-k", how the command line spells it."""
        if not name.startswith("-"):
            return self._options.get(name)
        return spelling(name, [*map(str, self.config.invocation_params.args)])

    def open_records(self, as_of: float = math.inf) -> None:
        self._options.update(vars(self.config.option))
        context = context_of(self.config, self.places, self._environment)
        self.book = Book(self.store, context, as_of)
        self.lessons = Lessons(self.store, context)
        # An error stays known when the context changes.
        self.failures = Lessons(self.store, "any context")
