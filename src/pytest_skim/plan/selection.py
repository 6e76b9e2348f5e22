"""Which tests a run asks for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pytest_skim.plan.expression import Expression, ExpressionError, Truth
from pytest_skim.record.model import Group, Record, Tests


class Selection:
    """`-k`, `-m`, `--deselect` and `--skim-name` together. Raises ExpressionError on bad syntax."""

    def __init__(
        self, keyword: str = "", marks: str = "", deselect: Sequence[str] = (), name: str = ""
    ) -> None:
        self.text = (keyword, marks, tuple(deselect), name)
        self._keyword = _words(keyword)
        self._marks = Expression(marks) if marks else None
        self._deselect = tuple(deselect)
        self._name = _words(name)

    @property
    def is_everything(self) -> bool:
        return not (self._keyword or self._marks or self._deselect or self._name)

    @property
    def by_name(self) -> bool:
        return self._name is not None

    def accepts_names(self, names: Iterable[str]) -> bool:
        """Whether `--skim-name` selects a test with these file, class and function names."""
        return self._name is None or bool(_match(self._name, "\0".join(names)))

    def rejects_file(self, file_id: str) -> bool:
        """Whether `--deselect` covers every test that this file could have."""
        return f"{file_id}::".startswith(self._deselect)

    def rules_out(self, record: Record) -> bool:
        """A first look, which spares loading the tests of most files."""
        return any(
            expression.evaluate(lambda word: None if record.mentions(word) else False) is False
            for expression in (self._keyword, self._name, self._marks)
            if expression is not None
        )

    def may_select(self, tests: Tests) -> bool:
        return self.is_everything or any(self._may_select_from(group) for group in tests.groups())

    def _may_select_from(self, group: Group) -> bool:
        if self._marks and self._marks.evaluate(group.marks.__contains__) is False:
            return False
        if not self.accepts_names(group.plain_names):
            return False
        shared = "\0".join(group.keywords) + "\0"
        return any(
            not (group.id_prefix + name).startswith(self._deselect) or not group.id_prefix
            for name in group.names
            if self._keyword is None or _match(self._keyword, shared + name)
        )


def _words(text: str) -> Expression | None:
    if not text.lstrip():
        return None
    expression = Expression(text.lstrip())
    if expression.has_arguments:
        raise ExpressionError("only marks take arguments")
    return expression


def _match(expression: Expression, names: str) -> Truth:
    lowered = names.lower()
    return expression.evaluate(lambda word: word.lower() in lowered)
