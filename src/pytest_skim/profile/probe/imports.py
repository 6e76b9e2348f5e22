"""Times each module's first import, and notes every line that asks for a module."""

from __future__ import annotations

import builtins
import os
import sys

from pytest_skim.compat import seams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from pytest_skim.profile.probe.ledger import Ledger, Site
    from pytest_skim.profile.probe.places import Owners


class ImportWatch:
    def __init__(self, ledger: Ledger, owners: Owners, on_loaded: Callable[[str], None]) -> None:
        self._ledger, self._owners, self._on_loaded = ledger, owners, on_loaded
        self.loaded: dict[str, str] = {}  # each module's file
        self.compiled = 0
        self._requests: set[tuple[str, Site | None, str, tuple[str, ...]]] = set()

    def install(self, patches: seams.Patches) -> None:
        seams.around_module_loading(patches, self._on_load)
        seams.around_compiling(patches, self._on_compile)

    def watch_statements(self, patches: seams.Patches) -> None:
        """Once pytest is imported: what it needs stays loaded, whoever else asks for it."""
        patches.replace(builtins, "__import__", self._noting(builtins.__import__, patches))

    def edges(self) -> Iterator[tuple[str, str, Site | None]]:
        """Importer, module and line. `from a import b` asks for `a`, and for `a.b` if that is a module."""
        for importer, site, name, members in self._requests:
            for module in (name, *(f"{name}.{member}" for member in members)):
                if module in self.loaded:
                    yield importer, module, site

    def _note(self, name: str, members: tuple[str, ...] = ()) -> Site | None:
        span = self._ledger.stack[-1]
        site = self._owners.nearest(sys._getframe(1), span.frame)
        self._requests.add((span.importer, site, name, members))
        return site

    def _noting(self, stock: Any, patches: seams.Patches) -> Any:
        """`__import__`. A statement in a function can run a million times, so repeats have to be cheap."""
        stack, seen = self._ledger.stack, set()
        pytests = seams.pytests_plain_modules()

        @seams.as_importlib
        def __import__(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            if name in pytests and fromlist and not level:  # nine calls in ten, and of no interest
                return pytests[name]
            module = stock(name, globals, locals, fromlist, level)
            members = fromlist if type(fromlist) is tuple else ()
            asker = globals.get("__name__") if type(globals) is dict else ""
            statement = stack[-1].importer, asker, name, members
            if statement not in seen and patches.active and self._ledger.is_main_thread():
                seen.add(statement)
                if level:
                    package = (globals.get("__package__") or "").rsplit(".", level - 1)[0]
                    name = f"{package}.{name}" if name else package
                self._note(name, members)
            return module

        return __import__

    @seams.as_importlib
    def _on_load(self, stock: Any, name: str, *rest: Any, **options: Any) -> Any:
        ledger = self._ledger
        if not ledger.is_main_thread():
            return stock(name, *rest, **options)
        site, parent = self._note(name), ledger.stack[-1]
        is_the_file_itself = site is None and parent.name.endswith(f"{os.sep}{name.rpartition('.')[2]}.py")
        if name in sys.modules or is_the_file_itself:
            return stock(name, *rest, **options)
        account = ("imports", "") if parent.kind == "file" else parent.account
        span = ledger.enter("import", name, account, importer=name)
        span.site = site
        try:
            module = stock(name, *rest, **options)
            self.loaded[name] = _file_of(module)
            self._on_loaded(name)
            return module
        except BaseException:
            span.kind = "failed import"
            raise
        finally:
            ledger.leave(span, keep=span.kind == "import")

    @seams.as_importlib
    def _on_compile(self, stock: Any, *arguments: Any, **options: Any) -> Any:
        if not self._ledger.is_main_thread():
            return stock(*arguments, **options)
        span = self._ledger.enter("compile", "", ("compiling", ""))
        try:
            code = stock(*arguments, **options)
            self.compiled += 1
            return code
        finally:
            self._ledger.leave(span)


def _file_of(module: object) -> str:
    try:  # `getattr` would wake a lazy module
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return ""
    return file if isinstance(file, str) else ""
