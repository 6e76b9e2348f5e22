"""One name for each shared object, so that code which knows it under different ones can be matched."""

from __future__ import annotations

import collections
import sys
from collections.abc import Iterable

from pytest_skim.compat.identity import address
from pytest_skim.compat.importing import is_being_imported
from pytest_skim.records.locate import attributes


class FirstNames:
    """The name in the first module to end with the object. No skipping leaves that one out."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._kept: dict[str, object] = {}  # each module's values, so that no id is used again

    def add_new_modules(self) -> None:
        for module in [name for name in list(sys.modules) if name not in self._kept]:
            namespace = attributes(sys.modules.get(module))
            if not is_being_imported(namespace):
                members = self._kept[module] = dict(namespace)
                collections.deque(
                    map(self._names.setdefault, map(address, members.values()), members), maxlen=0
                )

    def of(self, ids: Iterable[int]) -> set[str]:
        names = filter(None, map(self._names.get, ids))
        return {name for name in names if type(name) is str and not name.startswith("__")}
