"""Globs in skim's settings that match no file."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from pytest_skim.scan.walk import ENVIRONMENT_MARKERS, walk
from pytest_skim.session.settings import Globs, ignored_inputs, setting
from pytest_skim.userfiles import plain_glob, words

_FOREIGN = (".git", "node_modules", "__pycache__")


def idle_globs(config: pytest.Config) -> Iterator[str]:
    """A warning for each, of the settings that this run uses."""
    with contextlib.suppress(pytest.UsageError, ValueError):  # whoever needs a broken setting names it
        for name, glob in dict.fromkeys(_in_use(config)):
            if not matches_a_file(config.rootpath, glob):
                yield f"{name}: {glob} matches no file in the rootdir"


def _in_use(config: pytest.Config) -> Iterator[tuple[str, str]]:
    options, names = vars(config.option), ["skim_always"]
    if options["skim_shard"] is not None or options["skim_dist"]:
        names.append("skim_unsplit")
    if options["skim_changed"] is not None:
        names.append("skim_changed_ignore")
        for line in setting(config, "skim_changed_map"):
            yield from (("skim_changed_map", glob) for glob in words(line.replace("->", " ", 1)))
    yield from ((name, glob) for name in names for glob in setting(config, name))
    # A bare word there may be a variable or a program, and other paths lie outside the project.
    inputs = (glob for glob in ignored_inputs(config) if re.match(r"(?:\w|\.\w).*/", glob))
    yield from (("skim_ignore_inputs", glob) for glob in inputs if not os.path.isabs(glob))


def matches_a_file(root: Path, glob: str) -> bool:
    """Looks only below the glob's literal start, and no further than the first match."""
    glob, top = plain_glob(glob), os.path.join(root, "")
    if glob not in ("", ".") and os.path.lexists(top + glob):
        return True
    start = re.split(r"[*?[]", glob)[0].rpartition("/")[0]
    is_match = Globs([glob]).match
    entries = walk(
        top + start, lambda one: one.name not in _FOREIGN, markers=ENVIRONMENT_MARKERS, follows_links=True
    )
    return any(is_match(entry.path.removeprefix(top).replace(os.sep, "/")) for entry in entries)
