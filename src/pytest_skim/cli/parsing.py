"""Command lines."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from pytest_skim import __version__, split_at_dashes
from pytest_skim.cli import USAGE_ERROR
from pytest_skim.text import printable


class Parser(argparse.ArgumentParser):
    """Exits on wrong usage with pytest's code for it."""

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(USAGE_ERROR, f"{self.prog}: error: {message}\n")

    def parse_with_pytest_arguments(self, arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """The command's own options, and the words after `--`."""
        own, rest = split_at_dashes([*arguments])
        options, unknown = self.parse_known_args(own)
        if unknown:
            example = printable(f"{self.prog} -- {' '.join(unknown)}")
            self.error(f"unknown arguments; pytest's go after --, as in: {example}")
        return options, rest[1:]


def without_command(arguments: Sequence[str], summaries: Mapping[str, str]) -> NoReturn:
    """Show the help, the version, or what is wrong."""
    parser = Parser(prog="skim", description="The companion of `pytest --skim`.")
    parser.add_argument("--version", action="version", version=f"skim {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in summaries.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(arguments)
    parser.error("the command must come first")
