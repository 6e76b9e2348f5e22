"""What skim asks git.

Every answer is None outside a repository, or without git. Any other refusal raises, in git's own words.
"""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from pytest_skim.userfiles import Problem

_INDEX, _WORK_TREE = "GIT_INDEX_FILE", "GIT_WORK_TREE"
_LOCATING = ("GIT_DIR", "GIT_COMMON_DIR", _WORK_TREE, _INDEX)
_NO_SUCH_COMMIT = 1  # git dies with 128
_OUTSIDE = b"not a git repository (or any"


class Refused(Problem):
    """As for a checkout that another user owns, or a damaged one."""


def top(folder: Path) -> Path | None:
    answer = _ask(folder, "rev-parse", "--show-cdup")
    return None if answer is None else (folder / answer.strip()).resolve()


def prefix(folder: Path) -> str | None:
    """The way from the top to the folder, with a slash at its end unless it is empty."""
    answer = _ask(folder, "rev-parse", "--show-prefix")
    return answer and answer.removesuffix("\n")


def commit(folder: Path, revision: str = "HEAD") -> str | None:
    answer = _ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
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
    answer = run(folder, *arguments)
    return None if answer is None else os.fsdecode(answer)


def run(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    """The output of any git command."""
    try:
        done = _start(folder, arguments, _environment(folder), stdin)
    except OSError:
        return None
    if not done.returncode:
        return done.stdout
    if _OUTSIDE in done.stderr or (done.returncode == _NO_SUCH_COMMIT and not done.stderr):
        return None
    said = " ".join(os.fsdecode(done.stderr).split()) or f"exit code {done.returncode}"
    raise Refused(f"git {arguments[0]} failed: {said}")


def _environment(folder: Path) -> dict[str, str]:
    """A hook inherits variables that hold only in the folder where git started it.

    With GIT_DIR alone, git takes any folder for the top. So git looks for the repository itself.
    """
    given = {name: os.environ[name] for name in _LOCATING if name in os.environ}
    environment = {name: value for name, value in os.environ.items() if name not in given} | {"LC_ALL": "C"}
    if not given or os.path.isabs(given.get(_WORK_TREE, "")):
        return environment | given
    found = _start(folder, ("rev-parse", "--absolute-git-dir"), environment)
    if _OUTSIDE in found.stderr:  # only the variables lead to it
        return environment | {name: os.path.abspath(path) for name, path in given.items()}
    # `git commit -a` shows its hooks an index of its own.
    if _INDEX in given and Path(given[_INDEX]).parent.resolve() == Path(os.fsdecode(found.stdout.strip())):
        environment[_INDEX] = os.path.abspath(given[_INDEX])
    return environment


def _start(
    folder: Path, arguments: tuple[str, ...], environment: dict[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True)
