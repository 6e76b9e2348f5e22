"""Users' files, read as people save them and written atomically."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_QUOTED = r"""("[^"]*"|'[^']*')"""
_COMMENT = re.compile(rf"{_QUOTED}|(?:^|\s)[#;].*")
_BACKSLASH = re.compile(rf"""{_QUOTED}|\\++(?![ #;"'])""")


class Problem(Exception):
    """Input that skim cannot work with. The message names the cause."""


def as_text(data: bytes) -> str:
    """From UTF-8, UTF-16 or UTF-32, with a byte order mark or without."""
    return data.decode(json.detect_encoding(data), "replace")


def decode(data: bytes) -> str:
    """With plain newlines, and without colour codes."""
    return _COLOUR.sub("", as_text(data)).replace("\r\n", "\n").replace("\r", "\n")


def uncommented(lines: Iterable[str]) -> list[str]:
    """A comment starts with a word's first `#` or `;`, outside quotes. Lines that are left empty go."""
    return list(filter(None, (_COMMENT.sub(r"\1", line).strip() for line in lines)))


def words(text: str) -> list[str]:
    """Paths or globs, quoted as for a shell. A backslash separates folders, as on Windows."""
    lines = uncommented(text.splitlines())
    return shlex.split(_BACKSLASH.sub(lambda match: match[1] or "/", "\n".join(lines)))


def plain_glob(glob: str) -> str:
    r"""Without what people type around one: `./docs/`, `/docs`, `docs,` and `docs\api`."""
    return glob.replace("\\", "/").removesuffix(",").removeprefix("./").strip("/")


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
    """In one step, and keeping the file's permissions. A file that others write to as well is added to."""
    if _is_shared(path):
        with path.open("ab") as file:
            file.write(b"\n" + data if file.tell() else data)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")  # machines share process ids
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_shared(path: Path) -> bool:
    """GitHub's step summary, or the log behind /dev/stdout or /dev/stderr."""
    others: list[str | int] = [os.environ.get("GITHUB_STEP_SUMMARY", ""), 1, 2]
    for other in others:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(other), path.stat()):
                return True
    return False


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
