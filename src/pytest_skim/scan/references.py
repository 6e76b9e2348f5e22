"""What a module's code could reach when it runs later. It only ever leads to more imports."""

from __future__ import annotations

import functools
import importlib.util
import warnings
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType
from typing import NamedTuple

from pytest_skim.compat import bytecode
from pytest_skim.compat.bytecode import Constant, Instructions, with_nested

_BY_NAME = frozenset({"import_module", "__import__"})
_SETTERS = frozenset({"setattr", "delattr", "object", "multiple", "dict", "environ", "setenv", "delenv"})


class References(NamedTuple):
    imports: set[str]  # modules that it may import, or that a string names
    submodules: set[str]  # that it uses as attributes of their packages
    imports_anything: bool  # by a name that it computes
    bases: set[str]  # the names of classes whose subclasses it may ask for
    listers: set[str]  # its functions that ask for the subclasses of their argument
    patched: set[str]  # attributes and variables that it may change


def compiled(source: bytes) -> CodeType | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(source, "<skim>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@functools.lru_cache(maxsize=1)
def _words(modules: tuple[str, ...]) -> frozenset[str]:
    """However one of them is imported or used, the code has one of these among its names."""
    tails = (name.split(".", depth)[-1] for name in modules for depth in range(name.count(".") + 1))
    return frozenset(tails) | _BY_NAME | {"__subclasses__"}


def references_in(
    module: CodeType,
    package: str,
    wanted: Mapping[str, object],
    is_test_code: bool = False,
    at_import: bool = False,
) -> References:
    """Among the `wanted` modules."""
    found, words = References(set(), set(), False, set(), set(), set()), _words(tuple(wanted))
    aliases = functools.cache(lambda: _aliases(module, package))
    for code in with_nested(module):
        if is_test_code:
            _add_patches(code, wanted, found)
        if words.isdisjoint(code.co_names) or (at_import and bytecode.is_function(code)):
            continue
        steps, names = Instructions(code), words.intersection(code.co_names)
        if code is not module and steps.has(bytecode.IMPORT):
            found.imports.update(name for name, _ in _imported(steps, package) if name in wanted)
        for index in (index for name in names for index in steps.attribute_loads(name)):
            used = steps.ending_at(index)
            if steps.name(index) == "__subclasses__":
                _add_bases(code, used.names[:-1] if used else (), found)
            elif used and used.names[0].startswith("@"):  # a rewritten assert takes the name apart
                tail = f".{steps.name(index)}"
                roots = tuple(f"{aliases()[name]}." for name in code.co_names if name in aliases())
                found.submodules.update(
                    name for name in wanted if name.endswith(tail) and name.startswith(roots)
                )
            elif used and (start := aliases().get(used.names[0])):
                found.submodules.update({".".join([start, *used.names[1:]])} & wanted.keys())
        if not names.isdisjoint(_BY_NAME) and _computes_an_import(steps):
            found = found._replace(imports_anything=True)
    return found


def _imported(steps: Instructions, package: str) -> Iterator[tuple[str, str]]:
    """Each module that may be meant, with the name that the statement binds it to, if any."""
    for index, module, members in steps.imports():
        try:
            name = importlib.util.resolve_name(module, package)
        except ImportError:
            continue
        yield name, ""
        yield from ((f"{name}.{member}", member) for member in members)
        for target, attributes in steps.bound_by_import(index):
            top = name if members else name.partition(".")[0]
            yield ".".join([top, *attributes]), target


def _aliases(module: CodeType, package: str) -> dict[str, str]:
    listed = map(Instructions, with_nested(module))
    pairs = (pair for steps in listed if steps.has(bytecode.IMPORT) for pair in _imported(steps, package))
    return {alias: name for name, alias in pairs if alias}


def _computes_an_import(steps: Instructions) -> bool:
    loads = (i for i in steps.find(bytecode.GLOBAL | bytecode.ATTRIBUTE) if steps.name(i) in _BY_NAME)
    return any(not isinstance([*(steps.call_arguments(index) or ()), None][0], Constant) for index in loads)


def _add_bases(code: CodeType, subject: tuple[str, ...], found: References) -> None:
    scopes = code.co_qualname.split(".")
    if subject and subject[0] not in (*code.co_varnames, *code.co_freevars):
        found.bases.add(subject[-1])
    else:
        found.bases.update(scopes[:-1], code.co_names)
        found.listers.update(name for name in scopes if not name.startswith("<"))


def names_beside(module: CodeType, functions: Iterable[str]) -> set[str]:
    """The names in the functions that use one of these."""
    wanted, nested = set(functions), with_nested(module)[1:]
    users = (code for code in nested if bytecode.is_function(code) and not wanted.isdisjoint(code.co_names))
    return {name for code in users for name in code.co_names}


def _add_patches(code: CodeType, wanted: Mapping[str, object], found: References) -> None:
    sets_by_name = not _SETTERS.isdisjoint(code.co_names)
    for constant in code.co_consts:
        for text in constant if type(constant) is tuple else [constant]:
            if type(text) is not str or not text.replace(".", "").replace(":", "").isidentifier():
                continue
            parts = text.replace(":", ".").split(".")
            found.imports.update({".".join(parts[:end]) for end in range(2, len(parts) + 1)} & wanted.keys())
            if len(parts) > 1 or sets_by_name or text.isupper():
                found.patched.add(parts[-1])
    if bytecode.is_function(code):
        steps = Instructions(code)
        stores = (
            index for index in steps.find(bytecode.STORE_ATTRIBUTE) if not steps.is_local(steps.before(index))
        )
        found.patched.update(map(steps.name, stores))
