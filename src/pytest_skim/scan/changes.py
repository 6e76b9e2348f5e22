"""What an edit to a module changes about importing it: two sources' import-time fingerprints, compared."""

from __future__ import annotations

import ast
import builtins
import difflib
import re
import warnings
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from typing import NamedTuple

from pytest_skim.scan.additions import names_added
from pytest_skim.scan.extract import PARSE_ERRORS
from pytest_skim.scan.syntax import compiles_cleanly

Function = ast.FunctionDef | ast.AsyncFunctionDef
_WORD = re.compile(r"[^\W\d]\w*")
_VERSION_NAMES = frozenset({"__version__", "__version_info__", "__version_tuple__"})
_PLAIN_DECORATORS = frozenset({"property", "staticmethod", "classmethod"})


class Change(NamedTuple):
    is_broken: bool = False  # it no longer compiles cleanly, or stops its own import
    docstrings: bool = False
    adds_functions: bool = False  # whose definition cannot fail
    adds_names: bool = False  # or optional parameters, and leaves the old names as they were
    top_level: bool = False  # anything else that runs at import
    words: Sequence[str] = ()  # in what is new at the top level
    rebound: Sequence[str] = ()  # names that are new, gone, or another kind of thing now
    needs: Sequence[str] = ()  # top-level modules that it now imports without a guard
    bodies: Sequence[tuple[int, Sequence[str]]] = ()  # each changed one's old first line, and its new words


def compare(old_source: bytes, new_source: bytes) -> Change:
    try:
        old, new = _Fingerprint(old_source), _Fingerprint(new_source)
        pairs = [(f, new.functions[name]) for name, f in old.functions.items() if name in new.functions]
        edited = [(a, b) for a, b in pairs if a.text != b.text and a.code() != b.code()]
        added, removed = _difference(old.statements, new.statements)
        # Compiling all of a large module would cost more than the rest together.
        is_sound = compiles_cleanly(new_source) if added or removed else all(b.compiles() for _, b in edited)
        is_only_adding = not removed and all(old.can_gain(statement) for statement in added)
        scoped = ([statement[:2] for statement in part] for part in (added, removed, old.statements))
        new_names = names_added(*scoped) if added or removed else set()
        rebound = {name for name, kinds in old.kinds.items() if new.kinds.get(name) != kinds}
        return Change(
            is_broken=not is_sound or new.warnings > old.warnings or any(s.stops for s in added),
            docstrings=old.docstrings != new.docstrings,
            adds_functions=bool(added) and is_only_adding,
            adds_names=not is_only_adding and new_names is not None,
            top_level=not is_only_adding and new_names is None,
            words=sorted({word for statement in added for word in new.words_of(statement.node)}),
            rebound=sorted(rebound | (new_names or set())),
            needs=sorted({name for statement in added for name in _needed(statement.node)}),
            bodies=[(a.line, sorted(b.words() - a.words())) for a, b in edited],
        )
    except PARSE_ERRORS:
        return Change(is_broken=True)


class _Body(NamedTuple):
    function: Function
    statements: list[ast.stmt]
    text: list[str]

    @property
    def line(self) -> int:
        """As in `co_firstlineno`."""
        return min(node.lineno for node in (self.function, *self.function.decorator_list))

    def code(self) -> list[str]:
        return [ast.dump(statement) for statement in self.statements]

    def words(self) -> set[str]:
        return {word for statement in self.statements for word in _words(statement)}

    def compiles(self) -> bool:
        stub, self.function.body = self.function.body, self.statements or self.function.body
        try:
            return compiles_cleanly(ast.Module([self.function], []))
        finally:
            self.function.body = stub


class _Statement(NamedTuple):
    scope: str  # the classes around it
    node: ast.stmt
    code: str

    @property
    def stops(self) -> bool:
        return any(isinstance(part, ast.Raise | ast.Assert) for part in ast.walk(self.node))


