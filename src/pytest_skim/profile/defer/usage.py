"""How one file uses the names that it imports."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

Function = ast.FunctionDef | ast.AsyncFunctionDef
Import = ast.Import | ast.ImportFrom

_PATCHERS = {"patch", "object", "multiple", "setattr", "delattr", "spy"}
_SCOPES = (Function, ast.ClassDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_IMPORT_STATE = re.compile(
    r"(sys\.(path|modules)|os\.environ)(\[.*|\.(insert|append|remove|pop|update|setdefault))?|os\.chdir"
)


@dataclass(frozen=True)
class Binding:
    """One name of an import statement."""

    line: int
    name: str
    imported: str  # dotted, with the leading dots of a relative import
    is_member: bool  # `from a import b`

    @classmethod
    def all_of(cls, statement: Import) -> Iterator[Binding]:
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                yield cls(statement.lineno, alias.asname or alias.name.partition(".")[0], alias.name, False)
            else:
                module = "." * statement.level + (f"{statement.module}." if statement.module else "")
                yield cls(statement.lineno, alias.asname or alias.name, module + alias.name, True)

    @property
    def original_name(self) -> str:
        return self.imported.rpartition(".")[2]


class Usage:
    """Functions here are the outermost ones, methods included, numbered in the order of the source.

    An import at the top of such a function serves all that is nested in it.
    """

    def __init__(self, tree: ast.Module) -> None:
        outside = list(_outside_functions(tree))
        everything = list(ast.walk(tree))
        self.functions = sorted(
            (node for node in outside if isinstance(node, Function)), key=lambda node: node.lineno
        )
        self.bindings = [
            one for node in tree.body if isinstance(node, Import) for one in Binding.all_of(node)
        ]
        nested = [node for node in outside if isinstance(node, Import) and node not in tree.body]
        self.conditional = [binding for node in nested for binding in Binding.all_of(node)]

        self.at_import = _first_lines(outside)
        self.rebound = {
            name
            for node in outside
            if node not in tree.body or not isinstance(node, Import)
            for name in _bound_by(node)
        }
        self.rebound |= {name for node in everything if isinstance(node, ast.Global) for name in node.names}
        self.in_annotations = _annotation_names(
            everything, any(one.imported == "__future__.annotations" for one in self.bindings)
        )
        self.strings = _strings(everything)
        self.exported = _strings(
            part for node in tree.body if _mentions(node, "__all__") for part in ast.walk(node)
        )
        self.parameters = {node.arg for node in everything if isinstance(node, ast.arg)}
        self.patched = patched_names(everything)
        self.attributes = {node.attr for node in everything if isinstance(node, ast.Attribute)}
        self.names = _first_lines(everything).keys()
        self.evaluated_words = _evaluated_words(everything, self.strings, self.names)
        self.last_state_change = max(
            (
                node.lineno
                for node in outside
                if isinstance(node, ast.Call | ast.Subscript | ast.Attribute) and _changes_import_state(node)
            ),
            default=0,
        )

        self.users: dict[str, list[int]] = defaultdict(list)
        reads = [_global_reads(function) for function in self.functions]
        for number, names in enumerate(reads):
            for name in names:
                self.users[name].append(number)
        self.called_at_import = self._called_at_import(reads)

    def _called_at_import(self, reads: list[set[str]]) -> set[int]:
        called: set[int] = set()
        mentioned = {*self.at_import, "pytest_addoption", "pytest_configure", "pytest_generate_tests"}
        while more := {n for n, function in enumerate(self.functions) if function.name in mentioned} - called:
            called |= more
            mentioned.update(*(reads[number] for number in more))
        return called


def patched_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The attributes that `patch`, `monkeypatch.setattr` and their like replace, or that are assigned."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            if ast.unparse(node.value) not in ("self", "cls"):
                names.add(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _PATCHERS:
            targets = [part for argument in node.args[:2] for part in ast.walk(argument)]
            names |= {
                str(part.value).rpartition(".")[2] for part in targets if isinstance(part, ast.Constant)
            }
            names |= {keyword.arg for keyword in node.keywords if keyword.arg}
    return names


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    """What runs at import. A function's decorators, defaults and annotations do, and its body does not."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, Function) and isinstance(child, ast.stmt)):
            yield child
            yield from _outside_functions(child)


def _own_scope(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _own_scope(child)


def _first_lines(nodes: Iterable[ast.AST]) -> dict[str, int]:
    names = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    return {name.id: name.lineno for name in sorted(names, key=lambda name: -name.lineno)}


def _strings(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _words(strings: Iterable[str]) -> set[str]:
    return {word for string in strings for word in re.findall(r"\w+", string)}


def _mentions(statement: ast.stmt, name: str) -> bool:
    is_simple = isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr)
    return is_simple and any(getattr(node, "id", None) == name for node in ast.walk(statement))


def _evaluated_words(nodes: list[ast.AST], strings: set[str], names: Collection[str]) -> set[str]:
    """Words in strings that may be run as code: by `eval`, as doctests, or as conditions of marks."""
    if "eval" in names or "exec" in names:
        return _words(strings)
    marks = [
        node
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("skipif", "xfail")
    ]
    conditions = _strings(argument for mark in marks for argument in mark.args)
    return _words(conditions | {string for string in strings if ">>>" in string})


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, Import):
        return [binding.name for binding in Binding.all_of(node)]
    if isinstance(node, Function | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return [node.name] if node.name else []
    return []


def _global_reads(function: Function) -> set[str]:
    own = list(_own_scope(function))
    local = {name for node in own for name in _bound_by(node)} | {
        node.arg for node in own if isinstance(node, ast.arg)
    }
    return _first_lines(node for statement in function.body for node in ast.walk(statement)).keys() - local


def _annotation_names(nodes: list[ast.AST], are_postponed: bool) -> set[str]:
    """Names that `typing.get_type_hints` would look for among the module's globals."""
    annotations = [getattr(node, field, None) for node in nodes for field in ("annotation", "returns")]
    parts = [part for annotation in annotations if annotation for part in ast.walk(annotation)]
    quoted = _words(_strings(parts))
    return quoted | _first_lines(parts).keys() if are_postponed else quoted


def _changes_import_state(node: ast.Call | ast.Subscript | ast.Attribute) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Attribute) and bool(_IMPORT_STATE.fullmatch(ast.unparse(node.func)))
    return not isinstance(node.ctx, ast.Load) and bool(_IMPORT_STATE.fullmatch(ast.unparse(node)))
