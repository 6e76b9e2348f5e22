"""The places where the profiler steps into pytest, pluggy and the import system.

A place that is missing is left alone: its time then counts for the phase around it.
This module is loaded before pytest in the measured process, so it imports nothing at the top.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Around = Callable[..., Any]  # takes the stock function, and then its arguments
    Function = TypeVar("Function", bound=Callable[..., Any])


def as_importlib(function: Function) -> Function:
    """Make a function's frames pass for the import system's, which warnings and tracebacks skip.

    Otherwise a module's `warn(..., stacklevel=2)` would miss its importer, and meet other filters.
    """
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


class _Builtin:
    """Like the built-in function that it stands for, it can be pickled, and never turns into a method."""

    def __init__(self, stand_in: Callable[..., Any], stock: Callable[..., Any]) -> None:
        self._stand_in, self.__wrapped__, self.__name__ = stand_in, stock, stock.__name__

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return self._stand_in(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        from functools import partial

        return partial, (self.__wrapped__,)


class Patches:
    """Replaced attributes. After `undo`, a stand-in that someone still holds only passes calls on."""

    def __init__(self) -> None:
        self.active = True
        self._made: list[tuple[Any, str, object, object]] = []

    def replace(self, owner: object, name: str, stand_in: object) -> None:
        self._made.append((owner, name, vars(owner).get(name), stand_in))
        setattr(owner, name, stand_in)

    def wrap(self, owner: object, name: str, around: Around) -> None:
        stock = getattr(owner, name, None)
        if stock is None:
            return

        @as_importlib
        def stand_in(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            return around(stock, *arguments, **options) if self.active else stock(*arguments, **options)

        stand_in.__name__, stand_in.__dict__["__wrapped__"] = name, stock
        self.replace(owner, name, _Builtin(stand_in, stock) if isinstance(stock, type(len)) else stand_in)

    def undo(self) -> None:
        self.active = False
        for owner, name, stock, stand_in in reversed(self._made):
            if vars(owner).get(name) is not stand_in:
                continue
            if stock is None:  # it was inherited
                delattr(owner, name)
            else:
                setattr(owner, name, stock)


def pytests_plain_modules() -> dict[str, object]:
    """Those that are loaded and are no packages: `from ... import` has only to look them up."""
    modules = {name: module for name, module in sys.modules.items() if name.startswith("_pytest.")}
    return {name: module for name, module in modules.items() if not hasattr(module, "__path__")}


def around_module_loading(patches: Patches, around: Around) -> None:
    """`around(stock, name, ...)`, for `import` statements and `importlib.import_module` alike."""
    patches.wrap(sys.modules.get("_frozen_importlib"), "_find_and_load", around)


def around_compiling(patches: Patches, around: Around) -> None:
    loader = getattr(sys.modules.get("_frozen_importlib_external"), "SourceLoader", None)
    patches.wrap(loader, "source_to_code", around)


def around_rewriting(patches: Patches, around: Around) -> None:
    patches.wrap(sys.modules.get("_pytest.assertion.rewrite"), "_rewrite_test", around)


def around_conftests(patches: Patches, around: Around) -> None:
    """`around(stock, manager, path, ...)`, also when that conftest is loaded already."""
    patches.wrap(sys.modules["pytest"].PytestPluginManager, "_importconftest", around)


def around_named_plugins(patches: Patches, around: Around) -> None:
    """`around(stock, manager, name, ...)` for `-p`, `PYTEST_PLUGINS` and `pytest_plugins`."""
    builtin = getattr(sys.modules["_pytest.config"], "builtin_plugins", ())

    def unless_builtin(stock: Any, manager: object, name: str, *rest: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if name in builtin:
            return stock(manager, name, *rest, **options)
        return around(stock, manager, name, *rest, **options)

    patches.wrap(sys.modules["pytest"].PytestPluginManager, "import_plugin", unless_builtin)


def around_hook_calls(patches: Patches, around: Around) -> None:
    """`around(stock, manager, hook_name, implementations, arguments, first_result)`."""
    patches.wrap(sys.modules["pluggy"].PluginManager, "_hookexec", around)


def with_function(implementation: Any, function: Callable[..., Any]) -> Any:
    """A copy of a hook implementation that calls something else. Plugins still see the original."""
    import copy

    stand_in = copy.copy(implementation)
    stand_in.function = function
    return stand_in
