"""What the client needs of a POSIX system."""

from __future__ import annotations

import _socket
import os
import signal
import sys

from pytest_skim.warm.address import Address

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


def terminal_size(descriptor: int) -> tuple[int, ...] | None:
    return tuple(os.get_terminal_size(descriptor)) if os.isatty(descriptor) else None


def standard_descriptors() -> list[int]:
    return [0, 1, 2]


def start_supervisor(address: Address, words: list[str]) -> None:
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
                    _become_supervisor(address, words, listener.fileno(), lock)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        listener.close()
        os.close(lock)


def _become_supervisor(address: Address, words: list[str], listener: int, lock: int) -> None:
    os.write(lock, b"%d" % os.getpid())
    blank = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(blank, descriptor)
    for descriptor in map(int, os.listdir("/dev/fd")):
        if descriptor in (listener, lock):
            os.set_inheritable(descriptor, True)
        elif descriptor > 2:  # a pipe that stayed open would keep its reader waiting
            os.closerange(descriptor, descriptor + 1)
    os.execv(sys.executable, [sys.executable, *words, str(listener), address.socket, address.project])


def pass_signals_to(group: int) -> None:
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


def kill(group: int) -> None:
    os.killpg(group, signal.SIGKILL)


def end_with(exit_code: int) -> int:
    if exit_code < 0:
        if exit_code != -signal.SIGKILL:
            signal.signal(-exit_code, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    return exit_code


def run_cold(argv: list[str]) -> int:
    os.execv(argv[0], argv)
