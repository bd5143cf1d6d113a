"""The sandbox's DNS. It asks nobody: each name gets a made-up address, which tells a later `connect` what was meant."""

from __future__ import annotations

import _socket
import struct

# 198.18.0.0/15 is set aside for tests, so no real host is there.
FIRST_ADDRESS, ADDRESSES = 0xC6120000, 1 << 17
HEADER = struct.Struct(">6H")
ANSWER, NO_SUCH_NAME = 0x8580, 3
TYPE_A = b"\0\1\0\1"
# The question's name again, its type, a minute to live, and the length of the address.
RECORD = b"\xc0\x0c" + TYPE_A + struct.pack(">IH", 60, 4)
NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-_.")


class NameServer:
    def __init__(self, own_name: str) -> None:
        self._local_names = ("localhost", own_name.lower())
        self._names: dict[str, str] = {}

    def name_at(self, address: str) -> str | None:
        return self._names.get(address)

    def answer(self, query: bytes) -> bytes:
        labels = []
        end = HEADER.size
        while end < len(query) and query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].decode("latin-1").lower())
            end += 1 + query[end]
        question = query[HEADER.size : end + 5]
        name = ".".join(labels)
        exists = bool(name) and NAME_CHARACTERS.issuperset(name) and not name.endswith((".arpa", ".invalid"))
        address = self._address_of(name) if exists and question.endswith(TYPE_A) else None
        flags = ANSWER if exists else ANSWER | NO_SUCH_NAME
        header = HEADER.pack(int.from_bytes(query[:2], "big"), flags, 1, 1 if address else 0, 0, 0)
        return header + question + (RECORD + _socket.inet_aton(address) if address else b"")

    def _address_of(self, name: str) -> str | None:
        """It follows from the name, so a resume gives the same. None is used twice, since programs keep them."""
        if name in self._local_names:
            return "127.0.0.1"
        start = hash(name)
        for step in range(100):
            address = _socket.inet_ntoa((FIRST_ADDRESS + (start + step) % ADDRESSES).to_bytes(4, "big"))
            if self._names.setdefault(address, name) == name:
                return address
        return None


class Stream:
    """A resolver's TCP connection, on which each message follows its length."""

    def __init__(self, socket: _socket.socket, server: NameServer) -> None:
        socket.setblocking(False)
        socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.socket = socket
        self._server = server
        self._received = b""

    def serve(self) -> bool:
        """False once it has ended."""
        try:
            data = self.socket.recv(1 << 12)
            self._received += data
            while len(self._received) >= (end := 2 + int.from_bytes(self._received[:2], "big")):
                answer = self._server.answer(self._received[2:end])[:0xFFFF]
                self.socket.sendall(len(answer).to_bytes(2, "big") + answer)
                self._received = self._received[end:]
        except OSError:
            return False
        return bool(data)


def configured_addresses() -> list[str]:
    """Where the sandbox's resolvers send their questions."""
    try:
        with open("/etc/resolv.conf", errors="replace") as file:
            lines = [line.split() for line in file]
    except OSError:
        lines = []
    listed = [words[1] for words in lines if len(words) > 1 and words[0] == "nameserver"]
    return ["127.0.0.1", "[::1]", *(f"[{address}]" if ":" in address else address for address in listed)]
