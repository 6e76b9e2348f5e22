"""`skim pytest ARGS`: `pytest --skim ARGS`, from a warm process where that is proved to be the same."""

from __future__ import annotations

import os
import sys


def main(arguments: list[str]) -> int:
    command, arguments = pytest_command(), ["--skim", *arguments]
    if os.name != "posix":
        import subprocess

        return subprocess.call([*command, *arguments])
    from pytest_skim.warm import client

    exit_code = client.run(command, arguments)
    return os.execv(command[0], [*command, *arguments]) if exit_code is None else exit_code


def pytest_command() -> list[str]:
    """Started as `skim`, its pytest is `pytest`; with `-m`, it is `python -m pytest`."""
    flags = [word for word in sys.orig_argv[1 : -len(sys.argv)] if word != "-m"]
    script = os.path.join(os.path.dirname(sys.executable), "pytest")
    if getattr(sys.modules["__main__"], "__spec__", None) is not None:
        return [sys.executable, *flags, "-m", "pytest"]
    return [sys.executable, *flags, *([script] if os.path.isfile(script) else ["-P", "-m", "pytest"])]
