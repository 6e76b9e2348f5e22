"""pytest's way of matching paths in `python_files` and `norecursedirs`."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterable
from pathlib import Path


def matching(patterns: Iterable[str], path: Path) -> str | None:
    """The first pattern that matches: the name, or with a slash in it, the end of the absolute path."""
    for pattern in patterns:
        if "/" not in pattern and os.sep not in pattern:
            if fnmatch.fnmatch(path.name, pattern):
                return pattern
        elif fnmatch.fnmatch(str(path), pattern if os.path.isabs(pattern) else f"*/{pattern}"):
            return pattern
    return None
