"""The places where the profiler steps into pytest, pluggy, Django and the import system.

A place that is missing is left alone: its time then counts for the phase around it.
This module is loaded before pytest in the measured process, so it imports only what is built in.
"""

from __future__ import annotations

import sys

from pytest_skim.compat.stand_ins import in_place_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from pytest_skim.compat.stand_ins import Begin, End, Patches

_BOOTSTRAP: Any = sys.modules["_frozen_importlib"]
_FIND_AND_LOAD = _BOOTSTRAP._find_and_load.__code__

# By module: the way from it to a function, and the phase that the function's time belongs to.
DJANGO = {
    "django": [("setup", "Django set-up")],
    "django.conf": [("LazySettings._setup", "Django set-up")],
    "django.urls.resolvers": [
        ("URLResolver.urlconf_module.func", "URLconf"),
        ("URLResolver._populate", "URLconf"),
    ],
    "django.db.migrations.loader": [("MigrationLoader.build_graph", "migrations")],
    "django.core.management.commands.migrate": [("Command.handle", "migrations")],
}


def around_imports(
    patches: Patches, begin: Callable[[str, FrameType], Callable[[bool], object] | None]
) -> None:
    """For a module that is not loaded yet. What `begin` returns is told whether the import has failed."""
    manager, modules = _BOOTSTRAP._ModuleLockManager, sys.modules
    acquire, release = manager.__enter__, manager.__exit__

    def enter(lock: Any) -> None:
        acquire(lock)
        if patches.active and lock._name not in modules:
            lock.end = begin(lock._name, sys._getframe(1))

    def leave(lock: Any, kind: object, *rest: object) -> None:
        release(lock, kind, *rest)
        if end := getattr(lock, "end", None):
            end(kind is not None)

    patches.replace(manager, "__enter__", enter)
    patches.replace(manager, "__exit__", leave)


class ImportStatements:
    """Python asks a loaded module's spec whether it is still being imported, each time that it is wanted."""

    def __init__(self) -> None:
        opcodes = sys.modules["opcode"].opmap
        self._import_name, self._extended_arg = opcodes["IMPORT_NAME"], opcodes["EXTENDED_ARG"]

    def watch(
        self, patches: Patches, ignored: set[str], note: Callable[[str, FrameType, bool], object]
    ) -> None:
        """`note` gets the module's name, the frame that wants it, and whether it is a package."""
        import_name, frame_at = self._import_name, sys._getframe

        def read(_: object, spec: Any, kind: object = None) -> object:
            if spec is None:
                return False
            fields = spec.__dict__
            if (name := fields.get("name")) not in ignored:
                frame = frame_at(1)
                code = frame.f_code
                # The same question is asked to word the error for a missing attribute.
                if (
                    code.co_code[frame.f_lasti] == import_name
                    or code is _FIND_AND_LOAD
                    or "__import__" in code.co_names
                ):
                    note(name, frame, fields.get("submodule_search_locations") is not None)
            return fields.get("_initializing", False)

        def write(spec: Any, value: object) -> None:
            spec.__dict__["_initializing"] = value

        # pytest imports from its own modules in hot loops. Their specs hide `read`, and so stay in C.
        for name in ignored:
            if name.startswith("_pytest.") and (spec := sys.modules[name].__spec__):
                patches.replace(spec, "_skim_read", False)
        patches.replace(_BOOTSTRAP.ModuleSpec, "_skim_read", type("Read", (), {"__get__": read})())
        getter = sys.modules["operator"].attrgetter("_skim_read")
        patches.replace(_BOOTSTRAP.ModuleSpec, "_initializing", property(getter, write))

    def members(self, frame: FrameType) -> tuple[str, ...]:
        """The names after `import`, if the frame is at a `from` statement."""
        code, at = frame.f_code.co_code, frame.f_lasti
        if code[at] != self._import_name:
            return ()
        at -= 2
        while code[at] == self._extended_arg:
            at -= 2
        index, shift = code[at + 1], 8
        while code[at := at - 2] == self._extended_arg:
            index, shift = index | code[at + 1] << shift, shift + 8
        names = frame.f_code.co_consts[index : index + 1]
        return names[0] if names and type(names[0]) is tuple else ()


def around_compiling(patches: Patches, begin: Begin) -> None:
    loader = getattr(sys.modules.get("_frozen_importlib_external"), "SourceLoader", None)
    patches.around(loader, "source_to_code", begin)


def around_rewriting(patches: Patches, begin: Begin) -> None:
    patches.around(sys.modules.get("_pytest.assertion.rewrite"), "_rewrite_test", begin)


def around_plugins(patches: Patches, begin: Callable[[str, str], End]) -> None:
    """`begin("conftest", path)`, or `begin("plugin", name)` for `-p` and the lists of plugins.

    Both of pytest's functions start by asking whether that plugin is registered, which tells its name.
    """
    config = sys.modules["_pytest.config"]
    manager, builtin = config.PytestPluginManager, getattr(config, "builtin_plugins", ())
    unnamed: list[tuple[str, list[End]]] = []

    def called(kind: str) -> End:
        ends: list[End] = []
        unnamed[:] = [(kind, ends)]

        def end() -> None:
            unnamed.clear()
            for one in filter(None, ends):
                one()

        return end

    def asked(name: object = None) -> None:
        if unnamed:
            kind, ends = unnamed.pop()
            if name not in builtin:
                ends.append(begin(kind, str(name)))

    patches.around(manager, "_importconftest", lambda _: called("conftest"))
    patches.around(manager, "import_plugin", lambda _: called("plugin"))
    patches.before(manager, "get_plugin", asked)


def on_conftest_failure(patches: Patches, note: Callable[[object, BaseException], object]) -> None:
    failure = getattr(sys.modules["_pytest.config"], "ConftestImportFailure", None)
    patches.before(failure, "__init__", lambda path, *_, **__: note(path, sys.exception() or Exception()))


def around_hook_calls(
    untimed: set[object],
    timed: Callable[[str, Any], Any],
    watchers: dict[str, Callable[[Any], Callable[[Any], object] | None]],
) -> None:
    """`timed(hook, implementations)` gives those to call, unless all are `untimed`.

    A watcher gets its hook's arguments. What it returns gets the result, or None after an exception.
    """

    def call(self: Any, hook_name: str, methods: Any, kwargs: Any, firstresult: bool) -> Any:
        if not untimed.issuperset(methods):
            methods = timed(hook_name, methods)
        if hook_name not in watchers or not (end := watchers[hook_name](kwargs)):
            return self._inner_hookexec(hook_name, methods, kwargs, firstresult)
        result = None
        try:
            result = self._inner_hookexec(hook_name, methods, kwargs, firstresult)
            return result
        finally:
            end(result)

    # For good, as each hook keeps the method that it was made with.
    manager = sys.modules["pluggy"].PluginManager
    manager._hookexec = in_place_of(manager._hookexec, call)


def with_function(implementation: Any, function: Callable[..., Any]) -> Any:
    """A copy of a hook implementation that calls something else. Plugins still see the original."""
    stand_in = sys.modules["copy"].copy(implementation)
    stand_in.function = function
    return stand_in
