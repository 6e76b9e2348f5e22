"""Times plugins and conftests: their loading, and each call of their hooks."""

from __future__ import annotations

import sys

from pytest_skim.compat import seams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pytest_skim.profile.probe.ledger import Ledger


class PluginWatch:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.installed: dict[str, str] = {}  # the module of each plugin that an entry point names
        self.errors: dict[str, str] = {}  # by conftest
        self._timed: dict[object, object] = {}

    def install(self, patches: seams.Patches) -> None:
        from importlib.metadata import EntryPoint

        patches.wrap(EntryPoint, "load", self._on_entry_point)
        seams.around_named_plugins(patches, self._on_named_plugin)
        seams.around_conftests(patches, self._on_conftest)

    def _load(self, kind: str, name: str, load: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        span = self._ledger.enter(kind, name, (f"{kind}s", name), importer=f"{kind} {name}")
        try:
            return load()
        finally:
            self._ledger.leave(span)

    def _on_entry_point(self, stock: Any, entry_point: Any) -> Any:
        __tracebackhide__ = True
        if entry_point.group != "pytest11":
            return stock(entry_point)
        self.installed[entry_point.name] = entry_point.module
        return self._load("plugin", entry_point.name, lambda: stock(entry_point))

    def _on_named_plugin(self, stock: Any, manager: object, name: str, *rest: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return self._load("plugin", str(name), lambda: stock(manager, name, *rest, **options))

    def _on_conftest(self, stock: Any, manager: object, path: object, *rest: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        try:
            return self._load("conftest", str(path), lambda: stock(manager, path, *rest, **options))
        except Exception as error:
            cause = error.__cause__ or error
            self.errors[str(path)] = f"{type(cause).__name__}: {cause}"
            raise

    def timed(self, hook: str, implementations: list[Any]) -> list[Any]:
        """The same hook implementations, with a span around each that is not pytest's own."""
        known = self._timed
        return [
            known.get(one) or known.setdefault(one, self._with_span(hook, one)) for one in implementations
        ]

    def _with_span(self, hook: str, implementation: Any) -> Any:
        function, ledger = implementation.function, self._ledger
        package = str(getattr(function, "__module__", "")).partition(".")[0]
        if package == "_pytest":
            return implementation
        owner = self._owner(implementation, package)
        name, account, importer = f"{owner}::{hook}", ("hooks", owner), f"plugin {owner}"

        def in_span(step: Any, /, *arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            span = ledger.enter("hook", name, account, importer)
            try:
                return step(*arguments, **options)
            finally:
                ledger.leave(span)

        def call(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            if implementation.wrapper or implementation.hookwrapper:
                return _Wrapper(function(*arguments, **options), in_span)
            return in_span(function, *arguments, **options)

        return seams.with_function(implementation, call)

    def _owner(self, implementation: Any, package: str) -> str:
        """The plugin's name. The objects that an installed plugin registers count as that plugin."""
        name = str(implementation.plugin_name)
        if name in self.installed or name.endswith(".py"):
            return name
        for plugin, module in self.installed.items():
            if module.partition(".")[0] == package:
                return plugin
        return name if isinstance(implementation.plugin, type(sys)) else type(implementation.plugin).__name__


class _Wrapper:
    """A hook wrapper's generator, whose parts before and after the `yield` each get a span."""

    def __init__(self, generator: Any, in_span: Callable[..., Any]) -> None:
        self._generator, self._in_span = generator, in_span

    def __next__(self) -> Any:
        __tracebackhide__ = True
        return self._in_span(next, self._generator)

    def send(self, value: object) -> Any:
        __tracebackhide__ = True
        return self._in_span(self._generator.send, value)

    def throw(self, error: BaseException) -> Any:
        __tracebackhide__ = True
        return self._in_span(self._generator.throw, error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)
