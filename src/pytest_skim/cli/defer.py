"""`skim defer [--write] PATH...`."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_skim.cli import OK, USAGE_ERROR
from pytest_skim.cli.parsing import Parser
from pytest_skim.profile import files
from pytest_skim.profile.errors import ProfileError, require_extra, tell
from pytest_skim.text import printable
from pytest_skim.userfiles import counted

JSON_VERSION = 1


def main(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="skim defer",
        description="Move module-level imports into the functions that use them, and print the diff.",
    )
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder of test files and conftests")
    add(
        "--module",
        action="append",
        default=[],
        metavar="NAME",
        help="move only the imports of NAME; repeatable; default: all but pytest and the standard library",
    )
    add("--write", action="store_true", help="change the files")
    add("--json", action="store_true", help="print JSON")
    options = parser.parse_intermixed_args(arguments)
    try:
        require_extra("libcst", "skim defer")
        from pytest_skim.profile.defer.edits import find_edits

        edits, errors = find_edits(options.paths, options.module)
        changed = [edit for edit in edits if edit.moved]
        if options.write:
            for edit in changed:
                files.check_writable(edit.path)
            for edit in changed:
                files.write(edit.path, edit.after)
    except ProfileError as error:
        tell(error)
        return USAGE_ERROR

    for message in errors:
        tell(message)
    if options.json:
        document = {
            "version": JSON_VERSION,
            "written": options.write,
            "files": [edit.to_json() for edit in edits],
            "errors": errors,
        }
        print(json.dumps(document, indent=1))
    else:
        _print_diff(b"".join(edit.diff for edit in changed))
        for edit in edits:
            for binding, reason in edit.declined.items():
                print(
                    printable(f"{edit.name}:{binding.line}: {binding.imported} stays: {reason}"),
                    file=sys.stderr,
                )
        imports = counted(sum(len(edit.moved) for edit in changed), "import")
        amount = f"{imports} in {counted(len(changed), 'file')}"
        tell(
            f"moved {amount}"
            if options.write
            else f"would move {amount}{'; --write does it' if changed else ''}"
        )
    return USAGE_ERROR if errors else OK


def _print_diff(diff: bytes) -> None:
    """Byte for byte when redirected, so that it applies as a patch."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(diff)
    else:
        for line in diff.splitlines():
            print(printable(line.decode(errors="replace").expandtabs()))
    sys.stdout.flush()
