"""`skim receipts FILE...`."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pytest_skim import userfiles
from pytest_skim.cli import CHECK_FAILED, OK, USAGE_ERROR
from pytest_skim.cli.parsing import Parser
from pytest_skim.guard import output, vetting
from pytest_skim.guard.allowance import add_max_skipped
from pytest_skim.guard.findings import Finding
from pytest_skim.guard.measured import save_durations
from pytest_skim.guard.receipt import Receipt
from pytest_skim.guard.shards import Shards


def _parser() -> Parser:
    parser = Parser(
        prog="skim receipts",
        description="Check that each receipt shows a finished, passed run, and that shards add up.",
    )
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a file from --skim-receipt or `skim run`, or a glob")
    add("--nonce", help="the nonce that each must have")
    add("--commit", metavar="REV", help="the commit that each must have run on, in a clean checkout")
    add("--allow-dirty", action="store_true", help="with --commit: accept uncommitted changes")
    add("--claim", metavar="TEXTFILE", help='a text whose every "N passed" a receipt must back; - for stdin')
    add(
        "--floor", type=int, metavar="N", help="the least number of tests in all (default: the shards' floor)"
    )
    add_max_skipped(parser)
    add("--allow-mixed", action="store_true", help="accept shards of different Pythons, systems or packages")
    add("--save-durations", type=Path, metavar="FILE", help="merge the measured times into this file")
    add("--json", action="store_true", help="print JSON")
    return parser


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    try:
        commit = None if options.commit is None else vetting.resolve_commit(options.commit)
        claim = None if options.claim is None else _read_claim(options.claim)
    except userfiles.Problem as problem:
        output.complain(problem)
        return USAGE_ERROR
    receipts: dict[str, Receipt] = {}
    findings: list[Finding] = []
    for file in _expand(options.files):
        receipt, faults = vetting.vet(file, vetting.Expected(options.nonce, commit, options.allow_dirty))
        receipts |= {file: receipt} if receipt else {}
        findings += faults
    shards = Shards(receipts)
    findings += shards.findings(options.allow_mixed)
    findings += vetting.vet_skips(receipts, options.max_skipped)
    findings += vetting.vet_total(receipts, shards.floor if options.floor is None else options.floor)
    notes = []
    if shards and not findings:
        shown = {
            kind: userfiles.counted(count, kind.removesuffix("s")) for kind, count in shards.summary().items()
        }
        verb = "adds" if shards.summary()["shards"] == 1 else "add"
        notes.append(f"{shown['shards']} {verb} up: {shown['tests']} of {shown['files']}, each exactly once")
    if options.save_durations is not None and receipts:
        try:
            count = save_durations(options.save_durations, list(receipts.values()), all_is_well=not findings)
        except userfiles.Problem as problem:
            output.complain(problem)
            return USAGE_ERROR
        notes.append(f"saved the durations of {userfiles.counted(count, 'test')} in {options.save_durations}")
    if claim is not None:
        findings += vetting.vet_claims(options.claim, claim, receipts)
    if options.json:
        summaries = [{"file": file, **receipt.summary()} for file, receipt in receipts.items()]
        output.print_json(
            {
                "ok": not findings,
                "receipts": summaries,
                "shards": shards.summary() if shards else None,
                "findings": output.as_json(findings),
            }
        )
    else:
        _print_text(receipts, findings, notes)
    return CHECK_FAILED if findings else OK


def _read_claim(file: str) -> str:
    return userfiles.decode(sys.stdin.buffer.read()) if file == "-" else userfiles.read(Path(file))


def _expand(patterns: Sequence[str]) -> list[str]:
    """Windows shells leave globs alone. One that matches nothing stays, and counts as missing."""
    matches = ([name] if os.path.exists(name) else sorted(glob.glob(name)) or [name] for name in patterns)
    return list(dict.fromkeys(file for files in matches for file in files))


def _print_text(receipts: dict[str, Receipt], findings: Sequence[Finding], notes: Sequence[str]) -> None:
    at_fault = {finding.place.file for finding in findings}
    for file, receipt in receipts.items():
        if file not in at_fault:
            causes = receipt.narrowed_by
            narrowed = f" (narrowed by {userfiles.some_of(causes)})" if causes else ""
            output.say(f"{file}: {receipt.tally() or receipt.ending}{narrowed}")
    output.print_findings(findings, Path.cwd())
    for note in notes:
        output.say(note)
    read = userfiles.counted(len(receipts), "receipt")
    output.say(f"skim receipts: {read} read, {userfiles.counted(len(findings), 'finding')}")
