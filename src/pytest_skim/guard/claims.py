"""Claims: results of a test run, as pasted into a pull request or a report."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from pytest_skim.guard.receipt import OUTCOMES, SKIPS

_NUMBER = r"(?<![\w.])(?:\d{1,3}(?:[,\u00a0\u202f]\d{3})+|\d+)"
# "47 passed", and as people reword it: "all 47 tests pass", "47/47 passing", "47 passed out of 47".
_OF = r"(?: ?/ ?|(?: tests?)? (?:out )?of (?:the |all )?)"
_COUNT = re.compile(
    rf"(?P<all>\ball (?:of )?(?:the )?)?(?P<count>{_NUMBER})(?:{_OF}(?P<total>{_NUMBER}))?"
    r"\s+(?:(?:\w+ )?tests?\s+(?:are |have )?)?"
    r"(?P<kind>pass(?:ed|es|ing)?|failed|errors?|skipped|xfailed|xpassed|deselected|warnings?|total)\b"
    rf"(?:,? \(?(?:out )?of (?:the )?(?P<later_total>{_NUMBER}))?",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r",?\s*(?:and )?")
_EMPHASIS = re.compile(r"[*`]|\b_+|_+\b")


class Claim(NamedTuple):
    line: int
    counts: dict[str, int]  # by outcome, and perhaps a "total"

    def __str__(self) -> str:
        return ", ".join(f"{count} {kind}" for kind, count in self.counts.items())

    def is_backed_by(self, counts: Mapping[str, int]) -> bool:
        """A total may leave out the skipped tests, if the claim names them."""
        selected = counts.get("selected", 0)
        totals = (selected, selected - sum(self.counts.get(kind, 0) for kind in SKIPS))
        return all(
            count in totals if kind == "total" else count == counts.get(kind, 0)
            for kind, count in self.counts.items()
        )


def claims_in(text: str) -> list[Claim]:
    """Each list of counts that has a number of passed tests in it."""
    claims: list[Claim] = []
    text = text.replace("\ufffd", "\u00a0")  # what is left of that space, from a Windows code page
    for number, line in enumerate(_EMPHASIS.sub("", text).split("\n"), 1):
        end = None
        for match in _COUNT.finditer(line):
            word = match["kind"].lower()
            kind = "passed" if word.startswith("pass") else word.removesuffix("s")
            if end is None or not _SEPARATOR.fullmatch(line, end, match.start()) or kind in claims[-1].counts:
                claims.append(Claim(number, {}))
            if kind in (*OUTCOMES, "total"):
                claims[-1].counts[kind] = _number(match["count"])
            total = match["total"] or match["later_total"] or (match["all"] and match["count"])
            if total and kind in OUTCOMES:
                claims[-1].counts["total"] = _number(total)
            end = match.end()
    return [claim for claim in claims if "passed" in claim.counts]


def _number(text: str) -> int:
    return int(re.sub(r"\D", "", text))
