"""A process's connection to the supervisor, and through it to the host."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import itertools
import os

from . import codec, descriptors, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .shortcut import Shortcut

    Handler = Callable[[int, int, bytes], None]

ATOMIC_WRITE = 4096


class Answer:
    """The host's answer to one request, once it has come. Any thread may wait for it."""

    def __init__(self, link: Link, number: int) -> None:
        self._link = link
        self._number = number
        self._latch = _thread.allocate_lock()
        self._latch.acquire()
        self._callbacks: list[Callable[[], None]] = []
        self.kind = wire.REPLY
        self.payload: bytes | bytearray | None = None
        self.parts = bytearray()
        # Set while nobody has either read the answer there, or asked for it to come the long way.
        self.shortcut: Shortcut | None = None
        self._has_read_shortcut = False

    @property
    def failed(self) -> bool:
        return self.kind == wire.FAILURE

    def _take_from_shortcut(self, seconds: float | None) -> None:
        shortcut = self.shortcut
        # A second reading could wait for a packet that an interrupt made the first one drop.
        if shortcut and not self._has_read_shortcut and self._link is _current and shortcut.is_free():
            self._has_read_shortcut = True
            if answer := shortcut.receive(self._number, seconds):
                self._link.settle(self._number, *answer)
        self.leave_shortcut()

    def leave_shortcut(self) -> None:
        shortcut = self.shortcut
        if shortcut and self.payload is None and self._link is _current:
            shortcut.ask_for_detour(self._number)
        self.shortcut = None

    def wait(self) -> bytes | bytearray:
        if self.shortcut:
            self._take_from_shortcut(None)
        while self.payload is None:
            if self._link is not _current:
                self.parts.clear()
                self.settle(wire.FAILURE, b"the call was lost: it was made before a fork or a rollback")
            with self._latch:
                pass
        return self.payload

    def comes_within(self, seconds: float) -> bool:
        if self.shortcut:
            self._take_from_shortcut(seconds)
        elif self._latch.acquire(timeout=seconds):
            self._latch.release()
        return self.payload is not None

    def on_arrival(self, callback: Callable[[], None]) -> None:
        """The callback runs on any thread, and may run twice."""
        self.leave_shortcut()
        self._callbacks.append(callback)
        if self.payload is not None or self._link is not _current:
            callback()

    def settle(self, kind: int, rest: bytes) -> None:
        self.fill(kind, rest)
        self.announce()

    def fill(self, kind: int, rest: bytes) -> None:
        if self.parts:
            self.parts += rest
        self.kind = kind
        self.payload = self.parts or rest

    def announce(self) -> None:
        self._latch.release()
        while self._callbacks:
            self._callbacks.pop()()

    def cancel(self) -> None:
        if self.payload is None and self._link is _current:
            self.leave_shortcut()
            self._link.send(wire.CANCEL, self._number)


class Link:
    def __init__(self, handler: Handler | None) -> None:
        connection, far_end = _socket.socketpair()
        connection.setblocking(True)
        descriptors.send(door, far_end.fileno())
        far_end.close()
        self.fd = connection.detach()
        self.send_lock = _thread.RLock()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Answer] = {}
        self.shortcut: Shortcut | None = None
        self.is_in_a_cell = False
        self._last_on_shortcut: Answer | None = None
        # A bare thread stays out of `threading.enumerate`, so cells that join all threads still end.
        _thread.start_new_thread(self._read, (handler,))

    def send(self, kind: int, number: int = 0, payload: bytes = b"") -> None:
        message = wire.frame(kind, number, payload)
        with self.send_lock:
            if len(message) <= ATOMIC_WRITE:
                os.write(self.fd, message)
                return
            # A signal would cut the write short, and its handler could abandon half a frame.
            mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
            try:
                _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
                rest = memoryview(message)
                while rest:
                    rest = rest[os.write(self.fd, rest) :]
            finally:
                _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def request(self, name: str, arguments: dict[str, Any]) -> Answer:
        payload = encode_call(arguments) if name == "call" else encode({name: arguments})
        if len(payload) > wire.MAX_PAYLOAD:
            raise ValueError(f"the arguments take {len(payload):,} bytes, and the limit is {wire.MAX_PAYLOAD:,}")
        number = next(self._numbers)
        answer = self._waiting[number] = Answer(self, number)
        if self._last_on_shortcut:
            self._last_on_shortcut.leave_shortcut()
        # It would overtake other requests, a cell's end, and the output that comes before a display.
        may_overtake = name == "call" and self.is_in_a_cell and len(self._waiting) == 1
        if may_overtake and self.shortcut and self.shortcut.is_free():
            if self.shortcut.send(number, payload):
                answer.shortcut = self.shortcut
                self._last_on_shortcut = answer
                return answer
        self.send(wire.REQUEST, number, payload)
        return answer

    def settle(self, number: int, kind: int, rest: bytes) -> None:
        # After a detour, an answer can come both ways.
        if answer := self._waiting.get(number):
            answer.fill(kind, rest)
            if self._waiting.pop(number, None):
                answer.announce()

    def _read(self, handler: Handler | None) -> None:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        decoder = wire.Decoder()
        try:
            while data := os.read(self.fd, 1 << 16):
                for kind, number, payload in decoder.feed(data):
                    if kind in wire.ANSWERS:
                        self.settle(number, kind, payload)
                    elif kind == wire.PART:
                        self._waiting[number].parts += payload
                    elif handler:
                        handler(kind, number, payload)
                    del payload
        except MemoryError:
            os.kill(os.getpid(), _signal.SIGKILL)
        finally:
            os._exit(70)


def _to_json(value: Any) -> Any:
    from ..api.values import to_json

    return to_json(value)


def _to_argument(value: Any) -> Any:
    from ..api.values import to_argument

    return to_argument(value)


def encode_call(arguments: dict[str, Any]) -> bytes:
    return codec.dumps({"call": arguments}, _to_argument, allow_nan=False).encode()


def encode(value: object) -> bytes:
    return codec.dumps(value, _to_json, allow_nan=False).encode()


door: _socket.socket
_current: Link | None = None
_connecting = _thread.allocate_lock()


def connect(supervisor: _socket.socket, handler: Handler) -> Link:
    global door, _current
    door = supervisor
    _current = Link(handler)
    return _current


def current() -> Link:
    """This process's link. A process that a cell forked gets its own at its first request."""
    global _current
    if _current is None:
        with _connecting:
            _current = _current or Link(None)
    return _current


def _forget_after_fork() -> None:
    global _current, _connecting
    _current = None
    _connecting = _thread.allocate_lock()


os.register_at_fork(after_in_child=_forget_after_fork)
