"""Hands a run to a paused pytest, or else becomes pytest itself. It imports next to nothing."""

from __future__ import annotations

import os
import sys

if sys.platform == "win32":
    from pytest_skim.warm.windows import foreground
    from pytest_skim.warm.windows.address import Address as Address
    from pytest_skim.warm.windows.line import Line
else:
    from pytest_skim.warm import foreground
    from pytest_skim.warm.address import Address as Address
    from pytest_skim.warm.line import Line

PATIENCE_SECONDS = 5
_INTERNAL_ERROR = 3
_SUPERVISOR = "from pytest_skim.warm.supervisor import main; main()"


def run(command: list[str], arguments: list[str]) -> int:
    exit_code = _run_warm(command, arguments)
    return foreground.run_cold([*command, *arguments]) if exit_code is None else exit_code


def _run_warm(command: list[str], arguments: list[str]) -> int | None:
    """None if the run has to be a cold one. The supervisor then waits for this process to end."""
    # Only the three standard descriptors reach a paused process.
    if any("/dev/fd/" in word or "/proc/self/" in word for word in arguments):
        return None
    try:
        address = Address()
        for descriptor in range(3):
            os.fstat(descriptor)
        try:
            line, is_new = address.connect(PATIENCE_SECONDS), False
        except (FileNotFoundError, ConnectionRefusedError):
            foreground.start_supervisor(address, ["-P", "-c", _SUPERVISOR])
            line, is_new = address.connect(PATIENCE_SECONDS), True
        try:
            line.send("run", _request(command, arguments), os.getpid())
            [pid] = [0] if is_new else line.receive(PATIENCE_SECONDS)
            if pid:
                foreground.pass_signals_to(pid)
                line.send("go", descriptors=foreground.standard_descriptors())
        except TimeoutError:
            address.kill_supervisor()
            return None
    except (OSError, EOFError):
        return None
    return _wait(line, pid) if pid else None


def _request(command: list[str], arguments: list[str]) -> dict[str, object]:
    os.umask(mask := os.umask(0))
    return {
        "command": command,
        "arguments": arguments,
        "folder": os.getcwd(),
        "variables": dict(os.environ),
        "umask": mask,
        "terminals": list(map(foreground.terminal_size, range(3))),
    }


def _wait(line: Line, pid: int) -> int | None:
    try:
        exit_code: int = line.receive()[0]
    except (OSError, EOFError):
        import contextlib

        with contextlib.suppress(OSError):
            foreground.kill(pid)
        print("skim: the warm process was killed during this run; run it again", file=sys.stderr)
        return _INTERNAL_ERROR
    return foreground.end_with(exit_code)
