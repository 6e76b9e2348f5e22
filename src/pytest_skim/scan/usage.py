"""How one file uses the names that it imports."""

from __future__ import annotations

import ast
import bisect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from pytest_skim.scan.parsing import FunctionNode, ImportNode, imported_by

_PATCHERS = {"patch", "object", "multiple", "setattr", "delattr", "spy"}
_EARLY_HOOKS = {"pytest_addoption", "pytest_configure", "pytest_sessionstart", "pytest_generate_tests"}
_WARNING_FILTER = re.compile(r"(warnings\.)?(filterwarnings|simplefilter)")
_GENERIC = re.compile(r"(?!Literal)[A-Z][a-z]\w*|list|dict|set|frozenset|tuple|type")
_SCOPES = (FunctionNode, ast.ClassDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
IMPORT_STATE = re.compile(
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
    def all_of(cls, statement: ImportNode) -> Iterator[Binding]:
        for name, module, member, _ in imported_by(statement):
            separator = "." if member and not module.endswith(".") else ""
            yield cls(statement.lineno, name, module + separator + member, bool(member))

    @property
    def original_name(self) -> str:
        return self.imported.rpartition(".")[2]


class Usage:
    """Functions here are the outermost ones, methods included, numbered in the order of the source.

    An import at the top of such a function serves all that is nested in it.
    """

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self._outside = list(_outside_functions(tree))
        self.functions = [node for node in self._outside if isinstance(node, FunctionNode)]
        self._reads = cache(lambda number: _global_reads(self.functions[number]))
        self.at_import = _first_lines(self._outside)
        self.bindings = [
            one for node in tree.body if isinstance(node, ImportNode) for one in Binding.all_of(node)
        ]
        nested = [node for node in self._outside if isinstance(node, ImportNode) and node not in tree.body]
        self.conditional = [binding for node in nested for binding in Binding.all_of(node)]

    # The rest needs a walk through the functions' bodies, which most questions never come to.

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self._tree))

    @cached_property
    def _names(self) -> list[ast.Name]:
        return [node for node in self._nodes if isinstance(node, ast.Name)]

    def users(self, name: str) -> list[int]:
        starts = [function.lineno for function in self.functions]
        near = {bisect.bisect(starts, node.lineno) - 1 for node in self._names if node.id == name}
        return [number for number in sorted(near - {-1}) if name in self._reads(number)]

    @cached_property
    def called_at_import(self) -> set[int]:
        called: set[int] = set()
        mentioned = {*self.at_import, *_EARLY_HOOKS}
        while more := {n for n, function in enumerate(self.functions) if function.name in mentioned} - called:
            called |= more
            mentioned.update(*(self._reads(number) for number in more))
        return called

    @cached_property
    def names(self) -> set[str]:
        return {node.id for node in self._names}

    @cached_property
    def attributes(self) -> set[str]:
        return {node.attr for node in self._nodes if isinstance(node, ast.Attribute)}

    @cached_property
    def parameters(self) -> set[str]:
        return {node.arg for node in self._nodes if isinstance(node, ast.arg)}

    @cached_property
    def strings(self) -> set[str]:
        return _strings(self._nodes)

    @cached_property
    def patched(self) -> set[str]:
        return patched_names(self._nodes)

    @cached_property
    def rebound(self) -> set[str]:
        others = [
            node for node in self._outside if not (isinstance(node, ImportNode) and node in self._tree.body)
        ]
        declared = {name for node in self._nodes if isinstance(node, ast.Global) for name in node.names}
        return declared | {name for node in others for name in _bound_by(node)}

    @cached_property
    def exported(self) -> set[str]:
        simple = [
            node
            for node in self._tree.body
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr)
        ]
        statements = [list(ast.walk(node)) for node in simple]
        return _strings(
            node
            for nodes in statements
            if any(getattr(one, "id", "") == "__all__" for one in nodes)
            for node in nodes
        )

    @cached_property
    def in_annotations(self) -> set[str]:
        """Names that `typing.get_type_hints` would look for among the module's globals."""
        annotations = [
            getattr(node, field, None) for node in self._nodes for field in ("annotation", "returns")
        ]
        annotations += [
            node.slice for node in self._nodes if isinstance(node, ast.Subscript) and _is_generic(node)
        ]
        parts = [part for annotation in annotations if annotation for part in ast.walk(annotation)]
        are_postponed = any(binding.imported == "__future__.annotations" for binding in self.bindings)
        return _words(_strings(parts)).union(_first_lines(parts) if are_postponed else ())

    @cached_property
    def evaluated_words(self) -> set[str]:
        """Words in strings that may be run as code: by `eval`, as doctests, or as conditions of marks."""
        if self.names & {"eval", "exec"}:
            return _words(self.strings)
        calls = [node for node in self._nodes if isinstance(node, ast.Call)]
        conditions = _strings(
            one for call in calls if called_name(call) in ("skipif", "xfail") for one in call.args
        )
        return _words(conditions | {string for string in self.strings if ">>>" in string})

    @cached_property
    def first_loose_string(self) -> int:
        """The line of a string that would become the docstring without the imports above it."""
        first = next((node for node in self._tree.body if not isinstance(node, ImportNode)), None)
        return first.lineno if isinstance(first, ast.Expr) and _strings([first.value]) else 0

    @cached_property
    def last_state_change(self) -> int:
        """The last line at module level that writes to `sys.path`, `sys.modules` or the environment."""
        targets = [node.func for node in self._outside if isinstance(node, ast.Call)]
        targets += [
            node
            for node in self._outside
            if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load)
        ]
        return max((node.lineno for node in targets if IMPORT_STATE.fullmatch(ast.unparse(node))), default=0)

    @cached_property
    def first_warning_filter(self) -> int:
        """The first line at module level that filters warnings. pytest drops it after collection."""
        calls = [node for node in self._outside if isinstance(node, ast.Call)]
        return min(
            (call.lineno for call in calls if _WARNING_FILTER.fullmatch(ast.unparse(call.func))), default=0
        )


def patched_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The attributes that `patch`, `monkeypatch.setattr` and their like replace, or that are assigned."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            if ast.unparse(node.value) not in ("self", "cls"):
                names.add(node.attr)
        elif isinstance(node, ast.Call) and called_name(node) in _PATCHERS:
            targets = [part for argument in node.args[:2] for part in ast.walk(argument)]
            names |= {
                str(part.value).rpartition(".")[2] for part in targets if isinstance(part, ast.Constant)
            }
            names |= {keyword.arg for keyword in node.keywords if keyword.arg}
    return names


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    """What runs at import. A function's decorators, defaults and annotations do, and its body does not."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, FunctionNode) and isinstance(child, ast.stmt)):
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


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _is_generic(node: ast.Subscript) -> bool:
    """As in `list["Model"]`, which is a type also outside an annotation."""
    name = getattr(node.value, "attr", None) or getattr(node.value, "id", "")
    return bool(_GENERIC.fullmatch(name))


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ImportNode):
        return [binding.name for binding in Binding.all_of(node)]
    if isinstance(node, FunctionNode | ast.ClassDef | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return [node.name] if node.name else []
    return []


def _global_reads(function: FunctionNode) -> set[str]:
    own = list(_own_scope(function))
    local = {name for node in own for name in _bound_by(node)} | {
        node.arg for node in own if isinstance(node, ast.arg)
    }
    return _first_lines(node for statement in function.body for node in ast.walk(statement)).keys() - local
