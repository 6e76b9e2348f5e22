"""`skim run [--scope SCOPE] [TARGET...] [-- PYTEST ARGS]`."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_skim import split_at_dashes
from pytest_skim.cli import CHECK_FAILED, OK, USAGE_ERROR
from pytest_skim.cli.parsing import Parser
from pytest_skim.guard import output, scopes, vetting
from pytest_skim.guard.allowance import Allowance, add_max_skipped
from pytest_skim.guard.findings import Code
from pytest_skim.guard.receipt import NONCE_VARIABLE, Ending, Receipt, new_nonce
from pytest_skim.guard.runner import Runner, find_runner
from pytest_skim.userfiles import Problem


def _parser() -> Parser:
    parser = Parser(
        prog="skim run",
        description="Run the project's own test command with a receipt, and pass its exit code on.",
        epilog="Arguments after -- go to pytest, or to mutmut.",
    )
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET", help="files, test ids or mutants, as the scope needs")
    add("--scope", choices=scopes.SCOPES, default="suite", help="what to run (default: suite)")
    add("--nonce", help=f"the name of this run (default: {NONCE_VARIABLE}, or a new one)")
    add_max_skipped(parser)
    add("--dry-run", action="store_true", help="show the command, and run and write nothing")
    add("--json", action="store_true", help="print JSON; the command's own output goes to stderr")
    return parser


def main(arguments: Sequence[str]) -> int:
    own, rest = split_at_dashes([*arguments])
    options = _parser().parse_intermixed_args(own)
    nonce = options.nonce or os.environ.get(NONCE_VARIABLE) or new_nonce()
    try:
        runner = find_runner(Path.cwd())
        job = scopes.plan(runner, options.scope, options.targets, rest[1:], nonce)
        exit_code = OK if options.dry_run else _execute(runner, job, to_stderr=options.json)
    except (Problem, OSError) as problem:
        output.complain(problem)
        return USAGE_ERROR
    description = _describe(runner, job, options.scope)
    if not options.dry_run:
        exit_code, receipt = _conclude(
            job, exit_code, scopes.SCOPES[options.scope].success, options.max_skipped
        )
        description |= {"exit_code": exit_code, "result": receipt and receipt.summary()}
    if options.json:
        output.print_json(description)
    elif options.dry_run:
        for name, value in {**description, "argv": shlex.join(job.argv)}.items():
            output.say(f"{name:8} {value or 'none'}")
    return exit_code


def _describe(runner: Runner, job: scopes.Job, scope: str) -> dict[str, object]:
    return {
        "scope": scope,
        "argv": job.argv,
        "cwd": str(runner.root),
        "runner": runner.source,
        "nonce": job.nonce,
        "receipt": job.receipt and str(job.receipt),
        "cost": scopes.SCOPES[scope].cost,
        "reading": scopes.SCOPES[scope].reading,
    }


def _execute(runner: Runner, job: scopes.Job, to_stderr: bool) -> int:
    environment = dict(os.environ)
    if job.receipt and job.nonce:
        runner.check_packages()
        scopes.clear_the_way(job.receipt)
        environment[NONCE_VARIABLE] = job.nonce
    process = subprocess.Popen(
        job.argv, cwd=runner.root, env=environment, stdout=sys.stderr if to_stderr else None
    )
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    while process.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):  # pytest got it too, and will end by itself
            process.wait()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _conclude(
    job: scopes.Job, exit_code: int, success: Ending, most_skipped: Allowance | None
) -> tuple[int, Receipt | None]:
    """Exit code 0 stands only if the receipt bears it out."""
    if job.receipt is None:
        return exit_code, None
    receipt, findings = vetting.vet(str(job.receipt), vetting.Expected())
    if receipt is None:
        output.complain("the command wrote no receipt: it must pass its arguments to a pytest with skim")
        return exit_code or CHECK_FAILED, None
    too_little = [finding for finding in findings if finding.code is Code.NOTHING_COMPARED]
    if not receipt.shard or receipt.shard["total"] == 1:  # `skim receipts` judges shards together
        too_little += vetting.vet_skips({str(job.receipt): receipt}, most_skipped)
    for finding in too_little:
        output.complain(f"{finding.cause}. {finding.code.value}")
    output.complain(f"{vetting.describe(receipt)}; receipt: {os.path.relpath(job.receipt)}")
    ended_well = receipt.ending in (success, Ending.NOTHING_PASSED, Ending.NOTHING_TO_RUN)
    return exit_code or (OK if ended_well and not too_little else CHECK_FAILED), receipt
