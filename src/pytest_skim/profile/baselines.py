"""The JSON form of a profile, and the folder of saved baselines."""

from __future__ import annotations

import dataclasses
import json
import math
import re
import typing
from pathlib import Path
from typing import Any

from pytest_skim import userfiles
from pytest_skim.profile import files
from pytest_skim.profile.errors import ProfileError
from pytest_skim.profile.model import Summary

FORMAT, VERSION = "skim-profile", 1
DEFAULT_STORAGE = Path(".skim-profiles")
_SAVED = re.compile(r"(\d+)_(.+)\.json")


def to_json(summary: Summary, **details: object) -> str:
    """With details or without, `load` reads it."""
    document = {"format": FORMAT, "version": VERSION, **vars(summary)}
    # Only the baseline's part is for people to read, and indenting takes `json` off its fast path.
    indented = json.dumps(plain(document), indent=1).removesuffix("\n}")
    lines = [f" {json.dumps(key)}: {json.dumps(plain(value))}" for key, value in details.items()]
    return ",\n".join([indented, *lines]) + "\n}\n"


def plain(value: object) -> Any:
    """Dataclasses as dictionaries, and no more digits than mean something."""
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, str | int):
        return value
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def load(path: Path) -> Summary:
    try:
        summary: Summary = _read(Summary, userfiles.read_document(path, "profile", VERSION), "the file")
        if not summary.rounds or not all(
            0 <= one.waiting < one.seconds and one.pace > 0 for one in summary.rounds
        ):
            raise ValueError("'rounds' must hold times")
    except userfiles.Problem as problem:
        raise ProfileError(problem) from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise ProfileError(f"{path} is damaged ({error}): save the baseline again") from None
    return summary


def _read(kind: Any, value: Any, name: str) -> Any:
    """`value` as the annotated type `kind`."""
    container, parameters = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        return kind(**{field: _read(hint, value.get(field), field) for field, hint in hints.items()})
    if container is list and isinstance(value, list):
        return [_read(parameters[0], item, name) for item in value]
    if container is dict and isinstance(value, dict):
        return {key: _read(parameters[1], item, name) for key, item in value.items()}
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if kind is not float and type(value) is kind:
        return value
    raise ValueError(f"'{name}' is missing or of the wrong type")


class Storage:
    """Baselines are files named NUMBER_NAME.json, as in pytest-benchmark. Saving never overwrites one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def saved(self) -> list[Path]:
        """The oldest first."""
        return [path for _, _, path in self._entries()]

    def find(self, name: str) -> Path:
        """The newest baseline with this name or number, or this file. With no name, the newest of all."""
        for number, label, path in reversed(self._entries()):
            if name in ("", label, path.stem, path.name) or (name.isdecimal() and int(name) == number):
                return path
        if name and Path(name).is_file():
            return Path(name)
        wanted = f"baseline {name!r}" if name else "baseline"
        raise ProfileError(
            f"there is no {wanted} in {self._folder}: make one with `skim profile --save NAME`"
        )

    def next_path(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise ProfileError(f"a baseline's name may hold letters, digits and _.+- only, unlike {name!r}")
        number = max((number for number, _, _ in self._entries()), default=0) + 1
        return self._folder / f"{number:04}_{name}.json"

    def save(self, name: str, summary: Summary) -> Path:
        path = self.next_path(name)
        files.write(path, to_json(summary))
        return path

    def _entries(self) -> list[tuple[int, str, Path]]:
        matches = [(_SAVED.fullmatch(path.name), path) for path in self._folder.glob("*.json")]
        return sorted((int(match[1]), match[2], path) for match, path in matches if match)
