"""Which Python files import which, from their text alone."""

from __future__ import annotations

import ast
import collections
import os
import posixpath
import re
from collections.abc import Collection, Container, Iterable, Iterator
from pathlib import Path

from pytest_skim.cache.source import read_text
from pytest_skim.scan.graph.modules import Modules
from pytest_skim.scan.imports import imports_in

_WORD = re.compile(r"\w+")
# These load no code by name, start no process and read no file. Any other module may.
_CLOSED = frozenset(
    """pytest __future__ abc collections collections.abc contextlib copy dataclasses datetime decimal enum
    fractions functools itertools json math operator random re statistics string textwrap time typing uuid
    """.split()  # noqa: SIM905
)


class Graph:
    """Nothing is known of code outside the repository, so a file that uses any is open-ended."""

    def __init__(self, top: Path, files: set[str], loaders: Collection[str]) -> None:
        """`loaders` are names that lead outside without an import: builtins, and fixtures of plugins."""
        self._top = top
        self._modules = Modules(files, top.name)
        self.importers: dict[str, set[str]] = collections.defaultdict(set)
        self.open_ended: dict[str, str] = {}  # each with what makes it so
        self._texts = {file: read_text(os.path.join(top, file)) for file in sorted(self._modules.files)}
        for file, text in self._texts.items():
            for word in sorted(set(_WORD.findall(text)).intersection(loaders))[:1]:
                self.open_ended[file] = word
            if os.path.islink(top / file):
                self.open_ended[file] = "a link"
            for imported in (*self._imported(file, text), *self._modules.packages_of(file)):
                self.importers[imported].add(file)

    def text(self, file: str) -> str:
        return self._texts.get(file, "")

    def _imported(self, file: str, text: str) -> Iterator[str]:
        """Inside functions and doctests too."""
        for module, member, _ in imports_in(text.replace(">>> ", "\n").replace("... ", "\n")):
            find = self._modules.relative if module.startswith(".") else self._modules.likely
            submodule = module + member if module.endswith(".") else f"{module}.{member}"
            found, inner = find(module, file), find(submodule, file) if member.isidentifier() else []
            folders = (self._top / posixpath.dirname(one) for one in found if one.endswith("__init__.py"))
            is_unlisted = member and not inner and any(_has_module(folder, member) for folder in folders)
            if (not (found or inner) and module not in _CLOSED) or is_unlisted:
                self.open_ended[file] = submodule if is_unlisted else module
            yield from (*found, *inner)

    def naming(self, files: Iterable[str], but_for: Container[str]) -> dict[str, str]:
        """Each other file with one of these modules' names in a string, as a patch and `__all__` have it."""
        names = {posixpath.basename(f.removesuffix("/__init__.py")).removesuffix(".py"): f for f in files}
        found = {}
        for other, text in self._texts.items():
            if other not in but_for and not names.keys().isdisjoint(_WORD.findall(text)):
                for name in sorted(names.keys() & _WORD.findall(" ".join(_strings(text))))[:1]:
                    found[other] = names[name]
        return found


def _has_module(folder: Path, name: str) -> bool:
    return (folder / name).is_dir() or any(folder.glob(f"{name}.*")) if name != "*" else False


def _strings(text: str) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [text]
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
