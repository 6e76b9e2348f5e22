"""Makes `config.getini` answer from `[tool.skim]`. PYTEST_DONT_REWRITE

Its values become the settings' defaults, so `-o` and pytest's own file win.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from pytest_skim import may_have_tool_table, pyproject_of

_ADOPTED = pytest.StashKey[dict[str, Any]]()


def adopt_tool_table(config: pytest.Config) -> None:
    """Call once skim's settings are declared, and before any is read."""
    path = pyproject_of(config.rootpath, config.inipath)
    if _ADOPTED in config.stash or not may_have_tool_table(path):
        return
    from pytest_skim import pyproject

    parser = config._parser
    declared = {name: entry for name, entry in parser._inidict.items() if name.partition("_")[0] == "skim"}
    # Before pytest 8.4, a number is declared as a string.
    kinds = {
        name: "int" if kind == "string" and type(default) is int else str(kind or "string")
        for name, (_, kind, default) in declared.items()
    }
    try:
        table = pyproject.read_table(path)
        if "skim" not in declared:  # without the plugin, only the caller's settings are known
            table = {key: value for key, value in table.items() if pyproject.setting_of(key) in declared}
        config.stash[_ADOPTED] = pyproject.checked(table, kinds, Path(path).parent)
    except ValueError as error:
        raise pytest.UsageError(f"skim: [tool.skim] in {path}: {error}") from None
    for name, value in config.stash[_ADOPTED].items():
        parser._inidict[name] = (*declared[name][:2], value)
        config._inicache.pop(name, None)


def tool_settings(config: pytest.Config) -> dict[str, Any]:
    """Those that the table has, whether or not they are overruled."""
    return config.stash.get(_ADOPTED, {})
