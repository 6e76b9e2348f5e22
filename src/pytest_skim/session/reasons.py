"""Reasons for which a run must not skip, or must not skip by selection."""

from __future__ import annotations

import inspect

import pluggy
import pytest

from pytest_skim.cache.hashes import digest_text
from pytest_skim.compat.config import coverage_threshold, ini_or_none
from pytest_skim.plan.selection import Selection
from pytest_skim.records import history
from pytest_skim.session.settings import Settings
from pytest_skim.session.workspace import Workspace


def partial_view(config: pytest.Config) -> str:
    """An option under which pytest collects or keeps only part of a file, so nothing is recorded."""
    options = vars(config.option)
    if options.get("lf"):
        return "--lf does its own skipping"
    if any(options.get(name) for name in ("stepwise", "stepwise_skip", "stepwise_reset")):
        return "--sw counts every test"
    return ""


def against_skipping(config: pytest.Config, settings: Settings) -> str:
    if vars(config.option)["skim"] is False:
        return "--no-skim is given"
    if not settings.with_coverage and coverage_threshold(config):
        return (
            "files that are not imported would count against the coverage threshold; see skim_with_coverage"
        )
    if vars(config.option).get("max_warnings") is not None or ini_or_none(config, "max_warnings"):
        return "max_warnings counts the warnings of every import"
    return ""


def order_dependence(workspace: Workspace, selection: Selection) -> str:
    """A selected file whose tests were seen to depend on the files before it."""
    arguments = [str(workspace.config.invocation_params.dir / path) for path in workspace.config.args]
    for key, (source_hash, seen) in workspace.history.about(history.ORDER).items():
        path = workspace.places.local(key.partition("::")[0])
        is_elsewhere = not vars(workspace.config.option)["pyargs"] and not any(
            path.startswith(argument.removesuffix(".")) for argument in arguments
        )
        if not is_elsewhere and workspace.hashes.content(path) == source_hash:
            versions = map(workspace.records.tests, seen)
            if any(tests is None or selection.may_select(tests) for tests in versions):
                return f"the tests of {key} depend on the files imported before it"
    return ""


class ItemHooks:
    """The hooks that see the whole list of tests, as registered at one moment."""

    def __init__(self, workspace: Workspace, selection: Selection) -> None:
        self._workspace = workspace
        self._early = workspace.plugins.early_hooks()
        self._late = workspace.plugins.late_hooks()
        files = sorted({workspace.plugins.file_of(hook) for hook in (*self._early, *self._late)})
        self._code = digest_text(*map(workspace.hashes.content, files))
        self._code_and_selection = digest_text(self._code, selection.text)

    def against_selecting(self) -> str:
        """Why these hooks need the tests that are not selected, if they do."""
        if not self._early and not self._late:
            return ""
        known = self._workspace.history.about
        if self._code in known(history.CUTS_LIST):
            return f"a hook in {self._names(self._early)} cuts the list of tests"
        if self._code in known(history.PUTS_BACK):
            return f"a hook in {self._names(self._late)} puts deselected tests back"
        # Reading the hooks' source takes as long as judging hundreds of files.
        functions = digest_text(*map(self._source_of, self._early), "", *map(self._source_of, self._late))
        if functions in known(history.HARMLESS):
            return ""
        from pytest_skim.scan.item_hooks import can_stop, marks_by_position, may_add_tests, may_fail_the_list

        if marking := [hook for hook in self._early if marks_by_position(hook.function)]:
            return f"a hook in {self._names(marking)} marks tests by their position"
        config = self._workspace.config
        if judging := [hook for hook in self._early if may_fail_the_list(hook.function, config)]:
            return f"a hook in {self._names(judging)} checks the tests against each other"
        adding = [hook for hook in self._late if may_add_tests(hook.function)]
        if adding and self._code_and_selection not in known(history.PUTS_NONE_BACK):
            return f"a hook in {self._names(adding)} could put deselected tests back"
        if not adding and not any(can_stop(hook.function) for hook in self._early):
            self._workspace.history.learn(history.HARMLESS, functions)
        return ""

    def _source_of(self, hook: pluggy.HookImpl) -> object:
        codes = (getattr(f, "__code__", None) for f in (hook.function, inspect.unwrap(hook.function)))
        return [
            code and (self._workspace.hashes.content(code.co_filename), code.co_firstlineno) for code in codes
        ]

    def may_put_back(self) -> bool:
        from pytest_skim.scan.item_hooks import may_add_tests

        is_known_to = self._code in self._workspace.history.about(history.PUTS_BACK)
        return is_known_to or any(may_add_tests(hook.function) for hook in self._late)

    def saw_removal(self) -> None:
        from pytest_skim.scan.item_hooks import judges_each_test_alone

        if not all(judges_each_test_alone(hook.function) for hook in self._early):
            self._workspace.history.learn(history.CUTS_LIST, self._code)

    def saw_addition(self) -> None:
        if self._late:
            self._workspace.history.learn(history.PUTS_BACK, self._code)

    def saw_no_addition(self) -> None:
        """Call after a run that skipped no test."""
        if self._late and self.against_selecting():
            self._workspace.history.learn(history.PUTS_NONE_BACK, self._code_and_selection)

    def _names(self, hooks: list[pluggy.HookImpl]) -> str:
        return " or ".join(sorted({self._workspace.plugins.describe(hook) for hook in hooks}))
