"""`skim audit [--save FILE | --check FILE] [-- PYTEST ARGS]`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from pytest_skim.cli import CHECK_FAILED, INTERRUPTED, OK, USAGE_ERROR
from pytest_skim.cli.parsing import Parser
from pytest_skim.guard import output
from pytest_skim.guard.allowance import Allowance
from pytest_skim.guard.audit.checks import Audit, audit
from pytest_skim.guard.audit.collection import CannotCollect
from pytest_skim.guard.audit.config_files import encoding_hint
from pytest_skim.guard.audit.inventory import Inventory
from pytest_skim.guard.audit.losses import Comparison, compare
from pytest_skim.guard.findings import Code, Finding
from pytest_skim.userfiles import Problem, counted

_SHOWN = 20


def _parser() -> Parser:
    parser = Parser(
        prog="skim audit",
        description="Compare the tests on disk with those that plain pytest collects.",
        epilog="Arguments after -- go to pytest.",
    )
    inventory = parser.add_mutually_exclusive_group()
    inventory.add_argument(
        "--save", metavar="FILE", type=Path, help="write the inventory of tests, to commit"
    )
    inventory.add_argument(
        "--check", metavar="FILE", type=Path, help="fail if tests of that inventory are lost"
    )
    parser.add_argument(
        "--tolerance", type=Allowance, metavar="N[%]", help="with --check: how many may be lost (default: 0)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def main(arguments: Sequence[str]) -> int:
    parser = _parser()
    options, for_pytest = parser.parse_with_pytest_arguments(arguments)
    if options.tolerance is not None and not options.check:
        parser.error("--tolerance goes with --check")
    try:
        return _run(options, for_pytest)
    except CannotCollect as failure:
        output.complain(failure)
        if hint := encoding_hint(Path.cwd()):
            output.complain(hint)
        return USAGE_ERROR if hint or failure.exit_code == USAGE_ERROR else CHECK_FAILED
    except Problem as problem:
        output.complain(problem)
        return USAGE_ERROR
    except KeyboardInterrupt:
        return INTERRUPTED


def _run(options: argparse.Namespace, pytest_arguments: Sequence[str]) -> int:
    old = Inventory.load(options.check) if options.check else None
    result = audit(pytest_arguments, with_marks=bool(options.check or options.save))
    findings, comparison = list(result.findings), None
    notes = [note.cause for note in result.notes]
    notes += [f"skim_audit_accept: `{' '.join(entry).strip()}` accepts nothing now" for entry in result.idle]
    if options.save:
        notes.append(_save(result, options.save))
    if old is not None:
        comparison = compare(old, Inventory.of(result.project), result)
        if comparison.losses > (options.tolerance.of(len(old.tests)) if options.tolerance else 0):
            findings += comparison.findings
        else:
            notes += [f"within the tolerance: {finding}" for finding in comparison.findings]
    (_print_json if options.json else _print_text)(result, findings, notes, comparison)
    return CHECK_FAILED if findings else OK


def _save(result: Audit, path: Path) -> str:
    if any(finding.code in (Code.COLLECTION_ERROR, Code.NOTHING_COLLECTED) for finding in result.findings):
        return f"{path} is not written, as the collection is incomplete"
    inventory = Inventory.of(result.project)
    inventory.save(path)
    return f"saved {counted(len(inventory.tests), 'test')} to {path}"


def _print_json(result: Audit, findings: list[Finding], notes: list[str], changes: Comparison | None) -> None:
    output.print_json(
        {
            "ok": not findings,
            "root": str(result.project.root),
            "selected": len(result.project.seen.selected),
            "findings": output.as_json(findings),
            "accepted": output.as_json(result.accepted),
            "notes": notes,
            "inventory": changes and {**changes._asdict(), "findings": output.as_json(changes.findings)},
        }
    )


def _print_text(result: Audit, findings: list[Finding], notes: list[str], changes: Comparison | None) -> None:
    output.print_findings(findings, result.project.root)
    summary = [f"{counted(len(result.project.seen.selected), 'test')} selected"]
    if changes is not None:
        for verb, pairs in (("renamed", changes.renamed), ("moved", changes.moved)):
            for then, now in list(pairs.items())[:_SHOWN]:
                output.say(f"{verb}: {then} -> {now}")
        for name, (then, now) in changes.environment.items():
            output.say(f"differs from the inventory: {name} was {then or 'empty'}, and is {now or 'empty'}")
        counts = {"lost or stopped": changes.losses, "renamed": len(changes.renamed)}
        counts |= {"moved": len(changes.moved), "new": len(changes.added)}
        summary += [f"{count} {kind}" for kind, count in counts.items() if count]
    for note in notes:
        output.say(f"note: {note}")
    summary.append(counted(len(findings), "finding") if findings else "no findings")
    if result.accepted:
        summary.append(f"{len(result.accepted)} accepted")
    output.say(f"skim audit: {', '.join(summary)}")
