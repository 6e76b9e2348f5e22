"""Checks of scripts and CI files, for test commands that cannot fail."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.findings import Code, Finding, Place

_SCRIPT = re.compile(
    r"\.(sh|bash|zsh|ps1|bat|cmd|mk|ya?ml)$|(^|/)((GNU)?[Mm]akefile|\.?[Jj]ustfile|Jenkinsfile|Dockerfile[^/]*"
    r"|tox\.(ini|toml)|pyproject\.toml|setup\.cfg|package\.json)$|(^|/)(\.?ci|bin|scripts?)/[^.]+$"
)
_TAKES_DASH = re.compile(r"([Mm]akefile|[Jj]ustfile|\.mk|tox\.ini)$")
_CI_FOLDERS = (".github/workflows", ".circleci", ".buildkite", ".")

# A test command is a runner at the start of a command, after words that only start or surround it.
_START = r"""(?:^|[;&|({]|\b(?:then|do|else|RUN|sh|-c)\s|[\w"-]\s*(?::|\s=)\s)[\s"'\[@+-]*"""
_LAUNCHER = (
    r"(?:\S*\b(?:python[\d.]*|py|coverage|uvx?|poetry|pipenv|pdm|hatch|pixi|conda|docker|env|time|timeout"
    r"|xvfb-run|exec|call)(?:\.exe)?|\"?\$[({]?\w+[)}]?\"?)\s+(?:(?!install|add|pip|-c\b)[^\s;&|]+\s+)*?"
)
_RUNNER = (
    r"(?:\S*[/\\])?(?:py\.?test(?:\.exe)?|unittest|tox|nox|skim\s+(?:run|audit|receipts))"
    r"|make\s+test|\$[({]PYTEST[)}]"
)
_ARGUMENTS = r"""(?:\s(?:\$\{\{.*?\}\}|"[^"]*"|'[^']*'|>&|&>|[^;&|])*+|(?=[;&|"')]|$))"""
_TEST_COMMAND = re.compile(rf"{_START}(?P<command>(?:\w+=\S*\s+)*(?:{_LAUNCHER})?(?:{_RUNNER}){_ARGUMENTS})")
_RUNS_NO_TEST = re.compile(r"\s(--version|--help|--co|--collect-only|--markers|--fixtures)\b|^\S+\s+[=<>~!]")

_SWALLOWS = re.compile(
    r"""\|\|\s*[({]?\s*(\S*true\b|:|exit (/b )?0|echo\b|printf\b|(\[+|test) )|;\s*(true|exit 0)\b"""
)
_FAILS_AFTER_ALL = re.compile(
    r"\bexit\s+(/b )?[1-9$\"]|\bexit\s*[;)}]|\bfalse\b|\w=(\$\?|[1-9])|\breturn [1-9$]"
)
_KEEPS_STATUS = re.compile(r"pipefail|PIPESTATUS|shell:\s*(bash|pwsh|powershell)\s*$", re.MULTILINE)
_TOLERATES = re.compile(
    r"(continue-on-error|continueOnError|allow_failure|soft_fail|ignore_outcome)\s*[:=]\s*[Tt]rue"
)
_OPTIMIZES = re.compile(r"""PYTHONOPTIMIZE["']?\s*[:= ]\s*["']?[1-9a-zA-Z]""")
_DASH_O = re.compile(r"(python[\d.]*|py|PYTHON[)}]?)\s+(-\w+\s+)*-[a-zA-Z]*O")
_DISCOVERS = re.compile(r"unittest(\s+-\w+)*(\s+discover\b|\s*$)")
_OLD_PYTHON = re.compile(r"(?<![\d.])3\.11\b|py311")


class Line(NamedTuple):
    number: int
    text: str

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip(" -"))


def scripts(project: Project) -> Iterator[Finding]:
    """The repository's CI files count too, where the project is one folder in it."""
    files = list(project.tree.files)
    if project.git_top and project.git_top != project.tree.extent:
        above = (path for folder in _CI_FOLDERS for path in sorted((project.git_top / folder).glob("*.y*ml")))
        files += map(project.relative, above)
    for file in filter(_SCRIPT.search, files):
        text = project.tree.text(file)
        if "test" in text or "ox" in text or "skim" in text:
            yield from check_script(file, text)


def check_script(file: str, text: str) -> Iterator[Finding]:
    lines = _logical_lines(text)
    commands = {line: match for line in lines if (match := _test_command(line))}
    for line, match in commands.items():
        place = Place(file, line.number)
        if cause := _why_it_cannot_fail(file, text, line, match):
            yield Finding(Code.EXIT_CODE_IGNORED, place, cause)
        if _DASH_O.search(match["command"]):
            yield Finding(Code.ASSERTS_REMOVED, place, "-O removes the asserts of helpers")
        if _DISCOVERS.search(match["command"]) and (sys.version_info < (3, 12) or _OLD_PYTHON.search(text)):
            yield Finding(
                Code.UNITTEST_DISCOVER, place, "on Python 3.11, unittest passes when it finds no test"
            )
    for index, line in enumerate(lines if commands else ()):
        place = Place(file, line.number)
        if _OPTIMIZES.search(line.text):
            yield Finding(Code.ASSERTS_REMOVED, place, "PYTHONOPTIMIZE removes the asserts of helpers")
        setting = None if ".outcome" in text else _TOLERATES.search(line.text)  # a later step may act on it
        if setting and not commands.keys().isdisjoint(_block(lines, index)):
            yield Finding(Code.EXIT_CODE_IGNORED, place, f"{setting[1]} lets the tests fail unnoticed")


def _logical_lines(text: str) -> list[Line]:
    """With continuations joined, and without comments."""
    lines: list[Line] = []
    for number, line in enumerate(text.split("\n"), 1):
        code = re.sub(r"(^|\s)(#|REM\s).*", "", line).rstrip()
        if lines and lines[-1].text.endswith(("\\", "||", "&&")):
            lines[-1] = Line(lines[-1].number, lines[-1].text.removesuffix("\\") + " " + code.strip())
        elif code:
            lines.append(Line(number, code))
    return lines


def _test_command(line: Line) -> re.Match[str] | None:
    if len(line.text) > 2000 or re.match(
        r"[\s@-]*(name|description|displayName):|[\s@-]*echo [^;&|]*$", line.text
    ):
        return None
    return next(
        (m for m in _TEST_COMMAND.finditer(line.text) if not _RUNS_NO_TEST.search(m["command"])), None
    )


def _why_it_cannot_fail(file: str, text: str, line: Line, command: re.Match[str]) -> str:
    rest = line.text[command.end() :]
    swallowed = _SWALLOWS.search(rest)
    if swallowed and not _FAILS_AFTER_ALL.search(rest, swallowed.end()) and not rest.endswith(("{", "(")):
        return f"`{rest[swallowed.start() :][:40]}` discards the exit code of the tests"
    if _TAKES_DASH.search(file) and re.match(r"(\s+|commands\s*=\s*)@?-(?!-)", line.text):
        return "the leading `-` discards the exit code of the tests"
    # GitLab sets pipefail itself.
    if (
        re.match(r"\|(?!\|)", rest)
        and not _KEEPS_STATUS.search(text)
        and not re.search(r"gitlab|\.ps1$", file)
    ):
        return "without `set -o pipefail`, the pipe discards the exit code of the tests"
    before = "\n".join(text.split("\n")[: line.number])
    if re.findall(r"^\s*set ([+-])e", before, re.MULTILINE)[-1:] == ["+"] and not re.search(
        r"\$\?|PIPESTATUS", text
    ):
        return "after `set +e`, nothing reads the exit code of the tests"
    return ""


def _block(lines: list[Line], index: int) -> list[Line]:
    """The YAML mapping, or the INI section, that a line is a key of."""
    indent = lines[index].indent

    def starts_another(line: Line) -> bool:
        is_list_item = line.indent == indent and line.text.lstrip().startswith("-") and ":" in line.text
        return line.indent < indent or is_list_item or line.text.startswith("[")

    start = next((i for i in range(index, -1, -1) if starts_another(lines[i])), 0)
    end = next((i for i in range(index + 1, len(lines)) if starts_another(lines[i])), len(lines))
    return lines[start:end]
