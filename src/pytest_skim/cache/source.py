"""Reading source files."""

from __future__ import annotations

from importlib.util import decode_source

MAX_SOURCE_BYTES = 2_000_000
_open = open  # an import that is being observed may have patched it


def read_source(path: str) -> bytes | None:
    """At most one byte more than the scanner takes."""
    try:
        with _open(path, "rb") as file:
            source = file.read(1 << 16)
            return (
                source + file.read(MAX_SOURCE_BYTES + 1 - len(source)) if len(source) == 1 << 16 else source
            )
    except (OSError, ValueError):
        return None


def read_whole(path: str) -> bytes | None:
    try:
        with _open(path, "rb", buffering=0) as file:
            return file.read()
    except (OSError, ValueError):
        return None


def read_text(path: str) -> str:
    """All of a Python file as text, or nothing if it is not one."""
    if not path.endswith(".py"):
        return ""
    try:
        return decode_source(read_whole(path) or b"")
    except (SyntaxError, ValueError, LookupError):
        return ""
