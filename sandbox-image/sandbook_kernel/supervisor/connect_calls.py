"""A process that waits in `connect`, and the ways to answer it. `worker/filters.py` stops those calls."""

from __future__ import annotations

import _socket
import errno
import fcntl
import os
import select
import struct

from ..stopped_calls import number_of
from ..transport import descriptors

RECEIVE, SEND, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
# Its id and thread, then the descriptor, address and length that `connect` was given.
NOTICE = struct.Struct("QI20xi4xQI28x")
# Its id, and the number of the system call.
NOTICE_START = struct.Struct("Q8xi")
CONTINUE = IN_PLACE = 1
LOOPBACK = "127.0.0.1"
MAPPED_IPV4 = bytes(10) + b"\xff\xff"
IP_MINTTL = 21
PAIRING_TIMEOUT = 1.0
# To the landlock launcher. Any other byte is the error.
SUCCEED, STOP_HOLDING = b"\0", b"\xff"


class ConnectCall:
    """It ends with `proceed`, `fail` or `succeed`. To succeed, it replaces the caller's socket."""

    def __init__(self, listener: int, notice: bytes) -> None:
        """Takes over the listener's descriptor."""
        self._listener = listener
        self._id, thread, self._fd, pointer, length = NOTICE.unpack(notice)
        self._pair: SocketPair | None = None
        self.is_held = True
        # The address is empty for a call that is none of our business.
        self.address, self.port = "", 0
        try:
            self.address, self.port = parse_address(_read(f"/proc/{thread}/mem", min(length, 24), pointer))
            if self.address:
                self.protocol = os.getxattr(f"/proc/{thread}/fd/{self._fd}", "system.sockprotoname")[:3]
                self._flags = int(_read(f"/proc/{thread}/fdinfo/{self._fd}", 256, 0).split()[3], 8)
        except (OSError, OverflowError):
            self.address = ""

    def proceed(self) -> None:
        self._answer(flags=CONTINUE)

    def fail(self, error: int = errno.ECONNREFUSED) -> None:
        if self._pair:
            self._pair.close()
        self._answer(error)

    def stop_holding(self) -> None:
        """Tells a caller that does not want to wait that the connection is under way, so that its timeout applies."""
        if self._flags & os.O_NONBLOCK:
            self._pair = SocketPair()
            self._give(self._pair.near)
            self._answer(errno.EINPROGRESS)

    def succeed(self) -> _socket.socket:
        """Returns the far end of the caller's connection."""
        pair = self._pair = self._pair or SocketPair()
        far = pair.complete()
        if self.is_held:
            self._give(pair.near)
        pair.close()
        self._answer()
        return far

    def send_datagrams_to(self, port: int) -> None:
        near = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        near.connect((LOOPBACK, port))
        self._give(near)
        self._answer()

    def _give(self, socket: _socket.socket) -> None:
        socket.setblocking(not self._flags & os.O_NONBLOCK)
        gift = struct.pack("Q4I", self._id, IN_PLACE, socket.fileno(), self._fd, self._flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, ADD_DESCRIPTOR, bytearray(gift))
        socket.close()

    def _answer(self, error: int = 0, flags: int = 0) -> None:
        if not self.is_held:
            return
        self.is_held = False
        try:
            _send_answer(self._listener, self._id, error, flags)
        except OSError:
            pass  # The caller has been killed.
        os.close(self._listener)


def receive_call(listener: int) -> ConnectCall | None:
    """A call that changes a file is left to the system, since only the broker can write to the workspace."""
    notice = bytearray(NOTICE.size)
    fcntl.ioctl(listener, RECEIVE, notice)
    call_id, number = NOTICE_START.unpack_from(notice)
    if number == number_of("connect"):
        return ConnectCall(os.dup(listener), bytes(notice))
    _send_answer(listener, call_id, 0, CONTINUE)
    return None


def _send_answer(listener: int, call_id: int, error: int, flags: int) -> None:
    fcntl.ioctl(listener, SEND, bytearray(struct.pack("QqiI", call_id, 0, -error, flags)))


class LauncherCall:
    """The same under landlock, where the launcher's `network.rs` holds the caller and makes the sockets."""

    protocol = b"TCP"
    is_held = True

    def __init__(self, fd: int) -> None:
        self._launcher = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fd)
        self.address, self.port = parse_address(self._launcher.recv(8))

    def has_ended(self) -> bool:
        """The launcher has found a server inside."""
        poller = select.poll()
        poller.register(self._launcher, select.POLLIN)
        return bool(poller.poll(0))

    def proceed(self) -> None:
        self.fail()

    def fail(self, error: int = errno.ECONNREFUSED) -> None:
        try:
            self._launcher.send(bytes([error]))
        except OSError:
            pass
        self._launcher.close()

    def stop_holding(self) -> None:
        self._launcher.send(STOP_HOLDING)

    def succeed(self) -> _socket.socket:
        self._launcher.send(SUCCEED)
        far = descriptors.receive(self._launcher)
        self._launcher.close()
        return _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM, 0, far)


class SocketPair:
    """A TCP connection on loopback whose `near` end stays in the state of connecting until `complete`."""

    def __init__(self) -> None:
        self._deaf_listener = _socket_on(0)
        # It drops every packet. Once it is closed, the next attempt of `near` is refused.
        self._deaf_listener.setsockopt(_socket.IPPROTO_IP, IP_MINTTL, 255)
        self._deaf_listener.listen(1)
        self.near = _socket.socket()
        self.near.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.near.setblocking(False)
        self.near.connect_ex(self._deaf_listener.getsockname())
        self._near_address = self.near.getsockname()

    def complete(self) -> _socket.socket:
        """Two sockets that connect to each other need no listener."""
        far = _socket_on(self._deaf_listener.getsockname()[1])
        far.settimeout(PAIRING_TIMEOUT)
        far.connect(self._near_address)
        return far

    def close(self) -> None:
        self._deaf_listener.close()
        self.near.close()


def _socket_on(port: int) -> _socket.socket:
    socket = _socket.socket()
    socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEPORT, 1)
    socket.bind((LOOPBACK, port))
    return socket


def parse_address(raw: bytes) -> tuple[str, int]:
    """Of a `sockaddr`. It is empty unless the family is IPv4 or IPv6."""
    family = struct.unpack("H", raw[:2])[0] if len(raw) >= 8 else None
    port = int.from_bytes(raw[2:4], "big")
    if family == _socket.AF_INET:
        return _socket.inet_ntoa(raw[4:8]), port
    if family != _socket.AF_INET6 or len(raw) < 24:
        return "", 0
    if raw[8:20] == MAPPED_IPV4:
        return _socket.inet_ntoa(raw[20:24]), port
    return f"[{_socket.inet_ntop(_socket.AF_INET6, raw[8:24])}]", port


def _read(path: str, size: int, offset: int) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.pread(file, size, offset)
    finally:
        os.close(file)
