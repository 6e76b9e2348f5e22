"""The files whose paths an import has built. C code may have read them, which no audit event shows."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator

from pytest_skim.observe.observation import Function, Observation
from pytest_skim.records import inputs
from pytest_skim.records.inputs import Inputs
from pytest_skim.records.locate import MODULE_SUFFIXES

_FIRST_PART = re.compile(r"[/\\]*([^/\\\0\n]+)")


class Paths:
    def __init__(self, values: Inputs) -> None:
        self._inputs = values
        self._places = values.places
        self._entries = functools.cache(_entries)
        self._named: dict[Function, list[str]] = {}

    def keys(self, seen: Observation, scratch: tuple[str, ...]) -> Iterator[str]:
        """Of inputs."""
        paths = {*seen.paths, *(path for f in seen.functions if f.path for path in self._named_in(f))}
        for folder in seen.listed:
            is_read = any(os.path.dirname(key) == inputs.FILE + folder for key in seen.inputs)
            local = self._places.local(folder)
            paths.update(os.path.join(local, name) for name in (() if is_read else self._entries(local)))
        for path in paths:
            name = self._places.portable(path)
            if (
                self._places.is_project(path)
                and not path.endswith(MODULE_SUFFIXES)
                and not path.startswith(("/dev/", "/proc/", "/sys/", *scratch))
                and inputs.TOOL_FOLDERS.isdisjoint(path.split(os.sep))
                and not self._inputs.is_ignored(name)
                and name not in seen.made  # its own output
                and not os.path.isdir(path)
            ):
                yield inputs.FILE + name

    def _named_in(self, function: Function) -> list[str]:
        """Strings that name a file, from the working folder, the function's own, or one that it names."""
        if function not in self._named:
            found = self._named[function] = []
            parts = [(match[1], text) for text in function.strings if (match := _FIRST_PART.match(text))]
            own = os.path.dirname(self._places.local(function.path))
            folders = list({own, os.path.dirname(own), os.getcwd(), self._places.root}) if parts else []
            for folder in folders:
                entries = self._entries(folder)
                for path in {
                    os.path.join(folder, text.lstrip("/\\")) for first, text in parts if first in entries
                }:
                    if os.path.isfile(path):
                        found.append(os.path.normpath(path))
                    elif len(folders) < 10 and os.path.isdir(path):
                        folders.append(path)
        return self._named[function]


def _entries(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except (OSError, ValueError):
        return frozenset()
