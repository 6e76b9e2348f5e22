"""Carries out a plan with libcst, which keeps comments, layout, line endings and encoding."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import libcst as cst
from libcst import matchers
from libcst.helpers import get_full_name_for_node

from pytest_skim.cache.source import source_encoding
from pytest_skim.profile.defer.plan import Plan
from pytest_skim.profile.errors import ProfileError

_Import = cst.Import | cst.ImportFrom
# pytest resolves a test file's lazy imports as it collects, so they are worth moving too.
_EAGER_FORM: dict[str, type[_Import]] = {"LazyImport": cst.Import, "LazyImportFrom": cst.ImportFrom}
_DOCSTRING = matchers.SimpleStatementLine(
    body=[matchers.Expr(matchers.SimpleString() | matchers.ConcatenatedString()), matchers.ZeroOrMore()]
)
# libcst takes no surrogates, so a comment's stray bytes pass through it as characters for private use.
_HIDE_BYTES = {0xDC00 + byte: 0x10FE00 + byte for byte in range(128, 256)}
_SHOW_BYTES = {hidden: byte for byte, hidden in _HIDE_BYTES.items()}


def rewrite(plan: Plan) -> bytes:
    encoding = source_encoding(plan.source)
    try:
        module = cst.parse_module(plan.source.decode(encoding, "surrogateescape").translate(_HIDE_BYTES))
    except cst.ParserSyntaxError as error:
        raise ProfileError(f"libcst cannot parse it: {error.message}") from None
    users = {move.binding.name: move.functions for move in plan.moves}
    imports: dict[int, list[cst.SimpleStatementLine]] = defaultdict(list)
    body: list[cst.BaseStatement] = []
    orphans: list[cst.EmptyLine] = []  # the blank lines and comments above lines that are gone
    for line in module.body:
        remainder = _take_imports(line, users, imports) if isinstance(line, cst.SimpleStatementLine) else line
        if remainder is None:
            orphans = _joined(orphans, line.leading_lines)
        else:
            body.append(remainder.with_changes(leading_lines=_joined(orphans, line.leading_lines)))
            orphans = []
    if body and not module.header:  # the file must not start with the gap that followed its imports
        above = list(body[0].leading_lines)  # type: ignore[attr-defined]
        first_comment = next((index for index, line in enumerate(above) if line.comment), len(above))
        body[0] = body[0].with_changes(leading_lines=above[first_comment:])
    stripped = module.with_changes(body=body, footer=_joined(orphans, module.footer))
    return stripped.visit(_Inserter(imports)).code.translate(_SHOW_BYTES).encode(encoding, "surrogateescape")


def _take_imports(
    line: cst.SimpleStatementLine,
    users: dict[str, list[int]],
    imports: dict[int, list[cst.SimpleStatementLine]],
) -> cst.SimpleStatementLine | None:
    """Add the line's moving names to `imports`, and return what is left of it."""
    staying = []
    for statement in line.body:
        eager = _eager(statement)
        if not isinstance(eager, _Import) or isinstance(eager.names, cst.ImportStar):
            staying.append(statement)
            continue
        aliases = eager.names
        for number in {number for alias in aliases for number in users.get(_bound_name(alias), ())}:
            needed = [alias for alias in aliases if number in users.get(_bound_name(alias), ())]
            imports[number].append(_local_import(line, eager, needed))
        if kept := [alias for alias in aliases if _bound_name(alias) not in users]:
            last = kept[-1] if kept[-1] is aliases[-1] else kept[-1].with_changes(comma=aliases[-1].comma)
            staying.append(statement.with_changes(names=[*kept[:-1], last]))
    if not staying:
        return None
    if len(staying) < len(line.body):
        staying[-1] = staying[-1].with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
    return line.with_changes(body=staying)


def _eager(statement: cst.BaseSmallStatement) -> cst.BaseSmallStatement:
    """Without `lazy`, which Python does not allow in a function."""
    if (form := _EAGER_FORM.get(type(statement).__name__)) is None:
        return statement
    parts = {field.name: getattr(statement, field.name) for field in dataclasses.fields(form)}
    return form(**parts)


def _bound_name(alias: cst.ImportAlias) -> str:
    return alias.evaluated_alias or (get_full_name_for_node(alias.name) or "").partition(".")[0]


def _local_import(
    line: cst.SimpleStatementLine, statement: _Import, aliases: list[cst.ImportAlias]
) -> cst.SimpleStatementLine:
    """The statement for these names alone. Its comments go with it."""
    statement = statement.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
    if len(aliases) == len(statement.names):  # type: ignore[arg-type]
        return cst.SimpleStatementLine([statement], trailing_whitespace=line.trailing_whitespace)
    comments = [
        cst.ensure_type(found, cst.Comment) for found in matchers.findall(statement, matchers.Comment())
    ]
    names = [alias.with_changes(comma=cst.MaybeSentinel.DEFAULT) for alias in aliases]
    bare = {"lpar": None, "rpar": None} if isinstance(statement, cst.ImportFrom) else {}
    return cst.SimpleStatementLine(
        [statement.with_changes(names=names, **bare)],
        leading_lines=[cst.EmptyLine(comment=comment) for comment in comments],
        trailing_whitespace=line.trailing_whitespace,
    )


def _joined(upper: Sequence[cst.EmptyLine], lower: Sequence[cst.EmptyLine]) -> list[cst.EmptyLine]:
    """Two runs of blank lines and comments, without doubling the gap where they meet."""
    joined = list(upper)
    while joined and lower and not joined[-1].comment and not lower[0].comment:
        joined.pop()
    return [*joined, *lower]


class _Inserter(cst.CSTTransformer):
    """Puts imports at the top of the outermost functions, which it counts as `Usage` does."""

    def __init__(self, imports: dict[int, list[cst.SimpleStatementLine]]) -> None:
        self._imports = imports
        self._number = -1

    def visit_SimpleStatementLine(self, node: cst.SimpleStatementLine) -> bool:
        return False

    def visit_FunctionDef(self, node: cst.FunctionDef) -> bool:
        self._number += 1
        return False

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        if not (imports := self._imports.get(self._number)):
            return updated_node
        block = updated_node.body
        if isinstance(block, cst.SimpleStatementSuite):  # def f(): return x
            block = cst.IndentedBlock(
                [cst.SimpleStatementLine(block.body, trailing_whitespace=block.trailing_whitespace)]
            )
        lines = list(cst.ensure_type(block, cst.IndentedBlock).body)
        top = int(matchers.matches(lines[0], _DOCSTRING))
        above = lines[top].leading_lines  # type: ignore[attr-defined]
        if not above or above[0].comment:
            lines[top] = lines[top].with_changes(leading_lines=[cst.EmptyLine(indent=False), *above])
        return updated_node.with_changes(body=block.with_changes(body=[*lines[:top], *imports, *lines[top:]]))
