"""One name for each shared object, so that code which knows it under different ones can be matched."""

from __future__ import annotations

import collections
import itertools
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
        self._last, self._place = "", 0  # of those in `sys.modules`, where a module goes last as it ends

    def add_new_modules(self) -> None:
        new = list(itertools.takewhile(self._last.__ne__, reversed(sys.modules)))
        if len(sys.modules) - len(new) > self._place:  # it has been loaded again
            new = list(reversed(sys.modules))
        for place, module in enumerate(reversed(new), len(sys.modules) - len(new) + 1):
            if module in self._kept:
                self._last, self._place = module, place
                continue
            namespace = attributes(sys.modules.get(module))
            if not is_being_imported(namespace):
                self._last, self._place = module, place
                members = self._kept[module] = dict(namespace)
                collections.deque(
                    map(self._names.setdefault, map(address, members.values()), members), maxlen=0
                )

    def of(self, ids: Iterable[int]) -> set[str]:
        names = filter(None, map(self._names.get, ids))
        return {name for name in names if type(name) is str and not name.startswith("__")}
