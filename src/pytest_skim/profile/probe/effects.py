"""Notes what should not happen at import: sockets, subprocesses and sleeps."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pytest_skim.compat.seams import Patches
    from pytest_skim.profile.probe.ledger import Ledger, Site
    from pytest_skim.profile.probe.places import Owners


def _program(command: Any) -> str:
    """Only the name: arguments, and assignments before it, may hold secrets."""
    first = command[0] if isinstance(command, list | tuple) else command
    word = os.fsdecode(first).split()[0]
    return "a command" if "=" in word else os.path.basename(word)


def _address(address: Any) -> str:
    return ":".join(map(str, address[:2])) if isinstance(address, tuple) else str(address)


_EVENTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "socket.connect": ("socket", lambda arguments: _address(arguments[1])),
    "socket.sendto": ("socket", lambda arguments: _address(arguments[1])),
    "socket.getaddrinfo": ("socket", _address),
    "socket.gethostbyname": ("socket", _address),
    "socket.gethostbyaddr": ("socket", _address),
    "subprocess.Popen": ("subprocess", lambda arguments: _program(arguments[1])),
    "os.system": ("subprocess", lambda arguments: _program(arguments[0])),
    "os.fork": ("subprocess", lambda arguments: "a fork"),
}


class EffectWatch:
    def __init__(self, ledger: Ledger, owners: Owners) -> None:
        self._ledger, self._owners = ledger, owners
        self.counts: dict[tuple[str, str, Site | None], int] = {}  # by kind, detail and line

    def install(self, patches: Patches) -> None:
        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS and patches.active:
                kind, describe = _EVENTS[event]
                try:
                    detail = describe(arguments)
                except (TypeError, IndexError):  # the call itself will say what is wrong with them
                    return
                self.note(kind, detail)

        sys.addaudithook(on_event)
        patches.replace(time, "sleep", _Sleep(self, patches))  # it has no audit event before Python 3.13

    def note(self, kind: str, detail: str) -> None:
        if self._ledger.is_main_thread():
            key = kind, detail, self._owners.nearest(sys._getframe(1), None)
            self.counts[key] = self.counts.get(key, 0) + 1


class _Sleep:
    """Stands for `time.sleep`. Unlike a function, it does not turn into a method in a class body."""

    def __init__(self, watch: EffectWatch, patches: Patches) -> None:
        self._watch, self._patches, self.__wrapped__ = watch, patches, time.sleep
        self.__name__ = self.__qualname__ = "sleep"

    def __call__(self, seconds: float, /) -> None:
        # `subprocess` sleeps while it waits for a child, which has been noted already.
        if self._patches.active and sys._getframe(1).f_globals.get("__name__") != "subprocess":
            self._watch.note("sleep", "")
        self.__wrapped__(seconds)
