"""Calls and decorators. Helpers of tests are followed, and code under test is not."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from types import BuiltinMethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_skim.scan import traits
from pytest_skim.scan.reading import libraries, natives, objects, reflection, registries, statements
from pytest_skim.scan.reading.expressions import evaluate
from pytest_skim.scan.reading.modules import Module
from pytest_skim.scan.reading.source import changes_to
from pytest_skim.scan.reading.values import (
    UNBOUND,
    Builtin,
    Class,
    Definition,
    Either,
    External,
    Fixture,
    Function,
    Instance,
    Keywords,
    Mark,
    Stream,
    Symbol,
    Undecided,
    Unknown,
    Watched,
    either,
    options_of,
)

if TYPE_CHECKING:
    from pytest_skim.scan.reading.machine import Machine

_MAX_DEPTH = 10
_MAX_OPTIONS = 8
_CHANGING_LISTS = ("heapq.", "bisect.", "random.shuffle")


class Call(NamedTuple):
    callee: Any
    arguments: Sequence[Any]
    keywords: Keywords
    name: str
    for_effect: bool = False  # its result is dropped


def call(machine: Machine, made: Call) -> Any:
    callee, arguments, keywords = made[:3]
    for value in arguments if isinstance(callee, External | Class | Unknown) else ():
        if isinstance(value, BuiltinMethodType) and value.__name__ in natives.MUTATORS:
            machine.spoil(value.__self__, f"{made.name}() may change it")
    try:
        if isinstance(callee, Mark):
            return libraries.call_mark(machine, callee, arguments, keywords)
        if isinstance(callee, Builtin):
            return _modelled(callee.call, arguments, keywords)
        if isinstance(callee, External) and (model := libraries.model_of(callee.name)) is not None:
            return _modelled(model, [machine, *arguments], keywords)
        if isinstance(callee, Function) and callee.model is not None:
            return _modelled(callee.model.call, arguments, keywords)
        if isinstance(callee, Function) and _is_followed(machine, made):
            return _follow(machine, callee, arguments, keywords)
        if isinstance(callee, Instance):
            return call(machine, made._replace(callee=objects.attribute(callee, "__call__", machine)))
        if isinstance(callee, Either) and len(callee.options) <= _MAX_OPTIONS:
            with machine.perhaps(callee.why):
                bound = [option for option in callee.options if option is not UNBOUND]
                return either([call(machine, made._replace(callee=option)) for option in bound], callee.why)
        if not isinstance(callee, Symbol):
            if (model := reflection.model_of(callee)) is not None:
                return _modelled(model, [machine, *arguments], keywords)
            if natives.is_pure(callee):
                return _purely(machine, made)
        why = f"{made.name}() is called at import"
    except Undecided as undecided:
        why = str(undecided)
    _escape(machine, made)
    return objects.instantiate(callee) if isinstance(callee, Class) else Unknown(why)


def _modelled(model: Any, arguments: Sequence[Any], keywords: Keywords) -> Any:
    try:
        return model(*arguments, **keywords)
    except TypeError:
        raise Undecided("a call has arguments that skim does not know") from None


def _purely(machine: Machine, made: Call) -> Any:
    try:
        if getattr(made.callee, "__name__", "") in natives.MUTATORS:  # a bound method that was kept in a name
            return machine.mutate(made.callee.__self__, made.callee.__name__, made.arguments, made.keywords)
        return natively(machine, made.callee, made.arguments, made.keywords)
    except Undecided as undecided:
        return Unknown(str(undecided))


def natively(machine: Machine, function: Any, arguments: Sequence[Any], keywords: Keywords) -> Any:
    def followed(callee: Any) -> Any:
        """Real code is never handed a real callable."""
        return None if callee is None else lambda *values: machine.call(callee, values, {})

    if function is None:
        raise Undecided("a container lacks a method")
    is_stored = function.__name__ in ("append", "__setitem__")
    arguments = [
        value.take() if isinstance(value, Stream) and not is_stored else value for value in arguments
    ]
    if function in (map, filter) and arguments:
        arguments[0] = followed(arguments[0])
    if "key" in keywords and function.__name__ in ("sorted", "sort", "min", "max"):
        keywords = {**keywords, "key": followed(keywords["key"])}
    result = natives.call(function, arguments, keywords)
    return Stream(list(result), machine.running) if isinstance(result, Iterator) else result


def _is_followed(machine: Machine, made: Call) -> bool:
    function: Function = made.callee
    if function.is_replaced or isinstance(function.node, ast.AsyncFunctionDef) or machine.depth >= _MAX_DEPTH:
        return False
    if function.module.is_eager or isinstance(function.node, ast.Lambda):
        return True
    if any(isinstance(value, Watched) for value in (*made.arguments, *made.keywords.values())):
        return True
    if machine.depth > 2:
        return False
    # A decorator, or something that makes one or a mark.
    decorates = any(
        isinstance(value, Fixture) or (isinstance(value, Definition) and value.made_by is machine.running)
        for value in made.arguments[:2]
    )
    if function.module.installed:
        return decorates and machine.running.is_eager
    if decorates or machine.is_in_hook:
        return True
    text = function.module.source.text_of(function.node)
    return "pytest" in text or f"def {text.rpartition(' return ')[2].strip()}(" in text


def _follow(machine: Machine, function: Function, arguments: Sequence[Any], keywords: Keywords) -> Any:
    node, source = function.node, function.module.source
    whole = node if isinstance(node, ast.Lambda) else source.with_body(node)
    if whole is None or (source.is_generator(node) and not machine.is_in_hook):
        raise Undecided(f"{function.name}() is called at import")
    frame = function.closure.child(_bound_arguments(function, arguments, keywords))
    frame.is_call = True
    branch = machine.branch
    machine.depth += 1
    try:
        if isinstance(whole, ast.Lambda):
            return evaluate(whole.body, frame)
        if statements.run(whole.body, frame) is None:
            frame.returns.append(None)
    finally:
        machine.depth -= 1
        machine.branch = branch
    if not frame.returns:
        return Unknown(f"{function.name}() raises")
    return either(frame.returns, f"the result of {function.name}() depends on a condition")


def _bound_arguments(function: Function, arguments: Sequence[Any], keywords: Keywords) -> dict[str, Any]:
    signature = function.node.args
    positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    named = {*positional, *(parameter.arg for parameter in signature.kwonlyargs)}
    extra = {name: value for name, value in keywords.items() if name not in named}
    names = {**function.defaults, **dict(zip(positional, arguments, strict=False))}
    names |= {name: value for name, value in keywords.items() if name in named}
    surplus = tuple(arguments[len(positional) :])
    if named - names.keys() or (surplus and not signature.vararg) or (extra and not signature.kwarg):
        raise Undecided(f"the arguments of {function.name}() do not fit")
    if signature.vararg:
        names[signature.vararg.arg] = surplus
    if signature.kwarg:
        names[signature.kwarg.arg] = extra
    return names


def _escape(machine: Machine, made: Call) -> None:
    """Account for a call that is not followed."""
    why = f"{made.name}() may change it"
    callee = made.callee
    changes = made.for_effect or (isinstance(callee, External) and callee.name.startswith(_CHANGING_LISTS))
    if isinstance(callee, Class):
        registries.on_instance(machine, callee)
    if isinstance(callee, Class) and any(map(objects.is_container, made.arguments)):
        callee = machine.force(callee.lookup("__init__"))
    if isinstance(callee, Function):
        text = callee.module.source.text_of(callee.node)
        if machine.running.is_eager and traits.traits_of(text, traits.SKIPS):
            machine.note_skip(f"{made.name}() may skip the file")
        if machine.is_in_hook and "add_marker" in text:
            machine.added_marks.append(Unknown(why))
        if not changes and any(map(objects.is_container, made.arguments)):
            changes = any(changes_to(parameter.arg).search(text) for parameter in callee.node.args.args)
    for value in (
        option for given in (*made.arguments, *made.keywords.values()) for option in options_of(given)
    ):
        if isinstance(value, Definition) and value.made_by is machine.running:
            value.doubt = value.doubt or why
        elif isinstance(value, Module) and value is machine.running:
            value.doubt = why
        elif isinstance(value, Watched) and made.name.endswith("shuffle"):
            continue
        elif changes or isinstance(value, Watched | Stream):
            machine.spoil(value, why)


def decorate(machine: Machine, decorator: Any, target: Any, name: str) -> Any:
    if isinstance(target, Either) and len(target.options) <= _MAX_OPTIONS:
        for option in target.options:
            if isinstance(option, Definition):  # whichever it is, this happens to it
                option.branch = machine.branch
        return either([decorate(machine, decorator, option, name) for option in target.options], target.why)
    if isinstance(target, Fixture):
        is_kept = (
            isinstance(decorator, Function) and call(machine, Call(decorator, [target], {}, name)) is target
        )
        return target if is_kept else Fixture(Unknown(f"@{name} is applied to a fixture"), target.options)
    if not isinstance(target, Definition):
        return target
    made = call(machine, Call(decorator, [target], {}, name))
    if all(isinstance(option, Definition | Fixture) for option in options_of(made)):
        return made
    stand_in = target.clone()
    missing = isinstance(decorator, Unknown) and decorator.why.endswith("cannot be found")
    stand_in.doubt = f"@{name} may change it" + (f" ({decorator.why})" if missing else "")
    stand_in.is_replaced = True
    return stand_in
