"""What differs from the merge base. Names start at the top of the repository."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pytest_skim.records.inputs import TOOL_FOLDERS
from pytest_skim.sharding import git
from pytest_skim.userfiles import Problem

# The branch that a pull request goes into: GitHub, GitLab, Buildkite and Azure.
_TARGET_VARIABLES = (
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "SYSTEM_PULLREQUEST_TARGETBRANCH",
)
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_DEEPEN = "this clone is shallow: run `git fetch --unshallow`, or set fetch-depth or GIT_DEPTH to 0"
_LEFT_BY_TOOLS = re.compile(r"(?:^|/)(?:\.coverage(?:\.[^/]*)?$|\.skim/|[^/]*\.egg-info/)|\.py[co]$")
_RECEIPT = b'{\n  "format": "skim-receipt"'


class Diff(NamedTuple):
    top: Path
    base: str
    changed: set[str]  # also added and deleted
    files: set[str]  # all that git does not ignore, and the deleted ones


def read_diff(root: Path, ref: str, environment: Mapping[str, str], outputs: Iterable[Path]) -> Diff:
    """`outputs` are the files and folders that test runs write."""
    top = git.top(root)
    if top is None:
        raise Problem(f"--skim-changed needs git, and a repository that holds {root}")
    base = _base(top, ref, environment)
    changed, tracked, untracked = git.changed_since(top, base), git.tracked(top), git.untracked(top)
    if changed is None or tracked is None or untracked is None:
        raise Problem(f"--skim-changed: git cannot compare the working tree with {base[:12]}")
    inside = (path.relative_to(top) for path in map(Path.resolve, outputs) if top in path.parents)
    environments = (name.removesuffix("pyvenv.cfg") for name in untracked if name.endswith("/pyvenv.cfg"))
    written = (*(f"{path.as_posix()}/" for path in inside), *environments)
    new = {
        name for name in untracked if not f"{name}/".startswith(written) and not _is_left_by_a_tool(top, name)
    }
    changed = {name for name in changed if f"{name}/" not in written} | new
    return Diff(top, base, changed, tracked | changed)


def contents_before(diff: Diff, files: Iterable[str]) -> dict[str, bytes | None]:
    """Each file as the merge base has it. None for one that is new."""
    contents: dict[str, bytes | None] = dict.fromkeys(files)
    names = [name for name in contents if "\n" not in name]
    asked = os.fsencode("".join(f"{diff.base}:{name}\n" for name in names))
    answer = io.BytesIO(git.run(diff.top, "cat-file", "--batch=%(objectsize)", stdin=asked) or b"")
    for name in names:
        if (size := answer.readline().strip()).isdigit():
            contents[name] = answer.read(int(size) + 1)[:-1]
    return contents


def _base(top: Path, ref: str, environment: Mapping[str, str]) -> str:
    target = next(filter(None, map(environment.get, _TARGET_VARIABLES)), "").removeprefix("refs/heads/")
    usual = [f"origin/{target}", target] if target else _DEFAULT_BRANCHES
    candidates = usual if ref == "auto" else [ref]
    found = next(((name, commit) for name in candidates if (commit := git.commit(top, name))), None)
    if found and (base := git.merge_base(top, found[1])):
        return base
    if found:
        problem, advice = f"HEAD and {found[0]} have no commit in common", "name another ref"
    elif Path(ref.partition("::")[0]).exists():
        raise Problem(
            f"--skim-changed took the path {ref!r} for its ref: put paths first, or write --skim-changed=REF"
        )
    else:
        problem, advice = (
            f"git knows no {' or '.join(map(repr, candidates))}",
            "fetch it, or give --skim-changed=REF",
        )
    raise Problem(f"--skim-changed: {problem}; {_DEEPEN if git.is_shallow(top) else advice}")


def _is_left_by_a_tool(top: Path, name: str) -> bool:
    if _LEFT_BY_TOOLS.search(name) or not TOOL_FOLDERS.isdisjoint(name.split("/")):
        return True
    try:
        with open(top / name, "rb") as file:
            return file.read(len(_RECEIPT)) == _RECEIPT
    except OSError:
        return False
