"""Runs the tests for Windows under Wine, where `WINDOWS_PYTHON` names a python.exe."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not os.environ.get("WINDOWS_PYTHON"), reason="needs Wine, and WINDOWS_PYTHON")
def test_under_wine(tmp_path):
    python = os.path.abspath(os.environ["WINDOWS_PYTHON"])
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "PYTHON"))
    }
    # Wine 8 aborts in the WMI queries of `platform`.
    wine = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "wbemprox=d", "PYTHONPATH": f"Z:{ROOT / 'src'}"}
    command = [
        "wine",
        python,
        "-m",
        "pytest",
        "--thorough",
        "-p",
        "no:cacheprovider",
        "tests/test_warm_windows.py",
    ]

    done = subprocess.run(
        [*command, f"--basetemp=Z:{tmp_path}/wine"],
        cwd=ROOT,
        env=inherited | wine,
        input="",
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
