"""Inside pytest: what its items, classes and reports say about themselves."""

from __future__ import annotations

import re
import sys
import unittest
from typing import Any

import pytest

from pytest_skim.compat import outcomes as compat
from pytest_skim.guard.audit.collection import Collection, Rule, function_of, name_of
from pytest_skim.guard.findings import Code, Place


def definition_of(item: pytest.Item, seen: Collection) -> str:
    """An inherited or imported test is written in another place than its id says."""
    owner: Any = None
    names = []
    if isinstance(item, pytest.Function) and item.cls is not None:
        owner = next((base for base in item.cls.__mro__ if item.originalname in vars(base)), None)
        names = [item.originalname]
    elif isinstance(item, pytest.Function) and isinstance(item.parent, pytest.Module):
        owner = vars(item.parent.obj).get(item.originalname)
    file = getattr(sys.modules.get(getattr(owner, "__module__", "")), "__file__", None)
    qualified = getattr(owner, "__qualname__", "<locals>")
    if not file or "<" in qualified:
        return f"{seen.relative(item.path)}::{name_of(function_of(item.nodeid))}"
    return "::".join([seen.relative(file), *qualified.split("."), *names])


def marked_outcome(item: pytest.Item) -> tuple[str, str] | None:
    if isinstance(item, pytest.Function) and item.cls and issubclass(item.cls, unittest.TestCase):
        return compat.marked_outcome(item) or compat.unittest_outcome(item.cls, item.originalname)
    return compat.marked_outcome(item)


def why_barred(collector: pytest.Class) -> Rule | None:
    """Why a class with tests gave none. One that itself says `__test__ = False` means it."""
    cls = collector.obj
    tests = (getattr(cls, name, None) for name in dir(cls) if collector.funcnamefilter(name))
    if not any(map(callable, tests)) or not vars(cls).get("__test__", True):
        return None
    if not getattr(cls, "__test__", True):
        return Rule(Code.DUNDER_TEST, "inherits `__test__ = False`")
    for name in ("__init__", "__new__"):
        if getattr(cls, name) is not getattr(object, name) and not issubclass(cls, unittest.TestCase):
            return Rule(Code.CLASS_WITH_INIT, f"{'has' if name in vars(cls) else 'inherits'} `{name}`")
    return None


def why_stopped(report: pytest.CollectReport, file: str, seen: Collection) -> Rule:
    if report.skipped and isinstance(report.longrepr, tuple):
        path, line, message = report.longrepr
        place = Place(seen.relative(path), line or 0)
        reason = message.removeprefix("Skipped").removeprefix(": ") or "no reason is given"
        return Rule(Code.SKIPPED_AT_IMPORT, reason, place if seen.is_own(place.file) else Place(file))
    lines = report.longreprtext.splitlines() or [""]
    message = next((line[1:] for line in reversed(lines) if line.startswith("E ")), lines[0])
    name = re.escape(file.rpartition("/")[2])
    numbers = re.findall(rf'(?<![\w.]){name}(?::|", line )(\d+)', report.longreprtext) or ["0"]
    return Rule(Code.COLLECTION_ERROR, message.strip(), Place(file, int(numbers[-1])))
