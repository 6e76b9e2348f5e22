"""Sets all the watchers going, and writes the trace when Python exits."""

from __future__ import annotations

import atexit
import gc
import marshal
import os
import sys
from time import perf_counter, thread_time

from pytest_skim.compat import seams
from pytest_skim.compat.stand_ins import Patches
from pytest_skim.profile.probe import django
from pytest_skim.profile.probe.collection import CollectionWatch
from pytest_skim.profile.probe.effects import EffectWatch
from pytest_skim.profile.probe.imports import ImportWatch
from pytest_skim.profile.probe.ledger import Ledger, caller
from pytest_skim.profile.probe.places import PROJECT, Owners
from pytest_skim.profile.probe.plugins import PluginWatch
from pytest_skim.profile.probe.sampler import Sampler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from pytest_skim.profile.probe.collection import AfterHook

_MARSHAL_VERSION = 4  # the report may be made by another Python


class Probe:
    """Watches everything until the tests start, only Django while they run, and hooks after that."""

    def __init__(self, started: float, trace_file: str) -> None:
        self._started, self._trace_file, self._process = started, trace_file, os.getpid()
        self._preloaded = list(sys.modules)
        self._ledger, self._owners = ledger, owners = Ledger(), Owners()
        self._patches, self._lasting = Patches(), Patches()
        self._sampler = Sampler(ledger, owners)
        self._effects = EffectWatch(ledger, owners, self._patches)
        self._imports = ImportWatch(ledger, owners, self._on_loaded)
        self._plugins, self._collection = PluginWatch(ledger), CollectionWatch(ledger)
        self._pytest = ""  # its version
        self._settings: dict[str, object] = {}
        self._watchers: dict[str, Any] = {
            "pytest_make_collect_report": self._collection.on_make_collect_report,
            "pytest_ignore_collect": self._collection.on_ignore_collect,
            "pytest_pycollect_makeitem": self._collection.on_pycollect_makeitem,
            "pytest_collection_modifyitems": self._collection.on_collection_modifyitems,
            "pytest_collection_finish": self._collection.on_collection_finish,
            "pytest_collection": self._on_collection,
            "pytest_runtestloop": self._on_runtestloop,
        }

    def start(self) -> None:
        atexit.register(self._finish)
        gc.callbacks.append(self._ledger.on_gc)
        self._imports.install(self._patches, self._lasting)
        self._effects.install()
        self._sampler.start()
        for name in self._preloaded:
            self._on_loaded(name)

    def _on_loaded(self, name: str) -> None:
        django.watch(name, self._ledger, self._lasting)
        if self._patches.active:
            self._effects.on_loaded(name)
        if name == "pytest" and not self._pytest and name in sys.modules:
            self._pytest = sys.modules[name].__version__
            self._imports.watch_statements(self._patches)
            self._plugins.install(self._patches)
            self._collection.install(self._patches)
            seams.around_hook_calls(self._plugins.untimed, self._plugins.timed, self._watchers)

    def _stop_watching(self) -> None:
        if self._patches.active:
            self._patches.undo()
            self._watchers.clear()  # a test may run a pytest of its own
            self._imports.is_timing = False
            self._sampler.stop()
            gc.callbacks[:] = [callback for callback in gc.callbacks if callback != self._ledger.on_gc]

    def _on_collection(self, arguments: dict[str, Any]) -> AfterHook:
        span = self._ledger.enter("collection", "", ("pytest", "collection"), caller())

        def end(_: object) -> None:
            self._ledger.leave(span)
            atexit.register(self._finish)  # again, to come before a handler that replaces the process
            self._settings = self._read_settings(arguments["session"].config)

        return end

    def _on_runtestloop(self, arguments: dict[str, Any]) -> AfterHook:
        self._stop_watching()
        if "django" not in sys.modules:
            self._lasting.undo()
        self._plugins.is_timing = False
        span = self._ledger.enter("tests", "", ("tests", ""), caller())

        def end(_: object) -> None:
            self._ledger.leave(span)
            self._plugins.is_timing = True
            self._ledger.root.account = ("exit", "pytest")

        return end

    def _read_settings(self, config: Any) -> dict[str, object]:
        manager, in_use = config.pluginmanager, self._collection.names_in_use

        words = [*map(str, config.invocation_params.args), *config.getini("addopts")]
        options = " ".join(
            [*(word for word in words if word.startswith("--")), *config.getini("required_plugins")]
        )

        def is_used(name: str) -> bool:
            word = name.removeprefix("pytest_")  # as a rule, its marks and options are named after it
            return word in options or not in_use.isdisjoint(
                [word, *getattr(manager.get_plugin(name), "__dict__", ())]
            )

        return {
            "root": str(config.rootpath),
            "norecursedirs": [*map(str, config.getini("norecursedirs"))],
            "walks_everything": config.args_source.name == "INVOCATION_DIR",
            "is_skimming": manager.has_plugin("skim-run"),
            "is_distributed": manager.has_plugin("dsession"),
            "idle_plugins": {
                name: module for name, module in self._plugins.installed.items() if not is_used(name)
            },
        }

    def _finish(self) -> None:
        if os.getpid() != self._process or self._ledger.root.end:  # in a fork, or done
            return
        self._stop_watching()
        self._lasting.undo()
        self._plugins.release()
        self._ledger.settle()
        self._ledger.root.end = perf_counter()
        was_collecting = gc.isenabled()
        gc.disable()  # or the objects made here would set off a pass over all of the project's
        with open(self._trace_file, "wb") as file:
            file.write(marshal.dumps((marshal.dumps(self._trace(), _MARSHAL_VERSION), perf_counter()), 2))
        self._ledger.root.children = None
        self._imports.release()
        if was_collecting:
            gc.enable()

    def _trace(self) -> dict[str, object]:
        ledger, collection = self._ledger, self._collection
        return {
            "started": self._started,
            "python": f"{sys.implementation.name} {sys.version.split()[0]}",
            "pytest": self._pytest,
            "root": ledger.root.to_data(),
            "accounts": [[*account, *totals] for account, totals in ledger.accounts.items()],
            "gc_seconds": ledger.gc_seconds,
            "gc_pauses": ledger.gc_pauses,
            "paces": ledger.paces,
            "working": thread_time(),
            "growth": ledger.growth,
            "preloaded": self._preloaded,
            "loaded": self._imports.loaded,
            "edges": list(self._imports.edges()),
            "project_files": [path for path, owner in list(self._owners.items()) if owner is PROJECT],
            "effects": [[*key, count] for key, count in self._effects.counts.items()],
            "compiled": self._imports.compiled,
            "rewritten": collection.rewritten,
            "writes_bytecode": not sys.dont_write_bytecode,
            "collected": collection.collected,
            "selected": collection.selected,
            "offered": list(collection.offered),
            "ignored": [path for path in collection.ignored if not path.endswith("__pycache__")],
            "errors": self._plugins.errors | collection.errors,
            "settings": self._settings,
        }
