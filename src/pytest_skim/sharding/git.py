"""What skim asks git. Every answer is None outside a repository, or without git."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path


def top(folder: Path) -> Path | None:
    answer = _ask(folder, "rev-parse", "--show-cdup")
    return None if answer is None else (folder / answer.strip()).resolve()


def commit(folder: Path, revision: str = "HEAD") -> str | None:
    answer = _ask(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    return answer and answer.strip()


def is_dirty(folder: Path, but_for: Path) -> bool | None:
    """Whether a tracked file differs from the commit, or a Python file is untracked.

    Other untracked files do not count, since every CI job leaves reports and logs around.
    """
    entries = _names(folder, "status", "--porcelain", "--no-renames", "--untracked-files=all")
    if not entries:
        return None if entries is None else False
    root = top(folder) or folder
    changed = (entry[3:] for entry in entries if not entry.startswith("??") or entry.endswith(".py"))
    return any(root / name != but_for for name in changed)


def tracked(folder: Path) -> set[str] | None:
    names = _names(folder, "ls-files", "--cached", "--recurse-submodules")
    return None if names is None else set(names)


def ignored(folder: Path) -> set[str] | None:
    """A folder that is ignored as a whole stands for its files."""
    names = _names(folder, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    return None if names is None else {name.rstrip("/") for name in names}


def untracked(folder: Path) -> set[str] | None:
    """Without what git ignores."""
    names = _names(folder, "ls-files", "--others", "--exclude-standard")
    return None if names is None else set(names)


def changed_since(folder: Path, base: str) -> set[str] | None:
    """Tracked files that differ in the working tree. A renamed one counts under both names."""
    names = _names(folder, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", base)
    return None if names is None else set(names)


def merge_base(folder: Path, other: str) -> str | None:
    answer = _ask(folder, "merge-base", "HEAD", other)
    return answer and answer.strip()


def is_shallow(folder: Path) -> bool:
    return _ask(folder, "rev-parse", "--is-shallow-repository") == "true\n"


def _names(folder: Path, *arguments: str) -> list[str] | None:
    answer = _ask(folder, *arguments, "-z")
    return None if answer is None else answer.split("\0")[:-1]


def _ask(folder: Path, *arguments: str) -> str | None:
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)
