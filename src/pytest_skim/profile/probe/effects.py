"""Notes what should not happen at import: sockets, subprocesses and sleeps.

An audit hook would see the same, but can never be removed, and slows down every call of `id`.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pytest_skim.compat.stand_ins import Patches
    from pytest_skim.profile.probe.ledger import Ledger, Site
    from pytest_skim.profile.probe.places import Owners


def _program(command: Any, *_: object, **__: object) -> str:
    """Only the name: arguments, and assignments before it, may hold secrets."""
    word = os.fsdecode(command[0] if isinstance(command, list | tuple) else command).split()[0]
    return "a command" if "=" in word else os.path.basename(word)


def _child(args: Any, *_: object, **__: object) -> str:
    return _program(args)


def _peer(address: Any) -> str:
    return str(address[0] if isinstance(address, tuple) else address)


def _host(host: object, *_: object, **__: object) -> str:
    return str(host)


class EffectWatch:
    def __init__(self, ledger: Ledger, owners: Owners, patches: Patches) -> None:
        self._ledger, self._owners, self._patches = ledger, owners, patches
        self.counts: dict[tuple[str, str, Site | None], int] = {}  # by kind, detail and line

    def install(self) -> None:
        self._watch(time, "sleep", "sleep", lambda _: "")
        self._watch(os, "system", "subprocess", _program)

    def on_loaded(self, name: str) -> None:
        module = sys.modules.get(name)
        if name == "subprocess":
            self._watch(getattr(module, "Popen", None), "__init__", "subprocess", _child)
        elif name == "socket":
            self._watch(getattr(module, "socket", None), "connect", "socket", _peer)
            self._watch(getattr(module, "socket", None), "connect_ex", "socket", _peer)
            for lookup in ("getaddrinfo", "gethostbyname", "gethostbyaddr"):
                self._watch(module, lookup, "socket", _host)

    def _watch(self, owner: object, name: str, kind: str, describe: Callable[..., str]) -> None:
        def note(*arguments: Any, **options: Any) -> None:
            try:  # noqa: SIM105  (contextlib is not ours to import)
                self._note(kind, describe(*arguments, **options))
            except (TypeError, IndexError):
                pass  # the call itself will say what is wrong with its arguments

        self._patches.before(owner, name, note)

    def _note(self, kind: str, detail: str) -> None:
        if self._ledger.is_main_thread():
            _, site = self._owners.extremes(sys._getframe(), None) or (None, None)
            self.counts[kind, detail, site] = self.counts.get((kind, detail, site), 0) + 1
