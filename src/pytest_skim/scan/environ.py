"""Code that lists the environment, but only wants the variables with one prefix."""

from __future__ import annotations

import ast
import warnings

from pytest_skim.scan.extract import PARSE_ERRORS


def prefix_at(text: str, line: int) -> str:
    """The prefix that the loop over the environment on this line keeps, or nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except PARSE_ERRORS:
        return ""
    prefixes = {
        _prefix(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.For | ast.comprehension)
        and node.iter.lineno - 2 <= line <= node.iter.lineno
        and "environ" in ast.unparse(node.iter)
    }
    return prefixes.pop() if len(prefixes) == 1 else ""


def _prefix(loop: ast.For | ast.comprehension) -> str:
    if isinstance(loop, ast.comprehension):
        test = loop.ifs[0] if loop.ifs else None
    else:
        only, *others = loop.body
        test = only.test if isinstance(only, ast.If) and not only.orelse and not others else None
    name = ast.unparse(loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target)
    if not isinstance(test, ast.Call) or ast.unparse(test.func) != f"{name}.startswith":
        return ""
    prefix = getattr(test.args[0], "value", None) if len(test.args) == 1 else None
    return prefix if isinstance(prefix, str) and not ast.unparse(loop.iter).endswith("values()") else ""
