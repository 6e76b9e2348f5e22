"""Matching paths."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Container, Iterable
from pathlib import Path


def matching(patterns: Iterable[str], path: Path) -> str | None:
    """The first pattern that matches, by pytest's rules for `python_files` and `norecursedirs`."""
    for pattern in patterns:
        if "/" not in pattern and os.sep not in pattern:
            if fnmatch.fnmatch(path.name, pattern):
                return pattern
        elif fnmatch.fnmatch(str(path), pattern if os.path.isabs(pattern) else f"*/{pattern}"):
            return pattern
    return None


def enclosing(file: str, paths: Container[str]) -> str | None:
    """The nearest of these paths that is the file or a folder above it. All start at the root, "."."""
    while file not in paths:
        if file in (".", "") or file.endswith(".."):
            return None
        file = file.rpartition("/")[0] or "."
    return file
