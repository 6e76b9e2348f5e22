"""What the tests of the guards share."""

import contextlib
import io
import json
import os
import subprocess
from typing import NamedTuple
from unittest import mock

from pytest_skim.cli import main

THREE = "def test_a(): assert 1\ndef test_b(): assert 2\ndef test_c(): assert 3\n"
# As editors, Windows and PowerShell save a file.
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-without-bom": lambda text: text.encode("utf-16-le"),
}


class Printed(NamedTuple):
    exit_code: int
    output: str


def skim(project, *arguments, env=None, cwd="."):
    """The `skim` command in this process, which spares a start of Python. It starts a real pytest."""
    environment = project.environment({"GITHUB_ACTIONS": "", **(env or {})})
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        contextlib.chdir(project.root / cwd),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.redirect_stderr(printed),
    ):
        try:
            return Printed(main(arguments), printed.getvalue())
        except SystemExit as stop:
            return Printed(stop.code, printed.getvalue())


def audit(project, *arguments, **keywords):
    result = skim(project, "audit", "--json", *arguments, **keywords)
    assert result.output.startswith("{"), result.output
    report = json.loads(result.output)
    assert result.exit_code == (1 if report["findings"] else 0)
    return report


def distributed(project, options):
    """Loading xdist is slow, so only where the options need it."""
    if "-n" in options:
        project.use("pytest-xdist")
    return options


def places(findings):
    """Each as "code place", sorted."""
    return sorted(
        f"{f['code']} {f['variable'] or f['file'] or ''}{':' + str(f['line']) if f['line'] else ''}".strip()
        for f in findings
    )


def receipt(project, name="r.json"):
    return json.loads((project.root / name).read_bytes())


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *arguments], cwd=project.root, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit_all(project):
    git(project, "init")
    git(project, "add", ".")
    git(project, "commit", "-m", "x")
    return git(project, "rev-parse", "HEAD")
