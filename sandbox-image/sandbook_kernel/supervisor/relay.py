"""Carries TCP connections between the sandbox's loopback and the host, as frames. It runs in the supervisor.

The bytes are not looked at: the host is the proxy, and judges. `src/kernel/tunnel.rs` is the other end.
"""

from __future__ import annotations

import _socket
import os
import select
import struct
from collections import deque

from ..transport import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

WINDOW = 1 << 20
READ_SIZE = 1 << 16
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Connection:
    def __init__(self, socket: _socket.socket, number: int) -> None:
        socket.setblocking(False)
        socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.socket = socket
        self.number = number
        self.unsent: deque[memoryview] = deque()
        self.credit = WINDOW
        self.unacknowledged = 0
        self.is_reading = self.is_writing = True
        self.host_has_ended = self.host_has_left = False
        self.events = 0

    def wanted_events(self) -> int:
        reads = self.is_reading and (self.credit > 0 or self.host_has_left)
        return (select.POLLIN if reads else 0) | (select.POLLOUT if self.unsent else 0)


class Relay:
    def __init__(self, poller: select.poll, tell_host: Callable[[bytes], None]) -> None:
        self.poller = poller
        self.tell_host = tell_host
        self.by_fd: dict[int, Connection] = {}
        self.by_number: dict[int, Connection] = {}
        # The DATA frame that is being passed on in pieces.
        self.receiver = self.bytes_to_come = 0
        self.is_downloading = False

    def ready(self, fd: int) -> None:
        self.advance(self.by_fd[fd], may_read=True)

    def add(self, socket: _socket.socket, number: int) -> None:
        connection = self.by_fd[socket.fileno()] = self.by_number[number] = Connection(socket, number)
        self.advance(connection, may_read=True)

    def read_past_data(self, host: int, scratch: memoryview) -> bytes:
        """Reads from the host once, passes leading DATA frames on as they come, and returns what follows them."""
        if self.splice_data(host):
            return b""
        # During a download, stop after the next header, so that its payload can be spliced.
        room = scratch[: self.bytes_to_come + wire.HEADER.size] if self.is_downloading else scratch
        stream = room[: os.readv(host, (room,))]
        if not stream:
            raise BrokenPipeError
        while stream:
            if not self.bytes_to_come:
                size, kind, number = wire.HEADER.unpack_from(stream) if len(stream) >= wire.HEADER.size else (0, 0, 0)
                self.is_downloading = kind == wire.DATA and size >= READ_SIZE
                if kind != wire.DATA:
                    break
                self.receiver = number
                self.bytes_to_come = size
                stream = stream[wire.HEADER.size :]
            piece = stream[: self.bytes_to_come]
            stream = stream[self.bytes_to_come :]
            self.bytes_to_come -= len(piece)
            self.from_host(wire.DATA, self.receiver, piece)
        return bytes(stream)

    def splice_data(self, host: int) -> bool:
        connection = self.by_number.get(self.receiver)
        if not (self.bytes_to_come and connection) or connection.unsent:
            return False
        try:
            moved = os.splice(host, connection.socket.fileno(), self.bytes_to_come)
        except (AttributeError, OSError):
            return False  # Python 3.9, a stream that is no pipe, or a socket that is full or broken.
        self.bytes_to_come -= moved
        connection.unacknowledged += moved
        self.advance(connection, may_read=False)
        return moved > 0

    def from_host(self, kind: int, number: int, payload: bytes | memoryview) -> None:
        connection = self.by_number.get(number)
        if not connection:
            return
        if kind == wire.DATA:
            connection.unsent.append(memoryview(payload))
        elif kind == wire.ACKNOWLEDGE:
            connection.credit += int.from_bytes(payload, "big")
        elif kind == wire.END:
            connection.host_has_ended = True
        elif connection.host_has_ended:
            # Closing with unread input would reset it, and the client could lose its answer.
            connection.host_has_left = True
        else:
            connection.socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, RESET_ON_CLOSE)
            return self.remove(connection)
        self.advance(connection, may_read=False)
        if kind == wire.DATA and connection.unsent:
            # The caller reuses its buffer.
            connection.unsent[-1] = memoryview(bytes(connection.unsent[-1]))

    def advance(self, connection: Connection, may_read: bool) -> None:
        try:
            self.write(connection)
            if may_read and connection.wanted_events() & select.POLLIN:
                self.read(connection)
        except BlockingIOError:
            pass
        except OSError:
            connection.is_reading = connection.is_writing = False
        if not (connection.is_reading or connection.is_writing):
            self.tell_host(wire.frame(wire.CLOSE, connection.number))
            return self.remove(connection)
        self.watch(connection, connection.wanted_events())

    def write(self, connection: Connection) -> None:
        unsent = connection.unsent
        try:
            while unsent:
                written = connection.socket.send(unsent[0])
                connection.unacknowledged += written
                unsent[0] = unsent[0][written:]
                if not unsent[0]:
                    unsent.popleft()
        except BlockingIOError:
            pass
        if connection.unacknowledged >= WINDOW // 4:
            count = connection.unacknowledged
            connection.unacknowledged = 0
            self.tell_host(wire.frame(wire.ACKNOWLEDGE, connection.number, count.to_bytes(4, "big")))
        if connection.host_has_ended and connection.is_writing and not unsent:
            connection.is_writing = False
            connection.socket.shutdown(_socket.SHUT_WR)

    def read(self, connection: Connection) -> None:
        data = connection.socket.recv(READ_SIZE if connection.host_has_left else min(READ_SIZE, connection.credit))
        connection.is_reading = bool(data)
        if not connection.host_has_left:
            connection.credit -= len(data)
            self.tell_host(wire.frame(wire.DATA if data else wire.END, connection.number, data))

    def watch(self, connection: Connection, events: int) -> None:
        """A socket that is registered for nothing would still wake the loop, without end, once it hangs up."""
        if events != connection.events:
            connection.events = events
            if events:
                self.poller.register(connection.socket, events)
            else:
                self.poller.unregister(connection.socket)

    def remove(self, connection: Connection) -> None:
        self.watch(connection, 0)
        del self.by_fd[connection.socket.fileno()], self.by_number[connection.number]
        connection.socket.close()
