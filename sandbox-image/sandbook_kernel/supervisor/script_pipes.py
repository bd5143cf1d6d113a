"""The standard input and standard error of a script, which a cell does not have. `worker/script.py` uses them."""

from __future__ import annotations

import _socket
import fcntl
import os
import select

from ..transport import descriptors, wire

F_SETPIPE_SZ = 1031
PAGE = 4096
PIPE_SIZE = 1 << 20


class ScriptPipes:
    def __init__(self, poller: select.poll) -> None:
        self._poller = poller
        # Each with its cell. A process that a script left behind may still write to an old one.
        self._errors: dict[int, int] = {}
        self._input: int | None = None
        self._unsent = bytearray()
        self._cell = 0
        self._reads_ahead = False

    def open(self, cell: int, input_is_terminal: bool, door: _socket.socket) -> bytes:
        """Sends the worker its ends of two new pipes. Gives frames for the host, as `ready` and `take_errors` do."""
        errors, errors_writer = os.pipe()
        input_reader, self._input = os.pipe()
        for fd in (input_reader, errors_writer):
            descriptors.send(door, fd)
            os.close(fd)
        os.set_blocking(errors, False)
        os.set_blocking(self._input, False)
        self._errors[errors] = self._cell = cell
        self._poller.register(errors, select.POLLIN)
        # A pipe of one page has room again only when the script has read it. Until then the host takes nothing
        # from its own input, which may be meant for the next command.
        _resize(self._input, PAGE)
        self._reads_ahead = not input_is_terminal
        return wire.frame(wire.INPUT_WANTED, cell) if self._reads_ahead else b""

    def owns(self, fd: int) -> bool:
        return fd == self._input or fd in self._errors

    def ready(self, fd: int, events: int) -> bytes:
        if fd != self._input:
            return self._read_errors(fd)
        if events & select.POLLERR:
            self.close_input()
        elif self._unsent:
            try:
                del self._unsent[: os.write(fd, self._unsent)]
            except (BlockingIOError, BrokenPipeError):
                return b""
        else:
            self._poller.unregister(fd)
            _resize(fd, PIPE_SIZE)
            if self._reads_ahead:
                return wire.frame(wire.INPUT_WANTED, self._cell)
        return b""

    def give_input(self, cell: int, data: bytes) -> None:
        if self._input is None or cell != self._cell:
            return
        if data:
            self._unsent += data
            self._poller.register(self._input, select.POLLOUT)
        else:
            self.close_input()

    def close_input(self) -> None:
        if self._input is not None:
            self._poller.register(self._input, 0)  # Unregistering fails for one that is not registered.
            self._poller.unregister(self._input)
            os.close(self._input)
        self._input = None
        self._unsent.clear()

    def take_errors(self) -> bytes:
        return b"".join(map(self._read_errors, list(self._errors)))

    def _read_errors(self, fd: int) -> bytes:
        try:
            data = os.read(fd, PIPE_SIZE)
        except BlockingIOError:
            return b""
        if data:
            return wire.frame(wire.ERROR_OUTPUT, self._errors[fd], data)
        del self._errors[fd]
        self._poller.unregister(fd)
        os.close(fd)
        return b""


def _resize(pipe: int, size: int) -> None:
    try:
        fcntl.fcntl(pipe, F_SETPIPE_SZ, size)
    except OSError:
        return  # The usual size works too.
