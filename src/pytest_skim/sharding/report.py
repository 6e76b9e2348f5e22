"""What a shard or a changed-file run says at its end."""

from __future__ import annotations

from pathlib import Path

from pytest_skim.sharding.share import Reach, Share
from pytest_skim.userfiles import counted


def summary(share: Share, durations: Path | None, is_empty: bool) -> list[str]:
    lines = []
    affected = share.files - share.reach.unaffected if share.reach else share.files
    if share.reach:
        line = f"skim: {_about_change(share.reach, len(affected), len(share.files))}"
        if is_empty and affected and not share.shard:
            line += "; none of their tests is selected"
        lines.append(line)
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


def _about_change(reach: Reach, affected: int, total: int) -> str:
    since = f"since {reach.base[:12]}"
    if reach.everything:
        return f"everything runs, as {reach.everything} ({since})"
    changed = f"{counted(reach.changes, 'file')} changed {since}"
    if not affected:
        return f"{changed}; no test is affected, so there is nothing to run"
    return f"{changed}, which can affect {affected} of {counted(total, 'test file')}"


def chains(share: Share) -> list[str]:
    assert share.reach is not None
    if share.reach.everything:
        return [f"every file: {share.reach.everything}"]
    unknown = "skim cannot tell what it depends on"
    affected = sorted(share.files - share.reach.unaffected)
    return [f"{name}: {share.reach.chains.get(name, unknown)}" for name in affected]
