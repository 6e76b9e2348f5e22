"""What a hook's source shows about its treatment of the list of tests."""

from __future__ import annotations

import ast
import contextlib
import copy
import dis
import enum
import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from pytest_skim.cache.source import read_text
from pytest_skim.scan.list_flow import relates_tests

_READERS = {
    "len",
    "list",
    "tuple",
    "set",
    "sorted",
    "reversed",
    "enumerate",
    "any",
    "all",
    "sum",
    "filter",
    "map",
}
_COPIERS = {"list", "tuple", "sorted", "reversed"}
_HANDING_ON = (ast.Call, ast.keyword, ast.Assign, ast.AugAssign, ast.NamedExpr, ast.Tuple, ast.List)
_OPTION_READ = re.compile(
    r"(?:session\.)?config\.(?:get(?:option|value)\('(?P<name>[\w-]+)'\)|option\.(?P<dest>\w+)|(?P<attribute>\w+))"
)
_BY_POSITION = re.compile(r"enumerate|zip|(?:\w+\.)*(?:islice|sample|pop|batched)")
_SORTING = re.compile(r"\b(?:sort|sorted|reverse|reversed|shuffle)\(|::-1]|\[:] = \w+ \+ ")
_NOT_ADDING = {"sort", "reverse", "remove", "pop", "clear", "copy", "index", "count"}


class Changes(enum.IntEnum):
    NONE = 0
    REMOVES = 1
    SORTS = 2  # by a key of each test
    REORDERS = 3


def may_add_tests(hook: Callable[..., Any]) -> bool:
    """Whether it could put a test into the list. Of a wrapper, only the part after `yield` counts."""
    function = _parsed(hook)
    if function is None:
        return True
    yields = [node.lineno for node in ast.walk(function) if isinstance(node, ast.Yield)]
    for use, parent, grandparent in _uses(function):
        is_alias = isinstance(parent, ast.Assign | ast.NamedExpr) and parent.value is use
        if is_alias or (use.lineno >= min(yields, default=0) and not _cannot_add(use, parent, grandparent)):
            return True
    return False


def judges_each_test_alone(hook: Callable[..., Any]) -> bool:
    """Whether it only loops over the list, without a count or a position in sight."""
    function = _parsed(hook)
    if function is None or relates_tests(function, _is_the_list):
        return False
    for node in ast.walk(function):
        if isinstance(node, ast.AugAssign | ast.Break) or _name_of_callee(node) in (
            "len",
            "next",
            "enumerate",
            "zip",
        ):
            return False
        if isinstance(node, ast.Attribute) and node.attr in ("add", "setdefault", "update"):
            return False  # it keeps notes on the tests so far
        if isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store and not _is_the_list(node.value):
            return False
        if isinstance(node, ast.Slice) and (node.lower or node.upper or node.step):
            return False
    return all(
        isinstance(parent, ast.For | ast.comprehension | ast.Compare)
        or _name_of_callee(parent) in _COPIERS
        or (isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Slice))
        or (isinstance(parent, ast.Attribute) and parent.attr in ("remove", "sort", "reverse", "copy"))
        for _, parent, _ in _uses(function)
    )


def marks_by_position(hook: Callable[..., Any]) -> bool:
    names = set(getattr(getattr(hook, "__code__", None), "co_names", ()))
    if names.isdisjoint(("add_marker", "extra_keyword_matches", "own_markers")):
        return False
    function = _parsed(hook)
    return (
        function is None
        or relates_tests(function, _is_the_list)
        or any(
            _name_of_callee(parent) in ("enumerate", "zip", "len")
            or (isinstance(parent, ast.Subscript) and ast.unparse(parent.slice) != ":")
            for _, parent, _ in _uses(function)
        )
    )


