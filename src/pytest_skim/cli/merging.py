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

_MERGERS: dict[str, Callable[[Any, Any], object]] = {
    "records": merged_files,
    "modules": merged_modules,
    "history": history.merged,
    traces.TRACES: traces.merged_traces,
    traces.INDEX: traces.merged_index,
}


def merge(store: Store, other: Store) -> None:
    """Any other entry is stored under a hash of its content, or holds only where it was made."""
    for key in upkeep.keys(other):
        merger = _MERGERS.get(key.partition(":")[0])
        if (merger or not store.has(key)) and (new := other.get(key)) is not None:
            own = store.get_json(key) if merger else None
            store.put(key, to_json(merger(own, json.loads(new))) if merger and own else new)
    other.close()
    store.flush()
