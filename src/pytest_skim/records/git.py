"""Which git commands only read the repository."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

_READING = frozenset(
    "--version version rev-parse describe log show rev-list status diff diff-index diff-files diff-tree "  # noqa: SIM905
    "ls-files ls-tree merge-base show-ref for-each-ref".split()
)
# These write, unless their first argument is one of the following.
_READING_WITH = {
    "branch": ("--show-current",),
    "tag": ("--list", "-l", "--points-at", "--contains"),
    "config": ("--get", "--get-all"),
    "remote": ("get-url",),
}
# They write a file, or read what the caller pipes in. git takes abbreviations.
_UNREPEATABLE = ("--ou", "--std", "--parseopt", "--help", "--no-index", "--exclude-from")
_HARMLESS = ("--no-pager", "--no-optional-locks")
_GIT_DIR = "--git-dir="


def normalised(argv: Sequence[str], folder: str) -> tuple[list[str], str]:
    """The same command and its folder, with no checkout's path before the subcommand."""
    words, git_dir = [*argv[1:]], ""
    while words:
        if words[0] == "-C" and words[1:]:
            folder = os.path.join(folder, words[1])
            del words[:2]
        elif words[0] == "--git-dir" and words[1:]:
            words[:2] = [_GIT_DIR + words[1]]
        elif words[0].startswith(_GIT_DIR):
            git_dir = words.pop(0).removeprefix(_GIT_DIR)
        elif words[0] in _HARMLESS:
            del words[0]
        else:
            break
    folder = os.path.abspath(folder)
    before = [_GIT_DIR + os.path.relpath(os.path.join(folder, git_dir), folder)] if git_dir else []
    return ["git", *before, *words], folder


def only_reads(argv: Sequence[str]) -> bool:
    """Takes a normalised command."""
    words = [*argv[2:]] if argv[1:] and argv[1].startswith(_GIT_DIR) else [*argv[1:]]
    if not words or argv[0] != "git" or any(word.startswith(_UNREPEATABLE) for word in words):
        return False
    command, *arguments = words
    if command == "symbolic-ref":  # with a second name, or with -d, it writes
        return [word for word in arguments if word not in ("--short", "-q", "--quiet")] == ["HEAD"]
    first = arguments[0].partition("=")[0] if arguments else ""
    return command in _READING or first in _READING_WITH.get(command, ())


def own_variables(environment: Mapping[str, str] | Mapping[bytes, bytes]) -> dict[str, str]:
    """Those that may send git to another repository, or change what it says."""
    names = (name for name in environment if os.fsdecode(name).startswith("GIT_"))
    return {os.fsdecode(name): os.fsdecode(environment[name]) for name in names}  # type: ignore[index]
