"""Times pytest's collection, and notes what it found."""

from __future__ import annotations

import sys

from pytest_skim.compat import seams
from pytest_skim.profile.probe.ledger import BRIEF, caller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pytest_skim.compat.stand_ins import End, Patches
    from pytest_skim.profile.probe.ledger import Ledger, Site

    AfterHook = Callable[[Any], None] | None

_FUNCTIONS = (type(caller), staticmethod, classmethod)


class CollectionWatch:
    """Each `on_` method gets the arguments of the hook of that name, and returns what gets its result."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.rewritten = 0
        self.collected: dict[str, int] = {}  # tests by file
        self.selected: dict[str, int] = {}
        self.offered: set[str] = set()  # files that pytest made a node for, collected or not
        self.ignored: list[str] = []
        self.errors: dict[str, str] = {}
        self.names_in_use: set[str] = set()  # of fixtures and marks

    def install(self, patches: Patches) -> None:
        seams.around_rewriting(patches, self._on_rewrite)

    def _on_rewrite(self, _: object) -> End:
        self.rewritten += 1
        return self._ledger.begin("rewrite", "", ("rewriting", ""))

    def on_make_collect_report(self, arguments: dict[str, Any]) -> AfterHook:
        ledger, pytest, collector = self._ledger, sys.modules["pytest"], arguments["collector"]
        if not ledger.is_main_thread():
            return None
        path, is_folder = str(collector.path), isinstance(collector, pytest.Directory | pytest.Session)
        if is_folder:
            span = ledger.enter("folder", path, ("folder walk", ""), caller())
        else:
            span = ledger.enter("file", path, ("test files", ""), caller(), importer=f"file {path}")

        def end(report: Any) -> None:
            ledger.leave(span, keep=True)
            if report is None:
                return
            # `isinstance` is slow for pytest's nodes, whose classes are abstract.
            if is_folder:
                files = (node for node in report.result if pytest.File in type(node).__mro__)
                self.offered.update(str(node.path) for node in files)
            else:
                kinds = [*map(type, report.result)]
                tests = sum(kinds.count(kind) for kind in set(kinds) if pytest.Item in kind.__mro__)
                self.collected[path] = self.collected.get(path, 0) + tests
            if report.failed:
                self.errors[path] = _gist(report.longreprtext)

        return end

    def on_ignore_collect(self, arguments: dict[str, Any]) -> AfterHook:
        return lambda ignored: self.ignored.append(str(arguments["collection_path"])) if ignored else None

    def on_pycollect_makeitem(self, arguments: dict[str, Any]) -> AfterHook:
        ledger = self._ledger
        # Most of a module's names are no functions, and take less time than a span would.
        if type(arguments["obj"]) not in _FUNCTIONS or not ledger.is_main_thread():
            return None
        span = ledger.enter("parameters", str(arguments["name"]), ("parametrization", ""), sys._getframe(1))

        def end(made: object) -> None:
            ledger.leave(span)
            if span.seconds > BRIEF and made and isinstance(made, list):
                span.site = _definition(arguments["obj"])

        return end

    def on_collection_modifyitems(self, _: object) -> AfterHook:
        end = self._ledger.begin("selection", "", ("pytest", "selection"))
        return end and (lambda _: end())

    def on_collection_finish(self, arguments: dict[str, Any]) -> None:
        span = self._ledger.enter("profiler", "", ("profiler", ""), sys._getframe())
        selected, names = self.selected, self.names_in_use
        parent, function, path = None, None, ""
        for item in arguments["session"].items:
            if item.parent is not parent:
                parent, function, path = item.parent, None, str(item.path)
                names.update(mark.name for mark in item.iter_markers())
            # A function's other parameter sets would tell nothing new.
            if (name := getattr(item, "originalname", item.name)) != function:
                function = name
                names.update(getattr(item, "fixturenames", ()), [mark.name for mark in item.own_markers])
            selected[path] = selected.get(path, 0) + 1
        self._ledger.leave(span)


def _definition(function: Any) -> Site | None:
    """A test function's first line, which is that of its first decorator."""
    unwrap = sys.modules["inspect"].unwrap
    code = getattr(unwrap(getattr(function, "__func__", function)), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)


def _gist(report: str) -> str:
    """The line that names the last exception."""
    lines = report.strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    named = [line for line in marked if line.partition(":")[0].replace(".", "").isidentifier()]
    return (named or marked or lines[:1])[-1]
