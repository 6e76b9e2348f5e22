"""Bytes -> facts."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence

from pytest_skim.cache.source import MAX_SOURCE_BYTES, source_text
from pytest_skim.scan import facts
from pytest_skim.scan.facts import Binding, Facts
from pytest_skim.scan.parsing import PARSE_ERRORS as PARSE_ERRORS
from pytest_skim.scan.parsing import ImportNode, imported_by, parse, parse_skeleton
from pytest_skim.scan.traits import (
    EXTENDS,
    FINDS_MODULES,
    READS_OUTSIDE,
    WRITES_GLOBALS,
    traits_of,
    without_prose,
)

Names = dict[str, list[Binding]]
_DATA = (
    ast.Constant, ast.JoinedStr, ast.List, ast.Tuple, ast.Set, ast.Dict,
    ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Compare,
)  # fmt: skip
# pytest only stores what these are given.
_INERT_CALL = re.compile(r"(?:pytest\.)?(?:mark\.\w+|param|fixture)")
# At the top of a module, these reach its namespace.
_OWN_NAMESPACE = [
    re.compile(pattern)
    for pattern in (
        r"locals\s*\(\s*\)",
        r"vars(?<![.\w]vars)\s*\(\s*\)",
        "_getframe",
        "currentframe",
        r"modules\s*(?:\[|\.get\()\s*__",
    )
]
# A class's own `__test__` is one of its members, and nothing hidden.
_CLASS_FLAG = re.compile(r"    __test__ = True\b")


def extract(source: bytes) -> Facts:
    if len(source) > MAX_SOURCE_BYTES:
        return Facts(problem="it is too large to scan")
    try:
        text = source_text(source)
        if "\ufffd" in text:
            parse(source)  # a stray byte is an error anywhere but in a comment
        tree, skeleton, last_lines = parse_skeleton(text)
        return _Extractor(skeleton, last_lines).facts_of(tree, text)
    except PARSE_ERRORS as error:
        return Facts(problem=f"it cannot be parsed ({type(error).__name__})")


def dotted(node: ast.AST) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *parts[::-1]]) if isinstance(node, ast.Name) else ""


class _Extractor:
    """Visits the code that runs at import. Control flow is ignored: every branch may be taken."""

    def __init__(self, skeleton: str, last_lines: dict[int, int]) -> None:
        self._lines = skeleton.split("\n")
        self._last_lines = last_lines
        self._module: Names = {}
        self._stars: list[str] = []
        self._required: dict[str, None] = {}
        self._optional: dict[str, None] = {}
        self._called: dict[str, None] = {}
        self._passed: dict[str, None] = {}
        self._stored: dict[str, None] = {}
        self._raises = False

    def facts_of(self, tree: ast.Module, text: str) -> Facts:
        self._block(tree.body, self._module, guarded=False)
        code = without_prose("\n".join(filter(None, self._lines)))
        code = _CLASS_FLAG.sub("", code)
        traits = traits_of(code, wanted=~(READS_OUTSIDE | EXTENDS))
        if any(pattern.search(code) for pattern in _OWN_NAMESPACE) or (
            traits & FINDS_MODULES and "__name__" in self._passed
        ):
            traits |= WRITES_GLOBALS
        # A decorator may add to `__all__`.
        is_decorated = any(b.lines and b.refs for bindings in self._module.values() for b in bindings)
        return Facts(
            names=self._module,
            stars=self._stars,
            exported=_literal_exports(tree) if text.count("__all__") == 1 and not is_decorated else None,
            required=list(self._required),
            optional=list(self._optional),
            called=list(self._called),
            passed=list(self._passed),
            stored=list(self._stored),
            traits=traits,
            raises=self._raises,
        )

    def _block(self, body: Iterable[ast.AST], scope: Names, guarded: bool) -> None:
        for node in body:
            self._statement(node, scope, guarded)

    def _statement(self, node: ast.AST, scope: Names, guarded: bool) -> None:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            self._function(node, scope)
        elif isinstance(node, ast.ClassDef):
            self._class(node, scope, guarded)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node, scope, guarded)
        elif isinstance(node, ast.Assign):
            binding = self._value(node.value, scope)
            for target in node.targets:
                self._bind(target, binding, scope)
        elif isinstance(node, ast.AnnAssign):
            self._visit([node.annotation], scope)
            if node.value is not None:
                self._bind(node.target, self._value(node.value, scope), scope)
        elif isinstance(node, ast.AugAssign):
            self._bind(node.target, self._element(node.value, scope), scope)
        elif isinstance(node, ast.For | ast.AsyncFor):
            self._bind(node.target, self._element(node.iter, scope), scope)
            self._block([*node.body, *node.orelse], scope, guarded=True)
        elif isinstance(node, ast.withitem):
            binding = self._element(node.context_expr, scope)
            if node.optional_vars is not None:
                self._bind(node.optional_vars, binding, scope)
        elif isinstance(node, ast.Match):
            subject = self._element(node.subject, scope)
            for part in (part for case in node.cases for part in ast.walk(case.pattern)):
                if name := getattr(part, "name", None) or getattr(part, "rest", None):
                    scope.setdefault(name, []).append(subject)
            self._block(node.cases, scope, guarded=True)
        elif isinstance(node, ast.If) and _is_never_true(node.test):
            self._blank(node.lineno, self._last_line(node.body[-1]))
            self._block(node.orelse, scope, guarded)
        elif isinstance(node, ast.expr):
            self._visit([node], scope)
        elif type(node).__name__ == "TypeAlias":
            self._bind(node.name, Binding(facts.DATA), scope)  # type: ignore[attr-defined]
        else:
            self._raises |= isinstance(node, ast.Assert) or (isinstance(node, ast.Raise) and not guarded)
            self._raises |= isinstance(node, ast.If) and any(isinstance(s, ast.Raise) for s in node.body)
            self._block(ast.iter_child_nodes(node), scope, guarded=True)

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef, scope: Names) -> None:
        arguments = node.args
        parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
        evaluated = [*arguments.defaults, *arguments.kw_defaults, *(p.annotation for p in parameters)]
        self._visit([part for part in (*evaluated, node.returns) if part is not None], scope)
        last_line = self._last_line(node)
        if (
            node.body[0].lineno not in self._last_lines
            and not self._lines[node.body[0].lineno - 1][: node.body[0].col_offset].strip()
        ):
            self._blank(node.body[0].lineno, last_line)
        binding = Binding(facts.FUNCTION, self._decorators(node, scope), (node.lineno, last_line))
        scope.setdefault(node.name, []).append(binding)

    def _class(self, node: ast.ClassDef, scope: Names, guarded: bool) -> None:
        members: Names = {}
        self._block(node.body, members, guarded)
        bases = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
        self._visit([keyword.value for keyword in node.keywords], scope)
        metaclass = [k.value for k in node.keywords if k.arg in ("metaclass", None)]
        binding = Binding(
            facts.CLASS,
            self._decorators(node, scope),
            (node.lineno, self._last_line(node)),
            bases=[self._value(base, scope) for base in bases],
            metaclass=self._visit(metaclass, scope),
            members=members,
        )
        scope.setdefault(node.name, []).append(binding)

    def _decorators(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, scope: Names
    ) -> list[str]:
        names = []
        for decorator in node.decorator_list:
            refs = self._visit([decorator], scope)
            name = dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)
            names += [name] if _INERT_CALL.fullmatch(name) else refs
        self._called.update(dict.fromkeys(names))
        return names

    def _import(self, node: ImportNode, scope: Names, guarded: bool) -> None:
        imported = self._optional if guarded else self._required
        for name, module, member, origin in imported_by(node):
            if name == "*":
                imported[module] = None
                self._stars.append(module)
                continue
            suffix = f":{member}" if member else ""
            imported[module + suffix] = None
            scope.setdefault(name, []).append(Binding(facts.IMPORT, target=origin + suffix))

    def _value(self, node: ast.expr, scope: Names) -> Binding:
        refs = self._visit([node], scope)
        if name := dotted(node):
            return Binding(facts.ALIAS, target=name)
        if isinstance(node, ast.Constant) and node.value is False:
            return Binding(facts.FALSE)
        if isinstance(node, ast.Call) and dotted(node.func).endswith("importorskip") and node.args:
            module = node.args[0]
            if isinstance(module, ast.Constant) and isinstance(module.value, str):
                self._optional[module.value] = None
                return Binding(facts.IMPORT, target=module.value)
        return Binding(facts.DATA if isinstance(node, _DATA) else facts.VALUE, refs)

    def _element(self, node: ast.expr, scope: Names) -> Binding:
        """Something taken out of the expression's value."""
        refs = self._visit([node], scope)
        return Binding(facts.VALUE, refs)

    def _bind(self, target: ast.expr, binding: Binding, scope: Names) -> None:
        if isinstance(target, ast.Name):
            scope.setdefault(target.id, []).append(binding)
            return
        part = Binding(facts.VALUE, [binding.target] if binding.kind == facts.ALIAS else binding.refs)
        if isinstance(target, ast.Tuple | ast.List):
            for element in target.elts:
                self._bind(element.value if isinstance(element, ast.Starred) else element, part, scope)
            return
        refs = self._visit([target], scope)
        if isinstance(target, ast.Attribute):
            if target.attr != "__test__" or binding.kind != facts.FALSE:
                self._stored[dotted(target) or f"?.{target.attr}"] = None
        elif part.refs and refs and refs[0] in scope:
            scope[refs[0]].append(Binding(facts.DATA, part.refs))  # a container gains an element

    def _visit(self, nodes: Sequence[ast.AST], scope: Names) -> list[str]:
        """Note the calls and `:=` bindings in expressions, and return the names that they use."""
        refs: dict[str, None] = {}
        pending: list[tuple[ast.AST, bool]] = [(node, False) for node in nodes]
        while pending:
            node, is_argument = pending.pop()
            if isinstance(node, ast.List | ast.Tuple):
                pending += [(part, is_argument) for part in node.elts if type(part) is not ast.Constant]
            elif isinstance(node, ast.Call):
                if callee := dotted(node.func):
                    refs[callee] = self._called[callee] = None
                else:
                    pending.append((node.func, True))
                passes = not _INERT_CALL.fullmatch(callee)
                pending += [(part, passes) for part in node.args if type(part) is not ast.Constant]
                pending += [(keyword.value, passes) for keyword in node.keywords]
            elif name := dotted(node):
                refs[name] = None
                if is_argument:
                    self._passed[name] = None
            elif isinstance(node, ast.NamedExpr):
                # The value may be a comprehension's variable, so take in the whole expression.
                around = [dotted(part) for root in nodes for part in ast.walk(root)]
                self._bind(node.target, Binding(facts.VALUE, list(filter(None, around))), scope)
                pending.append((node.value, is_argument))
            elif isinstance(node, ast.comprehension):
                pending += [(node.iter, True), *((test, False) for test in node.ifs)]
            elif not isinstance(node, ast.Constant):
                if is_argument and isinstance(node, ast.Lambda):
                    self._passed[facts.LAMBDA] = None
                pending += [(part, is_argument) for part in ast.iter_child_nodes(node)]
        return list(refs)

    def _last_line(self, node: ast.stmt) -> int:
        line = node.end_lineno or node.lineno
        return self._last_lines.get(line, line)

    def _blank(self, first: int, last: int) -> None:
        self._lines[first - 1 : last] = [""] * (last - first + 1)


def is_for_scripts(test: ast.expr) -> bool:
    spellings = "__name__ == '__main__'", "'__main__' == __name__"
    return isinstance(test, ast.Compare) and ast.unparse(test) in spellings


def _is_never_true(test: ast.expr) -> bool:
    return is_for_scripts(test) or dotted(test) in (
        "TYPE_CHECKING",
        "typing.TYPE_CHECKING",
        "t.TYPE_CHECKING",
    )


def _literal_exports(tree: ast.Module) -> list[str] | None:
    for node in tree.body:
        if isinstance(node, ast.Assign) and dotted(node.targets[0]) == "__all__":
            try:
                return [str(name) for name in ast.literal_eval(node.value)]
            except (ValueError, TypeError):
                return None
    return None
