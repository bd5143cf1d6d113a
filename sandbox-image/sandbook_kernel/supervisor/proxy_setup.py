"""Points every library and child process at the host's proxy and at the sandbox's name server, and holds the sockets
on which their connections arrive. `router.py` is loaded when the first one does."""

from __future__ import annotations

import _socket
import fcntl
import os
import select

from ..transport import descriptors

# Out of the folders that cells list, fill and clear.
SHARED_MEMORY = os.environ.pop("SANDBOOK_SHARED_MEMORY", "/dev/shm")
CERTIFICATES = SHARED_MEMORY + "/sandbook-certificates.pem"
IMAGE_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
)
# Over TCP, which every sandbox has, and with no domain added to the name.
RESOLVER_OPTIONS = "use-vc ndots:0"
CONNECT_TIMEOUT = 0.2
SET_FLAGS, WAKE_ON_SAME_PROCESSOR = 0x40082104, 1


class Sockets:
    def __init__(self, poller: select.poll) -> None:
        self._poller = poller
        # Of the workers' seccomp filters, and from the brokers that have a listener and pass on its calls.
        self.listeners: set[int] = set()
        self.brokers: dict[int, _socket.socket] = {}
        self._broker_address = ""
        self.names: _socket.socket | None = None
        # A sandbox without a loopback of its own is handed its connections by its launcher.
        launcher, _, port = os.environ.pop("SANDBOOK_PROXY", "").partition(" ")
        self.has_launcher = bool(launcher)
        self.own_name = "" if launcher else _socket.gethostname()
        if launcher:
            self.proxy = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, int(launcher))
            self.proxy_port = int(port)
            _prefer_ipv4()
        else:
            self.proxy = _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM)
            self.proxy.bind(("127.0.0.1", 0))
            self.proxy.listen(1024)
            self.proxy_port = self.proxy.getsockname()[1]
            self.names = _socket_for_names()
        host = os.environ.pop("SANDBOOK_SIDE_SOCKET", "")
        self._host = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, int(host)) if host else None
        for socket in filter(None, (self.proxy, self.names)):
            socket.setblocking(False)
            poller.register(socket, select.POLLIN)
        self._set_variables()

    def _set_variables(self) -> None:
        url = f"http://127.0.0.1:{self.proxy_port}"
        # An image or an engine may have set these for a network that the sandbox lacks.
        for name, value in {"http_proxy": url, "https_proxy": url, "no_proxy": self.own_name}.items():
            os.environ[name] = os.environ[name.upper()] = value
        # Without this Node ignores them, and so reaches nothing where only the proxy is left.
        os.environ["NODE_USE_ENV_PROXY"] = "1"
        os.environ.update(dict.fromkeys(CERTIFICATE_VARIABLES, CERTIFICATES), RES_OPTIONS=RESOLVER_OPTIONS)

    def add_listener(self, fd: int) -> None:
        try:
            fcntl.ioctl(fd, SET_FLAGS, WAKE_ON_SAME_PROCESSOR)
        except OSError:
            pass  # Before Linux 6.6.
        self.listeners.add(fd)
        self._poller.register(fd, select.POLLIN)
        self._give_listeners_to_broker()

    def follow_workspace(self, view: dict[str, str]) -> None:
        if view["access"] == "write":
            self._broker_address = view["broker"]
            self._give_listeners_to_broker()

    def _give_listeners_to_broker(self) -> None:
        """It makes the changes to the workspace from then on, and passes each `connect` back."""
        if not self._broker_address:
            return
        for listener in list(self.listeners):
            broker = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
            try:
                broker.connect("\0" + self._broker_address)
                descriptors.send(broker, listener)
            except OSError:
                return broker.close()  # The host reports a mounter that has ended.
            broker.setblocking(False)
            self.brokers[broker.fileno()] = broker
            self._poller.register(broker, select.POLLIN)
            self.forget(listener)

    def forget(self, fd: int) -> None:
        self._poller.unregister(fd)
        if fd in self.brokers:
            self.brokers.pop(fd).close()
        else:
            self.listeners.remove(fd)
            os.close(fd)

    def hand_to_host(self, socket: _socket.socket) -> bool:
        """False where the host cannot take it, and its bytes must go in frames."""
        if not self._host:
            return False
        try:
            descriptors.send(self._host, socket.fileno())
        except OSError:
            return False
        socket.close()
        return True

    def connect_inside(self, port: int) -> _socket.socket | None:
        """To a server that a cell has started, if there is one."""
        if port == self.proxy_port:
            return None
        for family, address in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1")):
            try:
                socket = _socket.socket(family, _socket.SOCK_STREAM)
                socket.settimeout(CONNECT_TIMEOUT)
                socket.connect((address, port))
            except _socket.timeout:
                pass  # One that is too busy to answer yet is still the one that was meant.
            except OSError:
                continue
            return socket
        return None


def _prefer_ipv4() -> None:
    """Under landlock glibc cannot try its addresses, and would offer a server `::` first, where there is no IPv6."""
    try:
        with open(SHARED_MEMORY + "/sandbook-gai.conf", "wb") as file:
            file.write(b"precedence ::ffff:0:0/96 100\n")
    except OSError:
        return  # A server can still be given its address.


def _socket_for_names() -> _socket.socket:
    """musl's resolver sends without connecting, so it is heard only on the real port."""
    socket = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
    try:
        socket.bind(("127.0.0.1", 53))
    except OSError:
        socket.bind(("127.0.0.1", 0))
    return socket


def trust(certificates: bytes, needs_images_too: bool) -> None:
    try:
        if needs_images_too and os.path.exists(IMAGE_CERTIFICATES):
            with open(IMAGE_CERTIFICATES, "rb") as source:
                certificates += source.read()
        with open(CERTIFICATES, "wb") as file:
            file.write(certificates)
    except OSError:
        return  # The user has mounted something there. HTTPS then fails with the file's name.
