"""Options and wiring. Every pytest run loads this, so it imports nothing. PYTEST_DONT_REWRITE"""

import sys
from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("skim", "importing only what a run needs").addoption
    add("--skim", action="store_true", default=None, help="Do not import test files with no selected test.")
    add("--no-skim", action="store_false", dest="skim", default=None, help="Import every test file.")
    add(
        "--skim-name",
        default="",
        metavar="WORD",
        help="Like -k, but matches only file, class and function names, so it needs no cache.",
    )
    add("--skim-explain", action="store_true", help="Show why each test file is imported or not.")
    add(
        "--skim-verify",
        action="store_true",
        help="Collect with and without skipping, run no test, and exit 1 if the two differ.",
    )
    ini = parser.addini
    ini("skim", "Switch --skim on.", type="bool", default=False)
    ini("skim_always", "Globs of test files that are always imported.", type="args")
    ini("skim_cache_dir", "Where skim keeps its cache. Default: inside pytest's cache folder.")
    number: Any = "int" if pytest.version_tuple >= (8, 4) else "string"
    ini("skim_cache_limit", "The size limit of skim's cache, in MB. Default: 256.", type=number, default=256)
    ini("skim_commands", "Globs of read-only commands that skim may run again.", type="linelist")
    ini("skim_ignore_inputs", "Globs of paths, variables and programs that cannot change tests.", type="args")
    ini("skim_with_coverage", "Skip files even under a coverage threshold.", type="bool", default=False)


def _is_wanted(config: pytest.Config, options: Any) -> bool:
    if options.skim_name or options.skim_verify or options.skim_explain:
        return True
    try:
        return bool(config.getini("skim") if options.skim is None else options.skim)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"skim: the setting 'skim' must be true or false: {error}") from None


def _start(config: pytest.Config, options: Any, in_time: bool) -> None:
    if config.pluginmanager.has_plugin("skim-run") or not _is_wanted(config, options):
        return
    from importlib.machinery import PathFinder

    class StockImport:
        """pytest would rewrite the asserts of every module of this package, and pass over its bytecode."""

        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
            return PathFinder.find_spec(name, path) if name.startswith("pytest_skim.") else None

    finder: Any = StockImport()
    sys.meta_path.insert(0, finder)
    config.add_cleanup(lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None)
    from pytest_skim.collect.run import Run

    config.pluginmanager.register(Run(config, options, in_time), "skim-run")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    __tracebackhide__ = True
    _start(early_config, early_config.known_args_namespace, in_time=True)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    _start(config, config.option, in_time=False)
    if not config.option.skim_verify or config.option.help:
        return None
    from pytest_skim.collect.verify import verify

    return verify(config, config.pluginmanager.get_plugin("skim-run").environment)  # type: ignore[union-attr]
