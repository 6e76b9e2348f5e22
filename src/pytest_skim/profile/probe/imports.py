"""Times each module's first import, and notes every line that asks for a module."""

from __future__ import annotations

import os
import sys
from _thread import get_ident

from pytest_skim.compat import seams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType

    from pytest_skim.compat.stand_ins import End, Patches
    from pytest_skim.profile.probe.ledger import Ledger, Site
    from pytest_skim.profile.probe.places import Owners


class ImportWatch:
    def __init__(self, ledger: Ledger, owners: Owners, on_loaded: Callable[[str], None]) -> None:
        self._ledger, self._owners, self._on_loaded = ledger, owners, on_loaded
        self.loaded: dict[str, str] = {}  # each module's file
        self.compiled = 0
        self.is_timing = True
        self._requests: list[tuple[str, Site | None, str, tuple[str, ...]]] = []
        self._seen: set[int] = set()
        self._statements: seams.ImportStatements | None = None

    def install(self, patches: Patches, lasting: Patches) -> None:
        seams.around_imports(lasting, self._on_import)
        seams.around_compiling(patches, self._on_compile)

    def watch_statements(self, patches: Patches) -> None:
        """Once pytest is imported: what it needs stays loaded, whoever else asks for it."""
        pytests = {name for name, module in sys.modules.items() if "__path__" not in _namespace(module)}
        self._statements = seams.ImportStatements()
        self._statements.watch(patches, pytests, self._on_statement)

    def edges(self) -> Iterator[tuple[str, str, Site | None]]:
        """Importer, module and line. `from a import b` asks for `a`, and for `a.b` if that is a module."""
        loaded = self.loaded
        for importer, site, name, members in dict.fromkeys(self._requests):
            if name in loaded:
                yield importer, name, site
            for member in members:
                if (module := f"{name}.{member}") in loaded:
                    yield importer, module, site

    def release(self) -> None:
        self._requests.clear()
        self._seen.clear()

    def _note(self, name: str, frame: FrameType, is_package: bool = True) -> Site | None:
        span = self._ledger.stack[-1]
        if frame.f_globals.get("__name__") == span.importer and frame.f_code.co_name == "<module>":
            site = self._owners.own_line(frame)  # the usual case, which needs no walk
        else:
            site = self._owners.nearest(frame, span.frame)
        members = self._statements.members(frame) if is_package and self._statements else ()
        self._requests.append((span.importer, site, str.__str__(name), members))
        return site

    def _on_statement(self, name: str, frame: FrameType, is_package: bool) -> None:
        """A statement in a function can run a million times, so repeats have to be cheap."""
        ledger, code = self._ledger, frame.f_code
        if get_ident() != ledger.thread:
            return
        if code.co_name != "<module>":
            statement = hash((ledger.stack[-1].importer, id(code), frame.f_lasti, name))
            if statement in self._seen:
                return
            self._seen.add(statement)
        self._note(name, frame, is_package)

    def _on_import(self, name: str, frame: FrameType) -> Callable[[bool], None] | None:
        ledger, name = self._ledger, str.__str__(name)
        if get_ident() != ledger.thread:
            return None
        if not self.is_timing:
            return lambda _: self._on_loaded(name)
        site, parent = self._note(name, frame.f_back or frame), ledger.stack[-1]
        if site is None and parent.name.endswith(f"{os.sep}{name.rpartition('.')[2]}.py"):
            return None  # the test file or conftest itself
        account = ("imports", "") if parent.kind == "file" else parent.account
        span = ledger.enter("import", name, account, frame, importer=name)
        span.site = site

        def end(has_failed: bool) -> None:
            if has_failed:
                span.kind = "failed import"
            else:
                file = _namespace(sys.modules.get(name)).get("__file__")
                self.loaded[name] = file if type(file) is str else ""
            ledger.leave(span, keep=not has_failed)
            self._on_loaded(name)

        return end

    def _on_compile(self, _: object) -> End:
        self.compiled += 1
        return self._ledger.begin("compile", "", ("compiling", ""))


def _namespace(module: object) -> dict[str, object]:
    try:  # `getattr` would wake a lazy module
        namespace: dict[str, object] = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return namespace
