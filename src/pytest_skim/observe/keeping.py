"""Whether hooks keep anything of the tests that they are shown."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Callable, Mapping

from pytest_skim.observe.observation import Observation
from pytest_skim.observe.observer import Observer
from pytest_skim.observe.state import Root, is_watchable
from pytest_skim.records.model import SUBCLASSED, Holder

Places = Callable[[], Mapping[object, object]]


class Snapshot:
    """Of state that code reaches through its arguments. The observer watches what it reaches by name."""

    def __init__(self, observer: Observer, places: Places) -> None:
        self._watcher, self._places = observer.watcher, places
        self._values = dict(places())
        self._roots = [Root(value, "", "kept") for value in self._values.values() if is_watchable(value)]
        self._outside = self._writes()

    def _writes(self) -> list[int]:
        files = (value for value in self._values.values() if isinstance(value, io.IOBase))
        return [self._watcher.opened_to_write, *(f.tell() for f in files if not f.closed and f.seekable())]

    def overlook_writes(self) -> None:
        """Those so far."""
        self._outside = self._writes()

    def differs(self) -> bool:
        now = self._places()
        return (
            now.keys() != self._values.keys()
            or any(now[key] is not value for key, value in self._values.items())
            or self._writes() != self._outside
            or any(root.differences() for root in self._roots)
        )


class Keeping:
    """Watches stretches of hooks. What they use counts for the start-up, as that of any hook does."""

    def __init__(self, observer: Observer, places: Places) -> None:
        self.names: set[str] = set()  # that they have mentioned
        self.words: set[str] = set()  # that stand in quotes in them, or in constants that they name
        self._observer, self._places = observer, places
        self._stack = contextlib.ExitStack()
        self._stretch: tuple[Snapshot, Observation] | None = None

    def begin(self) -> None:
        self.end()  # of a hook that has raised
        snapshot = Snapshot(self._observer, self._places)
        self._stretch = snapshot, self._stack.enter_context(self._observer.collecting("", "", is_traced=True))

    def end(self) -> bool:
        """Whether they have kept something since `begin`."""
        if self._stretch is None:
            return False
        (snapshot, seen), self._stretch = self._stretch, None
        self._stack.close()
        has_effect = any(Holder.parse(key).kind != SUBCLASSED for key in seen.effects)
        self.names.update(seen.names, *(function.names for function in seen.functions))
        own = (function for function in seen.functions if function.library not in sys.stdlib_module_names)
        for function in own:
            constants = map(function.namespace.get, function.code.co_names)
            texts = (one for one in (*function.strings, *constants) if type(one) is str)
            self.words.update(filter(str.isidentifier, texts))
        seen.effects = {}
        self._observer.start_up.absorb(seen)
        return has_effect or snapshot.differs()
