"""`skim cache merge`: adds what other caches know, such as those of a run's shards."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from pytest_skim.cache import upkeep
from pytest_skim.cache.database import Store, to_json
from pytest_skim.changed import store as traces
from pytest_skim.records import history
from pytest_skim.records.store import merged_files, merged_modules


def _as_json(merger: Callable[[Any, Any], object]) -> Callable[[bytes, bytes], bytes]:
    return lambda own, other: to_json(merger(json.loads(own), json.loads(other)))


_MERGERS = {
    "records": merged_files,
    "modules": _as_json(merged_modules),
    "history": _as_json(history.merged),
    traces.TRACES: _as_json(traces.merged_traces),
    traces.INDEX: _as_json(traces.merged_index),
}


def merge(store: Store, other: Store) -> None:
    """Any other entry is stored under a hash of its content, or holds only where it was made."""
    for key in upkeep.keys(other):
        merger = _MERGERS.get(key.partition(":")[0])
        if (merger or not store.has(key)) and (new := other.get(key)) is not None:
            own = store.get(key) if merger else None
            store.put(key, merger(own, new) if merger and own else new)
    other.close()
    store.flush()
