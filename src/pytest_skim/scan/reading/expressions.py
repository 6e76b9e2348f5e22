"""Expressions -> values."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from pytest_skim.scan.extract import dotted
from pytest_skim.scan.reading import natives, objects
from pytest_skim.scan.reading.frames import Frame
from pytest_skim.scan.reading.values import (
    Definition,
    Function,
    Gap,
    Keywords,
    Stream,
    Symbol,
    Undecided,
    Unknown,
    either,
    elements,
    options_of,
    settled,
)

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def evaluate(node: ast.expr, frame: Frame) -> Any:
    if type(node) is ast.Constant:
        return node.value
    frame.machine.spend()
    try:
        handler = _HANDLERS.get(type(node))
        return handler(node, frame) if handler else _unsupported(node, frame)
    except Undecided as undecided:
        return Unknown(str(undecided))


def truth(value: Any) -> bool | None:
    try:
        answers = {bool(o if isinstance(o, Definition) else settled(o)) for o in options_of(value)}
    except Undecided:
        return None
    return answers.pop() if len(answers) == 1 else None


def condition_at(node: ast.AST, frame: Frame) -> str:
    return f"it depends on a condition at {frame.module.label}:{getattr(node, 'lineno', 1)}"


def make_function(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, frame: Frame) -> Function:
    function, signature = Function(node, frame), node.args
    positional = [*signature.posonlyargs, *signature.args]
    pairs = [*zip(positional[::-1], signature.defaults[::-1], strict=False)]
    for parameter, default in (*pairs, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)):
        if default is not None:
            function.defaults[parameter.arg] = evaluate(default, frame)
    return function


def assign(target: ast.expr, value: Any, frame: Frame) -> None:
    if isinstance(target, ast.Name):
        frame.bind(target.id, value)
    elif isinstance(target, ast.Attribute):
        objects.set_attribute(evaluate(target.value, frame), target.attr, value, frame.machine)
    elif isinstance(target, ast.Subscript):
        container, key = evaluate(target.value, frame), evaluate(target.slice, frame)
        frame.machine.mutate(container, "__setitem__", [key, value])
    elif isinstance(target, ast.Starred):
        assign(target.value, value, frame)
    elif isinstance(target, ast.Tuple | ast.List):
        for part, element in zip(target.elts, _unpacked(target.elts, value), strict=True):
            assign(part, element, frame)


def _unpacked(targets: Sequence[ast.expr], value: Any) -> list[Any]:
    try:
        parts = elements(value)
    except Undecided as undecided:
        return [Unknown(str(undecided))] * len(targets)
    for index, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(parts) >= len(targets) - 1:
            end = len(parts) - (len(targets) - index - 1)
            parts[index:end] = [parts[index:end]]
    return parts if len(parts) == len(targets) else [Unknown("unpacking fails")] * len(targets)


def _spread(nodes: Sequence[ast.expr], frame: Frame) -> list[Any]:
    values = [evaluate(node.value if type(node) is ast.Starred else node, frame) for node in nodes]
    if not any(type(node) is ast.Starred for node in nodes):
        return values
    pairs = zip(nodes, values, strict=True)
    return [
        one for node, value in pairs for one in (elements(value) if type(node) is ast.Starred else [value])
    ]


def _list(node: ast.List, frame: Frame) -> Any:
    try:
        return _spread(node.elts, frame)
    except Undecided as undecided:
        return [Gap(str(undecided))]


def _set(node: ast.Set, frame: Frame) -> Any:
    try:
        return natives.call(set, [_spread(node.elts, frame)], {})
    except Undecided as undecided:
        return {Gap(str(undecided))}


def _dict(node: ast.Dict, frame: Frame) -> Any:
    keys = [key and evaluate(key, frame) for key in node.keys]
    values = [evaluate(value, frame) for value in node.values]
    made: dict[Any, Any] = {}
    try:
        for written, key, value in zip(node.keys, keys, values, strict=True):
            made.update(settled(value) if written is None else {key: value})
    except (Undecided, TypeError, ValueError) as error:
        return {Gap(str(error)): None}
    return made


def _one_round(node: _Comprehension, frame: Frame) -> list[Any]:
    """What a comprehension gains in one round: several elements, if it unpacks with `*` or `**`."""
    if not isinstance(node, ast.DictComp):
        return _spread([node.elt], frame)
    if node.value is None:
        return list(natives.call(dict, [evaluate(node.key, frame)], {}).items())
    return [tuple(_spread([node.key, node.value], frame))]


def _comprehension(node: _Comprehension, frame: Frame) -> Any:
    inner, made, doubts = frame.child({}), [], []
    inner.closure = inner if frame.closure is frame else frame.closure.child(inner.names)

    def loop(clauses: Sequence[ast.AST]) -> None:
        if not clauses:
            made.extend(_one_round(node, inner))
            return
        clause, *rest = clauses
        if isinstance(clause, ast.comprehension):
            try:
                values = elements(evaluate(clause.iter, inner))
            except Undecided as undecided:
                why = str(undecided)
                assign(clause.target, Unknown(why), inner)
            else:
                for value in values:
                    frame.machine.spend()
                    assign(clause.target, value, inner)
                    loop(rest)
                return
        else:
            assert isinstance(clause, ast.expr)
            if (holds := truth(evaluate(clause, inner))) is not None:
                loop(rest) if holds else None
                return
            why = condition_at(clause, frame)
        doubts.append(why)
        with frame.machine.perhaps(why):
            loop(rest)

    loop([part for generator in node.generators for part in (generator, *generator.ifs)])
    if isinstance(node, ast.ListComp):
        return [Gap(doubts[0])] if doubts else made
    if doubts:
        raise Undecided(doubts[0])
    if isinstance(node, ast.GeneratorExp):
        return Stream(made, frame.module)
    return natives.call(dict if isinstance(node, ast.DictComp) else set, [made], {})


def evaluate_call(node: ast.Call, frame: Frame, for_effect: bool = False) -> Any:
    machine, owner = frame.machine, None
    if isinstance(node.func, ast.Attribute):
        owner = evaluate(node.func.value, frame)
        callee = objects.attribute_or_unknown(owner, node.func.attr, machine)
    else:
        callee = evaluate(node.func, frame)
    keywords: Keywords = {}
    try:
        arguments = _spread(node.args, frame)
        for keyword in node.keywords:
            value = evaluate(keyword.value, frame)
            keywords.update({keyword.arg: value} if keyword.arg else natives.call(dict, [value], {}))
    except Undecided as undecided:
        callee, arguments = Unknown(str(undecided)), [evaluate(n, frame) for n in node.args if dotted(n)]
    method = getattr(node.func, "attr", "")
    if method == "add_marker":
        machine.added_marks += [*arguments[:1], *keywords.values()][:1] or [callee]
    if method in natives.MUTATORS and objects.is_container(owner):
        return machine.mutate(owner, method, arguments, keywords, is_known=not isinstance(callee, Unknown))
    return machine.call(callee, arguments, keywords, dotted(node.func) or method, for_effect)


def _boolean(node: ast.BoolOp, frame: Frame) -> Any:
    stops_at = isinstance(node.op, ast.Or)
    for index, operand in enumerate(node.values[:-1]):
        value = evaluate(operand, frame)
        if (holds := truth(value)) is None:
            why = condition_at(node, frame)
            with frame.machine.perhaps(why):
                evaluate(ast.copy_location(ast.BoolOp(node.op, node.values[index + 1 :]), node), frame)
            return Unknown(why)
        if holds is stops_at:
            return value
    return evaluate(node.values[-1], frame)


def _choice(node: ast.IfExp, frame: Frame) -> Any:
    if (holds := truth(evaluate(node.test, frame))) is not None:
        return evaluate(node.body if holds else node.orelse, frame)
    why = condition_at(node, frame)
    with frame.machine.perhaps(why):
        return either([evaluate(node.body, frame), evaluate(node.orelse, frame)], why)


def _unary(node: ast.UnaryOp, frame: Frame) -> Any:
    operand = evaluate(node.operand, frame)
    if not isinstance(node.op, ast.Not):
        return natives.operate(type(node.op), operand)
    holds = truth(operand)
    return Unknown(condition_at(node, frame)) if holds is None else not holds


def _comparison(node: ast.Compare, frame: Frame) -> Any:
    left = evaluate(node.left, frame)
    for operation, operand in zip(node.ops, node.comparators, strict=True):
        right = evaluate(operand, frame)
        if isinstance(operation, ast.Is | ast.IsNot):
            holds = _is_identical(left, right) is isinstance(operation, ast.Is)
        else:
            holds = natives.operate(type(operation), left, right)
        if not holds:
            return False
        left = right
    return True


def _is_identical(left: Any, right: Any) -> bool:
    for value, other in ((left, right), (right, left)):
        if isinstance(value, Unknown) or (isinstance(value, Symbol) and other is not None):
            value.refuse()
    return left is right


def _walrus(node: ast.NamedExpr, frame: Frame) -> Any:
    value = evaluate(node.value, frame)
    frame.names[node.target.id] = Unknown(frame.machine.branch.why) if frame.machine.branch else value
    if frame.outer is not None and not frame.is_call:  # a comprehension binds in the scope around it
        frame.outer.bind(node.target.id, Unknown("a comprehension assigns it"))
    return value


def _field(node: ast.FormattedValue, frame: Frame) -> str:
    specification = settled(evaluate(node.format_spec, frame)) if node.format_spec else ""
    return natives.formatted(evaluate(node.value, frame), node.conversion, specification)


def _unsupported(node: ast.expr, frame: Frame) -> Any:
    return Unknown(f"the expression at {frame.module.label}:{node.lineno} is not followed")


_HANDLERS: dict[type, Callable[[Any, Frame], Any]] = {
    ast.Name: lambda node, frame: frame.lookup(node.id),
    ast.Attribute: lambda node, frame: objects.attribute(
        evaluate(node.value, frame), node.attr, frame.machine
    ),
    ast.Call: evaluate_call,
    ast.List: _list,
    ast.Tuple: lambda node, frame: tuple(_spread(node.elts, frame)),
    ast.Set: _set,
    ast.Dict: _dict,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), _comprehension),
    ast.BinOp: lambda node, frame: natives.operate(type(node.op), *_spread([node.left, node.right], frame)),
    ast.Subscript: lambda node, frame: natives.operate(
        ast.Subscript, *_spread([node.value, node.slice], frame)
    ),
    ast.Slice: lambda node, frame: slice(
        *(p and evaluate(p, frame) for p in (node.lower, node.upper, node.step))
    ),
    ast.BoolOp: _boolean,
    ast.IfExp: _choice,
    ast.UnaryOp: _unary,
    ast.Compare: _comparison,
    ast.NamedExpr: _walrus,
    ast.Lambda: make_function,
    ast.JoinedStr: lambda node, frame: "".join(map(settled, _spread(node.values, frame))),
    ast.FormattedValue: _field,
}
