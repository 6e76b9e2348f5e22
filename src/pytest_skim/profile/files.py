"""Writing the user's files."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_skim.profile.errors import ProfileError
from pytest_skim.userfiles import replace


def check_writable(path: Path) -> None:
    """Fail now, and not after a long measurement."""
    if path.is_dir():
        raise ProfileError(f"cannot write {path}: it is a folder")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise ProfileError(f"cannot write {path}: {folder} is not a folder")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise ProfileError(f"cannot write {path}: permission denied")


def write(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, keeping its permissions and any link to it."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(data)
        else:
            replace(path.resolve(), data)
    except OSError as error:
        raise ProfileError(f"cannot write {path}: {error.strerror}") from None
