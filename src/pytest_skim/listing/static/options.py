"""The command line and the configuration, read by pytest's own parser with no plugin loaded."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from typing import Any

import pytest

from pytest_skim.compat.config import bytecode_suffix, ini_or_none, ini_settings, parse_known
from pytest_skim.compat.parameters import ID_SETTINGS, built_in_fixtures
from pytest_skim.listing.static.model import Context

_SETTINGS = ("python_classes", "python_functions", "usefixtures", "collect_imported_tests", *ID_SETTINGS)
_PLUGIN_SETTINGS = ("asyncio_mode", "anyio_mode", "trio_mode")
# Options of common plugins whose value can be a path that exists.
_TAKING_A_PATH = dict.fromkeys(
    ("--alluredir", "--cov", "--cov-config", "--cov-report", "--durations-path", "--html",
     "--json-report-file", "--output", "--report-log", "--rsyncdir"),
    True,
)  # fmt: skip


class Options:
    def __init__(self, config: pytest.Config, arguments: Sequence[str]) -> None:
        self.config = config
        from_environment = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
        self._words = [*config.getini("addopts"), *from_environment, *_with_files_read(arguments)]
        self.values, left_over = parse_known(config, self._words)
        config.option.override_ini = self.values.override_ini  # parsing stopped before it was set
        self._foreign = [word for word in left_over if word.startswith("-") and word != "--"]

    def paths(self, takes_value: Mapping[str, bool]) -> list[str]:
        """The arguments that name tests. The word after an unknown option is one if it exists."""
        takes_value = {**_TAKING_A_PATH, **takes_value}
        kept, previous = [], ""
        for word in self._words:
            is_value = previous in self._foreign and "=" not in previous and not word.startswith("-")
            if is_value:
                is_path = os.path.exists(word.partition("::")[0]) or word.partition("::")[0].endswith(".py")
                is_attached = not previous.startswith("--") and len(previous) > 2
                is_value = takes_value.get(previous, not is_path and not is_attached)
            if not is_value and word not in self._foreign:
                kept.append(word)
            previous = word
        values, left_over = parse_known(self.config, kept)
        return [*map(str, values.file_or_dir), *(word for word in left_over if word != "--")]

    def context(self) -> Context:
        config, values = self.config, self.values
        settings = {name: ini_or_none(config, name) for name in _SETTINGS}
        written = ini_settings(config)
        for name in _PLUGIN_SETTINGS:
            settings[name] = self._foreign_value("--" + name.replace("_", "-")) or written.get(name)
        settings["bytecode_suffix"] = bytecode_suffix(config)
        limit = values.confcutdir or (config.inipath.parent if config.inipath else config.rootpath)
        search_path = [*(ini_or_none(config, "pythonpath") or ()), *sys.path]
        return Context(
            root=str(config.rootpath),
            conftest_limit=None if values.noconftest else os.path.abspath(limit),
            import_mode=values.importmode,
            search_path=list(dict.fromkeys(map(os.path.abspath, search_path))),
            plugins=self._plugins(),
            settings=settings,
            built_in_fixtures=built_in_fixtures(config),
            given=sorted({word.partition("=")[0] for word in self._foreign}),
            options={"doctestmodules": getattr(values, "doctestmodules", False)},
        )

    def _foreign_value(self, flag: str) -> str:
        words = [part for word in self._words for part in word.split("=", 1)]
        return next((words[index + 1] for index in range(len(words) - 2, -1, -1) if words[index] == flag), "")

    def _plugins(self) -> list[str]:
        named = [name.strip() for name in self.values.plugins]
        installed = {point.name: point.module for point in metadata.entry_points(group="pytest11")}
        is_off: Any = os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD") or getattr(
            self.values, "disable_plugin_autoload", False
        )
        names = [
            *named,
            *(() if is_off else sorted(installed)),
            *os.environ.get("PYTEST_PLUGINS", "").split(","),
        ]
        wanted = (name for name in names if name and not name.startswith("no:") and f"no:{name}" not in named)
        modules = dict.fromkeys(installed.get(name, name) for name in wanted)
        return [module for module in modules if not module.startswith("pytest_skim.")]


def _with_files_read(arguments: Sequence[str]) -> Iterator[str]:
    for word in arguments:
        if word.startswith("@") and os.path.isfile(word[1:]):
            with open(word[1:], encoding="utf-8", errors="surrogateescape") as file:
                yield from file.read().splitlines()
        else:
            yield word
