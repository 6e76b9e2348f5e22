"""Finds the test commands in the text of a script, whatever its language."""

from __future__ import annotations

import re
from typing import NamedTuple

_LONGEST_LINE = 2000
_QUOTED = r""""[^"]*"|'[^']*'"""
# What a command can follow: an operator, a keyword, or a key as in `run:` and `commands =`.
_START = r"""(?:^|[;&|({]|\b(?:then|do|else|RUN|sh)\s|\s-c\s|[\w"-]\s*(?::|\s=)\s)[\s"'\[@+-]*"""
# A program that starts the runner, with its own arguments.
_LAUNCHER = r"""
    (?: \S*\b(?:python[\d.]*|py|coverage|uvx?|poetry|pipenv|pdm|hatch|pixi|conda|docker|env|time|timeout
                |xvfb-run|exec|call)(?:\.exe)?
      | "?\$[({]?\w+[)}]?"? ) \s+
    (?: (?!install|add|pip|-c\b) [^\s;&|]+ \s+ )*?
"""
_RUNNER = r"""
    (?:\S*[/\\])? (?:py\.?test(?:\.exe)?|unittest|tox|nox|skim\s+(?:run|audit|receipts))
    | make\s+test | \$[({]PYTEST[)}]
"""
_ARGUMENTS = rf"""\s (?: \$\{{\{{.*?\}}\}} | {_QUOTED} | >& | &> | [^;&|] )*+ | (?=[;&|"')]|$)"""
_COMMAND = re.compile(
    rf"{_START} (?P<words> (?:\w+=\S*\s+)* (?:{_LAUNCHER})? (?:{_RUNNER}) (?:{_ARGUMENTS}) )", re.VERBOSE
)
_RUNS_NO_TEST = re.compile(r"\s--(version|help|co|collect-only|markers|fixtures)(?![\w-])|^\S+\s+[=<>~!]")
_PROSE = re.compile(rf"^[\s-]*(?:name|description|displayName):.*|(?<=\becho) (?:{_QUOTED}|[^;&|)}}])*")
_COMMENT = re.compile(r"(^|\s)(#|REM\s).*")


class Line(NamedTuple):
    number: int
    text: str

    @property
    def indent(self) -> int:
        """That of its key, also in a YAML list."""
        return len(self.text) - len(self.text.lstrip(" -"))


class Command(NamedTuple):
    line: Line
    words: str
    rest: str  # what follows it on the line


def logical_lines(text: str) -> list[Line]:
    """With continuations joined, and without comments."""
    lines: list[Line] = []
    for number, line in enumerate(text.split("\n"), 1):
        code = _COMMENT.sub("", line).rstrip()
        if lines and lines[-1].text.endswith(("\\", "||", "&&")):
            lines[-1] = Line(lines[-1].number, lines[-1].text.removesuffix("\\") + " " + code.strip())
        elif code:
            lines.append(Line(number, code))
    return lines


def command_in(line: Line) -> Command | None:
    if len(line.text) > _LONGEST_LINE or not re.search(r"test|TEST|[tn]ox|skim", line.text):
        return None
    code = _PROSE.sub(" ", line.text)
    for match in _COMMAND.finditer(code):
        if not _RUNS_NO_TEST.search(match["words"]):
            return Command(line, match["words"], code[match.end() :])
    return None
