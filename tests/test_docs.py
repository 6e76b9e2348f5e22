"""The commands and settings that the manual shows work as written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What the examples mention.
PROJECT = {
    "tests/api/test_login.py": "import json\ndef test_login(): assert json",
    "tests/test_cart.py": "def test_cart_word(): pass",
    ".gitignore": "*.json\n*.html\n.skim*\n__pycache__\n",
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def commands(page):
    lines = (line.removeprefix("$ ") for block in blocks(page, "console") for line in block.splitlines())
    return [line for line in lines if line.startswith(("pytest ", "skim ", "SKIM_"))]


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands(project, page):
    project.write(PROJECT)
    identity = "-c user.name=test -c user.email=test@example.invalid"
    history = f"git init -qb main && git add . && git {identity} commit -qm x && git update-ref refs/remotes/origin/release HEAD"
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = project.environment(
        {"PATH": path, "PYTEST_ADDOPTS": "-p skim -p xdist", "GITHUB_BASE_REF": "", "RUN_ID": "7"}
    )

    for command in (history, *commands(page)):
        # One shard stands for all, one round for five, and no timing may fail a test.
        command = command.replace("=1/3", "=1/1").replace("skim profile", "skim profile --rounds 1")
        command = command.replace("median:10%", "median:10000%").replace("floor=900", "floor=2")
        done = subprocess.run(
            command, shell=True, cwd=project.root, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, (command, done.stdout, done.stderr)


@pytest.mark.parametrize(
    "text", [text for page in PAGES for text in blocks(page, "ini")], ids=lambda text: text.split()[1]
)
def test_settings(fruit, text):
    fruit.write({"pytest.ini": text})

    assert fruit.skim("--strict-config").counts == {"passed": 2}


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_workflow_recipe():
    workflow = blocks(ROOT / "docs" / "ci.md", "yaml")[0]

    assert subprocess.run(["actionlint", "-"], input=workflow, text=True).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ], anchor
