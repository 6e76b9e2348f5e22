"""The summary line, and `--skim-explain`."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from pytest_skim.plan.verdict import DIVIDING, Reason
from pytest_skim.session.files import File

_SINGULAR = {
    "have": "has",
    "skip": "skips",
    "themselves": "itself",
    "are": "is",
    "depend": "depends",
    "affect": "affects",
}
_EXPLAIN = "--skim-explain has the details"
_ADVICE = {
    Reason.SELECTED: "a narrower -k or -m lets it skip more",
    Reason.NO_RECORD: "the next run can skip them, and --skim-name needs no record",
    Reason.STALE: "they are recorded again now",
    Reason.UNWATCHABLE: "`skim doctor` names the lines, and the settings that help",
}


def summary(files: Sequence[File], objection: str) -> str:
    imported = {file.name: file for file in reversed(files) if file.is_imported}
    skipped = {file.name: file for file in files if file.name not in imported}
    total = len(imported) + len(skipped)
    line = f"skim: imported {len(imported)} of {total} test file{'s' * (total != 1)}"
    if objection and not skipped:
        return f"{line}; nothing is skipped, as {objection}"
    if skipped:
        counts = collections.Counter(file.verdict.reason for file in skipped.values())
        line += f" ({', '.join(_count(reason, count) for reason, count in counts.most_common())})"
    is_divided = any(file.verdict.reason in DIVIDING for file in files)
    if len(imported) > max(len(skipped), 1) and not is_divided:
        line += f"; {_why_so_many(list(imported.values()))}"
    always = sum(file.verdict.reason is Reason.ALWAYS for file in imported.values())
    if always and _count(Reason.ALWAYS, always) not in line:
        line += f"; {_count(Reason.ALWAYS, always)}"
    return line


def _why_so_many(imported: Sequence[File]) -> str:
    ((reason, count),) = collections.Counter(file.verdict.reason for file in imported).most_common(1)
    details = collections.Counter(file.verdict.detail for file in imported if file.verdict.reason is reason)
    cause = (
        f" ({details.most_common(1)[0][0]})"
        if reason in (Reason.STALE, Reason.UNWATCHABLE, Reason.HOOK)
        else ""
    )
    return f"{_count(reason, count)}{cause}: {_ADVICE.get(reason, _EXPLAIN)}"


def _count(reason: Reason, count: int) -> str:
    words = reason.value.split()
    return " ".join([str(count), *(_SINGULAR.get(word, word) if count == 1 else word for word in words)])


def explanation(files: Sequence[File]) -> list[str]:
    return [
        f"{'import' if file.is_imported else 'skip':6} {file.name}{' (doctests)' * file.is_doctest}: "
        f"{file.verdict.detail}"
        for file in files
    ]
