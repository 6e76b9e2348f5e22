"""Other tools, each in a folder of its own so that it is loaded only into its own runs."""

from __future__ import annotations

import subprocess

from benchmarks.suites import Suite

PINS = {"rtest": "0.0.47", "pytest-fastcollect": "0.5.2", "pytest-split": "0.11.0"}
PINS |= {"pytest-fast": "0.16.0", "pytest-hot-reloading": "0.1.0a19", "pytest-testmon": "2.4.2"}
_NEEDS = {"pytest-hot-reloading": ["cachetools<6", "jurigged<0.6"], "pytest-testmon": ["coverage"]}


def environment(suite: Suite, name: str) -> dict[str, str]:
    folder = suite.home / "peers" / name
    if not folder.exists():
        options = ["--compile-bytecode", "--python", suite.python, "--target", folder]
        subprocess.run(
            ["uv", "pip", "install", "-q", *options, "--no-deps", f"{name}=={PINS[name]}"], check=True
        )
        if name in _NEEDS:
            subprocess.run(["uv", "pip", "install", "-q", *options, *_NEEDS[name]], check=True)
    return {"PYTHONPATH": str(folder)}
