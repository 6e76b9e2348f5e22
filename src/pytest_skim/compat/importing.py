"""The private places of the import system at which an import is asked for, and at which it ends.

None of these stand-ins is on the stack while a module runs, so warnings keep their stack levels.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from pytest_skim.compat.patching import replaced

_LOADERS = ("_load_unlocked", "_import_module_using_spec")


@contextlib.contextmanager
def import_attempts(report: Callable[[FrameType, str], None]) -> Iterator[None]:
    """Modules that are looked for, and loaded ones that `importlib.import_module` is asked for."""

    class Finder:
        @staticmethod
        def find_spec(name: str, path: object = None, target: object = None) -> None:
            report(sys._getframe(1), name)

    def reporting(check_name: Any) -> object:
        def report_and_check(name: str, package: str | None, level: int) -> None:
            check_name(name, package, level)
            base = (package or "").rsplit(".", level - 1)[0] if level else ""
            report(sys._getframe(1), ".".join(filter(None, (base, name))))

        return report_and_check

    finder: Any = Finder()
    sys.meta_path.insert(0, finder)
    try:
        with replaced(sys.modules["importlib._bootstrap"], "_sanity_check", reporting):
            yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)


@contextlib.contextmanager
def import_ends(report: Callable[[str, bool], None]) -> Iterator[None]:
    """`report` gets a module's name, and whether its import has failed."""

    def after_import(stock: Any) -> object:
        def leave(lock: Any, kind: object, *rest: object) -> object:
            try:
                report(lock._name, kind is not None)
            finally:
                stock(lock, kind, *rest)
            return None

        return leave

    def around_import_by_path(stock: Any) -> object:
        def load(name: str, *arguments: object, **options: object) -> object:
            __tracebackhide__ = True
            has_failed = True
            try:
                module, has_failed = stock(name, *arguments, **options), False
                return module
            finally:
                report(name, has_failed)

        return load

    with (
        replaced(sys.modules["importlib._bootstrap"]._ModuleLockManager, "__exit__", after_import),
        replaced(sys.modules["_pytest.pathlib"], "_import_module_using_spec", around_import_by_path),
    ):
        yield


def name_being_imported(caller: FrameType | None) -> str:
    """For the frame that calls `exec`. Empty unless `import_ends` will report that module."""
    for _ in range(5):
        if caller is None or caller.f_code.co_name == "<module>":
            break
        if caller.f_code.co_name in _LOADERS:
            return str(caller.f_locals.get("module_name") or caller.f_locals["spec"].name)
        caller = caller.f_back
    return ""


def is_running(name: str, frame: FrameType | None) -> bool:
    """Whether this module's own code is what has asked for the import that is ending."""
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == name


def is_being_imported(namespace: dict[str, Any]) -> bool:
    return getattr(namespace.get("__spec__"), "_initializing", False) is True
