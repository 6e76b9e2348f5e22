"""What a client asks for, and the words that a paused process answers with."""

from __future__ import annotations

from typing import NamedTuple

# The stages at which pytest is paused, the latest first.
PROJECT, PLUGINS = "project", "plugins"
# At the end of a start-up.
READY, REFUSED, AGAIN = "ready", "refused", "again"
# For a request. After OTHER, the process may still serve another.
FITS, OTHER, STALE = "fits", "other", "stale"


class Request(NamedTuple):
    command: list[str]  # Python, its flags, and either pytest's script or "-m", "pytest"
    arguments: list[str]
    folder: str
    variables: dict[str, str]  # kept in memory only
    umask: int
    terminals: list[tuple[int, int] | None]  # the size of each standard descriptor that is one

    @property
    def is_module(self) -> bool:
        return self.command[-2:] == ["-m", "pytest"]
