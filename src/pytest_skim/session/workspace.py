"""The parts of a run that everything else works with."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping
from types import CodeType

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cache.files import FileHashes
from pytest_skim.observe.observer import Observer
from pytest_skim.records.commands import Commands
from pytest_skim.records.edits import Edits
from pytest_skim.records.history import History
from pytest_skim.records.inputs import MODULE, Inputs, spelling
from pytest_skim.records.installed import Installed
from pytest_skim.records.locate import Locator
from pytest_skim.records.places import Places
from pytest_skim.records.store import ModuleRecords, Parts, RecordStore
from pytest_skim.records.validity import Validity
from pytest_skim.scan.naming import Naming
from pytest_skim.session.context import Context
from pytest_skim.session.import_state import ImportState
from pytest_skim.session.modules import Modules
from pytest_skim.session.plugins import Plugins
from pytest_skim.session.settings import Settings


class Workspace:
    """Made before the first conftest loads. `open_records` follows once the options are parsed."""

    def __init__(
        self, config: pytest.Config, settings: Settings, store: Store, environment: Mapping[str, str]
    ) -> None:
        self.config = config
        self.settings = settings
        self.store = store
        self.started_ns = time.time_ns()
        self.unrecorded_because = ""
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
        self.context = Context(self.places, environment, settings.ignored_inputs)
        is_cleared = bool(vars(config.known_args_namespace).get("cacheclear"))
        self.module_records = ModuleRecords(store, self.context.of_modules, is_empty=is_cleared)
        parts = Parts(store, is_empty=is_cleared)
        self.validity = Validity(self.module_records, parts, self.inputs, Edits(store, self.inputs))
        self.observer = Observer(self.inputs)
        self.modules = Modules(self.observer, self.validity)
        self.plugins = Plugins(config, self.places)
        self.import_state = ImportState(config, self.plugins, self.locator)

    def reload_records(self) -> None:
        """Other processes have written some."""
        self.records = RecordStore(self.store, self.context.of_files)
        self.module_records.reload()
        self.validity.forget(stored=True)

    def set_records_apart(self, condition: str) -> None:
        """From those of the runs without this condition. Call before the first file."""
        self.context.add(condition)
        self.records = RecordStore(self.store, self.context.of_files, self._as_of)

    def do_without_records(self, why: str) -> None:
        """Modules load untraced from now on, so no file's record could be checked either."""
        self.unrecorded_because = why
        self.modules.records_nothing, self.observer.watcher.is_recording = True, False
        self.records = RecordStore(self.store, self.context.of_files, as_of=-math.inf)

    def catch_up(self, swapped: Mapping[str, CodeType]) -> None:
        """Forget all that was learnt of files and of the cache. These modules have been given new code."""
        self.started_ns = time.time_ns()
        self.store.close()
        for part in (self.hashes, self.locator, self.inputs, self.validity.edits):
            part.forget()
        self.module_records.reload()
        self.validity.forget(stored=True)
        for path, code in swapped.items():
            name = self.places.portable(path)
            self.observer.code[name] = code
            if record := self.validity.observed.get(name):
                self.validity.observed[name] = record._replace(source=self.inputs.value(MODULE + name))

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
        self.context.add_options(self.config, self.store)
        context = self.context.of_files
        self._as_of = as_of
        self.records = RecordStore(self.store, context, as_of)
        self.history = History(self.store, context)
        # An error stays known when the context changes.
        self.failures = History(self.store, "any context")
