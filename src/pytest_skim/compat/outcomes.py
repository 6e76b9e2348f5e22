"""How pytest reads arguments, deselects, skips and ends: what the guards must see."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import pytest

_DESELECTORS = {
    ("_pytest.mark", "deselect_by_keyword"): "-k",
    ("_pytest.mark", "deselect_by_mark"): "-m",
    ("_pytest.main", "pytest_collection_modifyitems"): "--deselect",
}


def options_in(config: pytest.Config, words: list[str]) -> dict[str, Any]:
    """The options that these words alone would set, by `dest`."""
    try:
        options, unknown = config._parser.parse_known_and_unknown_args(words)
    except (AttributeError, pytest.UsageError):
        return {}
    # Before pytest 9, a path after an option that follows another path counts as unknown here.
    return {**vars(options), "file_or_dir": [*(options.file_or_dir or ()), *unknown]}


def deselector() -> str | tuple[str, int]:
    """Inside `pytest_deselected`: the option that is at work, or the file and line of another caller."""
    frame = sys._getframe(2)
    while frame.f_back is not None and frame.f_globals.get("__package__") == "pluggy":
        frame = frame.f_back
    option = _DESELECTORS.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name))
    return option or (frame.f_code.co_filename, frame.f_lineno)


def marked_outcome(item: pytest.Item) -> tuple[str, str] | None:
    """Either "skip" or "xfail" with its reason, if the item's marks have that effect here."""
    with contextlib.suppress(Exception, pytest.fail.Exception):  # a faulty condition fails the test itself
        from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

        if skip := evaluate_skip_marks(item):
            return "skip", str(skip.reason)
        if xfail := evaluate_xfail_marks(item):
            return "xfail", str(xfail.reason)
    return None


def unittest_outcome(case: type, method: str) -> tuple[str, str] | None:
    """The same for unittest's decorators."""
    for owner in (case, getattr(case, method, None)):
        if getattr(owner, "__unittest_skip__", False):
            return "skip", str(getattr(owner, "__unittest_skip_why__", ""))
        if getattr(owner, "__unittest_expecting_failure__", False):
            return "xfail", "expectedFailure"
    return None


def exit_code_of(error: BaseException | None) -> int | None:
    """The code that pytest turns an exception into, if it does not let it through."""
    if isinstance(error, pytest.UsageError) or type(error).__name__ == "ConftestImportFailure":
        return pytest.ExitCode.USAGE_ERROR
    return pytest.ExitCode.INTERRUPTED if isinstance(error, KeyboardInterrupt) else None


def summary_counts(config: pytest.Config) -> dict[str, int] | None:
    """The numbers of the terminal's last line."""
    stats = getattr(config.pluginmanager.get_plugin("terminalreporter"), "stats", None)
    if stats is None:
        return None
    return {
        kind: sum(getattr(report, "count_towards_summary", True) for report in reports)
        for kind, reports in stats.items()
    }


def is_worker_crash(report: pytest.TestReport) -> bool:
    """xdist makes up such a report for the test that a dead worker was running."""
    return str(report.when) == "???"


def forget_last_run(config: pytest.Config) -> None:
    """Keep --last-failed and --stepwise from selecting, and from storing anything."""
    for name in ("lfplugin-collwrapper", "lfplugin", "stepwiseplugin"):
        if config.pluginmanager.has_plugin(name):
            config.pluginmanager.unregister(name=name)
