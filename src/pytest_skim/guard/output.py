"""Findings as text, as JSON, and as GitHub's annotations."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

from pytest_skim.guard.findings import Code, Finding
from pytest_skim.text import printable

JSON_VERSION = 1
_SHOWN_PER_CODE = 50


def say(line: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # a Windows pipe cannot take every file name
    print(printable(line), file=stream, flush=True)


def complain(problem: object) -> None:
    for line in f"skim: {problem}".splitlines():
        say(line, sys.stderr)


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps({"version": JSON_VERSION, **document}, indent=2))


def as_json(findings: Sequence[Finding]) -> list[dict[str, object]]:
    return [
        {
            "code": str(finding.code),
            **{name: value or None for name, value in finding.place._asdict().items()},
            "cause": finding.cause,
            "remedy": finding.code.value,
            "hides": finding.hides,
        }
        for finding in findings
    ]


def print_findings(findings: Sequence[Finding], root: Path) -> None:
    """Grouped by code, with paths from the current folder. `root` is where the findings' paths start."""
    for code in Code:
        group = [finding for finding in findings if finding.code is code]
        for finding in group[:_SHOWN_PER_CODE]:
            say(f"{_seen_from(Path.cwd(), finding, root)} [{code}]")
        if len(group) > _SHOWN_PER_CODE:
            say(f"and {len(group) - _SHOWN_PER_CODE} more, which --json lists [{code}]")
        if group:
            say(f"    {code.value}")
            say("")
    if os.environ.get("GITHUB_ACTIONS") == "true":
        workspace = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd()).resolve()
        for finding in findings:
            say(_annotation(_seen_from(workspace, finding, root)))


def _seen_from(folder: Path, finding: Finding, root: Path) -> Finding:
    file = finding.place.file
    if not file or os.path.isabs(file) or folder.drive != root.drive:
        return finding
    moved = os.path.relpath(root / file, folder).replace(os.sep, "/")
    return finding._replace(place=finding.place._replace(file=moved))


def _annotation(finding: Finding) -> str:
    properties = {"file": finding.place.file, "line": finding.place.line, "title": f"skim {finding.code}"}
    listed = ",".join(f"{name}={_escape(str(value), ':,')}" for name, value in properties.items() if value)
    return f"::error {listed}::{_escape(f'{finding.cause}. {finding.code.value}')}"


def _escape(text: str, also: str = "") -> str:
    return "".join(f"%{ord(c):02X}" if c in f"%\r\n{also}" else c for c in text)
