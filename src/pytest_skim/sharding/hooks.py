"""Hooks that give another answer when they see only part of the suite's tests."""

from __future__ import annotations

import pluggy
import pytest

from pytest_skim.session.plugins import Plugins


class ListHooks:
    """Each method returns an objection, or nothing. The scanner is loaded only for unknown hooks."""

    def __init__(self, config: pytest.Config, plugins: Plugins) -> None:
        self._config = config
        self._plugins = plugins

    def against_shards(self) -> str:
        """What the source shows. A hook that hides it is caught when it removes a test."""
        if vars(self._config.option).get("splits"):
            return "pytest-split cuts the list of tests"
        for hook in self._unknown():
            from pytest_skim.scan.item_hooks import compares_tests, marks_by_position, picks_by_position

            if marks_by_position(hook.function):
                return self._objection(hook, "marks tests by their position")
            if self._may_change_list(hook) and picks_by_position(hook.function, self._config):
                return self._objection(hook, "cuts the list of tests")
            if compares_tests(hook.function, self._config):
                return self._objection(hook, "judges tests by each other")
        return self.after_collection()

    def after_collection(self) -> str:
        """`pytest_collection_finish` is called once, and nothing would show what it does with the list."""
        for hook in self._plugins.unknown(self._config.hook.pytest_collection_finish.get_hookimpls()):
            from pytest_skim.scan.item_hooks import uses_list

            is_inherited = hook.function.__module__ == "_pytest.terminal"  # by a plugin's own reporter
            if not is_inherited and uses_list(hook.function, self._config):
                return self._objection(hook, "looks at the finished list of tests")
        return ""

    def after_removal(self) -> str:
        for hook in filter(self._may_change_list, self._unknown()):
            if not self._judges_each_alone(hook):
                return self._objection(hook, "may cut the list of tests")
        return ""

    def against_workers(self) -> str:
        """Tests run before the last file is imported, so there is no way back: doubt is enough."""
        for hook in filter(self._may_change_list, self._unknown()):
            from pytest_skim.scan.item_hooks import sorts

            if not self._judges_each_alone(hook) or sorts(hook.function, self._config):
                return self._objection(hook, "may order or cut the whole list of tests")
        return self.against_shards()

    def _unknown(self) -> list[pluggy.HookImpl]:
        return self._plugins.unknown(self._config.hook.pytest_collection_modifyitems.get_hookimpls())

    def _may_change_list(self, hook: pluggy.HookImpl) -> bool:
        from pytest_skim.scan.item_hooks import changes_to_list

        return bool(changes_to_list(hook.function, self._config))

    def _judges_each_alone(self, hook: pluggy.HookImpl) -> bool:
        from pytest_skim.scan.item_hooks import judges_each_test_alone

        return judges_each_test_alone(hook.function)

    def _objection(self, hook: pluggy.HookImpl, what: str) -> str:
        return f"a hook in {self._plugins.describe(hook)} {what}"
