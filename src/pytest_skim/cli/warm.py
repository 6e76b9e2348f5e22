"""`skim warm status|stop`."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from pytest_skim.cli import CHECK_FAILED, OK
from pytest_skim.cli.parsing import Parser
from pytest_skim.text import printable
from pytest_skim.userfiles import counted

_LOADED = {"project": "pytest, its plugins and the first conftests", "plugins": "pytest and its plugins"}


def main(arguments: list[str]) -> int:
    parser = Parser(prog="skim warm", description="Show or end the warm processes of `skim pytest` here.")
    parser.add_argument("action", choices=["status", "stop"])
    parser.add_argument("--json", action="store_true", help="print the status as JSON")
    options = parser.parse_args(arguments)
    try:
        status = _ask(options.action)
    except OSError as error:
        parser.exit(CHECK_FAILED, printable(f"skim: every run is cold, as {error}") + "\n")
    if options.json:
        print(json.dumps(status))
    elif status is None:
        print("no warm process")
    else:
        print(*(["stopped"] if options.action == "stop" else map(printable, _lines(status))), sep="\n")
    return OK


def _ask(action: str) -> Any:
    from pytest_skim.warm.client import PATIENCE_SECONDS, Address

    address = Address()
    try:
        with contextlib.closing(address.connect(PATIENCE_SECONDS)) as line:
            line.send(action)
            return line.receive(PATIENCE_SECONDS)[0]
    except TimeoutError:
        address.kill_supervisor()
    except (FileNotFoundError, ConnectionError, EOFError):
        pass
    return None


def _age(seconds: int) -> str:
    return f"{seconds} s" if seconds < 120 else f"{seconds // 60} min"


def _lines(status: dict[str, Any]) -> list[str]:
    lines = [f"{status['project']}: supervisor {status['pid']}, {_age(status['seconds'])} old"]
    for one in status["processes"]:
        use = counted(one["runs"], "run") if one["forks"] else "for one run"
        state = (
            f"{_age(one['seconds'])} old, {one['megabytes']} MB, {use}" if one["is_ready"] else "warming up"
        )
        lines.append(f"  {_LOADED[one['stage']]}: {state}")
    if status["last_stage"] == "project":
        return [*lines, "the last run was warm", f"the last cold one: {status['last_cold']}"]
    return [*lines, f"the last run was cold: {status['last_cold']}"]
