"""The seccomp filters that stop a call of this process, or of one that it starts, for another process to answer.

They guard nothing: without them there is no way out of the sandbox, and no way to change the workspace. A process can
have only one listener at a time, so the filter for writing takes the place of the one for connecting.
"""

from __future__ import annotations

import _socket
import _thread
import os
import struct

from ..transport import descriptors, link, wire

SET_FILTER, FOR_ALL_THREADS, NEW_LISTENER, UNINTERRUPTED = 1, 0x1 | 0x10, 0x8, 0x20
# For each processor: its name in a filter, and the numbers of `seccomp` and `connect`.
PROCESSORS = {"x86_64": (0xC000003E, 317, 42), "aarch64": (0xC00000B7, 277, 203)}
LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
NUMBER_OFFSET, PROCESSOR_OFFSET = 0, 4
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000

# The workspace's news comes on another thread.
_installing = _thread.RLock()


def connect_through_supervisor() -> None:
    with _installing:
        try:
            listener = _install(struct.pack("HBBI", RETURN, 0, 0, ALLOW))
        except (OSError, ImportError, KeyError):
            return  # The landlock launcher has the listener. Elsewhere, as under gVisor, only the proxy is left.
        descriptors.send(link.door, listener, wire.DOOR_LISTENER)
        os.close(listener)


def write_through_broker(address: str) -> None:
    """The broker makes the changes to the workspace, and passes each `connect` on to the supervisor."""
    broker = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    supervisor, far_end = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        broker.connect("\0" + address)
        steps = broker.recv(1 << 16)
        with _installing:
            descriptors.send(link.door, far_end.fileno(), wire.DOOR_BROKER)
            supervisor.setblocking(True)
            supervisor.recv(1)  # It has closed the earlier listener.
            try:
                listener = _install(steps)
            except OSError:
                connect_through_supervisor()
                raise
        both = struct.pack("2i", listener, supervisor.fileno())
        broker.sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, both)])
        os.close(listener)
    finally:
        for socket in (broker, supervisor, far_end):
            socket.close()


def _install(other_steps: bytes) -> int:
    """Returns the listener of a filter that stops `connect`, and leaves other calls to `other_steps`."""
    # `ctypes` itself would take five times as long to import.
    import _ctypes

    class Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
        _type_ = "l"

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
        _restype_ = Long

    processor, seccomp, connect = PROCESSORS[os.uname().machine]
    first_steps = [
        (LOAD, 0, 0, PROCESSOR_OFFSET),
        (IF_EQUAL, 0, 3, processor),
        (LOAD, 0, 0, NUMBER_OFFSET),
        (IF_EQUAL, 0, 1, connect),
        (RETURN, 0, 0, NOTIFY),
    ]
    steps = bytearray(b"".join(struct.pack("HBBI", *step) for step in first_steps) + other_steps)
    start = Long.from_buffer(steps)
    program = struct.pack("HP", len(steps) // 8, _ctypes.addressof(start))
    syscall = Function(_ctypes.dlsym(_ctypes.dlopen(None), "syscall"))  # type: ignore[arg-type]
    # Linux has had UNINTERRUPTED since 5.19.
    for flags in (FOR_ALL_THREADS | NEW_LISTENER | UNINTERRUPTED, FOR_ALL_THREADS | NEW_LISTENER):
        listener: int = syscall(seccomp, SET_FILTER, flags, program)
        if listener >= 0:
            return listener
    raise OSError(_ctypes.get_errno(), os.strerror(_ctypes.get_errno()))
