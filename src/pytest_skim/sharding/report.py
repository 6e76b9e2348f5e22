"""What a shard or a changed-file run says at its end."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path

from pytest_skim.sharding.names import function_of
from pytest_skim.sharding.share import Reach, Share
from pytest_skim.userfiles import counted


def summary(share: Share, durations: Path | None, is_empty: bool) -> list[str]:
    lines = []
    affected = share.files - share.reach.unaffected if share.reach else share.files
    if share.reach:
        lines.append(f"skim: {_about_change(share, share.reach, is_empty)}")
        if not share.reach.has_all_traces:
            lines.append(
                "skim: a full run with --skim-trace lets --skim-changed choose tests by what they ran"
            )
    if share.shard and share.plan:
        own = [name for name in affected if not share.against(name)]
        split = sum(name in share.plan.test_weights for name in own)
        line = f"skim: shard {share.shard} has {len(own)} of {counted(len(affected), 'test file')}"
        if split:
            line += f", {split} of them in part"
        line += f" (plan {share.plan.fingerprint}, by {durations.name if durations else 'file size'})"
        if is_empty:
            line += "; the shard is empty, which is no failure"
        lines.append(line)
    return lines


def _about_change(share: Share, reach: Reach, is_empty: bool) -> str:
    since, affected = f"since {reach.base[:12]}", len(share.files - reach.unaffected)
    if reach.everything:
        return f"everything runs, as {reach.everything} ({since})"
    changed = f"{counted(reach.changes, 'file')} changed {since}"
    if not affected or (is_empty and share.traced.left_out and not share.shard):
        return f"{changed}; no test is affected, so there is nothing to run"
    if reach.has_traces:
        left_out = sum(share.traced.left_out.values())
        advice = "" if left_out or share.traced.ways else "; --skim-explain says why"
        spared = len(share.files) - affected
        files = f", and the import graph {counted(spared, 'test file')}" if spared else ""
        return f"{changed}; traces leave out {counted(left_out, 'test')}{files}{advice}"
    selected = "; none of their tests is selected" if is_empty and not share.shard else ""
    return f"{changed}, which can affect {affected} of {counted(len(share.files), 'test file')}{selected}"


def chains(share: Share) -> list[str]:
    assert share.reach is not None
    if share.reach.everything:
        return [f"every file: {share.reach.everything}"]
    if share.reach.has_traces:
        return list(_ways(share.traced.ways))
    unknown = "skim cannot tell what it depends on"
    affected = sorted(share.files - share.reach.unaffected)
    return [f"{name}: {share.reach.chains.get(name, unknown)}" for name in affected]


def _ways(ways: Mapping[str, str]) -> Iterator[str]:
    """The cases of a function share a line."""
    cases = collections.defaultdict(list)
    for test, way in ways.items():
        cases[function_of(test), way].append(test)
    for (function, way), tests in cases.items():
        yield f"{function} ({len(tests)} cases) {way}" if tests[1:] else f"{tests[0]} {way}"
