"""`-k`, `-m`, `--deselect` and node ids. A test that may be selected is kept, and marked."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pytest

from pytest_skim.listing.static.model import ANY, Entry, Test
from pytest_skim.plan.expression import Expression, ExpressionError, Truth


class Selector:
    def __init__(self, values: Any, added_marks: Collection[str], puts_back: str) -> None:
        """`added_marks` are those that hooks may add."""
        self._keyword = _expression("-k", values.keyword.lstrip())
        self._marks = _expression("-m", values.markexpr)
        self._by_name = _expression("--skim-name", values.skim_name.lstrip())
        self._deselect = tuple(values.deselect or ())
        self._added_marks = added_marks
        self._puts_back = puts_back
        self._is_everything = not (self._keyword or self._marks or self._by_name or self._deselect)

    def rejects_file(self, file_id: str) -> bool:
        return f"{file_id}::".startswith(self._deselect) and not self._puts_back

    def entries(
        self, test: Test, file_id: str, folders: Sequence[str], wanted: str, doubt: str
    ) -> Iterator[Entry]:
        """`folders` are the names above the test that `-k` sees, and `wanted` is the end of a node id."""
        name, reason = "::".join(test.names), test.reason or doubt
        for case, own_marks in zip(test.cases, test.case_marks or itertools.repeat(()), strict=False):
            if wanted and not is_named(wanted, name + case, test):
                continue
            marks = sorted({*test.marks, *own_marks}) if own_marks else test.marks
            node_id = f"{file_id}::{wanted if '[' in wanted and not case else name + case}"
            verdict = self._is_everything or self._judge(test, node_id, case, folders, marks)
            if verdict is None:
                why = "the selection depends on marks that the source does not settle"
                yield Entry(node_id, test.file, test.line, marks, reason or why)
            elif verdict or self._puts_back:
                yield Entry(node_id, test.file, test.line, marks, reason if verdict else self._puts_back)

    def _judge(
        self, test: Test, node_id: str, case: str, folders: Sequence[str], marks: Sequence[str]
    ) -> Truth:
        if node_id.startswith(self._deselect):
            return False
        may_have_any_mark = test.has_open_marks or ANY in self._added_marks
        possible = [*self._added_marks, *test.possible_marks]
        plain_names = "\0".join([folders[-1], *test.names]).lower()
        seen = "\0".join([*folders, *test.attributes, *marks, *test.names]).lower() + case.lower()

        def has_word(word: str) -> Truth:
            if word.lower() in seen:
                return True
            is_open = test.has_open_ids or may_have_any_mark
            return None if is_open or any(word.lower() in mark.lower() for mark in possible) else False

        def has_mark(mark: str) -> Truth:
            return mark in marks or (None if may_have_any_mark or mark in possible else False)

        verdicts = [
            expression.evaluate(matches)
            for expression, matches in (
                (self._keyword, has_word),
                (self._marks, has_mark),
                (self._by_name, lambda word: word.lower() in plain_names),
            )
            if expression is not None
        ]
        return False if False in verdicts else None if None in verdicts else True


def is_named(wanted: str, name: str, test: Test) -> bool:
    if "[" in wanted:
        return name == wanted or (test.has_open_ids and wanted.startswith(f"{name}["))
    return f"{'::'.join(test.names)}::".startswith(f"{wanted}::")


def _expression(flag: str, text: str) -> Expression | None:
    try:
        expression = Expression(text) if text else None
    except ExpressionError as error:
        raise pytest.UsageError(f"wrong expression passed to {flag!r}: {text}: {error}") from None
    if expression is not None and expression.has_arguments and flag != "-m":
        raise pytest.UsageError(f"wrong expression passed to {flag!r}: {text}: only marks take arguments")
    return expression
