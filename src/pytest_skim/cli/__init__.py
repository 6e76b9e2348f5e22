"""The `skim` command. Each subcommand is a module with a `main(arguments)`, loaded when named."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from pytest_skim import __version__

OK, CHECK_FAILED, USAGE_ERROR = 0, 1, 4
_COMMANDS = {
    "list": "print the ids that pytest would collect",
    "profile": "show where start-up goes, and which line is to blame",
    "compare": "set saved profiles side by side",
    "defer": "move imports into the functions that use them",
    "audit": "compare the tests on disk with those that pytest collects",
    "run": "run the project's test command, with a receipt",
    "receipts": "check receipts, and claims against them",
    "cache": "show, prune or clear the cache",
}


class Parser(argparse.ArgumentParser):
    """Exits on wrong usage with pytest's code for it."""

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(USAGE_ERROR, f"{self.prog}: error: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else [*argv]
    if not arguments or arguments[0] not in _COMMANDS:
        parser = Parser(prog="skim", description="The companion of `pytest --skim`.")
        parser.add_argument("--version", action="version", version=f"skim {__version__}")
        commands = parser.add_subparsers(metavar="COMMAND", required=True)
        for name, summary in _COMMANDS.items():
            commands.add_parser(name, help=summary)
        parser.parse_args(arguments)
        parser.error("the command must come first")
    exit_code: int = importlib.import_module(f"pytest_skim.cli.{arguments[0]}").main(arguments[1:])
    return exit_code
