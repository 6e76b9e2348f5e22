"""`skim list [--static] [--json] [PYTEST ARGS]`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from pytest_skim.listing.arguments import read_arguments
from pytest_skim.listing.recall import recall

_INTERRUPTED = 2
_HELP = """\
usage: skim list [--static] [--json] [PYTEST ARGS]

Print the ids that `pytest --collect-only -q` would, in its order, and exit as it would.

options:
  --static  run no project code, and mark the entries that may be incomplete
  --json    print JSON, with each test's file, line and marks
"""


def main(arguments: Sequence[str]) -> int:
    # Not argparse: all other words are pytest's, and must reach it as they are.
    end = arguments.index("--") if "--" in arguments else len(arguments)
    own = {"--static", "--json", "--help", "-h"}.intersection(arguments[:end])
    words = [word for word in arguments[:end] if word not in own]
    words += arguments[end + (not words) :]
    if own & {"--help", "-h"}:
        print(_HELP, end="")
        return 0
    try:
        if "--static" in own:
            from pytest_skim.cli import list_static

            return list_static.main(words, "--json" in own)
        return _exact(words, "--json" in own)
    except KeyboardInterrupt:
        return _INTERRUPTED


def _exact(words: list[str], as_json: bool) -> int:
    output, exit_code, shelf, has_pinned = recall(read_arguments(words), as_json)
    messages = ""
    if output is None:
        from pytest_skim.listing.child import collect
        from pytest_skim.listing.job import Mode

        output, exit_code, messages = collect(
            words, shelf, Mode.SELECT if has_pinned else Mode.REFRESH, as_json
        )
    _write(output)
    if messages:
        from pytest_skim.text import printable

        print(*map(printable, messages.splitlines()), sep="\n", file=sys.stderr)
    return exit_code


def _write(output: str) -> None:
    try:
        for start in range(0, len(output), 2**20):
            piece = output[start : start + 2**20]
            try:
                sys.stdout.write(piece)
            except UnicodeEncodeError:
                sys.stdout.write(
                    piece.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
                )
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`. Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
