"""Decides which of a file's imports move, and says why the others stay."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_skim.cache.source import read_source
from pytest_skim.profile.defer.neighbours import Neighbours
from pytest_skim.profile.defer.preludes import Preludes
from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.graph import is_within
from pytest_skim.scan.parsing import PARSE_ERRORS, parse
from pytest_skim.scan.usage import Binding, Usage

_CHEAP = {*sys.stdlib_module_names, "pytest", "_pytest"}
_FOR_PYTEST = re.compile(
    r"test|Test|pytest_|pytestmark|(setup|teardown)_(module|function)|(setUp|tearDown)Module|.*TestCase"
)
# `request.module.x`, `getattr(request.module, "x")` and `sys.modules[__name__].x`
_THROUGH_THE_MODULE = re.compile(rb"""(?:\.module|\[__name__\])(?:\.|,\s*["'])(\w+)""")
_MARKED_UNUSED = re.compile(rb"#\s*noqa(?!:)|F401|unused-import")


@dataclass
class Move:
    binding: Binding
    functions: list[int]  # numbered as in `Usage`


@dataclass
class Plan:
    source: bytes
    moves: list[Move]
    declined: dict[Binding, str]


class _File:
    """With the conftests above it, which are read only if a question comes to them."""

    def __init__(self, path: Path, source: bytes) -> None:
        self.path, self._source = path, source

    @cached_property
    def _sources(self) -> list[bytes]:
        conftests = (folder / "conftest.py" for folder in self.path.resolve().parents)
        others = (read_source(str(one)) for one in conftests if one != self.path.resolve())
        return [self._source, *filter(None, others)]

    @cached_property
    def preludes(self) -> Preludes:
        return Preludes(self._sources)

    @cached_property
    def looked_up(self) -> set[str]:
        return {name.decode() for source in self._sources for name in _THROUGH_THE_MODULE.findall(source)}


def plan(path: Path, modules: Sequence[str] = (), neighbours: Neighbours | None = None) -> Plan:
    """For the imports of `modules`. With none named: for all but pytest and the standard library."""
    try:
        source = path.read_bytes()
        usage = Usage(parse(source))
    except OSError as error:
        raise ProfileError(f"cannot read it: {error.strerror}") from None
    except PARSE_ERRORS as error:
        raise ProfileError(f"cannot parse it: {error}") from None

    def is_wanted(binding: Binding) -> bool:
        return _is_of(binding, modules, path) if modules else binding.imported.partition(".")[0] not in _CHEAP

    # `import a.b` and `import a.c` both bind `a`, so they move together or not at all.
    names = {binding.name for binding in usage.bindings if is_wanted(binding)}
    wanted = [binding for binding in usage.bindings if binding.name in names]
    lines, file = source.splitlines(), _File(path, source)
    declined = {binding: "it is conditional" for binding in usage.conditional if is_wanted(binding)}
    for binding in wanted:
        reason = next(_objections(binding, usage, file, lines[binding.line - 1]), "")
        if reason := reason or (neighbours.objection(path, binding) if neighbours else ""):
            declined[binding] = reason
    for staying in list(declined):
        for binding in wanted:
            if binding.name == staying.name or (binding.is_member and binding.line == staying.line):
                declined.setdefault(binding, f"{staying.imported} has to stay, and loads the same module")
    moves = [Move(binding, usage.users(binding.name)) for binding in wanted if binding not in declined]
    in_order = sorted([*wanted, *usage.conditional], key=lambda binding: binding.line)
    return Plan(source, moves, {one: declined[one] for one in in_order if one in declined})


def _is_of(binding: Binding, modules: Sequence[str], path: Path) -> bool:
    name = binding.imported.lstrip(".")
    if level := len(binding.imported) - len(name):
        folders = path.absolute().parts[:-level]
        return any(f".{module}." in f".{'.'.join(folders)}.{name}." for module in modules)
    return any(is_within(name, module) for module in modules)


def _objections(binding: Binding, usage: Usage, file: _File, line: bytes) -> Iterator[str]:
    """Only the first is asked for, so the cheap ones come first."""
    name, path = binding.name, file.path
    if name == "*" or binding.imported.startswith("__future__."):
        yield "Python allows it only at module level"
    if name in usage.at_import:
        yield f"it is used at import time, on line {usage.at_import[name]}"
    users = usage.users(name)
    if binding.is_member and (_FOR_PYTEST.match(name) or (name in usage.parameters and not users)):
        yield "it is a fixture or a test"
    if path.name == "__init__.py" or name in usage.exported:
        yield "it is re-exported"
    if name in usage.in_annotations:
        yield "an annotation names it"
    is_submodule = not binding.is_member and binding.imported.startswith(f"{name}.")
    if (
        not users
        or _MARKED_UNUSED.search(line)
        or (is_submodule and binding.original_name not in usage.attributes)
    ):
        yield "it is there for its effect, or for other files"
    if name in usage.rebound:
        yield "the name is bound again"
    own_path = re.compile(rf"(^|\b{re.escape(path.stem)})\.{re.escape(name)}\b")
    if usage.patched & {name, binding.original_name} or any(map(own_path.search, usage.strings)):
        yield "it is patched by name"
    if "globals" in usage.names or name in usage.evaluated_words or name in file.looked_up:
        yield "it may be looked up by name"
    if usage.last_state_change > binding.line:
        yield f"line {usage.last_state_change} changes what a later import would find"
    if binding.line < usage.first_loose_string:
        yield f"the string on line {usage.first_loose_string} would become the docstring"
    if 0 < usage.first_warning_filter < binding.line:
        yield f"the warning filter on line {usage.first_warning_filter} would no longer cover it"
    for number in users:
        function = usage.functions[number]
        if number in usage.called_at_import:
            yield f"it is used by {function.name}, which runs during collection"
        is_compiled = any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)
        if is_compiled or number in usage.users("locals"):
            yield f"an import would disturb {function.name}"
    for function in (usage.functions[number] for number in users):
        if prelude := file.preludes.before(function):
            yield f"{prelude} changes what an import in {function.name} would find"
