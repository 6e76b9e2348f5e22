"""git inside its own hooks, and when it refuses."""

import os
import sys

import pytest
from guarding import THREE, audit, commit_all, receipt, skim
from guarding import git as run_git

from pytest_skim.sharding import git

FOREIGN = {
    "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}
ASK = "from pathlib import Path; from pytest_skim.sharding import git; here = Path.cwd(); print(git.top(here), *sorted(git.tracked(here)))"


@pytest.fixture
def repository(project):
    project.write({"backend/test_three.py": THREE})
    project.commit = commit_all(project)
    return project


@pytest.mark.skipif(os.name != "posix", reason="the hook is a shell script")
@pytest.mark.parametrize("is_linked", [True, False])
def test_a_hook_in_a_subfolder_sees_what_is_being_committed(repository, is_linked):
    top, seen = repository.home / "linked" if is_linked else repository.root, repository.home / "seen"
    if is_linked:
        run_git(repository, "worktree", "add", top)
    hook = f"#!/bin/sh\ncd backend && '{sys.executable}' -c '{ASK}' > '{seen}'\n"
    repository.write({".git/hooks/pre-commit": hook})
    (repository.root / ".git/hooks/pre-commit").chmod(0o755)
    for name in ("committed.py", "only_staged.py"):
        (top / "backend" / name).touch()
    run_git(repository, "-C", top, "add", ".")

    run_git(repository, "-C", top, "commit", "-m", "y", "backend/committed.py")

    assert seen.read_text().strip() == f"{top} committed.py test_three.py"


def test_a_repository_that_only_variables_lead_to(repository, monkeypatch):
    (repository.root / ".git").rename(repository.home / "apart.git")
    monkeypatch.chdir(repository.root)
    monkeypatch.setenv("GIT_DIR", "../apart.git")
    monkeypatch.setenv("GIT_WORK_TREE", ".")

    assert git.top(repository.root / "backend") == repository.root


def test_only_a_refusal_raises(repository):
    assert (git.top(repository.home), git.commit(repository.root, "absent")) == (None, None)
    repository.write({".git/index": "junk" * 20})

    with pytest.raises(git.Refused, match="index file corrupt"):
        git.tracked(repository.root)


def test_the_guards_pass_on_why_git_refuses(repository):
    assert repository.pytest("--skim-receipt=r.json", env=FOREIGN).exit_code == 0

    by_hash = skim(repository, "receipts", "r.json", "--commit", repository.commit, env=FOREIGN)
    by_name = skim(repository, "receipts", "r.json", "--commit", "HEAD", env=FOREIGN)
    changed = repository.pytest("--skim-changed", env=FOREIGN)
    (note,) = audit(repository, env=FOREIGN)["notes"]

    assert (by_hash.exit_code, by_name.exit_code, changed.exit_code) == (1, 4, 4)
    for text in (receipt(repository)["git_error"], by_hash.output, by_name.output, changed.output, note):
        assert "safe.directory" in text
