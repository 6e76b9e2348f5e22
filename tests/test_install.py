"""skim does its job when installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


def call(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_installed_copy_skips_the_example(project, form):
    source, target = project.home / "source", project.home / "site-packages"
    shutil.copytree(CHECKOUT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if form == "wheel":
        call(*pip, "wheel", *offline, "--wheel-dir", project.home, source)
        (requirement,) = project.home.glob("*.whl")
    else:
        call("git", "init", cwd=source)
        call("git", "add", ".", cwd=source)
        call(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "commit",
            "-m",
            "x",
            cwd=source,
        )
        requirement = f"git+{source.as_uri()}"
    call(*pip, "install", *offline, "--target", target, requirement)
    shutil.copytree(CHECKOUT / "docs" / "example", project.root, dirs_exist_ok=True)
    project.env["PYTHONPATH"] = str(target)

    location = project.python("-c", "import pytest_skim; print(pytest_skim.__file__)").output
    result = project.skim("--skim-name", "discount")

    assert location.startswith(str(target))
    assert result.counts == {"passed": 2}
    assert result.summary.startswith("skim: imported 1 of 3 test files")
