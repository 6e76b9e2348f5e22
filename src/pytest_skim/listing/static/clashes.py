"""Modules of the same name in several folders that pytest puts on `sys.path`. The first import wins."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from pytest_skim.cache.source import read_text
from pytest_skim.listing.static.finder import Finder, home_of


def clashes(paths: Sequence[str], finder: Finder) -> dict[str, str]:
    """The test files that this may affect, each with the reason."""
    homes = {path: home_of(path) for path in paths}
    counts = Counter(
        name
        for home in set(homes.values())
        for name, entries in finder.listing(home).items()
        if f"{name}.py" in entries or os.path.isfile(os.path.join(home, name, "__init__.py"))
    )
    shared = {name for name, count in counts.items() if count > 1}
    if not shared:
        return {}
    importing = re.compile(
        rf"^\s*(?:from|import) +({'|'.join(map(re.escape, sorted(shared)))})\b", re.MULTILINE
    )
    first_homes: dict[str, str] = {}
    found = {}
    for path, home in homes.items():
        top = os.path.relpath(path, home).split(os.sep)[0].removesuffix(".py")
        if first_homes.setdefault(top, home) != home:
            found[path] = f"another module named {top} is imported first, which pytest reports as an error"
        elif match := importing.search(read_text(path)):
            found[path] = f"several folders have a module named {match[1]}"
    return found
