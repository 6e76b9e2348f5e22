"""Whose file a path is, and a name for it that holds in another checkout."""

from __future__ import annotations

import enum
import os
import sys

from pytest_skim.records.installed import Installed

_PREFIX = "$prefix/"
_SKIM = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STDLIB = os.path.dirname(os.__file__) + os.sep
_SITE_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_getcwd, _abspath, _normpath = os.getcwd, os.path.abspath, os.path.normpath


def absolute(path: str) -> str:
    """Without a call to anything that a test may have patched, and be counting the calls of."""
    if os.name == "nt":
        return _abspath(path)
    return _normpath(path if path.startswith("/") else f"{_getcwd()}/{path}")


class Owner(enum.Enum):
    PROJECT = enum.auto()
    LIBRARY = enum.auto()
    RUNTIME = enum.auto()  # the interpreter, and pytest
    SKIM = enum.auto()


class Places:
    def __init__(self, root: str, installed: Installed) -> None:
        self.root = root
        self.installed = installed
        self._root = os.path.join(root, "")
        self._tree = os.path.join(_repository(root), "")
        self._prefix = os.path.join(sys.prefix, "")
        launchers = os.path.join(sys.prefix, "Scripts" if os.name == "nt" else "bin", "")
        self._runtime = (_STDLIB, launchers, os.path.join(sys.base_prefix, "DLLs", ""))
        self._owners: dict[str, tuple[Owner, str]] = {}

    def owner(self, path: str) -> tuple[Owner, str]:
        """The owner, with a library's top-level name or else the normalised path."""
        if path not in self._owners:
            self._owners[path] = self._find_owner(absolute(path))
        return self._owners[path]

    def _find_owner(self, path: str) -> tuple[Owner, str]:
        if path.startswith(_SKIM):
            return Owner.SKIM, path
        top = self.installed.top_level(path)
        if top in ("pytest", "_pytest", "pluggy") or f"{os.sep}_pytest{os.sep}" in path:
            return Owner.RUNTIME, path
        if top is not None:
            return Owner.LIBRARY, top
        if path.startswith(self._runtime) and not any(folder in path for folder in _SITE_FOLDERS):
            return Owner.RUNTIME, path
        return Owner.PROJECT, path

    def is_project(self, path: str) -> bool:
        return self.owner(path)[0] is Owner.PROJECT

    def in_tree(self, path: str) -> bool:
        return (path + os.sep).startswith(self._tree) and not self.installed.is_under_site(path)

    def is_above_root(self, path: str) -> bool:
        return self._root.startswith(path.removesuffix(os.sep) + os.sep)

    def portable(self, path: str) -> str:
        if path.startswith(self._prefix) and not self._root.startswith(self._prefix):
            return _PREFIX + path[len(self._prefix) :].replace(os.sep, "/")
        if path.startswith(self._root):
            return path[len(self._root) :].replace(os.sep, "/")
        if (path + os.sep).startswith(self._tree):
            return os.path.relpath(path, self.root).replace(os.sep, "/")
        return path

    def local(self, portable: str) -> str:
        if portable.startswith(_PREFIX):
            return os.path.normpath(self._prefix + portable[len(_PREFIX) :])
        if os.sep == "/" and portable[:1] not in "./":
            return self._root + portable
        return os.path.normpath(os.path.join(self._root, portable))


def _repository(root: str) -> str:
    """The checkout that holds pytest's rootdir: in a monorepo, the code may be in a sibling folder."""
    folder = root
    while not os.path.exists(os.path.join(folder, ".git")):
        folder, name = os.path.split(folder)
        if not name:
            return root
    return folder
