"""The one walk over folders, and a guess at the files that pytest will collect."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

Entry = os.DirEntry[str]
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})


def walk(
    top: str,
    enters: Callable[[Entry], bool],
    *,
    markers: Collection[str] = (),
    follows_links: bool = False,
    unreadable: Callable[[str, OSError], None] | None = None,
) -> Iterator[Entry]:
    """All that is no folder, in pytest's order. A folder below `top` that holds a marker is left out."""

    def inside(folder: str, around: tuple[str, ...]) -> Iterator[Entry]:
        real = os.path.realpath(folder) if follows_links else folder
        if real in around:
            return
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: (entry.name != "__init__.py", entry.name))
        except OSError as error:
            if unreadable is not None:
                unreadable(folder, error)
            return
        if around and any(entry.name in markers for entry in entries):
            return
        for entry in entries:
            if not _is_folder(entry):
                yield entry
            elif (follows_links or not entry.is_symlink()) and enters(entry):
                yield from inside(entry.path, (*around, real))

    return inside(top, ())


def _is_folder(entry: Entry) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads to itself
        return False


def path_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """As pytest reads `python_files`: a pattern without a slash is for the name alone."""
    either = "|".join(fnmatch.translate(f"*/{p}") for p in patterns if "/" in p) or "(?!)"
    names = "|".join(fnmatch.translate(p) for p in patterns if "/" not in p) or "(?!)"
    by_path, by_name = re.compile(either).match, re.compile(names).match
    return lambda path: bool(by_name(os.path.basename(path)) or by_path("/" + path.replace(os.sep, "/")))


def likely_modules(
    top: str,
    python_files: Sequence[str],
    norecursedirs: Sequence[str],
    is_ignored: Callable[[str], bool] = lambda path: False,
) -> Iterator[str]:
    """The Python files below `top` that pytest collects, unless a conftest or a plugin says otherwise."""
    is_wanted, is_pruned = path_matcher(python_files), path_matcher([*norecursedirs, "__pycache__"])
    entries = walk(
        top, lambda one: not is_pruned(one.path) and not is_ignored(one.path), markers=["pyvenv.cfg"]
    )
    for entry in entries:
        if entry.name.endswith(".py") and is_wanted(entry.path) and not is_ignored(entry.path):
            yield entry.path
