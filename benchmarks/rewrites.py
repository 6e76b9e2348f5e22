"""Edits to a module's source, of the kinds that commits make. None changes what the code does."""

from __future__ import annotations

import ast
import random
import textwrap
from collections.abc import Callable

Function = ast.FunctionDef | ast.AsyncFunctionDef
# From the source, a number that makes new names unique, and the dice. IndexError: it has no place for that.
Edit = Callable[[str, int, random.Random], str]


def before(source: str, statement: ast.stmt, text: str) -> str:
    lines = source.split("\n")
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    lines.insert(first - 1, textwrap.indent(text, " " * statement.col_offset))
    return "\n".join(lines)


def behind(source: str, node: ast.AST, text: str) -> str:
    lines = source.encode().split(b"\n")  # columns count bytes
    line, column = lines[node.end_lineno - 1], node.end_col_offset
    lines[node.end_lineno - 1] = line[:column] + text.encode() + line[column:]
    return b"\n".join(lines).decode()


def _functions(source: str) -> list[Function]:
    """Without stubs, which have only a docstring or `...`."""
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, Function))
    return [node for node in functions if not _is_constant(node.body[-1])]


def _is_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _using(source: str, expression: object, dice: random.Random) -> str:
    return before(source, dice.choice(_functions(source)).body[-1], f"_edit = {expression}")


def at_the_top(source: str, text: str) -> str:
    definitions = [node for node in ast.parse(source).body if isinstance(node, Function | ast.ClassDef)]
    return before(source, definitions[0], text)


def with_statement(source: str, function: str, number: int) -> str:
    """With one more statement at the end of the first function of that name."""
    first = min((node for node in _functions(source) if node.name == function), key=lambda node: node.lineno)
    return before(source, first.body[-1], f"_edit = {number}")


def with_function(source: str, name: str) -> str:
    return f"{source}\n\ndef {name}():\n    return None\n"


def with_method(source: str, name: str) -> str:
    """In the largest class."""
    classes = [node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    largest = sorted(classes, key=lambda node: len(node.body))[-1]
    return before(source, largest.body[-1], f"def {name}(self):\n    return self\n")


def with_fixture(source: str, name: str) -> str:
    return f"{source}\n\n{pytest_import(source)}@pytest.fixture\ndef {name}():\n    return None\n"


def pytest_import(source: str) -> str:
    """What must come before a use of `pytest`."""
    return "" if "\nimport pytest\n" in f"\n{source}" else "import pytest\n\n\n"


def comment(source: str, number: int, dice: random.Random) -> str:
    """It moves the lines below it."""
    return at_the_top(source, f"# Note {number}.")


def body(source: str, number: int, dice: random.Random) -> str:
    return _using(source, number, dice)


def docstring(source: str, number: int, dice: random.Random) -> str:
    documented = [node for node in _functions(source) if ast.get_docstring(node)]
    return behind(source, dice.choice(documented).body[0], f' " See note {number}."')


def function(source: str, number: int, dice: random.Random) -> str:
    """A new helper, and a call of it."""
    helper = f"def _helper_{number}(value):\n    return value\n\n"
    return at_the_top(_using(source, f"_helper_{number}(0)", dice), helper)


def method(source: str, number: int, dice: random.Random) -> str:
    classes = [node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    neighbour = dice.choice([node for owner in classes for node in owner.body if isinstance(node, Function)])
    return before(source, neighbour, f"def _method_{number}(self):\n    return self\n")


def keyword(source: str, number: int, dice: random.Random) -> str:
    """A new keyword parameter."""
    signatures = [node.args for node in _functions(source) if not node.name.startswith("__")]
    signature = dice.choice([one for one in signatures if one.args and not one.kwarg])
    last = max(ast.iter_child_nodes(signature), key=lambda node: (node.end_lineno, node.end_col_offset))
    return behind(source, last, f", option_{number}=None")


def constant(source: str, number: int, dice: random.Random) -> str:
    return at_the_top(_using(source, f"_LIMIT_{number}", dice), f"_LIMIT_{number} = {number}\n")


def new_import(source: str, number: int, dice: random.Random) -> str:
    module = dice.choice(["bisect", "fnmatch", "heapq", "shlex"])
    return at_the_top(_using(source, module, dice), f"import {module}\n")


def new_class(source: str, number: int, dice: random.Random) -> str:
    return at_the_top(source, f'class Case{number}Error(ValueError):\n    """A new kind of error."""\n\n')


def test(source: str, number: int, dice: random.Random) -> str:
    return with_function(source, f"test_added_{number}")


def parametrized_test(source: str, number: int, dice: random.Random) -> str:
    imports = pytest_import(source)
    decorator = '@pytest.mark.parametrize("size", [1, 2, 3])'
    return f"{source}\n\n{imports}{decorator}\ndef test_added_{number}(size):\n    assert size\n"


def new_test_file(neighbour: str) -> str:
    """With the imports of another test file."""
    imports = (node for node in ast.parse(neighbour).body if isinstance(node, ast.Import | ast.ImportFrom))
    return with_function("".join(f"{ast.unparse(node)}\n" for node in imports), "test_added")