def live_part(function: ast.AST, config: object) -> ast.AST:
    """The function without its outermost branches that the options rule out."""
    live = copy.copy(function)
    assert isinstance(live, ast.FunctionDef | ast.AsyncFunctionDef)
    pending, live.body = live.body[::-1], []
    known: dict[str, bool | None] = {}  # local names that hold an option
    while pending and not (live.body and isinstance(live.body[-1], ast.Return)):
        statement = pending.pop()
        if (
            isinstance(statement, ast.If)
            and (truth := _option_truth(statement.test, config, known)) is not None
        ):
            pending += (statement.body if truth else statement.orelse)[::-1]
        else:
            live.body.append(statement)
            for name in (node for node in ast.walk(statement) if isinstance(node, ast.Name)):
                if isinstance(name.ctx, ast.Store):
                    is_whole = isinstance(statement, ast.Assign) and statement.targets == [name]
                    known[name.id] = _option_truth(statement.value, config, known) if is_whole else None  # type: ignore[attr-defined]
    return live


def _option_truth(test: ast.expr, config: Any, known: dict[str, bool | None]) -> bool | None:
    if isinstance(test, ast.Name):
        return known.get(test.id)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        truth = _option_truth(test.operand, config, known)
        return None if truth is None else not truth
    match = _OPTION_READ.fullmatch(ast.unparse(test))
    try:
        if match is None:
            return None
        return bool(
            vars(config)[match["attribute"]]
            if match["attribute"]
            else config.getoption(match["name"] or match["dest"])
        )
    except (KeyError, ValueError):
        return None


def changes_to_list(hook: Callable[..., Any], config: object, depth: int = 0) -> Changes:
    """The most that it could do to the list, in the functions of its module too."""
    function = _parsed(hook)
    if function is None or depth > 3:
        return Changes.REORDERS
    worst = Changes.NONE
    for use, parent, grandparent in _uses(live_part(function, config)):
        helper = getattr(inspect.unwrap(hook), "__globals__", {}).get(_name_of_callee(parent))
        if isinstance(helper, FunctionType) and ast.unparse(use) in helper.__code__.co_varnames:
            worst = max(worst, changes_to_list(helper, config, depth + 1))
        else:
            worst = max(worst, _change(use, parent, grandparent))
    return worst


def picks_by_position(hook: Callable[..., Any], config: object, depth: int = 0) -> bool:
    """Whether it is seen to slice, count or sample the list, in the functions of its module too."""
    function = _parsed(hook)
    if function is None or depth > 3:
        return False
    for use, parent, _ in _uses(live_part(function, config)):
        helper = getattr(inspect.unwrap(hook), "__globals__", {}).get(_name_of_callee(parent))
        if isinstance(helper, FunctionType) and ast.unparse(use) in helper.__code__.co_varnames:
            if picks_by_position(helper, config, depth + 1):
                return True
        elif isinstance(parent, ast.Subscript):
            if ast.unparse(parent.slice) not in (":", "::-1"):
                return True
        elif _BY_POSITION.fullmatch(ast.unparse(parent.func if isinstance(parent, ast.Call) else parent)):
            return True
    return False


def can_stop(hook: Callable[..., Any]) -> bool:
    code = getattr(inspect.unwrap(hook), "__code__", None)
    return code is not None and (
        dis.opmap["RAISE_VARARGS"] in code.co_code[::2] or not {"exit", "fail"}.isdisjoint(code.co_names)
    )


def may_fail_the_list(hook: Callable[..., Any], config: object) -> bool:
    return can_stop(hook) and compares_tests(hook, config)


def compares_tests(hook: Callable[..., Any], config: object, depth: int = 0) -> bool:
    """Whether it is seen to decide by more than one test, in the functions of its module too."""
    function = _parsed(hook)
    if function is None or depth > 3:
        return False
    live = live_part(function, config)
    scope = getattr(inspect.unwrap(hook), "__globals__", {})
    helpers = (scope.get(_name_of_callee(parent)) for _, parent, _ in _uses(live))
    return relates_tests(live, _is_the_list) or any(
        compares_tests(helper, config, depth + 1) for helper in helpers if isinstance(helper, FunctionType)
    )


def uses_list(hook: Callable[..., Any], config: object) -> bool:
    function = _parsed(hook)
    return function is None or any(_uses(live_part(function, config)))


