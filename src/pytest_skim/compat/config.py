"""pytest's configuration, and its plugins' settings."""

from __future__ import annotations

import contextlib
import copy
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pytest

from pytest_skim.compat.tool_table import adopt_tool_table


class _SettingsRead(Exception):
    pass


@contextlib.contextmanager
def settings_only(
    arguments: list[str], add_options: Callable[[pytest.Parser], None]
) -> Iterator[pytest.Config]:
    """The configuration that pytest would use here, with no conftest or other plugin loaded."""
    from _pytest.config import get_config

    def stop(*_: object, **__: object) -> None:
        raise _SettingsRead

    config = get_config(arguments)
    add_options(config._parser)
    config._consider_importhook = stop  # type: ignore[method-assign]
    try:
        with contextlib.suppress(_SettingsRead):
            config.parse(list(arguments))
        adopt_tool_table(config)
        yield config
    finally:
        config._ensure_unconfigure()


def parse_known(config: pytest.Config, words: list[str]) -> tuple[Any, list[str]]:
    """The options that pytest itself has, and the words that are left over."""
    return config._parser.parse_known_and_unknown_args(words, namespace=copy.copy(config.option))


def option_defaults(config: pytest.Config) -> dict[str, object]:
    """Every option's default by its `dest`. Without them, no option counts as left at its default."""
    try:
        parser: Any = config._parser
        options = [option for group in (parser._anonymous, *parser._groups) for option in group.options]
    except AttributeError:
        return dict.fromkeys(vars(config.option), NotImplemented)
    return {option.dest: getattr(option, "default", None) for option in reversed(options)}


def ini_settings(config: pytest.Config) -> dict[str, object]:
    """The settings as written, overrides included."""
    written = getattr(config, "_inicfg", None)
    if written is None:
        written = config.inicfg
    settings = {name: getattr(value, "value", value) for name, value in written.items()}
    for override in getattr(config.option, "override_ini", None) or ():
        name, _, value = override.partition("=")
        settings[name] = value
    return settings


def ini_type(config: pytest.Config, name: str) -> object:
    try:
        return config._parser._inidict[name][1]
    except (AttributeError, LookupError):
        return None


def unsplit_ini(config: pytest.Config, name: str) -> str | None:
    """The text of a setting that pytest would split into words, comments and all. None for a TOML list."""
    declared = config._parser._inidict
    description, _, default = original = declared[name]
    declared[name] = (description, "string", default)
    try:
        with warnings.catch_warnings(action="ignore"):  # that a list is no string
            value = config._getini(name)
    except (AttributeError, TypeError, pytest.UsageError):
        return None
    finally:
        declared[name] = original
    return value if isinstance(value, str) else None


def ini_or_none(config: pytest.Config, name: str) -> Any:
    """A setting that this version of pytest, or this set of plugins, may not have."""
    try:
        return config.getini(name)
    except ValueError:
        return None


def markers_allowed_in_expressions(config: pytest.Config) -> list[str] | None:
    """None where `-m` may name any."""
    is_strict = ini_or_none(config, "strict_markers")
    if not (ini_or_none(config, "strict") if is_strict is None else is_strict):
        return None
    return sorted({line.split(":")[0].split("(")[0].strip() for line in config.getini("markers")})


def coverage_threshold(config: pytest.Config) -> float:
    """The one that pytest-cov applies at the end of this run."""
    options = getattr(config.pluginmanager.get_plugin("_cov"), "options", None)
    return 0 if getattr(options, "no_cov", False) else getattr(options, "cov_fail_under", 0) or 0


def is_coverage_measured() -> bool:
    coverage: Any = getattr(sys.modules.get("coverage"), "Coverage", None)
    return hasattr(coverage, "current") and coverage.current() is not None


def tests_that_failed(config: pytest.Config) -> set[str]:
    """Ids that `--lf` remembers, from any earlier run."""
    return set(map(str, getattr(config.pluginmanager.get_plugin("lfplugin"), "lastfailed", ())))


def files_that_failed_to_collect(config: pytest.Config) -> set[str]:
    return {node_id for node_id in tests_that_failed(config) if "::" not in node_id}


def bytecode_suffix(config: pytest.Config) -> str:
    """How the name of a test file's entry in `__pycache__` ends."""
    tag = sys.implementation.cache_tag
    if config.getoption("assertmode", "plain") == "plain":
        return f".{tag}.pyc"
    return f".{tag}-pytest-{pytest.__version__}.py{'c' if __debug__ else 'o'}"


def has_own_test_loop(config: pytest.Config) -> bool:
    """Whether a plugin other than xdist replaces pytest's loop over the tests."""
    loops = (hook for hook in config.hook.pytest_runtestloop.get_hookimpls())
    homes = {hook.function.__module__ for hook in loops if not hook.wrapper and not hook.hookwrapper}
    return not homes <= {
        "_pytest.main",
        "xdist.dsession",
        "xdist.remote",
        "__channelexec__",
        "pytest_skim.guard.floor",
    }


def is_started_from_command_line() -> bool:
    """Whether this process exists only to run pytest, as opposed to a call of `pytest.main`."""
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name in ("console_main", "_console_main"):
            return bool(frame.f_globals.get("__name__") == "_pytest.config")
        if frame.f_code.co_name == "wrap_session":  # this run is inside another
            return False
        frame = frame.f_back
    return False


def will_hand_out_tests(options: Any, environment: Mapping[str, str]) -> bool:
    """Whether this process is about to become xdist's controller, which collects nothing."""
    has_workers = getattr(options, "numprocesses", None) and not (options.collectonly or options.usepdb)
    return bool(has_workers) and "PYTEST_XDIST_WORKER" not in environment
