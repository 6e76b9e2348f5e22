"""Whether a file is as it was. An edit can keep size and mtime, but not ctime."""

from __future__ import annotations

import os
import time

from pytest_skim.cache.change_time import changed_ns

Stamp = tuple[int, int, int, int] | None
_stat = os.stat  # it is intercepted later
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def stamp(path: str) -> Stamp:
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return changed_ns(path, status), status.st_mtime_ns, status.st_size, status.st_ino


def is_settled(one: Stamp, since_ns: int | None = None) -> bool:
    """Whether the file was last changed before that moment, by so much that a later change will show."""
    if one is None:
        return True
    tick = _TICK_NS if one[0] % 1_000_000_000 else _COARSE_TICK_NS
    return one[0] + tick < (since_ns or time.time_ns())
