"""Other tools, each in a folder of its own so that it is loaded only into its own runs."""

from __future__ import annotations

import subprocess

from benchmarks.suites import Suite

PINS = {"rtest": "0.0.47", "pytest-fastcollect": "0.5.2", "pytest-split": "0.11.0"}


def environment(suite: Suite, name: str) -> dict[str, str]:
    folder = suite.home / "peers" / name
    if not folder.exists():
        options = ["--no-deps", "--compile-bytecode", "--python", suite.python, "--target", folder]
        subprocess.run(["uv", "pip", "install", "-q", *options, f"{name}=={PINS[name]}"], check=True)
    return {"PYTHONPATH": str(folder)}
