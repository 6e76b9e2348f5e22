"""Options and wiring. Every pytest run loads this, so it imports nothing. PYTEST_DONT_REWRITE"""

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from pytest_skim import JOB_VARIABLE, may_have_tool_table, pyproject_of

# `skim audit` loads this plugin into a run that must be plain pytest's, whatever the configuration says.
_AUDIT = "pytest_skim.guard.audit.probe"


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
        help="Collect with skim and with plain pytest, run no test, and exit 1 if the two differ.",
    )
    add("--skim-shard", metavar="I/N", help="Import and run part I of N, from 1. 'auto' asks the CI system.")
    add("--skim-durations", metavar="PATH", help="The durations that balance shards and workers.")
    add("--skim-dist", action="store_true", help="With -n: each worker imports only the files that it runs.")
    add(
        "--skim-changed",
        nargs="?",
        const="auto",
        type=lambda ref: ref or "auto",
        metavar="REF",
        help="Run only the tests that the change since the merge base with REF can reach.",
    )
    add("--skim-trace", action="store_true", help="Record what each test uses, for --skim-changed.")
    add("--skim-floor", metavar="N", help="Exit 1, before any test runs, if fewer than N tests are selected.")
    add("--skim-receipt", metavar="PATH", help="Write which tests ran, and how the run ended, to this file.")
    ini = parser.addini
    ini("skim", "Switch --skim on.", type="bool", default=False)
    ini("skim_always", "Globs of test files that are always imported.", type="args")
    ini("skim_cache_dir", "Where skim keeps its cache. Default: inside pytest's cache folder.")
    number: Any = "int" if pytest.version_tuple >= (8, 4) else "string"
    limit = "The size limit of skim's cache, in MB. Default: 256, or 8 for every 1,000 test files."
    ini("skim_cache_limit", limit, type=number, default=256)
    ini("skim_commands", "Globs of read-only commands that skim may run again.", type="linelist")
    ini("skim_ignore_inputs", "Globs of paths, variables and programs that cannot change tests.", type="args")
    ini("skim_with_coverage", "Skip files even under a coverage threshold.", type="bool", default=False)
    ini("skim_durations", "The default of --skim-durations. Default: .skim_durations or .test_durations.")
    ini("skim_unsplit", "Globs of test files that are never split among shards or workers.", type="args")
    ini("skim_changed_ignore", "Globs of files whose changes reach no test.", type="args")
    ini("skim_changed_map", "What a change reaches: GLOB -> GLOB..., one a line.", type="linelist")
    ini("skim_floor", "The default of --skim-floor.", type=number, default=0)
    ini("skim_audit_accept", "Findings that `skim audit` accepts: CODE [GLOB], one a line.", type="linelist")


def _setting(config: pytest.Config, name: str, kind: str) -> Any:
    try:
        return config.getini(name)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"skim: the setting '{name}' must be {kind}: {error}") from None


def _wants_spreading(options: Any) -> bool:
    return options.skim_dist or options.skim_shard is not None or options.skim_changed is not None


def _wants_skipping(config: pytest.Config, options: Any) -> bool:
    is_implied = options.skim_name or options.skim_verify or options.skim_explain or options.skim_trace
    if is_implied or _wants_spreading(options):
        return True
    return bool(_setting(config, "skim", "true or false") if options.skim is None else options.skim)


def _wants_guards(config: pytest.Config, options: Any) -> bool:
    if options.skim_receipt is not None or options.skim_floor is not None:
        return True
    return bool(os.environ.get("PYTEST_COLLECT_FLOOR") or _setting(config, "skim_floor", "a whole number"))


def _import_without_rewriting(config: pytest.Config) -> None:
    from importlib.machinery import PathFinder

    class StockImport:
        """pytest would rewrite the asserts of every module of this package, and pass over its bytecode."""

        @staticmethod
        def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
            return PathFinder.find_spec(name, path) if name.startswith("pytest_skim.") else None

    finder: Any = StockImport()
    sys.meta_path.insert(0, finder)
    config.add_cleanup(lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None)


def _find_reach(*arguments: Any) -> Any:
    from pytest_skim.changed.reach import find_reach  # shards and workers do without it

    return find_reach(*arguments)


def _make_choice(*arguments: Any) -> Any:
    from pytest_skim.changed.choice import Choice

    return Choice(*arguments)


def _start(config: pytest.Config, options: Any, in_time: bool) -> None:
    plugins = config.pluginmanager
    if may_have_tool_table(pyproject_of(config.rootpath, config.inipath)):
        _import_without_rewriting(config)
        from pytest_skim.compat.tool_table import adopt_tool_table

        adopt_tool_table(config)
    if plugins.has_plugin(_AUDIT):
        return
    guards = None
    # `skim list` runs no test, so it has no use for a floor or a receipt.
    is_listing = JOB_VARIABLE in os.environ or plugins.has_plugin("skim-list-job")
    if not is_listing and not plugins.has_plugin("skim-guards") and _wants_guards(config, options):
        _import_without_rewriting(config)
        from pytest_skim.guard.guards import Guards

        guards = Guards(config, options)
        plugins.register(guards, "skim-guards")
    if not plugins.has_plugin("skim-run") and _wants_skipping(config, options):
        _import_without_rewriting(config)
        from pytest_skim.listing.observer import observer_for
        from pytest_skim.session.run import Run

        observer = observer_for(config)
        plugins.register(run := Run(config, options, in_time, observer), "skim-run")
        plugins.register(observer, "skim-list-job" if is_listing else "skim-listing")
        if options.skim_trace or options.skim_changed is not None:
            from pytest_skim.changed.recording import Recording

            plugins.register(Recording(config, run), "skim-recording")
    if not plugins.has_plugin("skim-portion") and _wants_spreading(options):
        from pytest_skim.sharding.portion import Portion

        plugins.register(Portion(config, _find_reach, _make_choice), "skim-portion")
    if guards is not None:
        guards.claim_environment()  # only now: `Run` keeps the original, to start again with


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    __tracebackhide__ = True
    _start(early_config, early_config.known_args_namespace, in_time=True)
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_cmdline_main")
def pytest_around_main(config: pytest.Config) -> Generator[None, int, int]:
    __tracebackhide__ = True
    _start(config, config.option, in_time=False)
    guards: Any = config.pluginmanager.get_plugin("skim-guards")
    exit_code: int = (yield) if guards is None else (yield from guards.around_main())
    return exit_code


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config, options = session.config, vars(session.config.option)
    workspace = getattr(config.pluginmanager.get_plugin("skim-run"), "workspace", None)
    if workspace is None or options["skim"] is False or not config.pluginmanager.has_plugin("dsession"):
        return
    # xdist has put a number in the place of "auto" by now. Workers that are named one by one may differ.
    asked_for = vars(config.known_args_namespace).get("numprocesses")
    if (asked_for in ("auto", "logical") or (asked_for and options["skim_dist"])) and options[
        "dist"
    ] != "each":
        from pytest_skim.sharding.workers.headcount import Headcount

        config.pluginmanager.register(Headcount(config, workspace))


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    run: Any = config.pluginmanager.get_plugin("skim-run")
    if run is None or not config.option.skim_verify or config.option.help:
        return None
    from pytest_skim.session.verify import verify

    return verify(config, run.environment)
