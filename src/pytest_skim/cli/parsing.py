"""Command lines."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from pytest_skim import __version__
from pytest_skim.cli import USAGE_ERROR


class Parser(argparse.ArgumentParser):
    """Exits on wrong usage with pytest's code for it."""

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(USAGE_ERROR, f"{self.prog}: error: {message}\n")


def without_command(arguments: Sequence[str], summaries: Mapping[str, str]) -> NoReturn:
    """Show the help, the version, or what is wrong."""
    parser = Parser(prog="skim", description="The companion of `pytest --skim`.")
    parser.add_argument("--version", action="version", version=f"skim {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in summaries.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(arguments)
    parser.error("the command must come first")
