"""What earlier runs found out about a project, beyond any one file's record."""

from __future__ import annotations

from typing import Any

from pytest_skim.cache.database import Store

# Topics. Each maps a subject to a JSON value.
RANDOM = "random"  # file -> source hash: it gave other tests under the same conditions
ORDER = "order"  # file -> [source hash, keys of its Tests]: its tests depend on earlier files
CLASH = "clash"  # file -> source hash: it decides which of two modules of one name is loaded
WHOLE = "whole"  # file -> source hash: a run had to start again after sparing some of its functions
HOOKS = "hooks"  # hooks -> what experiments have shown of them
SUBMODULES = "submodules"  # file -> those that it uses at import, and leaves to earlier files to load
WALK = "walk"  # "files" -> the most that a run has come to
START_UP = "start-up"  # a part of it -> what it last did that cannot be checked again
FAILED = "failed"  # file -> True: its last collection gave an error


class History:
    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._key = "history:" + key
        self._topics: dict[str, dict[str, Any]] = store.get_json(self._key) or {}
        self._changed = False

    def about(self, topic: str) -> dict[str, Any]:
        return self._topics.get(topic, {})

    def learn(self, topic: str, subject: str, value: object = True) -> None:
        if self.about(topic).get(subject) != value:
            self._topics.setdefault(topic, {})[subject] = value
            self._changed = True

    def forget(self, topic: str, subject: str) -> None:
        if self.about(topic).pop(subject, None) is not None:
            self._changed = True

    def save(self) -> None:
        if self._changed:
            self._store.put_json(self._key, self._topics)
        self._changed = False


def merged(own: dict[str, dict[str, Any]], other: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The same entry of two caches. What either has found against a hook stands."""
    both = {topic: own.get(topic, {}) | other.get(topic, {}) for topic in {*own, *other}}
    for hooks in own.get(HOOKS, {}).keys() & other.get(HOOKS, {}).keys():
        both[HOOKS][hooks] = list(map(max, own[HOOKS][hooks], other[HOOKS][hooks]))
    return both
