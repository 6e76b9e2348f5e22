"""Where a profile was taken: the machine and the commit."""

from __future__ import annotations

import contextlib
import os
import platform
import subprocess
from pathlib import Path

from pytest_skim.profile.trace import Trace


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
    """The current commit, if there is one, and whether tracked files differ from it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        lines = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.splitlines()
    except OSError:
        return "", False
    head = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "")
    return head if head.isalnum() else "", any(not line.startswith("#") for line in lines)


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()
