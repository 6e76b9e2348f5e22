"""Times pytest's collection, and notes what it found."""

from __future__ import annotations

import sys

from pytest_skim.compat import seams
from pytest_skim.profile.probe.ledger import BRIEF

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pytest_skim.profile.probe.ledger import Ledger, Site


class CollectionWatch:
    """Each `on_` method gets a function that calls the hook of that name, and the hook's arguments."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.rewritten = 0
        self.collected: dict[str, int] = {}  # tests by file
        self.selected: dict[str, int] = {}
        self.offered: set[str] = set()  # files that pytest made a node for, collected or not
        self.ignored: list[str] = []
        self.errors: dict[str, str] = {}
        self.names_in_use: set[str] = set()  # of fixtures and marks

    def install(self, patches: seams.Patches) -> None:
        seams.around_rewriting(patches, self._on_rewrite)

    def _on_rewrite(self, stock: Any, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        span = self._ledger.enter("rewrite", "", ("rewriting", ""))
        try:
            result = stock(*arguments, **options)
            self.rewritten += 1
            return result
        finally:
            self._ledger.leave(span)

    def on_make_collect_report(self, call: Callable[[], Any], collector: Any) -> Any:
        __tracebackhide__ = True
        pytest, path = sys.modules["pytest"], str(collector.path)
        is_folder = isinstance(collector, pytest.Directory | pytest.Session)
        if is_folder:
            span = self._ledger.enter("folder", path, ("folder walk", ""))
        else:
            span = self._ledger.enter("file", path, ("test files", ""), importer=f"file {path}")
        try:
            report = call()
        finally:
            self._ledger.leave(span, keep=True)
        if is_folder:
            self.offered.update(str(node.path) for node in report.result if isinstance(node, pytest.File))
        else:
            tests = sum(isinstance(node, pytest.Item) for node in report.result)
            self.collected[path] = self.collected.get(path, 0) + tests
        if report.failed:
            self.errors[path] = _gist(report.longreprtext)
        return report

    def on_ignore_collect(self, call: Callable[[], Any], collection_path: object, **_: object) -> Any:
        __tracebackhide__ = True
        if is_ignored := call():
            self.ignored.append(str(collection_path))
        return is_ignored

    def on_pycollect_makeitem(self, call: Callable[[], Any], collector: Any, name: str, obj: object) -> Any:
        __tracebackhide__ = True
        span = self._ledger.enter("parameters", str(name), ("parametrization", ""))
        try:
            made = call()
        finally:
            self._ledger.leave(span)
        if span.seconds > BRIEF and made and isinstance(made, list):
            span.site = _definition(obj)
        return made

    def on_collection_modifyitems(self, call: Callable[[], Any], **_: object) -> Any:
        __tracebackhide__ = True
        span = self._ledger.enter("selection", "", ("pytest", "selection"))
        try:
            return call()
        finally:
            self._ledger.leave(span)

    def on_collection_finish(self, call: Callable[[], Any], session: Any) -> Any:
        __tracebackhide__ = True
        span = self._ledger.enter("profiler", "", ("profiler", ""))
        previous, path = None, ""
        for item in session.items:
            function = item.parent, getattr(item, "originalname", None)
            if function != previous:  # its other parameter sets would tell nothing new
                previous, path = function, str(item.path)
                self.names_in_use.update(getattr(item, "fixturenames", ()))
                self.names_in_use.update(mark.name for mark in item.iter_markers())
            self.selected[path] = self.selected.get(path, 0) + 1
        self._ledger.leave(span)
        return call()


def _definition(function: Any) -> Site | None:
    """A test function's first line, which is that of its first decorator."""
    from inspect import unwrap

    code = getattr(unwrap(getattr(function, "__func__", function)), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno)


def _gist(report: str) -> str:
    """The line that names the last exception."""
    lines = report.strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    named = [line for line in marked if line.partition(":")[0].replace(".", "").isidentifier()]
    return (named or marked or lines[:1])[-1]
