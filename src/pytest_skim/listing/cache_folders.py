"""A guess, without pytest, at where the cache is. A wrong one only leads to a run of pytest."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_skim import may_have_tool_table, pyproject_of
from pytest_skim.records.inputs import CONFIG_FILES


class Home(NamedTuple):
    cache: str
    commands: Sequence[str]  # skim_commands, which the cache must never supply


def homes(words: Sequence[str]) -> Iterator[Home]:
    """The likeliest first. `words` are pytest's arguments."""
    values = [word.rpartition("=")[2].partition("::")[0] for word in words]
    named = [os.path.abspath(value) for value in values if value and os.path.exists(value)]
    overrides = dict(word.removeprefix("-o").split("=", 1) for word in words if "cache_dir=" in word)
    chosen = os.path.expanduser(os.environ.get("SKIM_CACHE_DIR", ""))
    candidates = (
        (folder, {**_tool_table(folder), **_settings(folder, named), **overrides})
        for folder in _upwards([*named, os.getcwd()])
    )
    if chosen:
        commands = next((_lines(found) for _, found in candidates if "skim_commands" in found), [])
        yield Home(os.path.abspath(chosen), commands)
        return
    for folder, found in candidates:
        default = os.path.join(str(found.get("cache_dir", ".pytest_cache")), "d", "skim")
        cache = os.path.expandvars(os.path.expanduser(str(found.get("skim_cache_dir", default))))
        if os.path.isdir(cache := os.path.join(folder, cache)):
            yield Home(cache, _lines(found))


def _lines(settings: Mapping[str, Any]) -> list[str]:
    value = settings.get("skim_commands", [])
    lines = value if isinstance(value, list) else str(value).splitlines()
    if not lines:
        return []
    from pytest_skim.userfiles import uncommented

    return uncommented(map(str, lines))


def _upwards(paths: Sequence[str]) -> Iterator[str]:
    seen = set()
    for path in paths:
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        while folder not in seen:
            seen.add(folder)
            yield folder
            folder = os.path.dirname(folder)


def _tool_table(folder: str) -> dict[str, Any]:
    if not may_have_tool_table(path := pyproject_of(folder, None)):
        return {}
    from pytest_skim.pyproject import read_table, setting_of

    try:
        return {setting_of(key): value for key, value in read_table(path).items()}
    except ValueError:  # pytest will say what is wrong with it
        return {}


def _settings(folder: str, named: Sequence[str]) -> dict[str, Any]:
    own = [
        path for path in named if os.path.dirname(path) == folder and path.endswith((".ini", ".toml", ".cfg"))
    ]
    for path in (*own, *(os.path.join(folder, name) for name in CONFIG_FILES)):
        try:
            with open(path, encoding="utf-8") as file:
                text = file.read()
            if ("cache_dir" in text or "skim_commands" in text) and (found := _parsed(path, text)):
                return found
        except Exception:  # pytest will say what is wrong with it
            continue
    return {}


def _parsed(path: str, text: str) -> dict[str, Any]:
    if path.endswith(".toml"):
        import tomllib

        tables = tomllib.loads(text)
        table = tables.get("pytest") or tables.get("tool", {}).get("pytest", {})
        return dict(table.get("ini_options", table))
    import iniconfig

    sections = iniconfig.IniConfig(path, text).sections
    return dict(sections.get("pytest") or sections.get("tool:pytest") or {})
