"""Options and plugins under which the run is left to stock xdist."""

from __future__ import annotations

import pytest

from pytest_skim.compat.config import has_own_test_loop
from pytest_skim.compat.xdist import missing_names
from pytest_skim.session.reasons import partial_view

# By their `dest`.
_WHOLE_SUITE_OPTIONS = {
    "failedfirst": "--ff orders the whole suite",
    "newfirst": "--nf orders the whole suite",
    "splits": "pytest-split cuts the list of tests",
}
_MODES = {"each": "--dist each runs every test everywhere", "loadgroup": "xdist_group spans files"}


def against_parts(config: pytest.Config) -> str:
    options = vars(config.option)
    if missing := missing_names(config):
        return f"this xdist lacks something that skim needs ({missing})"
    if options["skim"] is False:
        return "--no-skim is given"
    if partial_view(config):
        return "--lf and --sw need the whole suite"
    if has_own_test_loop(config):
        return "a plugin has its own loop over the tests"
    schedulers = config.hook.pytest_xdist_make_scheduler.get_hookimpls()
    if any(not hook.function.__module__.startswith("xdist.") for hook in schedulers):
        return "a plugin has its own scheduler"
    given = (reason for dest, reason in _WHOLE_SUITE_OPTIONS.items() if options.get(dest))
    return _MODES.get(options["dist"]) or next(given, "")
