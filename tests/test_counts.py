"""Exact counts stand in for speed in CI: which files and modules each kind of run loads."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks import monorepo

BASELINE = Path(monorepo.__file__).with_name("baselines") / "modules.json"


@pytest.fixture
def services(project):
    monorepo.generate(project.root, 200)
    project.use("pytest-django")
    return project


def imported_by(project, *arguments):
    command = [sys.executable, "-v", *arguments]
    log = subprocess.run(
        command, cwd=project.root, env=project.environment(), capture_output=True, text=True
    ).stderr
    return set(re.findall(r"(?m)^import '([\w.]+)'", log))


def test_files_and_modules_that_are_loaded(services):
    by_name = services.skim("--skim-name", "test_rule_1_3x", "services")
    services.skim("--co", "services")
    word = [
        "-m",
        "pytest",
        "-p",
        "skim",
        *services.options,
        "services",
        "-k",
        "test_rule_1_3x",
        "--skim",
        "-s",
    ]
    listing = ["-m", "pytest_skim", "list", *services.options, "services"]
    imported_by(services, *listing)
    time.sleep(0.1)  # the quickest check is only kept for files that have settled
    loaded = {"list from records": imported_by(services, *listing, "-k", "zones")}
    loaded["list repeated"] = imported_by(services, *listing, "-k", "zones")
    loaded["-k"] = imported_by(services, *word)

    own = {run: sorted(n for n in names if n.startswith("pytest_skim")) for run, names in loaded.items()}
    assert {run: len(names) for run, names in own.items()} == json.loads(BASELINE.read_text()), own
    assert by_name.summary.startswith("skim: imported 1 of 201 ")
    assert {name for name in loaded["-k"] if name.startswith("services.service1.")} == {
        "services.service1.check_3"
    }
    assert not any(name.startswith(("pytest.", "_pytest", "django")) for name in loaded["list from records"])
    assert loaded["list repeated"].isdisjoint(["json", "sqlite3", "argparse", "hashlib"])
