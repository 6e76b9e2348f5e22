"""The table `[tool.skim]` of pyproject.toml. Which settings exist is for the caller to say."""

from __future__ import annotations

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

_SWITCH = "enabled"  # the key of the setting `skim`
_LISTS = ("args", "linelist", "paths")
# By pytest's name for a setting's type.
_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "bool": ((bool,), "true or false"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "string": ((str,), "a string"),
    **dict.fromkeys(_LISTS, ((list,), 'a list of strings, such as ["a", "b"]')),
}


def key_of(setting: str) -> str:
    return _SWITCH if setting == "skim" else setting.removeprefix("skim_")


def setting_of(key: str) -> str:
    """A key may have dashes, as other tools' do, or be copied from pytest's file with its prefix."""
    name = key.replace("-", "_")
    return "skim" if name in ("skim", _SWITCH) else "skim_" + name.removeprefix("skim_")


def read_table(path: str) -> dict[str, Any]:
    """As written. Raises ValueError."""
    content = Path(path).read_bytes()
    try:
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool")
    except ValueError as error:
        if b"tool.skim" not in content:  # pytest may have no use for the file either
            return {}
        raise ValueError(f"the file is no valid TOML: {error}") from None
    table = tools.get("skim", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise ValueError(f"it must be a table, not {table!r}")
    return table


def checked(table: Mapping[str, Any], kinds: Mapping[str, str], folder: Path) -> dict[str, Any]:
    """The values by the settings' names, as `config.getini` gives them. Raises ValueError."""
    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = setting_of(key)
        if name not in kinds:
            raise ValueError(f"unknown key {key!r}; {_advice(key_of(name), kinds)}")
        if name in settings:
            raise ValueError(f"{key_of(name)!r} is given twice, in two spellings")
        types, described = _KINDS.get(kinds[name], ((type(value),), ""))
        parts = value if isinstance(value, list) else ()
        if type(value) not in types or not all(isinstance(part, str) for part in parts):
            raise ValueError(f"{key!r} must be {described}, not {value!r}")
        settings[name] = [folder / part for part in parts] if kinds[name] == "paths" else value
    return settings


def _advice(key: str, settings: Collection[str]) -> str:
    import difflib

    keys = sorted(map(key_of, settings))
    nearest = difflib.get_close_matches(key.lower(), keys, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"the keys are {', '.join(keys)}"
