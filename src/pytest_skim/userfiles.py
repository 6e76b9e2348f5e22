"""Users' files, read as people save them and written atomically."""

from __future__ import annotations

import codecs
import json
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# UTF-32's little-endian mark starts with UTF-16's, so it goes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Problem(Exception):
    """Input that skim cannot work with. The message names the cause."""


def decode(data: bytes) -> str:
    """With plain newlines, and without a byte order mark or colour codes."""
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252" if encoding == "utf-8-sig" else encoding, "replace")
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def read(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise Problem(f"cannot read {path}: {error.strerror}") from None


def read_json(path: Path, kind: str) -> Any:
    text = read(path)
    if re.search(r"^<{7} ", text, re.MULTILINE):
        raise Problem(f"{path} has an unresolved merge conflict")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"it is not whole JSON ({error})" if text.strip() else "it is empty"
        raise Problem(f"{path} is no {kind}: {cause}") from None


def read_document(path: Path, kind: str, version: int) -> dict[str, Any]:
    """A JSON file that names its own format, as `skim-KIND`, and version."""
    return checked_document(read_json(path, kind), path, kind, version)


def checked_document(document: object, path: Path, kind: str, version: int) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != f"skim-{kind}":
        raise Problem(f'{path} is no {kind}: it lacks "format": "skim-{kind}"')
    if (found := document.get("version")) != version:
        advice = "upgrade skim" if isinstance(found, int) and found > version else "the file is damaged"
        raise Problem(f"{path} has version {found!r}, and this skim reads version {version}: {advice}")
    return document


def write(path: Path, text: str) -> None:
    """Atomically, so that a reader sees the old file or the new one."""
    target = Path(os.path.realpath(path))
    # A forgotten value makes the next argument, often a test file or folder, the target.
    if target.suffix == ".py" or (os.path.exists(target) and not target.is_file()):
        raise Problem(f"will not write over {path}: give the name of a JSON file")
    try:
        replace(target, text.encode())
    except OSError as error:
        raise Problem(f"cannot write {path}: {error.strerror}") from None


def replace(path: Path, data: bytes) -> None:
    """In one step, and keeping the file's permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
