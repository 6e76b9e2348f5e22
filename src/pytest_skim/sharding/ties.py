"""Tests that pytest-dependency or pytest-order ties to each other. They have to share a process."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable

import pytest

from pytest_skim.cache.source import read_text

_WIDE = ("session", "package")
_RELATIVE = re.compile(r"\b(?:before|after) ?=")
_FILE_IN_ID = re.compile(r"([\w.-]+\.py)::")
_WIDE_SCOPE = re.compile(r"""["'](?:session|package)["']""")


def is_in_use(config: pytest.Config, mark: str = "dependency") -> bool:
    return any(line.startswith((f"{mark}(", f"{mark}:")) for line in config.getini("markers"))


def tied_files(config: pytest.Config, names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The files that may have ties, and of those the ones that have to share a shard.

    All shards must agree before they import anything, so this goes by the text. `untied` checks it.
    """
    has_order, has_dependency = is_in_use(config, "order"), is_in_use(config)
    texts = {name: read_text(str(config.rootpath / name)) for name in names if has_order or has_dependency}
    users = {name for name, text in texts.items() if has_dependency and "dependency" in text}
    wide = [texts[name] for name in users if "depends" in texts[name] and _WIDE_SCOPE.search(texts[name])]
    # Under `automark_dependency`, any test can be named by its id.
    named = {name for name in texts if any(f"{name}::" in text for text in wide)}
    whole, together = users | named, users | named if wide else set()
    for name, text in texts.items() if has_order else ():
        if "order" in text and _RELATIVE.search(text):
            others = set(_FILE_IN_ID.findall(text))
            tied = {other for other in texts if other.rpartition("/")[2] in others} if others else set()
            whole |= {name, *tied}
            together |= tied and {name, *tied}
    return whole, together


def untied(items: Iterable[tuple[str, pytest.Item]], whole: Container[str], together: Container[str]) -> str:
    """Why one of these tests, each with its file, may be parted from one that it is tied to."""
    for file, item in items:
        if mark := item.get_closest_marker("dependency"):
            is_wide = file in together or (mark.kwargs.get("depends") and mark.kwargs.get("scope") in _WIDE)
            if file not in (together if is_wide else whole):
                return (
                    f"{item.nodeid} has a pytest-dependency mark that its file does not show, so shards"
                    " may part it from the tests that it is tied to; write the mark and its scope in the file"
                )
    return ""
