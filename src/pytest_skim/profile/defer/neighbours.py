"""What the project's other files say about a file's imports."""

from __future__ import annotations

import ast
import contextlib
import fnmatch
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pytest_skim.cache.source import read_source
from pytest_skim.profile.trace import short_path
from pytest_skim.scan.parsing import FunctionNode, ImportNode, parse_or_empty
from pytest_skim.scan.usage import Binding, patched_names
from pytest_skim.scan.walk import ENVIRONMENT_MARKERS, walk

_DEFINITION = re.compile(r"^(?:async def|def|class) (\w+)", re.MULTILINE)
_GLOBAL = re.compile(r"^\s+global ([\w, ]+)", re.MULTILINE)
_SKIPS = re.compile(r"^(\w+ = )?(pytest\.)?importorskip\(|allow_module_level", re.MULTILINE)


def python_files(folder: Path) -> Iterator[Path]:
    """Without hidden folders and virtual environments."""
    entries = walk(
        str(folder),
        lambda one: one.name[0] != "." and one.name != "node_modules",
        markers=ENVIRONMENT_MARKERS,
    )
    return (Path(entry.path) for entry in entries if entry.name.endswith(".py"))


class Neighbours:
    """Files are matched by the last part of their module name, so a namesake can only hold an import back."""

    def __init__(self, root: Path, targets: Collection[Path], test_patterns: Sequence[str]) -> None:
        self._test_patterns = test_patterns
        self._mentioning: dict[str, list[Path]] = defaultdict(list)
        self._defining: dict[str, list[Path]] = defaultdict(list)
        self._trees: dict[Path, ast.Module] = {}
        self._reached: dict[Path, dict[str, Path]] = {}
        self._patched: set[str] = set()
        self._changing: set[str] = set()  # the globals that some function assigns
        self._skipping: set[tuple[str, ...]] = set()  # the modules that may skip their importer
        stems = {target.stem for target in targets}
        for path in python_files(root):
            with contextlib.suppress(OSError):
                text = path.read_text("utf-8", errors="replace")
                for stem in stems.intersection(re.findall(r"\w+", text)):
                    self._mentioning[stem].append(path)
                for name in _DEFINITION.findall(text):
                    self._defining[name].append(path)
                self._changing.update(re.findall(r"\w+", " ".join(_GLOBAL.findall(text))))
                if _SKIPS.search(text):
                    self._skipping.add(
                        (path.parent if path.stem == "__init__" else path.with_suffix("")).parts
                    )
                if path.name == "conftest.py":
                    self._patched |= patched_names(ast.walk(self._tree(path)))

    def objection(self, path: Path, binding: Binding) -> str:
        if path not in self._reached:
            files = self._mentioning[path.stem]
            self._reached[path] = {
                name: file for file in files for name in _taken_from(path, self._tree(file))
            }
        if user := self._reached[path].get(binding.name) or self._reached[path].get("*"):
            return f"{short_path(str(user))} imports or patches it through this file"
        if self._may_skip(path, binding):
            return "it may skip this whole file"
        if not binding.is_member:
            return ""
        if binding.original_name in self._changing:
            return "a function may assign it, so that a later import would get another value"
        if binding.original_name in self._patched:
            return "a conftest patches it by name"
        is_test = any(
            binding.name.startswith(one) or fnmatch.fnmatch(binding.name, one) for one in self._test_patterns
        )
        return (
            "it is a fixture or a test"
            if is_test or self._is_for_pytest(binding.original_name, set())
            else ""
        )

    def _may_skip(self, path: Path, binding: Binding) -> bool:
        name = binding.imported.lstrip(".")
        level = len(binding.imported) - len(name)
        start, parts = path.absolute().parts[:-level], name.split(".")  # no start for an absolute import
        modules = [(*start, *parts[:length]) for length in range(1, len(parts) + 1)]
        return any(skipping[-len(module) :] == module for skipping in self._skipping for module in modules)

    def _is_for_pytest(self, name: str, seen: set[str]) -> bool:
        """Whether the project defines a fixture or a `TestCase` of this name."""
        seen.add(name)
        for node in (node for path in self._defining.get(name, ()) for node in self._tree(path).body):
            if isinstance(node, FunctionNode) and node.name == name:
                if any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list):
                    return True
            elif isinstance(node, ast.ClassDef) and node.name == name:
                bases = {ast.unparse(base).rpartition(".")[2] for base in node.bases} - seen
                if any("TestCase" in base or self._is_for_pytest(base, seen) for base in bases):
                    return True
        return False

    def _tree(self, path: Path) -> ast.Module:
        if path not in self._trees:
            self._trees[path] = parse_or_empty(read_source(str(path)) or b"")
        return self._trees[path]


def _taken_from(path: Path, tree: ast.Module) -> Iterator[str]:
    """The names that a file takes from the module at `path`: by import, as attributes, or in strings."""
    stem, nodes = path.stem, list(ast.walk(tree))
    bindings = [binding for node in nodes if isinstance(node, ImportNode) for binding in Binding.all_of(node)]
    for one in bindings:
        *_, package, module, _ = "", "", *one.imported.split(".")
        if one.is_member and module == stem and package in ("", path.absolute().parent.name):
            yield one.original_name
    aliases = {stem, *(one.name for one in bindings if one.original_name == stem)}

    def is_the_module(node: ast.expr) -> bool:
        return getattr(node, "id", None) in aliases or getattr(node, "attr", None) == stem

    for node in nodes:
        if isinstance(node, ast.Attribute) and is_the_module(node.value):
            yield node.attr
        elif isinstance(node, ast.Call) and node.args and is_the_module(node.args[0]):
            yield from (str(argument.value) for argument in node.args if isinstance(argument, ast.Constant))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(rf"\b{re.escape(stem)}[.:](\w+)", node.value)
