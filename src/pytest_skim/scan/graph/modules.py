"""Which of a repository's files a module name may stand for, whatever `sys.path` will be."""

from __future__ import annotations

import collections
import posixpath
from collections.abc import Iterable, Iterator


def folders_above(name: str) -> Iterator[str]:
    """Nearest first. The top of the repository is ""."""
    while name:
        name = posixpath.dirname(name)
        yield name


def is_conftest(file: str) -> bool:
    return posixpath.basename(file) == "conftest.py"


class Modules:
    """Any folder may be on `sys.path`. One that is itself a package rarely is."""

    def __init__(self, files: Iterable[str], top_name: str) -> None:
        self.files = {name for name in files if name.endswith(".py")}
        self._homes: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
        for file in sorted(self.files):
            parts = file.removesuffix(".py").split("/")
            parts = [top_name, *parts[: -1 if parts[-1] == "__init__" else None]]
            for start in range(0 if self._is_package("") else 1, len(parts)):
                dotted, root = ".".join(parts[start:]), "/".join(parts[1:start]) if start else ".."
                self._homes[dotted].append((root, file))

    def _is_package(self, folder: str) -> bool:
        return posixpath.join(folder, "__init__.py") in self.files

    def packages_of(self, file: str) -> list[str]:
        """The `__init__.py` files above it, nearest first."""
        inits = (posixpath.join(folder, "__init__.py") for folder in folders_above(file))
        return [init for init in inits if init in self.files and init != file]

    def likely(self, dotted: str, importer: str) -> list[str]:
        homes = [(root, file) for root, file in self._homes.get(dotted, ()) if not self._is_package(root)]
        if len(homes) > 1:
            # Many packages of a monorepo have a `tests.helpers`. Each means its own.
            for folder in filter(None, folders_above(importer)):
                if near := [file for root, file in homes if root == folder]:
                    return near
        return [file for _, file in homes]

    def relative(self, dotted: str, importer: str) -> list[str]:
        name = dotted.lstrip(".")
        folders = list(folders_above(importer))[len(dotted) - len(name) - 1 :]
        if not folders:
            return []
        stem = posixpath.join(folders[0], *filter(None, name.split(".")))
        return [file for file in (f"{stem}.py", posixpath.join(stem, "__init__.py")) if file in self.files]
