"""Runs pytest under all the watchers, and writes the trace."""

from __future__ import annotations

import gc
import os
import sys
from time import perf_counter, thread_time

from pytest_skim.compat import seams
from pytest_skim.profile.probe.collection import CollectionWatch
from pytest_skim.profile.probe.effects import EffectWatch
from pytest_skim.profile.probe.imports import ImportWatch
from pytest_skim.profile.probe.ledger import Ledger
from pytest_skim.profile.probe.places import PROJECT, Owners
from pytest_skim.profile.probe.plugins import PluginWatch
from pytest_skim.profile.probe.sampler import Sampler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_USAGE_ERROR = 4


class Probe:
    """Watches everything until the tests start, nothing while they run, and hooks after that."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._preloaded = list(sys.modules)
        self._ledger, self._owners = ledger, owners = Ledger(), Owners()
        self._patches = seams.Patches()
        self._sampler = Sampler(ledger, owners)
        self._effects = EffectWatch(ledger, owners, self._patches)
        self._imports = ImportWatch(ledger, owners, self._effects.on_loaded)
        self._plugins, self._collection = PluginWatch(ledger), CollectionWatch(ledger)
        self._is_testing = False
        self._settings: dict[str, object] = {}
        self._around: dict[str, Callable[..., Any]] = {
            "pytest_make_collect_report": self._collection.on_make_collect_report,
            "pytest_ignore_collect": self._collection.on_ignore_collect,
            "pytest_pycollect_makeitem": self._collection.on_pycollect_makeitem,
            "pytest_collection_modifyitems": self._collection.on_collection_modifyitems,
            "pytest_collection_finish": self._collection.on_collection_finish,
            "pytest_collection": self._on_collection,
            "pytest_runtestloop": self._on_runtestloop,
        }

    def run_pytest(self, trace_file: str) -> None:
        process = os.getpid()
        gc.callbacks.append(self._ledger.on_gc)
        self._imports.install(self._patches)
        self._effects.install()
        self._sampler.start()
        import runpy

        try:
            import pytest  # noqa: F401
        except ImportError as error:
            print(f"{sys.executable} cannot import pytest: {error}", file=sys.stderr)
            sys.exit(_USAGE_ERROR)

        self._imports.watch_statements(self._patches)
        self._plugins.install(self._patches)
        self._collection.install(self._patches)
        seams.around_hook_calls(seams.Patches(), self._on_hook)
        try:
            runpy.run_module("pytest", run_name="__main__", alter_sys=True)
        finally:
            if os.getpid() == process:  # and not a fork of it
                self._stop_watching()
                self._write(trace_file)

    def _stop_watching(self) -> None:
        if self._patches.active:
            self._patches.undo()
            self._sampler.stop()
            gc.callbacks[:] = [callback for callback in gc.callbacks if callback != self._ledger.on_gc]

    def _on_hook(
        self, stock: Any, manager: object, hook: str, implementations: Any, arguments: Any, first: bool
    ) -> Any:
        __tracebackhide__ = True
        if not implementations or self._is_testing or not self._ledger.is_main_thread():
            return stock(manager, hook, implementations, arguments, first)
        timed = self._plugins.timed(hook, implementations)
        if hook == "pytest_runtestloop":  # a plugin's own loop is time spent on tests
            timed = implementations
        if hook not in self._around:
            return stock(manager, hook, timed, arguments, first)
        return self._around[hook](lambda: stock(manager, hook, timed, arguments, first), **arguments)

    def _on_collection(self, call: Callable[[], Any], session: Any) -> Any:
        __tracebackhide__ = True
        span = self._ledger.enter("collection", "", ("pytest", "collection"))
        try:
            return call()
        finally:
            self._ledger.leave(span)
            self._settings = self._read_settings(session.config)

    def _on_runtestloop(self, call: Callable[[], Any], session: object) -> Any:
        __tracebackhide__ = True
        self._stop_watching()
        self._is_testing = True
        span = self._ledger.enter("tests", "", ("tests", ""))
        try:
            return call()
        finally:
            self._ledger.leave(span)
            self._is_testing = False
            self._ledger.root.account = ("exit", "pytest")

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
            "norecursedirs": list(config.getini("norecursedirs")),
            "walks_everything": config.args_source.name == "INVOCATION_DIR",
            "is_skimming": manager.has_plugin("skim-run"),
            "is_distributed": manager.has_plugin("dsession"),
            "idle_plugins": {
                name: module for name, module in self._plugins.installed.items() if not is_used(name)
            },
        }

    def _write(self, trace_file: str) -> None:
        self._ledger.settle()
        self._ledger.root.end = perf_counter()
        was_collecting = gc.isenabled()
        gc.disable()  # or the objects made here would set off a pass over all of the project's
        import json

        with open(trace_file, "w", encoding="ascii") as file:
            file.write(json.dumps(self._trace()))
            file.write(f"\n{perf_counter()}")
        if was_collecting:
            gc.enable()

    def _trace(self) -> dict[str, object]:
        ledger, collection = self._ledger, self._collection
        return {
            "started": self._started,
            "python": f"{sys.implementation.name} {sys.version.split()[0]}",
            "pytest": sys.modules["pytest"].__version__,
            "root": ledger.root.to_json(),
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
