"""pytest's settings in files that pytest may not have read."""

from __future__ import annotations

import configparser
import posixpath
import shlex
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from pytest_skim.userfiles import as_text

_DEDICATED = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
NAMES = (*_DEDICATED, "pyproject.toml", "tox.ini", "setup.cfg")
# Right ones and wrong ones: settings in a wrong one are lost without a word.
_SECTIONS = ("tool.pytest.ini_options", "tool.pytest", "tool:pytest", "pytest")


class ConfigFile(NamedTuple):
    file: str
    section: str
    settings: dict[str, Any]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file) or "."

    def words(self, name: str) -> list[str]:
        value = self.settings.get(name, "")
        try:
            return list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))
        except ValueError:
            return str(value).split()


def read_config_file(file: str, text: str) -> ConfigFile | None:
    try:
        sections = _toml_sections(text) if file.endswith(".toml") else _ini_sections(text)
    except (ValueError, configparser.Error):
        sections = {}
    for name in _SECTIONS:
        if name in sections:
            return ConfigFile(file, name, sections[name])
    return ConfigFile(file, "", {}) if posixpath.basename(file) in _DEDICATED else None


def _toml_sections(text: str) -> dict[str, Any]:
    document, sections = tomllib.loads(text), {}
    for name in _SECTIONS:
        table: Any = document
        for part in name.split("."):
            table = table.get(part) if isinstance(table, dict) else None
        if isinstance(table, dict):
            sections[name] = table
    return sections


def _ini_sections(text: str) -> dict[str, Any]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def encoding_hint(folder: Path) -> str:
    """Names a configuration file that is saved in a way that pytest may not read."""
    for path in (parent / name for parent in (folder, *folder.parents) for name in NAMES):
        try:
            data = path.read_bytes()
        except OSError:
            continue
        if as_text(data).encode() != data:
            return f"{path} is not UTF-8, or has a byte order mark (BOM): save it as UTF-8 without one"
    return ""
