"""`skim watch ARGS`: `skim pytest --ff ARGS`, again after each save."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator

from pytest_skim.cli import OK, USAGE_ERROR
from pytest_skim.records.inputs import CONFIG_FILES
from pytest_skim.text import printable

_QUIET_MS = 50
_HELP = (
    "usage: skim watch [PYTEST ARGS]\n\nRun `skim pytest` after each save, failures first. Ctrl-C ends it."
)


def main(arguments: list[str]) -> int:
    if arguments in (["-h"], ["--help"]):
        print(_HELP)
        return OK
    try:
        import watchfiles
    except ImportError:
        print("skim: watch needs the extra: pip install '/path/to/pytest-skim[watch]'", file=sys.stderr)
        return USAGE_ERROR
    from pytest_skim.warm.project import project_folder

    # Without its cache, pytest has no --ff.
    order = [] if any("no:cacheprovider" in word for word in arguments) else ["--ff"]
    command = [sys.executable, *sys.orig_argv[1 : -len(arguments) - 1], "pytest", *order, *arguments]
    batches = watchfiles.watch(
        project_folder(), step=_QUIET_MS, rust_timeout=_QUIET_MS, yield_on_timeout=True
    )
    saves = ({path for _, path in batch} for batch in batches)
    try:
        next(saves)  # the watching starts here
        while True:
            _run(command)
            saved = sorted(_next_save(saves))
            print(printable(f"\nskim: {os.path.relpath(saved[0])} changed"), flush=True)
    except KeyboardInterrupt:
        return OK


def _run(command: list[str]) -> None:
    with subprocess.Popen(command) as run:
        try:
            run.wait()
        except KeyboardInterrupt:  # the run has had it too, and will report
            run.wait()
            raise


def _next_save(saves: Iterator[set[str]]) -> set[str]:
    """Of what changed during the run, only source and settings count: the rest may be its own output."""
    during = set[str]().union(*iter(lambda: next(saves), set()))
    if edited := {path for path in during if path.endswith((".py", *CONFIG_FILES)) and os.path.exists(path)}:
        return edited
    print("skim: waiting for a save", flush=True)
    return next(filter(None, saves))
