"""Tries `pytest_collection_modifyitems` hooks on copies of some tests, with the others and without."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import pluggy
import pytest

from pytest_skim.compat import items as compat
from pytest_skim.compat.collection import Callback, Items, hooks_around_deselection
from pytest_skim.compat.identity import address
from pytest_skim.compat.plugins import Changes
from pytest_skim.observe.keeping import Keeping
from pytest_skim.observe.watch import Refused
from pytest_skim.session.workspace import Workspace

_WHOLE_FILE, _MOST_OF_A_FILE = 12, 40  # tests
_PADDING = 1009  # a prime, so that it shifts every rota
_SECONDS_FOR_SINGLE_FILES = 1.0
_NEW, _PAD = -1, -2
KEEPS = "keeps or writes down the tests that it sees"
_BY_OTHERS = "treats a test differently without the others"


class Findings(NamedTuple):
    """Each reason completes "a hook ..."."""

    against_selecting: str = ""
    against_dividing: str = ""
    needs_whole_files: bool = False
    before: Changes = Changes.NONE  # deselection
    after: Changes = Changes.NONE
    acts: Sequence[str] = ()  # the marks that the hooks added or looked for, and whether they wrote the list


class _Row(NamedTuple):
    number: int  # in the sample
    path: object
    likeness: str


class _Trial(NamedTuple):
    shown: list[_Row]  # to deselection
    final: list[_Row]
    added: dict[int, set[str]]  # the marks of those that were shown
    before: Changes
    after: Changes
    is_held: bool  # a wrapper has tests in hand during deselection


class _Noting(list[pytest.Item]):
    changes = Changes.NONE


def _noting(name: str, change: Changes) -> Callable[..., Any]:
    def method(self: _Noting, *arguments: Any, **options: Any) -> Any:
        self.changes = max(self.changes, change)
        return getattr(list, name)(self, *arguments, **options)

    return method


for _name in ("remove", "pop", "clear", "__delitem__"):
    setattr(_Noting, _name, _noting(_name, Changes.REMOVES))
for _name in ("sort", "reverse", "insert", "append", "extend", "__setitem__", "__iadd__"):
    setattr(_Noting, _name, _noting(_name, Changes.SORTS))


def _marks(item: pytest.Item) -> set[str]:
    return {mark.name for mark in item.iter_markers()}


def _sample(items: Items) -> Iterator[pytest.Item]:
    """Of a long file, its ends and one test of each kind."""
    for _, run in itertools.groupby(items, lambda item: item.path):
        tests = list(run)
        kinds = {(test.parent, *(mark.name for mark in test.own_markers)): test for test in reversed(tests)}
        chosen = {*itertools.islice(reversed(kinds.values()), _MOST_OF_A_FILE), *tests[:2], tests[-1]}
        yield from (test for test in tests if len(tests) <= _WHOLE_FILE or test in chosen)


class Experiment:
    """The real call is watched first. Only hooks that have kept nothing in it are called again."""

    def __init__(
        self,
        workspace: Workspace,
        session: pytest.Session,
        items: Items,
        hooks: Sequence[pluggy.HookImpl],
        misses_tests: bool,
    ) -> None:
        """`misses_tests`: files are left out whose tests the hooks have never been tried on."""
        self._misses_tests = misses_tests
        self._session, self._watcher, self._hooks = session, workspace.observer.watcher, hooks
        early, _ = hooks_around_deselection(session.config)
        self._early = [hook for hook in hooks if hook in early]
        plugins = [hook.plugin for hook in hooks]
        self._keeping = Keeping(workspace.observer, lambda: compat.places_to_keep(session, plugins))
        self._real = list(_sample(items))
        self._pristine = compat.copies(self._real)
        self._really_added: list[set[str]] = [set() for _ in self._real]
        self._really_shown: set[int] | None = None
        self._keepers: list[pluggy.HookImpl] = []
        self._running: tuple[pluggy.HookImpl, list[set[str]]] | None = None

    def watched(self, hook: pluggy.HookImpl) -> list[Any]:
        """What takes the hook's place in the real call."""

        def begin() -> None:
            self.end_of_hook()
            self._running = hook, list(map(_marks, self._real))
            self._keeping.begin()

        return compat.between(hook, begin, self.end_of_hook) if hook in self._hooks else [hook]

    def end_of_hook(self) -> None:
        if self._running is not None:
            (hook, earlier), self._running = self._running, None
            self._keepers += [hook] if self._keeping.end() else []
            for added, item, marks in zip(self._really_added, self._real, earlier, strict=True):
                added.update(_marks(item) - marks if self._really_shown is None else ())

    def at_deselection(self, present: Collection[pytest.Item]) -> None:
        self._really_shown = {number for number, item in enumerate(self._real) if item in present}

    def findings(self) -> Findings:
        if any(hook in self._early for hook in self._keepers):
            return Findings(KEEPS, KEEPS, True, Changes.REORDERS, Changes.REORDERS)
        shared = [(own, dict(own)) for own in map(compat.function_attributes, self._real)]
        try:
            with compat.unheard(self._session.config), self._watcher.refusing_writes():
                found = self._tried(self._early, is_final=False)
                late = Findings(KEEPS) if self._keepers else found
                if not late.against_selecting:
                    late = self._tried(self._hooks, is_final=True)
        finally:
            for own, saved in shared:
                own.clear()
                own.update(saved)
        after = Changes.REORDERS if late.against_selecting else late.after
        return found._replace(against_dividing=late.against_selecting, after=after)

    def _tried(self, hooks: Sequence[pluggy.HookImpl], is_final: bool) -> Findings:
        """`is_final`: what the hooks do after deselection must not depend on the other tests either."""
        if not hooks:
            return Findings()
        self._keeping.begin()
        try:
            found = self._compared(hooks, is_final)
        except Refused:
            found = Findings(KEEPS)
        except (Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception):
            found = Findings("checks the tests against each other")
        finally:
            keeps = self._keeping.end()
        if problem := found.against_selecting or (KEEPS if keeps else ""):
            return Findings(problem, problem, True, Changes.REORDERS, Changes.REORDERS)
        present = set[str]().union(*map(_marks, self._real))
        return found._replace(acts=sorted({*found.acts, *(present & self._keeping.names)}))

    def _compared(self, hooks: Sequence[pluggy.HookImpl], is_final: bool) -> Findings:
        everything = range(len(self._real))
        whole = self._trial(hooks, everything)

        def agrees(numbers: Sequence[int], padding: int = 0, stranger: pytest.Item | None = None) -> bool:
            part = self._trial(hooks, numbers, [stranger] if stranger else self._pristine[:1] * padding)
            pairs = [(part.shown, whole.shown), *([(part.final, whole.final)] if is_final else [])]
            return all(self._of(numbers, one) == self._of(numbers, other) for one, other in pairs)

        if whole.is_held:
            return Findings("holds on to the tests that are deselected")
        if whole.added != {number: self._really_added[number] for number in self._really_shown or ()}:
            return Findings(_BY_OTHERS)
        if self._real and not agrees(everything, _PADDING):
            return Findings("marks or cuts the tests by their position, or by their namesakes")
        files = [list(run) for _, run in itertools.groupby(everything, lambda n: self._real[n].path)]
        halves = [[number for file in files[start::2] for number in file] for start in (0, 1)]
        deadline = time.monotonic() + _SECONDS_FOR_SINGLE_FILES
        files.sort(key=lambda file: not any(whole.added.get(number, True) for number in file))
        alone = itertools.takewhile(lambda _: time.monotonic() < deadline, files if files[2:] else ())
        if not all(map(agrees, itertools.chain([[]], halves, alone))):
            return Findings(_BY_OTHERS)
        for word in sorted(self._keeping.words) if self._misses_tests and files else ():
            few = files[0][:2]
            try:  # the marks that the hooks expect may have arguments
                is_moved = not agrees(few, stranger=compat.bearing(self._pristine[0], word))
            except (Exception, pytest.fail.Exception):
                continue
            if is_moved:
                return Findings(_BY_OTHERS)
        for half in halves if any(hook.wrapper or hook.hookwrapper for hook in hooks) else ():
            if self._trial(hooks, everything, kept=half).final != self._trial(hooks, half).final:
                return Findings("looks at the tests that are deselected")
        is_by_test = all(agrees(everything[start::2]) for start in (0, 1))
        acts = [*set[str]().union(*whole.added.values()), f" {whole.before.name}"]
        return Findings("", "", not is_by_test, whole.before, whole.after, acts)

    def _of(self, numbers: Sequence[int], rows: list[_Row]) -> list[_Row]:
        """The rows of these tests, and of those that a hook has added to their files."""
        wanted, paths = set(numbers), {self._real[number].path for number in numbers}
        return [row for row in rows if row.number in wanted or (row.number == _NEW and row.path in paths)]

    def _trial(
        self,
        hooks: Sequence[pluggy.HookImpl],
        numbers: Sequence[int],
        padding: Sequence[pytest.Item] = (),
        kept: Sequence[int] | None = None,
    ) -> _Trial:
        """The tests of `padding` come first, and a twin of the last follows. Deselection leaves `kept`."""
        twin = list(numbers[-1:]) if len(padding) > 1 else []
        tests = compat.copies([*padding, *(self._pristine[n] for n in (*numbers, *twin))])
        places = [*[_PAD] * len(padding), *numbers, *[_PAD] * len(twin)]
        number_of = dict(zip(map(address, tests), places, strict=True))
        items, shown, added = _Noting(tests), list[_Row](), dict[int, set[str]]()
        references, before, is_held = list(map(sys.getrefcount, tests)), Changes.NONE, False

        def rows() -> list[_Row]:
            return [
                _Row(number_of.get(address(item), _NEW), item.path, compat.likeness(item)) for item in items
            ]

        def deselect() -> None:
            nonlocal before, is_held
            # The variable of a loop still has the last test.
            counts = list(map(sys.getrefcount, tests))[:-1]
            held = (now > then for now, then in zip(counts, references, strict=False))
            is_held = any(hook.wrapper or hook.hookwrapper for hook in hooks) and any(held)
            shown.extend(rows())
            for row, item in zip(shown, items, strict=True):
                if row.number >= 0:
                    added[row.number] = _marks(item) - _marks(self._pristine[row.number])
            before = items.changes
            if kept is not None:
                wanted = set(self._of(kept, shown))
                items[:] = [item for row, item in zip(shown, items, strict=True) if row in wanted]
            items.changes = Changes.NONE

        late = [hook for hook in hooks if hook not in self._early]
        early = [hook for hook in hooks if hook in self._early]
        compat.call_item_hooks(self._session, [*late, Callback(deselect), *early], items)
        return _Trial(shown, rows(), added, before, items.changes, is_held)
