"""pytest's own making of parameter ids, and the rules of collection that differ between its versions."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

ID_SETTINGS = (
    "disable_test_id_escaping_and_forfeit_all_rights_to_community_support",
    "empty_parameter_set_mark",
    "parametrize_long_str_id_strategy",
    "strict",
    "strict_parametrization_ids",
)
WALKS_FIXTURES_DEPTH_FIRST = MERGES_OVERLAPPING_ARGUMENTS = pytest.version_tuple >= (9,)
LEAVES_OUT_ABSTRACT_CLASSES = pytest.version_tuple >= (8, 4)
MATCHES_PRIVATE_ATTRIBUTES = pytest.version_tuple < (9, 2)


class Rejected(Exception):
    """pytest would report an error for these parameters. The cause, if any, came from the caller's values."""


class IdRules:
    """Stands in for the configuration, with no plugin to ask."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.getini = settings.get
        self.hook = self

    def pytest_make_parametrize_id(self, **_: object) -> None:
        return None

    def ids(self, names: Any, values: Sequence[Any], ids: Any) -> list[str | None]:
        """One for each case, and None for a hidden one. An empty list of values makes one case."""
        try:
            with warnings.catch_warnings(action="ignore"):
                made = self._make(names, values, ids)
        except (Exception, pytest.fail.Exception) as error:
            raise Rejected(str(error).strip().partition("\n")[0]) from error.__cause__ or error
        return [one if isinstance(one, str) else None for one in made]

    def _make(self, names: Any, values: Sequence[Any], ids: Any) -> Sequence[object]:
        from _pytest.mark.structures import ParameterSet
        from _pytest.python import IdMaker

        config: Any = self
        names, cases = ParameterSet._for_parametrize(names, values, IdRules.ids, config, nodeid="")
        listed = None if callable(ids) else ids
        if listed and len(listed) != len(cases):
            raise ValueError("the number of ids differs from the number of cases")
        known = {"argnames": names, "parametersets": cases, "ids": listed, "config": config}
        known["idfn"] = ids if callable(ids) else None
        maker: Any = IdMaker
        made: Sequence[object] = maker(
            **{field.name: known.get(field.name) for field in dataclasses.fields(maker)}
        ).make_unique_parameterset_ids()
        return made


def built_in_fixtures(config: pytest.Config) -> list[str]:
    from _pytest.fixtures import getfixturemarker

    plugins = [plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, type(sys))]
    markers = ((name, getfixturemarker(value)) for plugin in plugins for name, value in vars(plugin).items())
    # The two for tmpdir are registered only once pytest is configured.
    return sorted(
        {
            "request",
            "tmpdir",
            "tmpdir_factory",
            *(marker.name or name for name, marker in markers if marker is not None),
        }
    )


def matches_any(path: str, patterns: Iterable[str]) -> bool:
    """As for `python_files` and `norecursedirs`."""
    from _pytest.pathlib import fnmatch_ex

    return any(fnmatch_ex(pattern, Path(path)) for pattern in patterns)


def is_environment(folder: str) -> bool:
    from _pytest.main import _in_venv

    return _in_venv(Path(folder))


def puts_requested_fixtures_first() -> bool:
    """Whether the fixtures that a test asks for come before all those that they ask for, as up to 9.0."""
    return not hasattr(sys.modules["_pytest.fixtures"], "traverse_fixture_closure")
