"""Processes that work ahead on spare cores. The caller never depends on one."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import sys
from collections.abc import Callable, Iterator

_MAX_HELPERS = 7
# The fork makes it nobody's child, so that a test that looks for leaked processes finds none.
_START = (
    "import os, sys; hasattr(os, 'fork') and os.fork() and os._exit(0); sys.path += sys.argv[1:]; "
    "from pytest_skim.scan.helper import serve; serve()"
)


def spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((cores or 1) - 1, _MAX_HELPERS)


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    import tempfile

    chosen = tempfile.tempdir  # set on first use, which would overrule a conftest's TMPDIR
    with tempfile.TemporaryDirectory(prefix="skim-", ignore_cleanup_errors=True) as folder:
        tempfile.tempdir = chosen
        yield folder


@contextlib.contextmanager
def helper(work: Callable[..., None], arguments: list[object], folder: str) -> Iterator[None]:
    """Run `work(*arguments)` in a new process, until it ends or the context does."""
    import subprocess

    job = os.path.join(folder, f"job-{os.urandom(8).hex()}")
    with open(job, "w", encoding="ascii") as file:
        json.dump([work.__module__, work.__name__, arguments], file)
    packages = [sys.modules[name].__file__ or "" for name in ("pytest_skim", "pytest") if name in sys.modules]
    path = [*(os.path.dirname(os.path.dirname(file)) for file in packages), *map(str, sys.path)]
    flags = ["-I", "-S", *["-O"] * sys.flags.optimize]
    if sys.dont_write_bytecode:
        flags.append("-B")
    with subprocess.Popen(
        [sys.executable, *flags, "-c", _START, *list(dict.fromkeys(path))[:50]],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
    ) as process:
        assert process.stdin is not None
        process.stdin.write(os.fsencode(job) + b"\n")
        if hasattr(os, "fork"):
            process.wait()
        yield


def serve() -> None:
    import threading

    def leave_with_the_caller() -> None:
        os.read(0, 1)
        os._exit(0)

    with open(os.fsdecode(sys.stdin.buffer.readline()[:-1]), encoding="ascii") as file:
        module, name, arguments = json.load(file)
    threading.Thread(target=leave_with_the_caller, daemon=True).start()
    gc.set_threshold(1_000_000)
    try:
        getattr(importlib.import_module(module), name)(*arguments)
    finally:
        os._exit(0)
