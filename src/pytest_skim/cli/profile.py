"""`skim profile [OPTIONS] [-- PYTEST ARGS]`."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_skim.cli import CHECK_FAILED, INTERRUPTED, OK, USAGE_ERROR
from pytest_skim.cli.parsing import Parser
from pytest_skim.profile import files, tools
from pytest_skim.profile.baselines import DEFAULT_STORAGE, Storage
from pytest_skim.profile.errors import ProfileError, require_extra, tell
from pytest_skim.profile.gates import Gate
from pytest_skim.profile.measure import Command, PytestFailed
from pytest_skim.profile.report import Report, take
from pytest_skim.session.launch import was_started_as_module
from pytest_skim.speedups.gcpause import Pause
from pytest_skim.text import printable

_ROUNDS_FOR_BASELINES = 5
_LAUNCH_SECONDS = 0.05  # by then pytest's process is on its way
_STDOUT = Path("-")
_OUTPUTS = ("json", "markdown", "html", "benchmark_json", "flamegraph", "pstats")


def _parser() -> Parser:
    parser = Parser(
        prog="skim profile",
        usage="%(prog)s [OPTIONS] [-- PYTEST ARGS]",
        description="Collect the tests in a fresh process. Show where the time goes, and what to change.",
        allow_abbrev=False,
    )
    add = parser.add_argument_group("measuring").add_argument
    add("--run", action="store_true", help="run the tests too")
    add("--rounds", type=int, metavar="N", help="measure N times; default: 1, or 5 to save or compare")
    add(
        "--python",
        default=sys.executable,
        metavar="PATH",
        help="the project's interpreter, if not skim's own",
    )
    add = parser.add_argument_group("output").add_argument
    add(
        "--json",
        type=Path,
        nargs="?",
        const=_STDOUT,
        metavar="FILE",
        help="everything; with no FILE, printed",
    )
    add("--markdown", type=Path, metavar="FILE", help="a summary for CI")
    add("--html", type=Path, metavar="FILE", help="one self-contained page")
    add("--benchmark-json", type=Path, metavar="FILE", help="the timings, as pytest-benchmark saves them")
    add(
        "--flamegraph",
        type=Path,
        metavar="FILE",
        help="one more run under py-spy: SVG for *.svg, else speedscope",
    )
    add("--pstats", type=Path, metavar="FILE", help="one more run under cProfile")
    add = parser.add_argument_group("baselines and gates").add_argument
    add("--save", metavar="NAME", help="save the result as a baseline")
    add("--autosave", action="store_true", help="save it under the name of the current commit")
    add(
        "--compare",
        nargs="?",
        const="",
        metavar="NAME",
        help="a baseline's name, number or file; default: the newest",
    )
    add(
        "--compare-fail",
        action="append",
        default=[],
        metavar="EXPR",
        help="exit 1 on more growth than median:10%%, min:0.5, modules:20 or memory:10%%; repeatable",
    )
    add(
        "--forbid",
        action="append",
        default=[],
        metavar="MODULE",
        help="exit 1 if MODULE is imported; repeatable",
    )
    add(
        "--storage",
        type=Path,
        default=DEFAULT_STORAGE,
        metavar="DIR",
        help="where baselines are; default: %(default)s",
    )
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    options, for_pytest = parser.parse_with_pytest_arguments(arguments)
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if bad := [name for name in options.forbid if not all(part.isidentifier() for part in name.split("."))]:
        parser.error(f"--forbid takes one module name, as in an import statement, not {bad[0]!r}")
    command = Command(for_pytest, options.python, options.run, imports_from_here=was_started_as_module())
    try:
        with Pause().holding():  # a trace is many objects, and no garbage
            return _profile(command, options)
    except ProfileError as error:
        tell(error)
        return USAGE_ERROR
    except PytestFailed as failure:
        for line in failure.output.rstrip().splitlines():
            print(printable(line), file=sys.stderr)
        tell(failure)
        return failure.exit_code or CHECK_FAILED
    except KeyboardInterrupt:
        tell("interrupted")
        return INTERRUPTED


def _profile(command: Command, options: argparse.Namespace) -> int:
    storage, gates = Storage(options.storage), [Gate.parse(text) for text in options.compare_fail]
    baseline = storage.find(options.compare or "") if gates or options.compare is not None else None
    saves = options.save is not None or options.autosave
    if saves:
        files.check_writable(storage.next_path("autosave" if options.save is None else options.save))
    _check_outputs(options)

    rounds = options.rounds or (_ROUNDS_FOR_BASELINES if saves or baseline else 1)
    # Timings that are kept or compared get the machine to themselves.
    has_spare_core = not saves and not baseline and (os.cpu_count() or 1) > 1
    modules = ["analysis"] if options.json == _STDOUT else ["analysis", "render.terminal"]
    with _loading_meanwhile(modules if has_spare_core else []):
        report = take(command, rounds, baseline, gates, options.forbid)

    summary = report.profile.summary
    _write_files(report, options)
    passed = all(check.passed for check in report.checks)
    # Saved, the regression would be the baseline of the next attempt, which would pass.
    saved = saves and passed and storage.save(options.save or summary.commit[:8] or "unversioned", summary)
    _print(report, as_json=options.json == _STDOUT)
    if saved:
        tell(f"saved {saved}")
    elif saves:
        tell("not saved, as a gate failed: to accept the growth, save without the gate")
    for path, write in [(options.flamegraph, tools.write_flamegraph), (options.pstats, tools.write_pstats)]:
        if path and (failure := write(command, path)):
            tell(failure)
    return summary.exit_code or (OK if passed else CHECK_FAILED)


@contextlib.contextmanager
def _loading_meanwhile(modules: list[str]) -> Iterator[None]:
    """Import what the report needs while this process only waits for pytest."""

    def load() -> None:
        with contextlib.suppress(Exception):  # the real import will report it
            for name in modules:
                importlib.import_module(f"pytest_skim.profile.{name}")

    loader = threading.Timer(_LAUNCH_SECONDS, load)
    loader.start()
    try:
        yield
    finally:
        loader.cancel()
        loader.join()


def _check_outputs(options: argparse.Namespace) -> None:
    if options.json != _STDOUT:
        require_extra("rich", "the terminal report")
    if options.html:
        require_extra("jinja2", "--html")
    if options.flamegraph:
        tools.find_py_spy()
    for path in filter(None, (getattr(options, name) for name in _OUTPUTS)):
        if path.suffix == ".py":  # as in `skim profile --json tests/test_x.py`
            raise ProfileError(f"will not write a report to {path}; pytest's arguments go after --")
        files.check_writable(path)


def _write_files(report: Report, options: argparse.Namespace) -> None:
    if options.json and options.json != _STDOUT:
        files.write(options.json, report.to_json())
    if options.markdown:
        from pytest_skim.profile.render.markdown import markdown

        files.write(options.markdown, markdown(report))
    if options.benchmark_json:
        from pytest_skim.profile.render.benchmark import benchmark_json

        files.write(options.benchmark_json, benchmark_json(report.profile.summary))
    if options.html:
        from pytest_skim.profile.render.html import page

        files.write(options.html, page(report))


def _print(report: Report, as_json: bool) -> None:
    if as_json:
        sys.stdout.write(report.to_json())
    else:
        from pytest_skim.profile.render.terminal import show_report

        show_report(report)
