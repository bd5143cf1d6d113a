"""Decides where each `connect` in the sandbox leads: to a server inside, to the name server, or to the host."""

from __future__ import annotations

import _socket
import errno
import select

from ..transport import descriptors, wire
from . import name_server
from .connect_calls import NOTICE, ConnectCall, LauncherCall, receive_call
from .relay import Relay

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .proxy_setup import Sockets

    Call = ConnectCall | LauncherCall

LOCALHOST = ("127.0.0.1", "0.0.0.0", "[::1]", "[::]")
DNS_PORT = 53
LISTENING = b"0A"


class Router:
    def __init__(self, sockets: Sockets, poller: select.poll, tell_host: Callable[[bytes], None]) -> None:
        self.relay = Relay(poller, tell_host)
        self._sockets = sockets
        self._poller = poller
        self._tell_host = tell_host
        self._names = name_server.NameServer(sockets.own_name)
        self._name_streams: dict[int, name_server.Stream] = {}
        # By the number of the connection that the host is judging.
        self._waiting: dict[int, Call] = {}
        self._last_number = 0

    def ready(self, fd: int, events: int) -> None:
        sockets = self._sockets
        try:
            if fd in self.relay.by_fd:
                self.relay.ready(fd)
            elif fd in sockets.listeners or fd in sockets.brokers:
                self._receive_call(fd, events)
            elif fd == sockets.proxy.fileno() and sockets.has_launcher:
                self._route(LauncherCall(descriptors.receive(sockets.proxy)))
            elif fd == sockets.proxy.fileno():
                accepted = sockets.proxy._accept()[0]  # type: ignore[attr-defined]
                self._add_proxy_connection(_socket.socket(_socket.AF_INET, _socket.SOCK_STREAM, 0, accepted))
            elif sockets.names and fd == sockets.names.fileno():
                query, sender = sockets.names.recvfrom(1 << 12)
                sockets.names.sendto(self._names.answer(query), sender)
            elif fd in self._name_streams and not self._name_streams[fd].serve():
                self._poller.unregister(fd)
                self._name_streams.pop(fd).socket.close()
        except OSError:
            return  # Whoever wanted it has gone.

    def _receive_call(self, fd: int, events: int) -> None:
        if events & select.POLLHUP:
            self._sockets.forget(fd)
        elif fd in self._sockets.brokers:
            notice, listener = descriptors.receive_with_data(self._sockets.brokers[fd], NOTICE.size)
            self._route(ConnectCall(listener, notice))
        elif _has_call(fd) and (call := receive_call(fd)):
            self._route(call)

    def _route(self, call: Call) -> None:
        try:
            if not call.address:
                call.proceed()
            elif call.port == DNS_PORT and call.address in name_server.configured_addresses():
                self._lead_to_name_server(call)
            elif call.protocol != b"TCP" or not call.port:
                call.proceed()
            elif call.address in LOCALHOST and call.port == self._sockets.proxy_port:
                self._lead_to_proxy(call)
            elif self._is_served_inside(call):
                call.proceed()
            else:
                self._ask_host(call)
        except OSError as error:
            call.fail(error.errno or errno.ECONNREFUSED)

    def _lead_to_name_server(self, call: Call) -> None:
        if call.protocol == b"TCP":
            stream = name_server.Stream(call.succeed(), self._names)
            self._name_streams[stream.socket.fileno()] = stream
            self._poller.register(stream.socket, select.POLLIN)
        elif self._sockets.names and isinstance(call, ConnectCall):
            call.send_datagrams_to(self._sockets.names.getsockname()[1])
        else:
            call.proceed()

    def _lead_to_proxy(self, call: Call) -> None:
        if self._sockets.has_launcher:
            self._add_proxy_connection(call.succeed())
        else:
            call.proceed()

    def _is_served_inside(self, call: Call) -> bool:
        return _is_loopback(call) and not self._sockets.has_launcher and _is_listened_on(call.port)

    def _add_proxy_connection(self, socket: _socket.socket) -> None:
        self._last_number += 1
        self._tell_host(wire.frame(wire.OPEN, self._last_number))
        self.relay.add(socket, self._last_number)

    def _ask_host(self, call: Call) -> None:
        # Programs probe loopback in loops, and expect to hear at once that it is refused.
        if not _is_loopback(call):
            call.stop_holding()
        host = "localhost" if call.address in LOCALHOST else self._names.name_at(call.address) or call.address
        self._last_number += 1
        self._waiting[self._last_number] = call
        self._tell_host(wire.frame(wire.CONNECT, self._last_number, f"{host}:{call.port}".encode()))

    def from_host(self, kind: int, number: int, payload: bytes) -> None:
        call = self._waiting.pop(number, None)
        if call and kind == wire.CONNECTED:
            self._complete(call, number)
        elif call:
            call.fail()
        elif kind == wire.OPEN:
            self._connect_inside(number, int.from_bytes(payload, "big"))
        elif kind != wire.CONNECTED:
            self.relay.from_host(kind, number, payload)

    def _complete(self, call: Call, number: int) -> None:
        try:
            far = call.succeed()
        except OSError:
            call.fail()
            return self._tell_host(wire.frame(wire.CLOSE, number))
        if self._sockets.hand_to_host(far):
            self._tell_host(wire.frame(wire.HANDED, number))
        else:
            self._tell_host(wire.frame(wire.CONNECTED, number))
            self.relay.add(far, number)

    def _connect_inside(self, number: int, port: int) -> None:
        socket = self._sockets.connect_inside(port)
        self._tell_host(wire.frame(wire.CONNECTED if socket else wire.CLOSE, number))
        if socket:
            self.relay.add(socket, number)

    def is_holding_calls(self) -> bool:
        return any(call.is_held for call in self._waiting.values())

    def look_for_new_servers(self) -> None:
        """A cell that waits for its own server to start must not go on waiting for the person too."""
        for number, call in list(self._waiting.items()):
            if call.has_ended() if isinstance(call, LauncherCall) else self._is_served_inside(call):
                self._withdraw(number).proceed()

    def abort_held_calls(self) -> None:
        """No signal ends their wait, short of one that kills."""
        for number, call in list(self._waiting.items()):
            if call.is_held:
                self._withdraw(number).fail(errno.ECONNABORTED)

    def _withdraw(self, number: int) -> Call:
        self._tell_host(wire.frame(wire.CLOSE, number))
        return self._waiting.pop(number)


def _has_call(listener: int) -> bool:
    """Receiving waits otherwise, and the descriptor that was ready may have been an earlier one with this number."""
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    return poller.poll(0) == [(listener, select.POLLIN)]


def _is_loopback(call: Call) -> bool:
    return call.address in LOCALHOST or call.address.startswith("127.")


def _is_listened_on(port: int) -> bool:
    """Reading a whole table takes milliseconds, so a free port is told by binding, and listeners come first."""
    tables = ((_socket.AF_INET, "/proc/net/tcp"), (_socket.AF_INET6, "/proc/net/tcp6"))
    return any(_is_taken(family, port) and _has_listener(table, port) for family, table in tables)


def _is_taken(family: int, port: int) -> bool:
    try:
        probe = _socket.socket(family)
    except OSError:
        return False
    try:
        probe.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        probe.bind(("", port))
        return False
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    finally:
        probe.close()


def _has_listener(table: str, port: int) -> bool:
    with open(table, "rb", buffering=64) as file:
        file.readline()
        for _, local, _, state, *_ in map(bytes.split, file):
            if state != LISTENING:
                break
            if local.endswith(b":%04X" % port):
                return True
    return False
