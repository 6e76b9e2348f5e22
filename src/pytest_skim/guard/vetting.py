"""Whether receipts show what they are expected to show."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pytest_skim.guard.allowance import Allowance
from pytest_skim.guard.claims import claims_in
from pytest_skim.guard.findings import Code, Finding, Place
from pytest_skim.guard.receipt import MEANINGS, SKIPS, Ending, Receipt
from pytest_skim.sharding import git
from pytest_skim.sharding.names import without_addresses
from pytest_skim.userfiles import Problem, counted, some_of


class Expected(NamedTuple):
    nonce: str | None = None
    commit: str | None = None  # a hash, or its start
    allow_dirty: bool = False


def resolve_commit(revision: str) -> str:
    """A hash needs no repository: the job that checks receipts often has no checkout."""
    try:
        if commit := git.commit(Path.cwd(), revision):
            return commit
        reason = "git knows no such commit" if git.top(Path.cwd()) else "this is not a git repository"
    except git.Refused as refusal:
        reason = str(refusal)
    if re.fullmatch(r"[0-9a-fA-F]{7,64}", revision):
        return revision.lower()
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
    if not receipt.is_without_failure:
        yield Code.UNFINISHED if receipt.ending is Ending.UNFINISHED else Code.NOT_PASSED, describe(receipt)
    if receipt.compared_nothing:
        yield (
            Code.NOTHING_COMPARED,
            "no test ran, as --skim-changed compared a clean checkout with its own commit",
        )
    if expected.nonce is not None and receipt.nonce != expected.nonce:
        yield Code.WRONG_NONCE, f"its nonce is {receipt.nonce}, not {expected.nonce}"
    if expected.commit is None:
        return
    if receipt.git_error:
        yield Code.WRONG_COMMIT, f"its checkout is not known: {receipt.git_error}"
    elif receipt.commit is None:
        yield Code.WRONG_COMMIT, "it names no commit: the run was outside a git repository, or without git"
    elif not receipt.commit.startswith(expected.commit):
        yield Code.WRONG_COMMIT, f"its commit is {receipt.commit[:12]}, not {expected.commit[:12]}"
    elif receipt.dirty is not False and not expected.allow_dirty:
        yield Code.WRONG_COMMIT, "the checkout was dirty: it had uncommitted changes (see --allow-dirty)"


def _runs(receipts: Mapping[str, Receipt]) -> dict[str, list[Receipt]]:
    """By the receipt's file. The shards are one run, without a name."""
    runs = collections.defaultdict(list)
    for file, receipt in receipts.items():
        runs["" if receipt.shard else file].append(receipt)
    return runs


def _count_once(receipts: Mapping[str, Receipt]) -> int:
    """How many tests there are, however many runs had each."""
    tests: collections.Counter[str] = collections.Counter()
    for run in _runs(receipts).values():
        # A shard that was run again has two receipts.
        once = {receipt.shard["number"] if receipt.shard else 0: receipt for receipt in run}.values()
        tests |= collections.Counter(r.root + without_addresses(test) for r in once for test in r.ids())
    return tests.total()


def vet_total(receipts: Mapping[str, Receipt], floor: int) -> list[Finding]:
    selected = _count_once(receipts)
    cause = f"{counted(selected, 'different test')} selected in all, below the floor of {floor}"
    return [Finding(Code.BELOW_FLOOR, Place(), cause)] if selected < floor else []


def vet_skips(receipts: Mapping[str, Receipt], most: Allowance | None) -> Iterator[Finding]:
    """Unless the user names a limit, a run may skip all tests but one."""
    for file, run in _runs(receipts).items():
        total, skipped = sum(len(r.tests) for r in run), sum(len(r.ids(*SKIPS)) for r in run)
        is_too_many = skipped == total if most is None else skipped > most.of(total)
        if skipped and is_too_many:
            cause = f"{skipped:,} of {counted(total, 'test')} skipped or xfailed"
            yield Finding(Code.TOO_MANY_SKIPPED, Place(file), cause if file else f"{cause} in all shards")


def vet_claims(file: str, text: str, by_file: Mapping[str, Receipt]) -> list[Finding]:
    """A claim is backed by one receipt, or by the sum of all where they share no test."""
    claims, receipts = claims_in(text), by_file.values()
    if not claims:
        return [Finding(Code.UNBACKED_CLAIM, Place(file), 'it has no count to check, such as "47 passed"')]
    backing = [receipt.counts for receipt in receipts if receipt.ending is not Ending.UNFINISHED]
    if len(backing) > 1 and _count_once(by_file) == sum(len(receipt.tests) for receipt in receipts):
        backing.append(sum(map(collections.Counter, backing), collections.Counter()))
    shown = (
        some_of(
            [
                f'"{receipt.tally() or receipt.ending}" of {counted(len(receipt.tests), "test")}'
                for receipt in receipts
            ]
        )
        or "nothing"
    )
    return [
        Finding(Code.UNBACKED_CLAIM, Place(file, claim.line), f'it claims "{claim}"; receipts show {shown}')
        for claim in claims
        if not any(map(claim.is_backed_by, backing))
    ]
