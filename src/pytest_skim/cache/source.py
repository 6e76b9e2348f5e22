"""Reading source files."""

from __future__ import annotations

import io
import tokenize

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


def source_encoding(source: bytes) -> str:
    """The one that the file declares. Python lets a comment have other bytes, and tokenize does not."""
    lines = (line.decode(errors="replace").encode() for line in io.BytesIO(source))
    return tokenize.detect_encoding(lines.__next__)[0]


def source_text(source: bytes) -> str:
    """With plain newlines. Whether Python accepts the bytes is for `compile` to say."""
    return io.TextIOWrapper(io.BytesIO(source), source_encoding(source), "replace").read()


def text_or_nothing(source: bytes | None) -> str:
    try:
        return source_text(source or b"")
    except (SyntaxError, ValueError, LookupError):
        return ""


def read_text(path: str) -> str:
    """All of a Python file as text, or nothing if it is not one."""
    return text_or_nothing(read_whole(path)) if path.endswith(".py") else ""
