"""The `skim` command. Each subcommand is a module with a `main(arguments)`, loaded when named."""

from __future__ import annotations

import os
import sys

OK, CHECK_FAILED, INTERRUPTED, USAGE_ERROR = 0, 1, 2, 4  # as pytest
_BROKEN_PIPE = 141  # as a shell reports it
_COMMANDS = {
    "doctor": "compare skim with plain pytest, and name what blocks skipping",
    "pytest": "run `pytest --skim` from a warm process",
    "watch": "run `skim pytest` after each save",
    "warm": "show or stop the warm process",
    "list": "print the ids that pytest would collect",
    "profile": "show where start-up goes, and which line is to blame",
    "compare": "set saved profiles side by side",
    "defer": "move imports into the functions that use them",
    "audit": "compare the tests on disk with those that pytest collects",
    "run": "run the project's test command, with a receipt",
    "receipts": "check receipts, and claims against them",
    "cache": "show, prune or clear the cache",
}


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else [*argv]
    if not arguments or arguments[0] not in _COMMANDS:
        from pytest_skim.cli.parsing import without_command

        without_command(arguments, _COMMANDS)
    # Not importlib: `skim list` counts its milliseconds.
    command = __import__(f"pytest_skim.cli.{arguments[0]}", fromlist=["main"])
    try:
        exit_code: int = command.main(arguments[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        silence_output()
        return _BROKEN_PIPE
    return exit_code


def silence_output() -> None:
    """For when the reader has gone, as under `| head`. Python would complain again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
