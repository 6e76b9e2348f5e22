"""The uses of one run that a change reaches, each with the way to it. Pure."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pytest_skim.changed.differences import Differences
from pytest_skim.changed.model import LISTED, NAMED, RAN, SHARED, UNTRACED, Mentions, Run


def outdated_uses(
    run: Run,
    differences: Sequence[Differences],
    mentions: Callable[[], Mapping[str, Any]],
    of_input: Callable[[str, str], str],
) -> dict[int, str]:
    """Each reason completes "the test ...". The shortest ways come first."""
    found, has_names = {}, any(one.has_names for one in differences)
    for number, use in enumerate(run.uses):
        if use.startswith(RAN):
            fields = mentions().get(str(number)) if has_names else None
            why = _of_function(use.removeprefix(RAN), differences, fields and Mentions(*fields))
        elif use in run.values:
            why = of_input(use, run.values[use])
        elif use.startswith(UNTRACED):
            why = f"{use.removeprefix(UNTRACED)}, which cannot be traced"
        else:
            why = _of_names(use, differences) if has_names else ""
        if why:
            found[number] = why
    heirs = collections.defaultdict(list)
    for key, inherited in run.inherits.items() if found else ():
        for number in inherited:
            heirs[number].append(int(key))
    pending = list(found)
    for number in pending:
        for heir in (one for one in heirs.get(number, ()) if one not in found):
            use = run.uses[heir]
            way = f"uses {use.removeprefix(SHARED)}, which " if use.startswith(SHARED) else ""
            found[heir] = way + found[number].removeprefix(way)
            pending.append(heir)
    return found


def _of_function(function: str, differences: Sequence[Differences], mentions: Mentions | None) -> str:
    path, _, qualified = function.partition("::")
    for one in differences:
        if path in one.edits and one.edits[path].touches([qualified]):
            return f"ran {function}, which changed"
        if one.has_names and (why := one.of_function(path, qualified, mentions)):
            return f"ran {function}, which uses {why}"
    return ""


def _of_names(use: str, differences: Sequence[Differences]) -> str:
    for one in differences:
        if use.startswith(LISTED) and (why := one.of_module(use.removeprefix(LISTED))):
            return f"asks for {use.removeprefix(LISTED)} by name, and may use {why}"
        if use.startswith(NAMED) and (why := one.of_name(use.removeprefix(NAMED))):
            return f"uses {why}"
    return ""
