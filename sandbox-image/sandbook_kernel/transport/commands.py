"""The supervisor's commands to the worker. Its main thread reads them itself, so a cell wakes no other thread."""

from __future__ import annotations

import _socket
import os
import select

from . import descriptors, wire


class Commands:
    def __init__(self, door: _socket.socket) -> None:
        connection, far_end = _socket.socketpair()
        connection.setblocking(True)
        descriptors.send(door, far_end.fileno(), wire.DOOR_COMMANDS)
        far_end.close()
        self.fd = connection.detach()
        self._poller = select.poll()
        self._poller.register(self.fd, select.POLLIN)
        self._decoder = wire.Decoder()
        self._frames: list[tuple[int, int, bytes]] = []

    def wait(self, milliseconds: int | None) -> bool:
        """Whether `take` would return at once. A signal handler that raises here loses nothing."""
        return bool(self._frames or self._poller.poll(milliseconds))

    def take(self) -> tuple[int, int, bytes] | None:
        """None if only a part of the next one has come."""
        if not self._frames:
            self._frames = self._decoder.feed(os.read(self.fd, 1 << 16) or os._exit(70))
        return self._frames.pop(0) if self._frames else None
