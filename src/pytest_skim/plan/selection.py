"""Which tests a run asks for."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from pytest_skim.plan.expression import Expression, ExpressionError, Truth
from pytest_skim.records.model import Group, Record, Tests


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
        self._expressions = list(filter(None, (self._keyword, self._name, self._marks)))
        self._words = {word for expression in self._expressions for word in expression.words}
        self._ruled_out: dict[tuple[str, ...], bool] = {}

    @property
    def is_everything(self) -> bool:
        return not (self._keyword or self._marks or self._deselect or self._name)

    @property
    def by_name(self) -> bool:
        return self._name is not None

    @property
    def is_decided_by_names(self) -> bool:
        """Records do not have the arguments of marks."""
        return not (self._marks and self._marks.has_arguments)

    @property
    def marks_named(self) -> set[str]:
        return self._marks.words if self._marks else set()

    def accepts_names(self, names: Iterable[str]) -> bool:
        """Whether `--skim-name` selects a test with these file, class and function names."""
        return self._name is None or bool(_match(self._name, "\0".join(names)))

    def rules_out(self, record: Record) -> bool:
        """A first look, which spares loading the tests of most files."""
        mentioned = tuple(filter(record.mentions, self._words))
        if mentioned not in self._ruled_out:
            self._ruled_out[mentioned] = any(
                expression.evaluate(lambda word: None if word in mentioned else False) is False
                for expression in self._expressions
            )
        return self._ruled_out[mentioned]

    def may_select(self, tests: Tests) -> bool:
        return self.is_everything or any(map(self.selected_names, tests.groups()))

    def selected_names(self, group: Group) -> list[str]:
        """Those of its names that are selected, or may be if a mark's arguments decide."""
        if self._marks and self._marks.evaluate(group.marks.__contains__) is False:
            return []
        if not self.accepts_names(group.plain_names):
            return []
        names = group.names
        if self._deselect:
            kept = (not test_id.startswith(self._deselect) for test_id in group.ids())
            names = list(itertools.compress(names, kept))
        if (keyword := self._keyword) is None:
            return names
        shared, own = "\0".join(group.keywords).lower(), "\0".join(names).lower()
        is_met = keyword.evaluate(lambda word: word.lower() in shared or (word.lower() in own and None))
        if is_met is not None:
            return names if is_met else []
        return [name for name in names if _match(keyword, f"{shared}\0{name}")]


class Deferred(Selection):
    """Stands in for a selection that will be applied to the records. It needs every file, or none."""

    def __init__(self, selection: Selection, takes_all: bool) -> None:
        super().__init__()
        self.text, self._takes_all = selection.text, takes_all

    @property
    def is_everything(self) -> bool:
        return self._takes_all

    def rules_out(self, record: Record) -> bool:
        return not self._takes_all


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
