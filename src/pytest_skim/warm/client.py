"""Hands a run to a paused pytest, or else becomes pytest itself. It imports next to nothing."""

from __future__ import annotations

import _socket
import os
import signal
import sys

from pytest_skim.warm.address import Address
from pytest_skim.warm.line import Line

PATIENCE_SECONDS = 5
_INTERNAL_ERROR = 3
_SUPERVISOR = "from pytest_skim.warm.supervisor import main; main()"
_PASSED_ON = (
    "SIGINT",
    "SIGTERM",
    "SIGHUP",
    "SIGQUIT",
    "SIGABRT",
    "SIGWINCH",
    "SIGUSR1",
    "SIGUSR2",
    "SIGCONT",
)


def run(command: list[str], arguments: list[str]) -> int | None:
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
            line, is_new = _start_supervisor(address), True
        try:
            line.send("run", _request(command, arguments), os.getpid())
            [pid] = [0] if is_new else line.receive(PATIENCE_SECONDS)
            if pid:
                _pass_signals_to(pid)
                line.send("go", descriptors=range(3))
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
        "terminals": [tuple(os.get_terminal_size(n)) if os.isatty(n) else None for n in range(3)],
    }


def _start_supervisor(address: Address) -> Line:
    """The socket is made here, so that this run need not wait for it."""
    if (lock := address.take_lock()) is not None:
        if os.path.lexists(address.socket):
            os.unlink(address.socket)
        listener = _socket.socket(_socket.AF_UNIX)
        listener.bind(address.socket)
        listener.listen()
        # Twice, so that the pytest which this process becomes has no child that it did not start.
        if not (child := os.fork()):
            try:
                os.setsid()
                if not os.fork():
                    _become_supervisor(address, listener.fileno(), lock)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        listener.close()
        os.close(lock)
    return address.connect(PATIENCE_SECONDS)


def _become_supervisor(address: Address, listener: int, lock: int) -> None:
    os.write(lock, b"%d" % os.getpid())
    blank = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(blank, descriptor)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor in (listener, lock):
            os.set_inheritable(descriptor, True)
        elif descriptor > 2:  # a pipe that stayed open would keep its reader waiting
            os.closerange(descriptor, descriptor + 1)
    words = [str(listener), address.socket, address.project]
    os.execv(sys.executable, [sys.executable, "-P", "-c", _SUPERVISOR, *words])


def _pass_signals_to(group: int) -> None:
    """The run is no job of the terminal's, so what the keyboard sends comes here."""

    def pass_on(number: int, _: object) -> None:
        try:
            os.killpg(group, signal.SIGSTOP if number == signal.SIGTSTP else number)
        except OSError:
            return
        if number == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGSTOP)

    for name in (*_PASSED_ON, "SIGTSTP"):
        if signal.getsignal(number := getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(number, pass_on)


def _wait(line: Line, pid: int) -> int:
    try:
        exit_code: int = line.receive()[0]
    except (OSError, EOFError):
        import contextlib

        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        print("skim: the warm process was killed during this run; run it again", file=sys.stderr)
        return _INTERNAL_ERROR
    if exit_code < 0:
        if exit_code != -signal.SIGKILL:
            signal.signal(-exit_code, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    return exit_code
