"""Reasons for which a run must not skip, or must not skip by selection."""

from __future__ import annotations

import pytest

from pytest_skim.compat.config import coverage_threshold, ini_or_none, is_coverage_measured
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
    is_partial = vars(config.option)["skim_shard"] or vars(config.option)["skim_changed"]
    if is_partial and not settings.with_coverage and coverage_threshold(config):
        return (
            "files that are not imported would count against the coverage threshold; see skim_with_coverage"
        )
    if vars(config.option).get("max_warnings") is not None or ini_or_none(config, "max_warnings"):
        return "max_warnings counts the warnings of every import"
    return ""


def against_skipping_own(config: pytest.Config, settings: Settings) -> str:
    """Shards and workers still leave out each other's files: together they import them all."""
    if not settings.with_coverage and is_coverage_measured():
        return "the coverage report would lack the files that are not imported; see skim_with_coverage"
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
