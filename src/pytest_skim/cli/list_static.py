"""`skim list --static`"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from collections.abc import Iterator

import pytest

from pytest_skim.compat.config import settings_only
from pytest_skim.listing.static.lister import Answer, Lister
from pytest_skim.listing.static.model import Entry
from pytest_skim.listing.static.options import Options
from pytest_skim.listing.static.workers import RECURSION_LIMIT
from pytest_skim.plugin import pytest_addoption
from pytest_skim.session.settings import flush_store, open_store
from pytest_skim.text import printable

JSON_VERSION = 1


def main(pytest_arguments: list[str], as_json: bool) -> int:
    try:
        with _tuned_interpreter():
            entries, errors = _answer(pytest_arguments)
        code = pytest.ExitCode.OK if entries else pytest.ExitCode.NO_TESTS_COLLECTED
        code = pytest.ExitCode.INTERRUPTED if errors else code
    except (pytest.UsageError, pytest.fail.Exception, OSError) as error:
        entries, errors, code = [], [str(error).removeprefix("skim: ")], pytest.ExitCode.USAGE_ERROR
    if as_json:
        _write(
            json.dumps({"version": JSON_VERSION, "exit_code": code, "tests": [*map(_described, entries)]})
            + "\n"
        )
    else:
        _write("".join(map(_line, entries)))
    for message in errors:
        print("skim:", "\n".join(map(printable, message.strip().splitlines())), file=sys.stderr)
    return int(code)


def _answer(arguments: list[str]) -> Answer:
    with settings_only(arguments, pytest_addoption) as config:
        store = open_store(config)
        try:
            return Lister(Options(config, arguments), store).answer()
        finally:
            flush_store(config, store)
            if store.problem:
                print(printable(f"skim: {store.problem}"), file=sys.stderr)


@contextlib.contextmanager
def _tuned_interpreter() -> Iterator[None]:
    """Reading follows long chains of imports, and makes many objects that all stay in use."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()


def _described(entry: Entry) -> dict[str, object]:
    node_id, file, line, marks, reason = entry
    return {
        "id": node_id,
        "file": file,
        "line": line,
        "marks": marks,
        "complete": not reason,
        "reason": reason or None,
    }


def _line(entry: Entry) -> str:
    line = f"{entry.id}  # may be incomplete: {entry.reason}" if entry.reason else entry.id
    return (line if line.isprintable() else printable(line)) + "\n"


def _write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
