"""`skim pytest ARGS`: `pytest --skim ARGS`, from a warm process where that is proved to be the same."""

from __future__ import annotations

import os
import sys

from pytest_skim.warm import client


def main(arguments: list[str]) -> int:
    return client.run(pytest_command(), ["--skim", *arguments])


def pytest_command() -> list[str]:
    """Started as `skim`, its pytest is `pytest`; with `-m`, it is `python -m pytest`."""
    flags = [word for word in sys.orig_argv[1 : -len(sys.argv)] if word != "-m"]
    script = os.path.join(os.path.dirname(sys.executable), "pytest")
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    if spec is not None and spec.name != "__main__":  # `skim.exe` is run as a zip file, which has a spec
        return [sys.executable, *flags, "-m", "pytest"]
    return [sys.executable, *flags, *([script] if os.path.isfile(script) else ["-P", "-m", "pytest"])]
