"""Whether what a hook does with one test can depend on the other tests in the list."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

_FILLING = {
    "add",
    "append",
    "appendleft",
    "extend",
    "insert",
    "update",
    "setdefault",
    "pop",
    "remove",
    "discard",
}
_PLACING = {"enumerate", "zip", "islice", "next", "min", "max", "sample", "choice"}


def relates_tests(function: ast.AST, is_the_list: Callable[[ast.AST], bool]) -> bool:
    """Follows the values that come from several tests, and looks for a decision that one takes part in."""
    nodes = list(ast.walk(function))
    pooled: set[str] = set()

    def is_pooled(expression: ast.AST) -> bool:
        return any(
            is_the_list(n) or (isinstance(n, ast.Name) and n.id in pooled) for n in ast.walk(expression)
        )

    loops: list[ast.For] = []
    known = -1
    while known != len(pooled):
        known = len(pooled)
        loops = [node for node in nodes if isinstance(node, ast.For) and is_pooled(node.iter)]
        for loop in loops:
            pooled |= _carried(loop, nodes)
        for node in nodes:
            is_binding = isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr)
            if is_binding and is_pooled(node):
                pooled |= _bound(node)
    tests = {loop.target.id for loop in nodes if _loops_with_a_name(loop) and is_pooled(loop.iter)}  # type: ignore[attr-defined]
    return (
        any(_ends_early(statement) for loop in loops for statement in loop.body)
        or any(is_pooled(value) for node in nodes for value in _taken_by_place(node))
        or any(
            is_pooled(condition) and not _asks_for_membership(condition, tests)
            for node in nodes
            if not _only_saves_work(node, is_the_list)
            for condition in _conditions(node)
        )
    )


def _loops_with_a_name(node: ast.AST) -> bool:
    return isinstance(node, ast.For | ast.comprehension) and isinstance(node.target, ast.Name)


def _bound(node: ast.AST) -> set[str]:
    """The names that it assigns to, apart from the variables of loops."""
    nodes = list(ast.walk(node))
    loops = (n for n in nodes if isinstance(n, ast.For | ast.comprehension))
    variables = {name for loop in loops for name in ast.walk(loop.target)}
    return {
        n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store and n not in variables
    }


def _carried(loop: ast.For, nodes: list[ast.AST]) -> set[str]:
    """The names that take something from one round of the loop to the next."""
    inside = set(ast.walk(loop))
    changed: list[ast.AST] = []
    for node in inside:
        if isinstance(node, ast.AugAssign):
            changed.append(node.target)
        elif isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store:
            changed.append(node.value)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            changed += [node.func.value] * (node.func.attr in _FILLING)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "next":
            changed += node.args[:1]
    assignments = [node for node in nodes if isinstance(node, ast.Assign | ast.AnnAssign)]
    before = {name for n in assignments if n.lineno < loop.lineno for name in _bound(n)}
    before |= {name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names}
    fresh = {name for n in assignments if n in inside for name in _bound(n)}
    fresh |= {n.id for n in ast.walk(loop.target) if isinstance(n, ast.Name)}
    return (set(map(_root, changed)) - fresh - {""}) | (_bound(loop) & before)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _ends_early(node: ast.AST, in_inner_loop: bool = False) -> bool:
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not in_inner_loop):
        return True
    in_inner_loop |= isinstance(node, ast.For | ast.While)
    children = () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node)
    return any(_ends_early(child, in_inner_loop) for child in children)


def _taken_by_place(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
        yield from [node.value] * (ast.unparse(node.slice) not in (":", "::-1"))
    elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _PLACING:
        yield from node.args


def _conditions(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert):
        yield node.test
    elif isinstance(node, ast.comprehension):
        yield from node.ifs
    elif isinstance(node, ast.BoolOp):
        yield from node.values[:-1]
    elif isinstance(node, ast.Match):
        yield node.subject
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith((".skipif", ".xfail")):
        yield from node.args[:1]


def _asks_for_membership(condition: ast.AST, tests: set[str]) -> bool:
    """Like `item in slow`, which says no more than how that one test was judged."""
    return (
        isinstance(condition, ast.Compare)
        and all(isinstance(operator, ast.In | ast.NotIn) for operator in condition.ops)
        and ast.unparse(condition.left) in tests
    )


def _only_saves_work(node: ast.AST, is_the_list: Callable[[ast.AST], bool]) -> bool:
    """`if not items: return`, and `if dropped:` before those are announced as deselected."""
    if not isinstance(node, ast.If) or node.orelse:
        return False
    if isinstance(node.test, ast.UnaryOp) and is_the_list(node.test.operand):
        return isinstance(node.body[0], ast.Return)
    announcement = f".pytest_deselected(items={ast.unparse(node.test)})"
    return any(ast.unparse(statement).endswith(announcement) for statement in node.body)
