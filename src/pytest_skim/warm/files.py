"""The files and folders that a paused start-up rests on."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator

from pytest_skim.cache.files import hash_file
from pytest_skim.records.inputs import TOOL_FOLDERS, kind_of
from pytest_skim.records.locate import MODULE_SUFFIXES, location_of
from pytest_skim.warm.stamps import Stamp, is_settled, stamp

_OF_PACKAGES = ("-info", ".pth", ".egg", ".egg-link")
_UNSETTLED: Stamp = (-1, 0, 0, 0)
_LARGEST_HASHED = 4_000_000


def _entries(folder: str, counts: Callable[[str], bool]) -> list[str] | None:
    try:
        return sorted(filter(counts, os.listdir(folder)))
    except (OSError, ValueError):
        return None


def _content(path: str) -> str:
    try:
        return hash_file(path)
    except (OSError, ValueError):
        return ""


def _identity(path: str) -> object:
    return (one := stamp(path)) and one[3]


class Files:
    """Each has a stamp. Only where that differs is its content or listing compared."""

    def __init__(self, started_ns: int) -> None:
        self.names = {"__init__"}  # of the modules that were looked for
        self.exact: set[str] = set()  # files whose text was read, or whose line numbers were
        self.stamps: dict[str, Stamp] = {}
        self._started_ns = started_ns
        self._contents: dict[str, str] = {}
        self._by_stamp: set[str] = set()
        self._folders: dict[str, tuple[Stamp, Callable[[], object], object]] = {}
        self._probes: dict[tuple[str, Callable[[str], object]], object] = {}

    def read(self, path: str) -> None:
        self.exact.add(path)
        self.stamps.setdefault(path, stamp(path))

    def stat(self, path: str) -> None:
        self._by_stamp.add(path)
        self.read(path)

    def probed(self, path: str, by_identity: bool = False) -> None:
        for ask in (_identity,) if by_identity else (kind_of, _link):
            self._probes.setdefault((path, ask), ask(path))

    def listed(
        self, path: str, counts: Callable[[str], bool] = lambda name: name not in TOOL_FOLDERS
    ) -> None:
        if path not in self._folders:
            ask = functools.partial(_entries, path, counts)
            self._folders[path] = _settled(stamp(path)), ask, ask()

    def add_modules(self, executed: list[str]) -> None:
        """Call at the pause."""
        modules = list(map(location_of, list(sys.modules.values())))
        stems = {name.rpartition(".")[2] for name in (*self.names, *sys.modules)}

        def counts(entry: str) -> bool:
            stem, dot, _ = entry.partition(".")
            return entry.endswith(_OF_PACKAGES) or (
                stem in stems and (not dot or entry.endswith(MODULE_SUFFIXES))
            )

        files = [
            sys.executable,
            os.path.join(sys.prefix, "pyvenv.cfg"),
            *executed,
            *(m.file for m in modules),
        ]
        searched = (*sys.path, *sys.path_importer_cache, *(one for m in modules for one in m.folders))
        for folder in {os.path.abspath(one) for one in searched if isinstance(one, str)}:
            self.listed(folder, counts)
            entries = _entries(folder, counts) or ()
            files += (os.path.join(folder, name) for name in entries if name.endswith(".pth"))
            files += [folder] if os.path.isfile(folder) else []  # a zip file
        for path in filter(os.path.isabs, files):
            self.stamps.setdefault(path, stamp(path))

    def take_contents(self, is_wanted: Callable[[str], bool]) -> bool:
        """Returns whether nothing was edited during the start-up, which may have seen either version."""
        for path, then in self.stamps.items():
            if then and then[2] < _LARGEST_HASHED and path not in self._by_stamp and is_wanted(path):
                self._contents[path] = _content(path)
        stamps = ((then, stamp(path)) for path, then in self.stamps.items() if not os.path.isdir(path))
        return all(then == now and is_settled(now, self._started_ns) for then, now in stamps)

    def changes(self, swap: Callable[[str], str]) -> Iterator[str]:
        """`swap` gets an edited file. It takes its new code in, or says why it cannot."""
        for path, then in self.stamps.items():
            if (now := stamp(path)) != then:
                content = _content(path) if path in self._contents else None
                if content is None or content != self._contents[path]:
                    why = "changed" if not content or path in self.exact else swap(path)
                    if why or _content(path) != content:
                        yield f"{shown(path)} {why or 'is being edited'}"
                        continue
                self.stamps[path], self._contents[path] = _settled(now), content or ""
        for path, (then, ask, entries) in self._folders.items():
            if (now := stamp(path)) != then:
                if ask() != entries:
                    yield f"the folder {shown(path)} has other entries"
                    continue
                self._folders[path] = _settled(now), ask, entries
        for (path, probe), answer in self._probes.items():
            if probe(path) != answer:
                yield f"{shown(path)} appeared, went or is something else now"


def shown(path: str) -> str:
    try:
        return os.path.relpath(path)
    except ValueError:  # on another drive
        return path


def _settled(one: Stamp) -> Stamp:
    return one if is_settled(one) else _UNSETTLED


def _link(path: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        return _readlink(path)
    return ""


_readlink = os.readlink  # it is intercepted later
