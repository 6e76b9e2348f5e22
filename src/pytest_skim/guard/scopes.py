"""`skim run`'s scopes: the command for each, what it costs, and how to read its result."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_skim import userfiles
from pytest_skim.guard.receipt import Ending
from pytest_skim.guard.runner import Runner
from pytest_skim.userfiles import Problem

EVERY_ATTEMPT, END_OF_TASK = "every-attempt", "end-of-task"
_BY_RECEIPT = 'A pass is exit code 0 with the ending "passed" in the receipt.'
_PARTIAL = f"{_BY_RECEIPT} It says nothing about the rest of the suite."


class Scope(NamedTuple):
    cost: str
    reading: str
    targets: str = ""  # what it needs, if it needs any
    options: tuple[str, ...] = ()
    success: Ending = Ending.PASSED


# The project's floor is meant for the whole suite.
_NO_FLOOR = ("--skim-floor=0",)
SCOPES = {
    "suite": Scope(END_OF_TASK, _BY_RECEIPT),
    "file": Scope(EVERY_ATTEMPT, _PARTIAL, "one or more test files", _NO_FLOOR),
    "test": Scope(EVERY_ATTEMPT, _PARTIAL, "one or more test ids, as FILE::NAME", _NO_FLOOR),
    "changed": Scope(
        EVERY_ATTEMPT,
        f'{_PARTIAL} The ending "nothing-to-run" means that the change affects no test.',
        options=_NO_FLOOR,
    ),
    "smoke": Scope(
        EVERY_ATTEMPT,
        'Exit code 0 means that every test file can be imported. No test runs, so the ending is "not-run".',
        options=("--collect-only", "-qq", "--no-skim"),
        success=Ending.NOT_RUN,
    ),
    "mutation": Scope(
        END_OF_TASK,
        "Exit code 0 means only that mutmut finished. `mutmut results` lists the mutants that survived.",
    ),
}


class Job(NamedTuple):
    argv: list[str]
    nonce: str | None = None
    receipt: Path | None = None  # mutmut starts pytest many times, and no receipt stands for them all


def plan(runner: Runner, scope: str, targets: Sequence[str], extra: Sequence[str], nonce: str) -> Job:
    """Raises Problem when a precondition does not hold. It starts and writes nothing."""
    if scope == "mutation":
        return Job([*_mutmut(runner), "run", *extra, *targets])
    needed = SCOPES[scope].targets
    if needed and not targets:
        raise Problem(f"--scope {scope} needs {needed}")
    if targets and not needed and scope != "changed":
        raise Problem(f"--scope {scope} takes no target; see --scope file, and put pytest's options after --")
    if not re.fullmatch(r"\w[\w.-]{0,199}", nonce, re.ASCII):
        raise Problem("the nonce names the receipt, so it takes only letters, digits, '_', '.' and '-'")
    receipt = runner.root / ".skim" / "receipts" / f"{nonce}.json"
    paths = [_from_root(target, runner.root, scope) for target in targets]
    plugin = ["-p", "skim"] if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD") else []
    asks_git = ["--skim-changed=auto"] if scope == "changed" and not targets else []
    options = [*plugin, f"--skim-receipt={receipt}", *SCOPES[scope].options, *asks_git, *extra]
    return Job([*runner.argv, *options, *paths], nonce, receipt)


def clear_the_way(receipt: Path) -> None:
    """An earlier run with the same nonce must not speak for one that never starts."""
    if not (ignore := receipt.with_name(".gitignore")).exists():
        userfiles.write(ignore, "*\n")
    receipt.unlink(missing_ok=True)


def _from_root(target: str, root: Path, scope: str) -> str:
    file, separator, name = target.partition("::")
    if scope == "test" and not name:
        raise Problem(f"{target!r} is no test id: write it as FILE::NAME")
    if scope != "test" and separator:
        raise Problem(f"{target!r} is a test id: use --scope test")
    # Ids in pytest's reports start at the root, wherever they are pasted.
    path = next((path for path in (Path(file), root / file) if file and os.path.exists(path)), None)
    if path is None:
        raise Problem(f"there is no file {file!r}")
    relative = os.path.relpath(path, root)
    # pytest would take "-x.py" for an option, and "@x.py" for a list of arguments.
    return (os.path.join(os.curdir, relative) if relative[0] in "-@" else relative) + separator + name


def _mutmut(runner: Runner) -> list[str]:
    program = runner.program("mutmut")
    if program is None:
        raise Problem(f"--scope mutation needs mutmut, which is neither in {runner.scripts} nor on PATH")
    return [program]
