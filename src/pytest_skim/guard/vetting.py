"""Whether receipts show what they are expected to show."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_skim.guard.claims import claims_in
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.receipt import MEANINGS, Ending, Receipt
from pytest_skim.sharding import git
from pytest_skim.userfiles import Problem, counted, some_of


class Expected(NamedTuple):
    nonce: str | None = None
    commit: str | None = None  # a hash, or its start
    allow_dirty: bool = False


def resolve_commit(revision: str) -> str:
    """A hash needs no repository: the job that checks receipts often has no checkout."""
    if commit := git.commit(Path.cwd(), revision):
        return commit
    if re.fullmatch(r"[0-9a-fA-F]{7,64}", revision):
        return revision.lower()
    reason = "git knows no such commit" if git.top(Path.cwd()) else "this is not a git repository"
    raise Problem(f"--commit {revision!r}: {reason}; give at least 7 digits of the hash")


def vet(file: str, expected: Expected) -> tuple[Receipt | None, list[Finding]]:
    try:
        receipt = Receipt.load(Path(file))
    except Problem as problem:
        return None, [Finding(Code.NO_RECEIPT, Place(), str(problem))]
    return receipt, [Finding(code, Place(file), cause) for code, cause in _faults(receipt, expected)]


def describe(receipt: Receipt) -> str:
    """The ending, with the counts and the first culprits."""
    culprits = receipt.collection_errors + receipt.ids("failed", "error")
    description = f"{receipt.ending}: {receipt.tally() or MEANINGS[receipt.ending]}"
    if receipt.tally() and receipt.ending is not Ending.PASSED:
        description += f"; {MEANINGS[receipt.ending]}"
    return f"{description} ({some_of(culprits)})" if culprits else description


def _faults(receipt: Receipt, expected: Expected) -> Iterator[tuple[Code, str]]:
    if not receipt.is_success:
        yield Code.UNFINISHED if receipt.ending is Ending.UNFINISHED else Code.NOT_PASSED, describe(receipt)
    if expected.nonce is not None and receipt.nonce != expected.nonce:
        yield Code.WRONG_NONCE, f"its nonce is {receipt.nonce}, not {expected.nonce}"
    if expected.commit is None:
        return
    if receipt.commit is None:
        yield Code.WRONG_COMMIT, "it names no commit: the run was outside a git repository, or without git"
    elif not receipt.commit.startswith(expected.commit):
        yield Code.WRONG_COMMIT, f"its commit is {receipt.commit[:12]}, not {expected.commit[:12]}"
    elif receipt.dirty is not False and not expected.allow_dirty:
        yield Code.WRONG_COMMIT, "the checkout was dirty: it had uncommitted changes (see --allow-dirty)"


def vet_total(receipts: Sequence[Receipt], floor: int) -> list[Finding]:
    selected = sum(len(receipt.tests) for receipt in receipts)
    cause = f"{counted(selected, 'test')} selected in all, below the floor of {floor}"
    return [Finding(Code.BELOW_FLOOR, Place(), cause)] if selected < floor else []


def vet_claims(file: str, text: str, receipts: Sequence[Receipt]) -> list[Finding]:
    """A claim is backed by one receipt, or by the sum of all where they share no test."""
    claims = claims_in(text)
    if not claims:
        return [Finding(Code.UNBACKED_CLAIM, Place(file), 'it has no count to check, such as "47 passed"')]
    backing = [receipt.counts for receipt in receipts if receipt.ending is not Ending.UNFINISHED]
    ids = [test_id for receipt in receipts for test_id in set(receipt.ids())]
    if len(backing) > 1 and len(ids) == len(set(ids)):
        backing.append(sum(map(collections.Counter, backing), collections.Counter()))
    shown = some_of([f'"{receipt.tally() or receipt.ending}"' for receipt in receipts]) or "nothing"
    return [
        Finding(Code.UNBACKED_CLAIM, Place(file, claim.line), f'it claims "{claim}"; receipts show {shown}')
        for claim in claims
        if not any(map(claim.is_backed_by, backing))
    ]
