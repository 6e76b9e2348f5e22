"""Tests that pytest-dependency ties to each other. In different processes, the dependent one is skipped."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable

import pytest

from pytest_skim.cache.source import read_text

_WIDE = ("session", "package")
_WIDE_SCOPE = re.compile(r"""["'](?:session|package)["']""")


def is_in_use(config: pytest.Config) -> bool:
    return any(line.startswith("dependency(") for line in config.getini("markers"))


def tied_files(config: pytest.Config, names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The files that may have ties, and of those the ones that have to share a shard.

    All shards must agree before they import anything, so this goes by the text. `untied` checks it.
    """
    texts = {name: read_text(str(config.rootpath / name)) for name in names} if is_in_use(config) else {}
    users = {name for name, text in texts.items() if "dependency" in text}
    wide = [texts[name] for name in users if "depends" in texts[name] and _WIDE_SCOPE.search(texts[name])]
    # Under `automark_dependency`, any test can be named by its id.
    named = {name for name in texts if any(f"{name}::" in text for text in wide)}
    return users | named, users | named if wide else set()


def untied(items: Iterable[tuple[str, pytest.Item]], whole: Container[str], together: Container[str]) -> str:
    """Why one of these tests, each with its file, may be parted from one that it is tied to."""
    for file, item in items:
        if mark := item.get_closest_marker("dependency"):
            is_wide = bool(together) or (mark.kwargs.get("depends") and mark.kwargs.get("scope") in _WIDE)
            if file not in (together if is_wide else whole):
                return (
                    f"{item.nodeid} has a pytest-dependency mark that its file does not show, so shards"
                    " may part it from the tests that it is tied to; write the mark and its scope in the file"
                )
    return ""
