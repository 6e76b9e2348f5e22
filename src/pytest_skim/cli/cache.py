"""`skim cache info|prune|clear|merge`."""

from __future__ import annotations

import json
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_skim.cache import upkeep
from pytest_skim.cache.database import Store
from pytest_skim.cli import CHECK_FAILED, OK, USAGE_ERROR
from pytest_skim.cli.merging import merge
from pytest_skim.cli.parsing import Parser
from pytest_skim.compat.config import settings_only
from pytest_skim.plugin import pytest_addoption
from pytest_skim.session.settings import open_store
from pytest_skim.text import printable

JSON_VERSION = 1


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="skim cache", description="The cache of the project in the current folder.")
    parser.add_argument(
        "action",
        choices=["info", "prune", "clear", "merge"],
        help="show its place and size; drop other versions' entries and any over the limit; delete it; "
        "or add other caches to it",
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a folder of the project, if not the current one; for merge, the other caches",
    )
    parser.add_argument("-c", "--config-file", metavar="FILE", help="pytest's configuration file")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_intermixed_args(arguments)
    others = [Store(Path(path)) for path in options.paths] if options.action == "merge" else []
    if options.action == "merge" and not others:
        parser.error("merge needs the folders of the other caches")
    if absent := [other for other in others if not other.exists]:
        parser.error(printable(f"there is no cache in {absent[0].folder}"))
    if options.paths[1:] and not others:
        parser.error(f"{options.action} takes one folder")
    pytest_arguments = [] if others else options.paths
    pytest_arguments += ["-c", options.config_file] if options.config_file else []
    try:
        with settings_only(pytest_arguments, pytest_addoption) as config:
            store = open_store(config)
    except (pytest.UsageError, pytest.fail.Exception, OSError) as error:
        print(printable(f"skim: {str(error).removeprefix('skim: ')}"), file=sys.stderr)
        return USAGE_ERROR
    try:
        for other in others:
            merge(store, other)
        if problem := next(filter(None, (one.problem for one in (store, *others))), None):
            print(printable(f"skim: {problem}"), file=sys.stderr)
            return CHECK_FAILED
        remove = {"prune": upkeep.prune, "clear": upkeep.clear}.get(options.action)
        removed = remove(store) if remove else None
        contents = upkeep.contents(store)
    except (OSError, sqlite3.Error, upkeep.Locked) as error:
        advice = "; `skim cache clear` resets it" if type(error) is sqlite3.DatabaseError else ""
        print(printable(f"skim: cache at {store.folder}: {error}{advice}"), file=sys.stderr)
        return CHECK_FAILED
    if options.json:
        print(json.dumps({"version": JSON_VERSION, **contents._asdict(), "removed": removed or 0}, indent=2))
        return OK
    if removed is not None:
        print(f"removed  {removed} entries")
    print(printable(f"folder   {contents.folder}"))
    print(f"size     {contents.bytes / 2**20:.1f} MB of {contents.limit_bytes / 2**20:.0f} MB")
    print(f"entries  {contents.entries}, of which {contents.foreign_entries} are from other versions of skim")
    return OK
