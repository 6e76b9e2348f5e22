"""`skim list [--static] [--json] [PYTEST ARGS]`. It imports no more than the answer takes."""

from __future__ import annotations

import os
import sys

from pytest_skim import split_at_dashes
from pytest_skim.cli import INTERRUPTED, silence_output
from pytest_skim.listing import memo

_HELP = """\
usage: skim list [--static] [--json] [PYTEST ARGS]

Print the ids that `pytest --collect-only -q` would, in its order, and exit as it would.

options:
  --static  run no project code, and mark the entries that may be incomplete
  --json    print JSON, with each test's file, line and marks
"""


def main(arguments: list[str]) -> int:
    # Not argparse: all other words are pytest's, and must reach it as they are.
    options, rest = split_at_dashes(arguments)
    own = {"--static", "--json", "--help", "-h"}.intersection(options)
    words = [word for word in options if word not in own]
    words += rest if words else rest[1:]
    if own & {"--help", "-h"}:
        print(_HELP, end="")
        return 0
    try:
        if "--static" in own:
            from pytest_skim.cli import list_static

            return list_static.main(words, "--json" in own)
        return _exact(words, "--json" in own)
    except KeyboardInterrupt:
        return INTERRUPTED


def _exact(words: list[str], as_json: bool) -> int:
    question = ["--json", *words] if as_json else words
    if remembered := memo.read(question):
        _write(remembered[0])
        return remembered[1]
    from pytest_skim.listing.arguments import read_arguments
    from pytest_skim.listing.recall import recall

    recalled = recall(read_arguments(words), as_json)
    if recalled.output is not None:
        _write(recalled.output)
        recalled.remember(question)
        return recalled.exit_code
    from pytest_skim.listing.child import collect
    from pytest_skim.text import printable

    output, exit_code, messages = collect(words, recalled.listings, recalled.has_pinned, as_json)
    _write(output)
    for line in messages.splitlines():
        print(printable(line), file=sys.stderr)
    return exit_code


def _write(output: bytes) -> None:
    stream = sys.stdout
    try:
        if (
            stream.isatty()
            or os.linesep != "\n"
            or stream.encoding.lower() != "utf-8"
            or not hasattr(stream, "buffer")
        ):
            from pytest_skim.text import printable

            text = output.decode()
            text = "\n".join(map(printable, text.split("\n"))) if stream.isatty() else text
            stream.write(text.encode(stream.encoding, "backslashreplace").decode(stream.encoding))
        else:
            stream.buffer.write(output)
        stream.flush()
    except BrokenPipeError:  # the exit code is still pytest's
        silence_output()
