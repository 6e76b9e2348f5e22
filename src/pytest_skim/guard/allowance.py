"""An option's value that is a number of tests, or a share of them."""

from __future__ import annotations

import argparse
import re


class Allowance:
    def __init__(self, text: str) -> None:
        if not re.fullmatch(r"\d+|\d+(\.\d+)?%", text, re.ASCII):
            raise argparse.ArgumentTypeError(f"takes a number of tests or a percentage, not {text!r}")
        self._text = text

    def of(self, total: int) -> float:
        return float(self._text[:-1]) * total / 100 if self._text.endswith("%") else int(self._text)


def add_max_skipped(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-skipped",
        type=Allowance,
        metavar="N",  # argparse takes a % here for a format when it parses intermixed arguments
        help="how many tests may skip or xfail: N, or N%% of them (default: not all)",
    )
