"""Where a profile was taken: the machine and the commit."""

from __future__ import annotations

import contextlib
import os
import platform
from pathlib import Path

from pytest_skim.profile.trace import Trace
from pytest_skim.sharding import git


def machine(trace: Trace) -> dict[str, str]:
    """What bears on timings. The host's name is left out: CI runners that are alike differ in it."""
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": _processor(),
        "cores": str(os.cpu_count()),
        "python": trace.python,
        "pytest": trace.pytest,
    }


def commit() -> tuple[str, bool]:
    """The current commit, if there is one, and whether the checkout differs from it."""
    here = Path.cwd()
    try:
        head = git.commit(here) or ""
        return head, bool(head and git.is_dirty(here, but_for=here))
    except git.Refused:
        return "", False


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()
