"""Times plugins and conftests: their loading, and each call of their hooks."""

from __future__ import annotations

import sys

from pytest_skim.compat import seams
from pytest_skim.compat.stand_ins import followed_by

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pytest_skim.compat.stand_ins import End, Patches
    from pytest_skim.profile.probe.ledger import Ledger


class PluginWatch:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.installed: dict[str, str] = {}  # the module of each plugin that an entry point names
        self.errors: dict[str, str] = {}  # by conftest
        self.is_timing = True
        self.untimed: set[object] = set()  # pytest's own hook implementations
        self._timed: dict[object, object] = {}

    def install(self, patches: Patches) -> None:
        patches.around(sys.modules["importlib.metadata"].EntryPoint, "load", self._on_entry_point)
        seams.around_plugins(patches, self._on_load)
        seams.on_conftest_failure(patches, self._on_failure)

    def _on_load(self, kind: str, name: str) -> End:
        return self._ledger.begin(kind, name, (f"{kind}s", name), importer=f"{kind} {name}")

    def _on_entry_point(self, entry_point: Any) -> End:
        if getattr(entry_point, "group", None) != "pytest11":
            return None
        self.installed[entry_point.name] = entry_point.module
        return self._on_load("plugin", entry_point.name)

    def _on_failure(self, conftest: object, cause: BaseException) -> None:
        self.errors[str(conftest)] = f"{type(cause).__name__}: {cause}"

    def timed(self, hook: str, implementations: list[Any]) -> list[Any]:
        """The same hook implementations, with a span around each that is not pytest's own."""
        if not self.is_timing or hook == "pytest_runtestloop":  # a plugin's own loop is time spent on tests
            return implementations
        known = self._timed
        return [
            known.get(one) or known.setdefault(one, self._with_span(hook, one)) for one in implementations
        ]

    def release(self) -> None:
        """Hook implementations lead to the session, which would outlive its time and slow the exit."""
        self.is_timing = False
        self.untimed.clear()
        self._timed.clear()

    def _with_span(self, hook: str, implementation: Any) -> Any:
        function, ledger = implementation.function, self._ledger
        package = str(getattr(function, "__module__", "")).partition(".")[0]
        if package == "_pytest":
            self.untimed.add(implementation)
            return implementation
        owner = self._owner(implementation, package)
        name, account, importer = f"{owner}::{hook}", ("hooks", owner), f"plugin {owner}"

        def in_span(step: Callable[..., Any]) -> Callable[..., Any]:
            return followed_by(step, ledger.begin("hook", name, account, importer, sys._getframe(2)))

        if not (implementation.wrapper or implementation.hookwrapper):
            return seams.with_function(implementation, _Function(function, in_span))
        if not sys.modules["inspect"].isgeneratorfunction(function):  # its call may run code
            return implementation
        return seams.with_function(implementation, lambda *a, **k: _Generator(function(*a, **k), in_span))

    def _owner(self, implementation: Any, package: str) -> str:
        """The plugin's name. The objects that an installed plugin registers count as that plugin."""
        name = str(implementation.plugin_name)
        if name in self.installed or name.endswith(".py"):
            return name
        for plugin, module in self.installed.items():
            if module.partition(".")[0] == package:
                return plugin
        return name if isinstance(implementation.plugin, type(sys)) else type(implementation.plugin).__name__


class _Function:
    """Python calls what the property returns, so no frame of ours is between pluggy and the hook."""

    def __init__(self, function: Any, in_span: Callable[[Any], Any]) -> None:
        self._function, self._in_span = function, in_span

    @property
    def __call__(self) -> Any:
        return self._in_span(self._function)


class _Generator:
    """Likewise for a hook wrapper, whose parts before and after the `yield` each get a span."""

    def __init__(self, generator: Any, in_span: Callable[[Any], Any]) -> None:
        self._generator, self._in_span = generator, in_span

    @property
    def __next__(self) -> Any:
        return self._in_span(self._generator.__next__)

    @property
    def send(self) -> Any:
        return self._in_span(self._generator.send)

    @property
    def throw(self) -> Any:
        return self._in_span(self._generator.throw)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)
