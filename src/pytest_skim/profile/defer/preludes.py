"""What is in force when a function starts. A deferred import would be made under it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence

from pytest_skim.scan.parsing import FunctionNode, parse_or_empty
from pytest_skim.scan.usage import IMPORT_STATE, called_name

_CHANGERS = {"setenv", "delenv", "chdir", "syspath_prepend", "freeze_time", "travel"}
_CHANGE_THEIR_ARGUMENT = {"dict", "setitem", "delitem"}
_CHANGED = re.compile(r"\b(environ|sys\.modules)\b")
_SIGNS = re.compile("|".join([*_CHANGERS, r"environ|sys\.(modules|path)"]).encode())
_SETUP = re.compile(r"set_?up", re.IGNORECASE)


class Preludes:
    """The functions that change the environment, the folder, the clock or the import system.

    They are matched by name, so a namesake can only hold an import back.
    """

    def __init__(self, sources: Sequence[bytes]) -> None:
        """The file's source, and that of its conftests."""
        is_possible = any(map(_SIGNS.search, sources))  # most files are spared the walk
        nodes = [list(ast.walk(parse_or_empty(source))) if is_possible else [] for source in sources]
        self._classes = [node for node in nodes[0] if isinstance(node, ast.ClassDef)]
        self._marks = [node for node in nodes[0] if isinstance(node, ast.Call) and _requests(node)]
        self._own = [node for node in nodes[0] if isinstance(node, FunctionNode)]
        functions = [node for part in nodes for node in part if isinstance(node, FunctionNode)]
        self._changers = {one: _words([one]) for one in functions if any(map(_is_change, ast.walk(one)))}
        # Whatever calls such a function, or asks for it as a fixture, makes the change too.
        rest = {one: _words([one]) for one in functions if one not in self._changers and self._changers}
        while more := [one for one, words in rest.items() if words & self._names()]:
            self._changers |= {one: rest.pop(one) for one in more}

    def before(self, function: FunctionNode) -> str:
        """What may make such a change before the function's first line. Its own body comes later."""
        around = [cls for cls in self._classes if cls.lineno < function.lineno <= (cls.end_lineno or 0)]
        decorators = [decorator for owner in (function, *around) for decorator in owner.decorator_list]
        if any(_is_change(node) for decorator in decorators for node in ast.walk(decorator)):
            return "a decorator"
        asked_for = _words([function.args, *decorators, *self._marks])
        for other, words in self._changers.items():
            is_caller = function.name in words and other in self._own
            if other is not function and (other.name in asked_for or is_caller or _runs_unasked(other)):
                return other.name
        return ""

    def _names(self) -> set[str]:
        return {function.name for function in self._changers}


def _is_change(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return bool(IMPORT_STATE.fullmatch(ast.unparse(node)))
    if not isinstance(node, ast.Call):
        return False
    name = called_name(node)
    if name in _CHANGE_THEIR_ARGUMENT:
        is_copy = isinstance(node.func, ast.Name)
        return bool(node.args and not is_copy and _CHANGED.search(ast.unparse(node.args[0])))
    is_edit = name in ("insert", "append", "remove", "pop", "update", "setdefault")
    return name in _CHANGERS or bool(is_edit and IMPORT_STATE.fullmatch(ast.unparse(node.func)))


def _requests(call: ast.Call) -> bool:
    return called_name(call) == "usefixtures"


def _runs_unasked(function: FunctionNode) -> bool:
    return bool(_SETUP.match(function.name)) or "autouse" in _words(function.decorator_list)


def _words(roots: Iterable[ast.AST]) -> set[str]:
    """Names, attributes, parameters, keywords and strings."""
    fields = ("id", "attr", "arg", "value")
    values = (getattr(node, field, None) for root in roots for node in ast.walk(root) for field in fields)
    return {value for value in values if isinstance(value, str)}
