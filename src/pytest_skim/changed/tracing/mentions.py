"""The names and modules that a function's code leads to."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterable, Iterator

from pytest_skim.changed.model import Mentions
from pytest_skim.compat import bytecode
from pytest_skim.compat.rewriting import FOR_THE_MESSAGE
from pytest_skim.observe import objects
from pytest_skim.observe.objects import Namespaces
from pytest_skim.observe.observation import Function
from pytest_skim.records.locate import attributes

WHOLE_NAMESPACE = frozenset({"getattr", "dir", "vars", "__dict__", "__all__"})


def mentions_of(functions: Iterable[Function], names: Namespaces) -> Mentions:
    """Of the functions that share one qualified name."""
    words, modules, listed = set[str](), set[str](), set[str]()
    for function in functions:
        words |= function.names
        for module, is_listed in (*_by_variable(function), *_imported(function)):
            (listed if is_listed else modules).add(names.of_module(module))
        modules.update(path for text in function.strings for path, _ in dotted(text, names))
        listed.update([function.path] if _lists_its_own(function.names) else ())
    return Mentions(sorted(words), sorted((modules | listed) - {""}), sorted(listed - {""}))


def _lists_its_own(names: frozenset[str]) -> bool:
    return "globals" in names or ("modules" in names and not names.isdisjoint(["__name__", "__module__"]))


def dotted(text: str, names: Namespaces) -> Iterator[tuple[str, str]]:
    """The project's modules along a string such as "shop.prices:net", each with the name after it."""
    parts = [*text.replace(":", ".").split("."), ""]
    for end in range(1, len(parts)) if parts[2:] and parts[0] in sys.modules else ():
        if path := names.of_module(sys.modules.get(".".join(parts[:end]))):
            yield path, parts[end]


def _by_variable(function: Function) -> Iterator[tuple[object, bool]]:
    namespace = function.namespace
    if not any(map(objects.is_module, map(namespace.get, function.code.co_names))):
        return
    steps = bytecode.Instructions(function.code)
    for start in steps.find(bytecode.GLOBAL):
        value, index = namespace.get(steps.name(start)), start
        while objects.is_module(value):
            index = steps.after(index)
            name = steps.name(index) if steps.operations[index] in bytecode.ATTRIBUTE else ""
            before = steps.before(start)
            is_shown = (
                steps.operations[before] in bytecode.ATTRIBUTE and steps.name(before) in FOR_THE_MESSAGE
            )
            yield value, name in WHOLE_NAMESPACE or not (name or is_shown)
            value = attributes(value).get(name)


def _imported(function: Function) -> Iterator[tuple[object, bool]]:
    reflects = not WHOLE_NAMESPACE.isdisjoint(function.names)
    for _, module, members in bytecode.Instructions(function.code).imports():
        try:
            name = importlib.util.resolve_name(module, function.namespace.get("__package__"))
        except ImportError:
            continue
        yield sys.modules.get(name), members == ("*",) or (reflects and not members)
        yield from ((sys.modules.get(f"{name}.{member}"), reflects) for member in members)
        while name := name.rpartition(".")[0]:
            yield sys.modules.get(name), False
