"""Statements -> bindings. Where a condition is unknown, both ways are taken and their names merged."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

from pytest_skim.scan.extract import dotted
from pytest_skim.scan.reading import natives, objects, registries
from pytest_skim.scan.reading.expressions import (
    assign,
    condition_at,
    evaluate,
    evaluate_call,
    make_function,
    truth,
)
from pytest_skim.scan.reading.frames import Frame
from pytest_skim.scan.reading.values import (
    UNBOUND,
    Class,
    Lazy,
    Undecided,
    Unknown,
    either,
    elements,
)

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Exit(enum.Enum):
    """How a block ends, if not by reaching its end."""

    RETURN = enum.auto()
    RAISE = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()


def run(body: Sequence[ast.stmt], frame: Frame) -> Exit | None:
    for node in body:
        frame.machine.spend()
        if (handler := _HANDLERS.get(type(node))) and (ending := handler(node, frame)):
            return ending
    return None


def forget(node: ast.AST, frame: Frame, why: str) -> None:
    """Give up on all that a statement may bind or change."""
    for part in ast.walk(node):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
            frame.machine.spoil(frame.lookup(part.id), why)
        elif isinstance(name := getattr(part, "id", None) or getattr(part, "name", None), str):
            frame.bind(name, Unknown(why))


def _fork(ways: Sequence[Callable[[], Exit | None]], frame: Frame, why: str) -> Exit | None:
    machine, before = frame.machine, dict(frame.names)
    outcomes, endings = [], []
    for way in ways:
        with machine.perhaps(why):
            endings.append(way())
        if endings[-1] not in (Exit.RETURN, Exit.RAISE):
            outcomes.append(dict(frame.names))
        frame.names.clear()
        frame.names.update(before)
    _merge(outcomes, frame, why)
    # A way that raises would fail the import, so it is taken not to happen.
    possible = set(endings) - {Exit.RAISE}
    if len(possible) < 2:
        return possible.pop() if possible else Exit.RAISE
    machine.enter_branch(why)  # what follows may not be reached
    return None


def _merge(outcomes: Sequence[dict[str, Any]], frame: Frame, why: str) -> None:
    if outcomes:
        frame.names.clear()
    for name in {name: None for outcome in outcomes for name in outcome}:
        first, *others = (outcome.get(name, UNBOUND) for outcome in outcomes)
        frame.names[name] = (
            first if all(o is first for o in others) else _merged([first, *others], frame, why)
        )


def _merged(values: list[Any], frame: Frame, why: str) -> Any:
    if any(isinstance(value, Lazy) for value in values):
        return Lazy(lambda: either([frame.machine.force(value) for value in values], why))
    return either(values, why)


def _if(node: ast.If, frame: Frame) -> Exit | None:
    if (holds := truth(evaluate(node.test, frame))) is not None:
        return run(node.body if holds else node.orelse, frame)
    ways = [lambda: run(node.body, frame), lambda: run(node.orelse, frame)]
    return _fork(ways, frame, condition_at(node, frame))


def _for(node: ast.For, frame: Frame) -> Exit | None:
    try:
        values = elements(evaluate(node.iter, frame))
    except Undecided as undecided:
        return _unknown_loop(node, frame, str(undecided))
    branch = frame.machine.branch
    for value in values:
        assign(node.target, value, frame)
        ending = run(node.body, frame)
        if frame.machine.branch is not branch:  # it may have left the loop
            return _unknown_loop(node, frame, condition_at(node, frame))
        if ending not in (None, Exit.CONTINUE):
            return None if ending is Exit.BREAK else ending
    return run(node.orelse, frame)


def _unknown_loop(node: ast.For | ast.While, frame: Frame, why: str) -> Exit | None:
    def some_turn() -> None:
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                frame.machine.spoil(frame.names.get(part.id), why)
                frame.bind(part.id, Unknown(why))
        run(node.body, frame)

    returns = len(frame.returns)
    _fork([some_turn, lambda: None], frame, why)
    _fork([lambda: run(node.orelse, frame), lambda: None], frame, why)
    if len(frame.returns) > returns:
        frame.machine.enter_branch(why)
    return None


def _try(node: ast.Try, frame: Frame) -> Exit | None:
    if all(_cannot_fail(statement, frame) for statement in node.body) or not node.handlers:
        ending = run([*node.body, *node.orelse], frame)
    else:
        why = condition_at(node, frame)

        midway: list[dict[str, Any]] = []

        def attempt() -> Exit | None:
            for statement in node.body:
                midway.append(dict(frame.names))
                ending = run([statement], frame)
                if hasattr(statement, "orelse") or isinstance(statement, ast.With):
                    midway.append(dict(frame.names))
                if ending:
                    return ending
            return run(node.orelse, frame)

        def handle(handler: ast.ExceptHandler) -> Exit | None:
            _merge(midway, frame, why)
            if handler.name:
                frame.bind(handler.name, Unknown(why))
            return run(handler.body, frame)

        ending = _fork([attempt, *(functools.partial(handle, one) for one in node.handlers)], frame, why)
    return run(node.finalbody, frame) or ending


def _cannot_fail(node: ast.stmt, frame: Frame) -> bool:
    if isinstance(node, ast.Import):
        return all(frame.machine.importer.is_available(alias.name) for alias in node.names)
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)


def _with(node: ast.With, frame: Frame) -> Exit | None:
    why = condition_at(node, frame)
    for item in node.items:
        evaluate(item.context_expr, frame)
        if item.optional_vars is not None:
            assign(item.optional_vars, Unknown(why), frame)
    managers = [dotted(getattr(item.context_expr, "func", item.context_expr)) for item in node.items]
    if any(manager.endswith(("suppress", "raises")) for manager in managers):
        return _fork([lambda: run(node.body, frame), lambda: None], frame, why)
    return run(node.body, frame)


def _match(node: ast.Match, frame: Frame) -> Exit | None:
    why = condition_at(node, frame)
    for case in node.cases:
        forget(case.pattern, frame, why)
    ways: list[Any] = [lambda body=case.body: run(body, frame) for case in node.cases]
    return _fork([*ways, lambda: None], frame, why)


def _define(node: _Definition, frame: Frame) -> None:
    if frame.is_call or frame.module.is_eager:
        frame.bind(node.name, _definition(node, frame))
    else:
        then = frame.snapshot()
        later = functools.partial(frame.machine.apart, frame.module, lambda: _definition(node, then))
        frame.bind(node.name, Lazy(later, may_serve_tests=frame.module.supports_tests))


def _definition(node: _Definition, frame: Frame) -> Any:
    decorators = [(evaluate(written, frame), written) for written in node.decorator_list]
    made: Any = _class(node, frame) if isinstance(node, ast.ClassDef) else make_function(node, frame)
    for decorator, written in reversed(decorators):
        made = frame.machine.decorate(decorator, made, dotted(getattr(written, "func", written)))
    return made


def _class(node: ast.ClassDef, frame: Frame) -> Class:
    cls = Class(node.name, node.lineno, frame)
    bases = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
    cls.ancestors = objects.ancestors_from([evaluate(base, frame) for base in bases])
    for keyword in node.keywords:
        if keyword.arg in ("metaclass", None):
            cls.metaclass = evaluate(keyword.value, frame)
    is_nested = frame.closure is not frame and frame.outer is not None
    body = (frame.outer if is_nested and frame.outer else frame).child(cls.attributes)
    body.closure = frame.closure
    run(node.body, body)
    registries.on_class(frame.machine, cls)
    return cls


def _assign(node: ast.Assign | ast.AnnAssign, frame: Frame) -> None:
    if node.value is not None:
        value = evaluate(node.value, frame)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(target, value, frame)


def _augment(node: ast.AugAssign, frame: Frame) -> None:
    current, operand = evaluate(node.target, frame), evaluate(node.value, frame)
    if objects.is_container(current):
        method = {ast.Add: "extend", ast.BitOr: "update"}.get(type(node.op))
        frame.machine.mutate(current, method or "clear", [operand], is_known=method is not None)
        result = current
    else:
        try:
            result = natives.operate(type(node.op), current, operand)
        except Undecided as undecided:
            result = Unknown(str(undecided))
    assign(node.target, result, frame)


def _delete(node: ast.Delete | ast.Tuple | ast.List, frame: Frame) -> None:
    for target in node.targets if isinstance(node, ast.Delete) else node.elts:
        if isinstance(target, ast.Name):
            frame.names.pop(target.id, None)
        elif isinstance(target, ast.Subscript):
            frame.machine.mutate(
                evaluate(target.value, frame), "__delitem__", [evaluate(target.slice, frame)]
            )
        elif isinstance(target, ast.Tuple | ast.List):
            _delete(target, frame)
        else:
            assign(target, Unknown("it is deleted at import"), frame)


def _expression(node: ast.Expr, frame: Frame) -> None:
    if not isinstance(node.value, ast.Call):
        evaluate(node.value, frame)
        return
    try:
        evaluate_call(node.value, frame, for_effect=True)
    except Undecided:
        return


def _return(node: ast.Return, frame: Frame) -> Exit:
    frame.returns.append(node.value and evaluate(node.value, frame))
    return Exit.RETURN


def _raise(node: ast.Raise, frame: Frame) -> Exit:
    raised = getattr(node.exc, "func", node.exc)
    if raised is not None and "skip" in dotted(raised).lower():
        frame.machine.note_skip(f"{frame.module.label}:{node.lineno} may skip the file")
    elif not frame.is_call and not frame.machine.branch:
        frame.machine.note_skip(f"{frame.module.label}:{node.lineno} raises at import")
    return Exit.RAISE


_HANDLERS: dict[type, Callable[[Any, Frame], Exit | None]] = {
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef), _define),
    **dict.fromkeys(
        (ast.Import, ast.ImportFrom), lambda node, frame: frame.machine.importer.bind(node, frame)
    ),
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _assign),
    **dict.fromkeys((ast.Try, ast.TryStar), _try),
    **dict.fromkeys((ast.Global, ast.Nonlocal), lambda node, frame: frame.shared.update(node.names)),
    ast.AugAssign: _augment,
    ast.Delete: _delete,
    ast.Expr: _expression,
    ast.If: _if,
    ast.For: _for,
    ast.While: lambda node, frame: _unknown_loop(node, frame, condition_at(node, frame)),
    ast.With: _with,
    ast.Match: _match,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Break: lambda node, frame: Exit.BREAK,
    ast.Continue: lambda node, frame: Exit.CONTINUE,
}
