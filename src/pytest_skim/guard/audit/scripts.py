"""Checks of scripts and CI files, for test commands that cannot fail."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from pytest_skim.guard.audit.commands import Command, Line, command_in, logical_lines
from pytest_skim.guard.audit.project import Project
from pytest_skim.guard.findings import Code, Finding, Place

_SCRIPT = re.compile(
    r"\.(sh|bash|zsh|ps1|bat|cmd|mk|ya?ml)$|(^|/)(\.?ci|bin|scripts?)/[^.]+$|(^|/)((GNU)?[Mm]akefile"
    r"|\.?[Jj]ustfile|Jenkinsfile|Dockerfile[^/]*|tox\.(ini|toml)|pyproject\.toml|setup\.cfg|package\.json)$"
)
_CI_FOLDERS = (".github/workflows", ".circleci", ".buildkite", ".")
_MENTIONS_A_RUNNER = re.compile(r"py\.?test|PYTEST|unittest|[tn]ox\b|skim |make +test")

_SUCCEEDS = r"(?:\S*true\b|:|exit (?:/b )?0|echo\b|printf\b|\[+ |test )"
_SWALLOWS = re.compile(rf"[^;]*?(\|\|\s*[({{]?\s*{_SUCCEEDS}|;\s*(?:true|exit 0)\b)")
_FAILS_AFTER_ALL = re.compile(r'\b(exit|return)(\s+(/b )?[1-9$"]|\s*[;)}])|\bfalse\b|\w=(\$\?|[1-9])')
_IGNORES_AFTER_DASH = re.compile(r"([Mm]akefile|[Jj]ustfile|\.mk|tox\.ini)$")
_KEEPS_PIPE_STATUS = re.compile(r"pipefail|PIPESTATUS|shell:\s*(bash|pwsh|powershell)\s*$", re.MULTILINE)
# A file that is read in may set the option.
_MINDS_FAILURES = re.compile(
    r"(^#!|\bset ).*(?<!\S)-[a-z]*e|errexit|\$\?|\btrap .*ERR|^\s*(source|\.) (?!.*activate)", re.MULTILINE
)
_KEEPS_STATUS = re.compile(r"\s*((fi|else|elif|esac|done|[A-Z]+$)\b|[;)}\"']|(exit|return)$)")
_TOLERATES = re.compile(
    r"(continue-on-error|continueOnError|allow_failure|soft_fail|ignore_outcome)\s*[:=]\s*[Tt]rue"
)
_OPTIMIZES = re.compile(r"""PYTHONOPTIMIZE["']?\s*[:= ]\s*["']?[1-9a-zA-Z]""")
_DASH_O = re.compile(r"(python[\d.]*|py|PYTHON[)}]?)\s+(-\w+\s+)*-[a-zA-Z]*O")
_DISCOVERS = re.compile(r"unittest(\s+-+\w+)*(\s+discover\b|\s*$)")
_OLD_PYTHON = re.compile(r"(?<![\d.])3\.11\b|py311")


def scripts(project: Project) -> Iterator[Finding]:
    """The repository's CI files count too, where the project is one folder in it."""
    files = list(project.tree.files)
    if project.git_top and project.git_top != project.tree.extent:
        above = (path for folder in _CI_FOLDERS for path in sorted((project.git_top / folder).glob("*.y*ml")))
        files += map(project.seen.relative, above)
    for file in filter(_SCRIPT.search, files):
        if _MENTIONS_A_RUNNER.search(text := project.tree.text(file)):
            yield from check_script(file, text)


def check_script(file: str, text: str) -> Iterator[Finding]:
    lines = logical_lines(text)
    commands = {line: command for line in lines if (command := command_in(line))}
    for line, command in commands.items():
        place = Place(file, line.number)
        if culprit := _what_discards(command, file, text) or _next_command(command, lines, file, text):
            yield Finding(Code.EXIT_CODE_IGNORED, place, f"{culprit} discards the exit code of the tests")
        if _DASH_O.search(command.words):
            yield Finding(Code.ASSERTS_REMOVED, place, "-O removes the asserts of helpers")
        if _DISCOVERS.search(command.words) and (sys.version_info < (3, 12) or _OLD_PYTHON.search(text)):
            yield Finding(
                Code.UNITTEST_DISCOVER, place, "on Python 3.11, unittest passes when it finds no test"
            )
    is_checked_later = ".outcome" in text  # by another step of a GitHub workflow
    for index, line in enumerate(lines if commands else ()):
        place = Place(file, line.number)
        if _OPTIMIZES.search(line.text):
            yield Finding(Code.ASSERTS_REMOVED, place, "PYTHONOPTIMIZE removes the asserts of helpers")
        setting = _TOLERATES.search(line.text)
        if setting and not is_checked_later and not commands.keys().isdisjoint(_block(lines, index)):
            yield Finding(Code.EXIT_CODE_IGNORED, place, f"{setting[1]} lets the tests fail unnoticed")


def _what_discards(command: Command, file: str, text: str) -> str:
    rest = command.rest
    swallowed = _SWALLOWS.match(rest)
    if swallowed and not _FAILS_AFTER_ALL.search(rest, swallowed.end()):
        return f"`{swallowed[1].strip()}`"
    if _IGNORES_AFTER_DASH.search(file) and re.match(r"(\s+|commands\s*=\s*)@?-(?!-)", command.line.text):
        return "the leading `-`"
    # GitLab sets pipefail itself, and PowerShell keeps a program's exit code.
    is_piped = re.match(r"\|(?!\|)", rest) and not re.search(r"gitlab|\.ps1$", file)
    if is_piped and not _KEEPS_PIPE_STATUS.search(text):
        return "a pipe without `set -o pipefail`"
    before = "\n".join(text.split("\n")[: command.line.number])
    is_lenient = re.findall(r"^\s*set ([+-])e", before, re.MULTILINE)[-1:] == ["+"]
    if is_lenient and not rest and not re.search(r"\$\?|PIPESTATUS", text):
        return "`set +e`"
    return ""


def _next_command(command: Command, lines: list[Line], file: str, text: str) -> str:
    """A shell script ends with the code of its last command, unless it stops at the first that fails."""
    if not file.endswith((".sh", ".bash")) or command.rest or _MINDS_FAILURES.search(text):
        return ""
    is_plain = command.line.text.startswith(command.words) and not command.words.startswith("exec ")
    following = next((line for line in lines if line.number > command.line.number), None)
    if is_plain and following and not _KEEPS_STATUS.match(following.text):
        return f"without `set -e`, line {following.number}"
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
