"""pytest's arguments, read without pytest. A word that is not understood is kept, and so counts."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from pytest_skim import split_at_dashes

_QUIET_FLAG = re.compile(
    r"-[qvxsl]+|-r\w+|--(?:quiet|verbose|co|collect-?only|exitfirst|no-header|no-summary|showlocals"
    r"|disable-warnings|skim|skim-explain)|-pskim"
)
# pytest may reject the values of these, so they are passed over only after it has accepted them.
_ACCEPTED_FLAG = re.compile(
    r"--(?:no-skim|cache-clear)|-n\w+|--(?:numprocesses|dist|tb|color|durations|maxfail|junit-?xml|capture"
    r"|cov|cov-report|skim-receipt|skim-floor)=.*"
)
_ACCEPTED_PAIR = re.compile(r"-n|--(?:dist|tb|color|durations|maxfail|junit-?xml|cov-report|skim-receipt)")
# `-xk WORD`, a file of arguments, or the end of the options.
_OBSCURE = re.compile(r"-[^-kmprocWn=]+[km].*|@.*|--", re.DOTALL)
_SELECTING = re.compile(r"(-[km])=?(.*)|(--deselect)(?:=(.*))?", re.DOTALL)


class Words(NamedTuple):
    """A selection as it is written. None is an option that is not given."""

    keyword: str | None = None
    marks: str | None = None
    deselect: Sequence[str] = ()

    def then(self, later: Words) -> Words:
        return Words(
            self.keyword if later.keyword is None else later.keyword,
            self.marks if later.marks is None else later.marks,
            (*self.deselect, *later.deselect),
        )

    @property
    def settled(self) -> tuple[str, str, tuple[str, ...]]:
        return self.keyword or "", self.marks or "", tuple(self.deselect)


class Arguments(NamedTuple):
    given: Sequence[str]
    selection: Words
    paths: Sequence[str]
    others: Sequence[str]
    is_plain: bool  # no selection can hide in `others`


def read_arguments(given: Sequence[str], are_accepted: bool = False) -> Arguments:
    """`are_accepted` says that pytest has run with them."""
    if any(map(_OBSCURE.fullmatch, given)):
        return Arguments(given, Words(), (), given, is_plain=False)
    selection, paths, others = Words(), [], list[str]()
    pending = list(reversed(given))
    may_be_value = False
    while pending:
        word = pending.pop()
        has_value = bool(pending) and not pending[-1].startswith("-")
        if may_be_value and (word.startswith("-") and " " in word):  # argparse takes it for a value
            return Arguments(given, Words(), (), given, is_plain=False)
        if match := _SELECTING.fullmatch(word):
            option, value = match[1] or match[3], match[2] or match[4] or ""
            if word == option and not has_value:
                return Arguments(given, Words(), (), given, is_plain=False)
            value = pending.pop() if word == option else value
            selection = selection.then(
                Words(value)
                if option == "-k"
                else Words(None, value)
                if option == "-m"
                else Words(None, None, [value])
            )
        elif has_value and (
            (word, pending[-1]) == ("-p", "skim") or (are_accepted and _ACCEPTED_PAIR.fullmatch(word))
        ):
            pending.pop()
        elif _QUIET_FLAG.fullmatch(word) or (are_accepted and _ACCEPTED_FLAG.fullmatch(word)):
            pass
        elif not may_be_value and not word.startswith("-") and os.path.exists(word):
            paths.append(os.path.relpath(word) if _is_on_this_drive(word) else word)
        else:
            others.append(word)
            may_be_value = word.startswith("-") and "=" not in word
            continue
        if may_be_value:  # it has ended an option of unknown kind, which must not take the next word
            others.append("")
        may_be_value = False
    while others[-1:] == [""] and "" not in given:
        others.pop()
    return Arguments(given, selection, paths, others, is_plain=True)


def _is_on_this_drive(path: str) -> bool:
    return os.path.splitdrive(os.path.abspath(path))[0].lower() == os.path.splitdrive(os.getcwd())[0].lower()


def for_pytest(given: Sequence[str]) -> list[str]:
    """The arguments of the run that collects for `skim list`."""
    options, rest = split_at_dashes([*given])
    own = ["-p", "skim", "--skim", "--collect-only", "-q", "-o", "skim_with_coverage=true"]
    return [*options, *own, *rest]
