"""What the tests of the guards share."""

import json
import subprocess

THREE = "def test_a(): assert 1\ndef test_b(): assert 2\ndef test_c(): assert 3\n"
# As editors, Windows and PowerShell save a file.
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-without-bom": lambda text: text.encode("utf-16-le"),
}


def skim(project, *arguments, env=None, **keywords):
    return project.python(
        "-m", "pytest_skim", *arguments, env={"GITHUB_ACTIONS": "", **(env or {})}, **keywords
    )


def audit(project, *arguments, **keywords):
    result = skim(project, "audit", "--json", *arguments, **keywords)
    assert result.output.startswith("{"), result.output
    report = json.loads(result.output)
    assert result.exit_code == (1 if report["findings"] else 0)
    return report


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
