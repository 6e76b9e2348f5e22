"""The hooks that see the whole list of tests, and what experiments have shown of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import pluggy

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.bytecode import only_stores_constants
from pytest_skim.compat.collection import hooks_around_deselection, hooks_of
from pytest_skim.compat.plugins import Changes
from pytest_skim.records import history
from pytest_skim.session.workspace import Workspace

if TYPE_CHECKING:
    from pytest_skim.session.experiment import Findings


class _Stored(NamedTuple):
    """`Findings`, and the number of files that they come from."""

    against_selecting: str = ""
    against_dividing: str = ""
    needs_whole_files: bool = False
    before: int = 0
    after: int = 0
    acts: list[str] = []  # noqa: RUF012 - never changed
    files: int = 0


def _only_sets_flags(hook: pluggy.HookImpl) -> bool:
    """Then neither the tests nor the number of calls can matter to it."""
    code = getattr(hook.function, "__code__", None)
    return code is not None and only_stores_constants(code, unread=hook.argnames)


class ItemHooks:
    """As registered at one moment. An edit to a hook voids the records, and so repeats the experiment."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._plugins = workspace, workspace.plugins
        self._relay = workspace.config.hook
        self.unknown = self._unknown("pytest_collection_modifyitems")
        names = (f"{self._plugins.describe(hook)} {hook.function.__name__}" for hook in self.unknown)
        self._key = digest_text(*sorted(names))

    def _unknown(self, name: str) -> list[pluggy.HookImpl]:
        return self._plugins.unknown(hooks_of(self._relay, name))

    @property
    def _found(self) -> _Stored:
        return _Stored(*self._workspace.history.about(history.HOOKS).get(self._key, ()))

    @property
    def are_untried(self) -> bool:
        return bool(self.unknown) and self._key not in self._workspace.history.about(history.HOOKS)

    def against_selecting(self) -> str:
        """Why the hooks need the tests that are not selected, if they do."""
        if told := [hook for hook in self._unknown("pytest_deselected") if not _only_sets_flags(hook)]:
            return self._objection(told, "is told of every test that is deselected")
        return self._objection(self.unknown or self.finishing(), self._found.against_selecting)

    def announce_deselection(self) -> None:
        """To the hooks that only note that there was one. They may then spare what other tests need."""
        for hook in filter(_only_sets_flags, self._unknown("pytest_deselected")):
            hook.function(*([] for _ in hook.argnames))

    def against_dividing(self) -> str:
        """Why they need the tests of other shards or workers."""
        if vars(self._workspace.config.option).get("splits"):
            return "pytest-split cuts the list of tests"
        if finishing := self.finishing():
            return self._objection(finishing, "gets the finished list of tests")
        return self._objection(self.unknown, self._found.against_dividing)

    def against_sparing(self) -> bool:
        """Whether a hook needs all tests of a file that is imported."""
        reporting = self._unknown("pytest_collectreport") + self._unknown("pytest_make_collect_report")
        is_asked_for = self._found.needs_whole_files or any(k.needs_whole_files for k in self._plugins.known)
        return bool(reporting or is_asked_for or self.are_untried or self.against_selecting())

    def finishing(self) -> list[pluggy.HookImpl]:
        """They are called once, so they cannot be tried."""
        return self._unknown("pytest_collection_finish")

    def changes(self) -> tuple[Changes, Changes]:
        """What they may do to the list, before deselection and after."""
        options, found = vars(self._workspace.config.option), self._found
        known = [one for one in self._plugins.known if not one.option or options.get(one.option)]
        early, late = map(self._plugins.unknown, hooks_around_deselection(self._workspace.config))
        wrapping = [hook for hook in self._unknown("pytest_collection") if hook.wrapper or hook.hookwrapper]
        before = Changes.REORDERS if early and self.are_untried else Changes(found.before)
        may_mark_late = any(one.remakes_by_mark for one in known)  # which no record would show
        is_open = (late and (self.are_untried or may_mark_late)) or self.finishing() or wrapping
        after = Changes.REORDERS if is_open else Changes(found.after)
        return max([before, *(one.before for one in known)]), max([after, *(one.after for one in known)])

    def sorts_in_its_own_way(self) -> bool:
        return bool(self.unknown) and self._found.before >= Changes.SORTS

    def learn(self, new: Findings, files: int, is_afresh: bool) -> bool:
        """Returns whether the hooks did something that earlier experiments had not seen.

        `is_afresh`: no file was skipped or had a valid record, as after an edit to a hook.
        """
        old, was_tried = self._found, not self.are_untried
        if is_afresh and 2 * files >= old.files:
            old = _Stored()
        found = _Stored(
            new.against_selecting or old.against_selecting,
            new.against_dividing or old.against_dividing,
            new.needs_whole_files or old.needs_whole_files,
            max(int(new.before), old.before),
            max(int(new.after), old.after),
            sorted({*new.acts, *old.acts}),
            max(files, old.files),
        )
        self._workspace.history.learn(history.HOOKS, self._key, list(found))
        return was_tried and not {*old.acts, " NONE"}.issuperset(new.acts)

    def saw_addition(self) -> None:
        found = self._found._replace(against_selecting="puts deselected tests back", after=Changes.REORDERS)
        if self.unknown or self.finishing():
            self._workspace.history.learn(history.HOOKS, self._key, list(found))

    def _objection(self, hooks: Iterable[pluggy.HookImpl], what: str) -> str:
        names = sorted(set(map(self._plugins.describe, hooks))) if what else []
        return f"a hook in {' or '.join(names)} {what}" if names else ""
