"""One more run of the same command under another profiler, which would distort the measured ones.

Each `write_` function returns why it failed, or nothing: the rest of the report does not depend on it.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from pytest_skim.profile import files
from pytest_skim.profile.errors import INSTALL_HINT, ProfileError
from pytest_skim.profile.measure import Command


def find_py_spy() -> str:
    program = shutil.which(
        "py-spy", path=f"{os.environ.get('PATH', '')}{os.pathsep}{sysconfig.get_path('scripts')}"
    )
    if program is None:
        raise ProfileError(f"--flamegraph needs py-spy: {INSTALL_HINT}")
    return program


def write_flamegraph(command: Command, path: Path) -> str:
    form = "flamegraph" if path.suffix.lower() == ".svg" else "speedscope"
    record = [find_py_spy(), "record", "--subprocesses", "--idle", "--format", form]
    failure = _produce(path, lambda draft: [*record, "--output", draft, "--", *command.line()])
    if any(sign in failure.lower() for sign in ("permission", "not permitted", "root")):
        failure += " (py-spy needs root on macOS, and the capability SYS_PTRACE in a container)"
    return failure and f"no flame graph, as py-spy failed: {failure}"


def write_pstats(command: Command, path: Path) -> str:
    failure = _produce(path, lambda draft: command.line("-m", "cProfile", "-o", draft))
    return failure and f"no pstats file, as cProfile failed: {failure}"


def _produce(path: Path, command_for: Callable[[str], list[str]]) -> str:
    """Why the tool wrote no file, or nothing. Its exit code tells little: py-spy drops pytest's."""
    with tempfile.TemporaryDirectory(prefix="skim-") as folder:
        draft = Path(folder, path.name)
        try:
            done = subprocess.run(command_for(str(draft)), stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            return str(error)
        if draft.exists() and draft.stat().st_size:
            files.write(path, draft.read_bytes())
            return ""
    return " ".join(done.stderr.decode(errors="replace").split()[-40:]) or f"exit code {done.returncode}"
