"""`skim watch ARGS`: `skim pytest --ff ARGS`, again after each save."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from pytest_skim import SAVED_VARIABLE
from pytest_skim.cli import OK, USAGE_ERROR
from pytest_skim.records.inputs import CONFIG_FILES
from pytest_skim.text import printable

_QUIET_MS = 50
_PASSED = (0, 5)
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
        with tempfile.TemporaryDirectory() as folder:
            _run_after_each(saves, command, Path(folder, "saved.json"))
    except KeyboardInterrupt:
        return OK


def _run_after_each(saves: Iterator[set[str]], command: list[str], note: Path) -> NoReturn:
    """`--skim-changed` reads the note, and then compares with the traces in place of its ref."""
    since_a_pass: set[str] | None = None
    while True:
        note.write_text(json.dumps(None if since_a_pass is None else sorted(since_a_pass)))
        if _run(command, {**os.environ, SAVED_VARIABLE: str(note)}) in _PASSED:
            since_a_pass = set()
        saved = _next_save(saves)
        since_a_pass = None if since_a_pass is None else since_a_pass | saved
        name = min(filter(os.path.isfile, saved), default=min(saved))  # an editor's temporary file is gone
        print(f"\nskim: {printable(os.path.relpath(name))} changed", flush=True)


def _run(command: list[str], environment: dict[str, str]) -> int:
    with subprocess.Popen(command, env=environment) as run:
        try:
            return run.wait()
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