class _Fingerprint:
    """A module's statements, with function bodies and docstrings set aside."""

    def __init__(self, source: bytes) -> None:
        self.functions: dict[tuple[str, int], _Body] = {}  # by name, and position among its namesakes
        self.docstrings: list[object] = []
        self.kinds: dict[str, list[str]] = {}
        self._lines = decode_source(source).split("\n")
        with warnings.catch_warnings(record=True, action="always") as caught:
            tree = ast.parse(source)
        self.warnings = len(caught or ())
        self._strip(tree, "")
        self.statements = list(_flatten(tree.body, ""))
        self._has_lazy_annotations = "import annotations" in "\n".join(self._lines[:200])

    def _strip(self, node: ast.AST, scope: str) -> None:
        if isinstance(node, ast.Module | ast.ClassDef | Function):
            self.docstrings += [s.value.value for s in node.body if _is_docstring(s)]  # type: ignore[attr-defined]
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
        if not scope:
            for name, kind in _bindings(node):
                self.kinds.setdefault(name, []).append(kind)
        if isinstance(node, Function):
            self._set_body_aside(node, scope)
        elif isinstance(node, ast.Assign) and _is_version_stamp(node):
            self.docstrings.append(ast.dump(node.value))  # it counts only where it is read, as they do
            node.value = ast.Constant("")
        else:
            inner = f"{scope}{node.name}." if isinstance(node, ast.ClassDef) else scope
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.expr):
                    self._strip(child, inner)

    def _set_body_aside(self, function: Function, scope: str) -> None:
        # With the signature: a first statement's own line leaves out its decorators.
        body = _Body(function, function.body, self._lines[function.lineno - 1 : function.end_lineno])
        index = 0
        while (scope + function.name, index) in self.functions:
            index += 1
        self.functions[scope + function.name, index] = body
        is_generator = any("yield" in line for line in body.text) and any(map(_yields, body.statements))
        function.body = [ast.copy_location(ast.Pass(), function) for _ in range(1 + is_generator)]

    def words_of(self, node: ast.stmt) -> Iterator[str]:
        """A decorator may call a function, or hand it to others, so its body counts too."""
        yield from _words(node)
        if isinstance(node, Function) and not _is_plainly_decorated(node):
            yield from next(body for body in self.functions.values() if body.function is node).words()

    def can_gain(self, statement: _Statement) -> bool:
        """Whether the statement is a new function that it is safe to define in this module."""
        node = statement.node
        if not isinstance(node, Function) or node.name.startswith("__"):
            return False
        if (statement.scope + node.name, 0) in self.functions or node.name in self.kinds:
            return False
        evaluated = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        evaluated += [] if self._has_lazy_annotations else [node.args, *filter(None, [node.returns])]  # type: ignore[list-item]
        return _is_plainly_decorated(node) and all(
            hasattr(builtins, part.id) if isinstance(part, ast.Name) else not _may_fail(part)
            for root in evaluated
            for part in ast.walk(root)
        )


def _is_plainly_decorated(function: Function) -> bool:
    return all(ast.unparse(decorator) in _PLAIN_DECORATORS for decorator in function.decorator_list)


def _needed(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    is_absolute = isinstance(node, ast.ImportFrom) and not node.level
    return [str(getattr(node, "module", "")).partition(".")[0]] if is_absolute else []


def _may_fail(node: ast.AST) -> bool:
    """A call, or an operator on anything but plain types, as in `"Name" | None`."""
    if isinstance(node, ast.BinOp):
        sides = (side.value for side in (node.left, node.right) if isinstance(side, ast.Constant))
        return not isinstance(node.op, ast.BitOr) or any(side is not None for side in sides)
    return isinstance(node, ast.Call | ast.Attribute)


def _flatten(body: Sequence[ast.stmt], scope: str) -> Iterator[_Statement]:
    for node in body:
        members = node.body if isinstance(node, ast.ClassDef) else []
        if isinstance(node, ast.ClassDef):
            node.body = []
        yield _Statement(scope, node, scope + ast.dump(node))
        yield from _flatten(members, f"{scope}{getattr(node, 'name', '')}.")


def _difference(old: list[_Statement], new: list[_Statement]) -> tuple[list[_Statement], list[_Statement]]:
    """What is added and what is removed. A moved statement is both."""
    matcher = difflib.SequenceMatcher(None, [s.code for s in old], [s.code for s in new], autojunk=False)
    spans = [span for span in matcher.get_opcodes() if span[0] != "equal"]
    return [s for *_, a, b in spans for s in new[a:b]], [s for _, a, b, *_ in spans for s in old[a:b]]


def _bindings(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Names with what decides whether pytest could take them for tests."""
    if isinstance(node, Function):
        yield node.name, "function"
    elif isinstance(node, ast.ClassDef):
        yield node.name, " ".join(map(ast.dump, (*node.bases, *node.keywords, *node.decorator_list)))
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from ((a.asname or a.name, f"{getattr(node, 'module', '')} {a.name}") for a in node.names)
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        kind = ast.dump(node.value) if isinstance(node.value, ast.Name | ast.Attribute) else "value"
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        yield from ((n.id, kind) for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def _is_version_stamp(node: ast.Assign) -> bool:
    is_literal = all(isinstance(part, ast.Constant | ast.Tuple | ast.Load) for part in ast.walk(node.value))
    return is_literal and all(getattr(target, "id", "") in _VERSION_NAMES for target in node.targets)


def _yields(node: ast.AST) -> bool:
    if isinstance(node, ast.Yield | ast.YieldFrom):
        return True
    return not isinstance(node, Function | ast.Lambda) and any(map(_yields, ast.iter_child_nodes(node)))


def _words(node: ast.AST) -> Iterator[str]:
    """Its names, and those that its strings could be. Parameters bind nothing outside their function."""
    for part in ast.walk(node):
        if not isinstance(part, ast.arg | ast.keyword):
            for _, value in ast.iter_fields(part):
                if isinstance(value, str) and " " not in value:
                    yield from _WORD.findall(value)
