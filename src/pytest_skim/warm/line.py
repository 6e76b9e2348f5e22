"""Messages between one user's processes, with file descriptors. The client loads this, so it is small."""

from __future__ import annotations

import _socket
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_HEADER, _INT = 8, 4  # bytes


class _Socket(_socket.socket):
    """A class of its own tells it from the project's sockets."""


class Line:
    """`receive` raises EOFError once the other end has gone, and TimeoutError if it is silent."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = _Socket(fileno=descriptor)
        self.descriptors: list[int] = []  # that came with the last message

    @classmethod
    def pair(cls) -> tuple[Line, int]:
        """With the other end's descriptor."""
        near, far = _socket.socketpair()
        return cls(near.detach()), far.detach()

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def close_descriptors(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)

    def send(self, *message: Any, descriptors: Sequence[int] = ()) -> None:
        body = marshal.dumps(message)
        numbers = b"".join(number.to_bytes(_INT, sys.byteorder) for number in descriptors)
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)] if numbers else []
        self._socket.sendmsg([len(body).to_bytes(_HEADER)], rights)
        self._socket.sendall(body)

    def receive(self, seconds: float | None = None) -> Any:
        self._socket.settimeout(seconds)
        header, rights, _, _ = self._socket.recvmsg(_HEADER, _socket.CMSG_SPACE(3 * _INT))
        self.descriptors = [number for _, _, numbers in rights for number in memoryview(numbers).cast("i")]
        body, size = b"", int.from_bytes(header)
        while len(body) < size and (more := self._socket.recv(size - len(body))):
            body += more
        if not header or len(body) < size:
            raise EOFError
        return marshal.loads(body)
