"""Read-only git commands are run again, and a new commit voids only what uses it."""

import json
import os
import subprocess
import sys

import pytest

from pytest_skim.cache.database import Store
from pytest_skim.cache.files import FileHashes
from pytest_skim.records.commands import Commands
from pytest_skim.records.installed import Installed
from pytest_skim.records.places import Places

VERSION = """
    import subprocess
    COMMIT = subprocess.run(("git", "rev-parse", "HEAD"), capture_output=True, text=True).stdout.strip()
    NAME = "shop"
"""
USER = "import pytest, shop\n@pytest.mark.parametrize('x', [shop.{}])\ndef test_it(x): pass"


def commit(root):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    subprocess.run(["git", *identity, "commit", "-qm", "x", "--allow-empty"], cwd=root, check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=root, text=True).strip()


@pytest.fixture
def commands(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    places = Places(str(tmp_path), Installed(FileHashes(Store(tmp_path / "cache", 1))))
    monkeypatch.undo()
    return Commands([], places, dict(os.environ))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("git rev-parse --short HEAD", ". git rev-parse --short HEAD"),
        ("git --no-pager -C ROOT/src describe --dirty", "src git describe --dirty"),
        ("git --git-dir ROOT/.git log -1 --format=%H", ". git --git-dir=.git log -1 --format=%H"),
        ("git symbolic-ref --short HEAD", ". git symbolic-ref --short HEAD"),
        ("git config --get user.name", ". git config --get user.name"),
        ("git tag --points-at HEAD", ". git tag --points-at HEAD"),
        ("git", None),
        ("git fetch", None),
        ("git tag v1", None),
        ("git branch topic", None),
        ("git config user.name me", None),
        ("git symbolic-ref HEAD refs/heads/x", None),
        ("git diff --output=out.txt", None),
        ("git rev-list --stdin", None),
        ("git -c core.pager=x log", None),
        ("ROOT/git status", None),
    ],
)
def test_which_commands_are_run_again(commands, tmp_path, command, name):
    argv = [word.replace("ROOT", str(tmp_path)) for word in command.split()]

    found = commands.name(argv, str(tmp_path))

    assert (found and " ".join(json.loads(found))) == name


def test_git_with_other_variables_is_another_command(commands, tmp_path):
    assert commands.name(["git", "status"], str(tmp_path), {**os.environ, "LANG": "C"})
    assert not commands.name(["git", "status"], str(tmp_path), {**os.environ, "GIT_DIR": "elsewhere"})


def test_a_name_from_the_cache_runs_nothing_that_writes(commands, tmp_path):
    commands.output(json.dumps([".", "git", "init"]))

    assert not (tmp_path / ".git").exists()


def test_a_new_commit_voids_only_its_users(fruit):
    header = "import shop, time\ndef pytest_report_header(): return f'{shop.COMMIT} {time.time()}'"
    fruit.write(
        shop=VERSION, conftest=header, test_commit=USER.format("COMMIT"), test_name=USER.format("NAME")
    )
    commit(fruit.root)
    fruit.skim()
    assert fruit.skim("-k", "peel").test_files == {"test_apple.py"}

    new = commit(fruit.root)
    result = fruit.agree("-k", new)

    assert result.ran == [f"test_commit.py::test_it[{new}] passed"]
    assert result.test_files == {"test_commit.py"} and not result.restarted


@pytest.mark.parametrize(
    ("change", "use"),
    [
        ("shop.NAME = 'new'", "pass"),
        ("config.flavour = 'new'", "shop.NAME = getattr(session.config, 'flavour', 'old')"),
    ],
)
def test_a_header_hook_that_begins_to_change_something(fruit, change, use):
    conftest = f"""
        import os, shop
        def pytest_report_header(config):
            if os.getenv("FLAVOUR"):
                {change}
        def pytest_collection(session):
            {use}
    """
    fruit.write(shop="NAME = 'old'", conftest=conftest, test_name=USER.format("NAME"))
    fruit.skim()

    assert fruit.agree("-k", "new", env={"FLAVOUR": "1"}).ran == ["test_name.py::test_it[new] passed"]


@pytest.mark.thorough
def test_a_command_runs_in_the_working_folder(fruit):
    names = "os.popen('git rev-parse --show-prefix').read().split()"  # it leaves its process to `subprocess`
    fruit.write(
        {"new/a.txt": ""},
        test_where=f"import os, pytest\n@pytest.mark.parametrize('x', ['old', *{names}])\ndef test_it(x): pass",
    )
    commit(fruit.root)
    fruit.skim()
    assert fruit.skim("-k", "slice").test_files == {"test_pear.py"}

    assert fruit.agree("-k", "new", "..", cwd="new").ran != []


@pytest.mark.thorough
def test_a_warm_process_and_a_listing_see_a_new_commit(fruit, warm):
    fruit.write(shop=VERSION, conftest="import shop", test_commit=USER.format("COMMIT"))
    commit(fruit.root)
    warm.run()
    assert warm.run().stage == "project"
    fruit.lists_alike()

    new = commit(fruit.root)

    assert f"test_commit.py::test_it[{new}]" in fruit.lists_alike().ids
    assert warm.agree("-k", new).ran != []


@pytest.mark.thorough
def test_a_new_commit_in_a_plugin_that_loads_before_skim(fruit):
    fruit.options += ["-p", "shop"]
    fruit.write(shop=VERSION, test_commit=USER.format("COMMIT"), test_name=USER.format("NAME"))
    commit(fruit.root)
    fruit.skim()

    assert fruit.agree("-k", commit(fruit.root)).test_files == {"test_commit.py"}
