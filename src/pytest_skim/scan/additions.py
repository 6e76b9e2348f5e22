"""Whether an edit to a module's top level leaves every old name with the object that it had."""

from __future__ import annotations

import ast
import builtins
import sys
from collections.abc import Collection, Sequence

from pytest_skim.scan.toplevel import Function, bound_by

Scoped = tuple[str, ast.stmt]  # the classes around a statement, and the statement
_DEFINING = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


def names_added(
    added: Sequence[Scoped], removed: Sequence[Scoped], old: Collection[Scoped]
) -> set[str] | None:
    """The new names, methods too. None unless each statement defines a new name, or extends a removed one."""
    taken = {scope + name for scope, node in old for name in _all_bound_by(node)}
    waiting, names = list(removed), set()
    for scope, node in added:
        if scope and scope[:-1] not in taken:  # within a new class
            continue
        if _may_load_project_code(node):  # which may register something under an old name
            return None
        earlier = next((pair for pair in waiting if pair[0] == scope and _extends(node, pair[1])), None)
        if earlier is not None:
            waiting.remove(earlier)
            if exported := _exported(node):
                names |= exported - _exported(earlier[1])
                continue
        elif not _only_defines(node):
            return None
        new = set(bound_by(node)).difference(bound_by(earlier[1]) if earlier else ())
        if any(scope + n in taken or n.startswith("__") or n == "*" or hasattr(builtins, n) for n in new):
            return None
        if scope and not isinstance(node, Function):  # an enum member can become an alias of it
            return None
        names |= new
    return None if waiting else names


def _may_load_project_code(node: ast.stmt) -> bool:
    if isinstance(node, ast.ImportFrom):
        return bool(node.level) or str(node.module).partition(".")[0] not in sys.stdlib_module_names
    modules = node.names if isinstance(node, ast.Import) else []
    return any(alias.name.partition(".")[0] not in sys.stdlib_module_names for alias in modules)


def _all_bound_by(node: ast.stmt) -> list[str]:
    return [name for part in ast.walk(node) if isinstance(part, ast.stmt) for name in bound_by(part)]


def _only_defines(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return node.value is not None and all(isinstance(target, ast.Name) for target in targets)
    return isinstance(node, _DEFINING)


def _extends(new: ast.stmt, old: ast.stmt) -> bool:
    if isinstance(new, ast.ImportFrom) and isinstance(old, ast.ImportFrom):
        is_same_module = (new.module, new.level) == (old.module, old.level)
        return is_same_module and set(map(ast.dump, old.names)) < set(map(ast.dump, new.names))
    if isinstance(new, Function) and isinstance(old, Function):
        before, after = _parameters(old), _parameters(new)
        gained = [parameter for parameter in after if parameter not in before]
        return (
            _apart_from_parameters(new) == _apart_from_parameters(old)
            and [parameter for parameter in after if parameter in before] == before
            and [a.arg for a in new.args.args[: len(old.args.args)]] == [a.arg for a in old.args.args]
            and all(default.startswith("Constant(") for _, default in gained)
        )
    return set() < _exported(old) < _exported(new)


def _apart_from_parameters(node: Function) -> object:
    return type(node), node.name, len(node.body), list(map(ast.dump, node.decorator_list))


def _parameters(node: Function) -> list[tuple[str, str]]:
    """Each with its default."""
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [*[None] * (len(positional) - len(signature.defaults)), *signature.defaults]
    pairs = [
        *zip(positional, defaults, strict=True),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    pairs += [(rest, None) for rest in (signature.vararg, signature.kwarg) if rest]
    return [(parameter.arg, ast.dump(default) if default else "") for parameter, default in pairs]


def _exported(node: ast.stmt) -> set[str]:
    """The names in a literal `__all__`."""
    if not isinstance(node, ast.Assign) or bound_by(node) != ["__all__"]:
        return set()
    elements = getattr(node.value, "elts", ())
    is_literal = all(isinstance(element, ast.Constant) for element in elements)
    return {str(element.value) for element in elements} if is_literal else set()
