"""Claims: results of a test run, as pasted into a pull request or a report."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from pytest_skim.guard.receipt import OUTCOMES

_NUMBER = r"(?<![\w.])(?:\d{1,3}(?:[,\u00a0\u202f]\d{3})+|\d+)"
# "47 passed", and as people reword it: "47 tests pass", "47/47 passing", "47 of 47 unit tests passed".
_COUNT = re.compile(
    rf"(?P<count>{_NUMBER})(?:(?: ?/ ?| of | out of )\d[\d,]*)?\s+(?:(?:\w+ )?tests?\s+(?:are |have )?)?"
    r"(?P<kind>pass(?:ed|es|ing)?|failed|errors?|skipped|xfailed|xpassed|deselected|warnings?)\b",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r",?\s*(?:and )?")
_EMPHASIS = re.compile(r"[*`]|\b_+|_+\b")


class Claim(NamedTuple):
    line: int
    counts: dict[str, int]

    def __str__(self) -> str:
        return ", ".join(f"{count} {kind}" for kind, count in self.counts.items())

    def is_backed_by(self, counts: Mapping[str, int]) -> bool:
        return all(counts.get(kind, 0) == count for kind, count in self.counts.items())


def claims_in(text: str) -> list[Claim]:
    """Each list of counts that has a number of passed tests in it."""
    claims: list[Claim] = []
    for number, line in enumerate(_EMPHASIS.sub("", text).split("\n"), 1):
        end = None
        for match in _COUNT.finditer(line):
            word = match["kind"].lower()
            kind = "passed" if word.startswith("pass") else word.removesuffix("s")
            if end is None or not _SEPARATOR.fullmatch(line, end, match.start()) or kind in claims[-1].counts:
                claims.append(Claim(number, {}))
            if kind in OUTCOMES:
                claims[-1].counts[kind] = int(re.sub(r"\D", "", match["count"]))
            end = match.end()
    return [claim for claim in claims if "passed" in claim.counts]
