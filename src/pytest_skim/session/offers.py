"""Whether the code under test can choose the fixtures that a test module or a plugin imports."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable

from pytest_skim.records.locate import Locator
from pytest_skim.scan.imports import absolute
from pytest_skim.scan.independence import Independence
from pytest_skim.scan.shape import Shape
from pytest_skim.scan.toplevel import Dependent, Source


class Offers:
    def __init__(
        self,
        independence: Independence,
        new_shape: Callable[[Source], Shape],
        locator: Locator,
        is_helper: Callable[[str], bool],
    ) -> None:
        self._independence = independence
        self._new_shape = new_shape
        self._locator = locator
        self._is_helper = is_helper
        self._steps: dict[Source, tuple[set[str], list[Source]]] = {}

    def check(self, source: Source) -> set[str]:
        """Follows `from helper import ...`. Raises Dependent, or returns the files that it relied on."""
        found, pending = set(), [source]
        for module in pending:
            if module not in self._steps:
                self._steps[module] = self._step(module)
            definers, helpers = self._steps[module]
            found |= definers
            pending += [helper for helper in helpers if helper not in pending]
        return found

    def _step(self, source: Source) -> tuple[set[str], list[Source]]:
        shape = self._new_shape(source)
        helpers: list[Source] = []
        shape.check_plugin()
        for node, guards in source.definitions:
            if not isinstance(node, ast.ImportFrom):
                continue
            name = absolute("." * node.level + (node.module or ""), source.package)
            if not self._is_helper(self._locator.file_of(name)):
                continue
            helper = self._independence.source_of(sys.modules.get(name))
            is_tried = any(guard is node for guard in guards)
            if helper is None and is_tried:  # an edit anywhere may mend its import
                raise Dependent
            shape.definers |= self._independence.check_guards(source, guards)
            if helper is not None and helper not in helpers:
                helpers.append(helper)
        for exports in map(self._new_shape, helpers if "*" in source.names else ()):
            exports.check_exports()
            shape.definers |= exports.definers
        return shape.definers, helpers