def sorts(hook: Callable[..., Any], config: object) -> bool:
    function = _parsed(hook)
    return function is None or bool(_SORTING.search(ast.unparse(live_part(function, config))))


def _change(use: ast.expr, parent: ast.AST, grandparent: ast.AST | None) -> Changes:
    if isinstance(parent, ast.Attribute):
        if parent.attr in ("remove", "pop", "clear"):
            return Changes.REMOVES
        if parent.attr == "sort":
            return Changes.SORTS
        return Changes.NONE if parent.attr in ("copy", "index", "count") else Changes.REORDERS
    if isinstance(parent, ast.Subscript) and not isinstance(parent.ctx, ast.Load):
        is_filter = isinstance(grandparent, ast.Assign) and _is_subset(grandparent.value)
        is_in_order = is_filter and not re.search(r"sorted|reversed|:-1]", ast.unparse(grandparent or use))
        if is_in_order or isinstance(parent.ctx, ast.Del):
            return Changes.REMOVES
        is_sorted = is_filter and not re.search(r"reversed|:-1]", ast.unparse(grandparent or use))
        return Changes.SORTS if is_sorted else Changes.REORDERS
    is_read = _name_of_callee(parent) in _READERS or not isinstance(parent, _HANDING_ON)
    return Changes.NONE if is_read else Changes.REORDERS


def _cannot_add(use: ast.expr, parent: ast.AST, grandparent: ast.AST | None) -> bool:
    if isinstance(getattr(use, "ctx", None), ast.Store):
        return False
    if isinstance(parent, ast.Attribute):
        return parent.attr in _NOT_ADDING
    if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store):
        return isinstance(grandparent, ast.Assign) and _is_subset(grandparent.value)
    if isinstance(parent, ast.Call):
        return _name_of_callee(parent) in _READERS or ast.unparse(parent.func).endswith("shuffle")
    return not isinstance(parent, ast.keyword)


def _is_subset(value: ast.expr) -> bool:
    """Whether an expression holds nothing but tests that are in the list."""
    if isinstance(value, ast.Call) and _name_of_callee(value) in _COPIERS:
        return bool(value.args) and _is_subset(value.args[0])
    if isinstance(value, ast.ListComp | ast.GeneratorExp):
        loop, *others = value.generators
        return not others and ast.unparse(value.elt) == ast.unparse(loop.target) and _is_subset(loop.iter)
    return _is_the_list(value.value if isinstance(value, ast.Subscript) else value)


def _is_the_list(node: ast.AST) -> bool:
    return (isinstance(node, ast.Name) and node.id == "items") or (
        isinstance(node, ast.Attribute) and node.attr == "items" and "session" in ast.unparse(node.value)
    )


def _uses(function: ast.AST) -> Iterator[tuple[ast.expr, ast.AST, ast.AST | None]]:
    parents = {child: parent for parent in ast.walk(function) for child in ast.iter_child_nodes(parent)}
    for node, parent in parents.items():
        passes_session = isinstance(node, ast.Name) and node.id == "session" and isinstance(parent, ast.Call)
        if isinstance(node, ast.expr) and (_is_the_list(node) or passes_session):
            yield node, parent, parents.get(parent)


def _name_of_callee(node: ast.AST) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _parsed(hook: Callable[..., Any]) -> ast.AST | None:
    code = getattr(inspect.unwrap(hook), "__code__", None)
    return None if code is None else _parsed_code(code)


@functools.cache
def _parsed_code(code: CodeType) -> ast.AST | None:
    # inspect.getsource would look at the file of every loaded module.
    lines = read_text(code.co_filename).splitlines(keepends=True)[code.co_firstlineno - 1 :]
    last = max(line for _, _, line in code.co_lines() if line) - code.co_firstlineno
    for end in range(last + 1, min(last + 30, len(lines)) + 1):  # past the closing brackets
        with contextlib.suppress(SyntaxError):
            body = ast.parse(textwrap.dedent("".join(lines[:end]))).body
            return body[0] if body and isinstance(body[0], ast.FunctionDef) else None
    return None
