"""Passing descriptors between processes, finding those that are open, and making them fail."""

from __future__ import annotations

import _socket
import fcntl
import os
import sys
import time

INT_SIZE = 4
CLOCK_REALTIME_COARSE = 5


def send(carrier: _socket.socket, fd: int, data: bytes = b"\0") -> None:
    carrier.sendmsg([data], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, fd.to_bytes(INT_SIZE, sys.byteorder))])


def receive(carrier: _socket.socket) -> int:
    return receive_with_data(carrier, 1)[1]


def receive_with_data(carrier: _socket.socket, size: int) -> tuple[bytes, int]:
    data, controls, _, _ = carrier.recvmsg(size, _socket.CMSG_LEN(INT_SIZE), _socket.MSG_CMSG_CLOEXEC)
    if not controls:
        raise OSError("no descriptor came")
    return data, int.from_bytes(controls[0][2], sys.byteorder)


def close_all_but(*kept: int) -> None:
    bounds = sorted((*kept, 1024))
    for low, high in zip(bounds, bounds[1:]):
        os.closerange(low + 1, high)


def disable(fds: list[int]) -> None:
    """Closes what they lead to, and keeps their numbers taken. Any use then fails with EBADF."""
    if fds:
        dead = os.open(os.devnull, os.O_PATH)
        for fd in fds:
            os.dup2(dead, fd, inheritable=False)
        os.close(dead)


def is_disabled(fd: int) -> bool:
    try:
        return bool(fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_PATH)
    except OSError:
        return False


def file_clock() -> int:
    """The time that a file would get if it were written now, in nanoseconds."""
    return time.clock_gettime_ns(CLOCK_REALTIME_COARSE)


def all_open() -> list[int]:
    """It may name one that has been closed since."""
    try:
        return [int(name) for name in os.listdir("/proc/self/fd")]
    except OSError:
        return _by_trying()


def _by_trying() -> list[int]:
    try:
        count = os.stat("/proc/self/fd").st_size  # Zero before Linux 6.2.
    except OSError:
        count = 0
    found = []
    for fd in range(min(os.sysconf("SC_OPEN_MAX"), 1 << 16)):
        try:
            os.get_inheritable(fd)
        except OSError:
            continue
        found.append(fd)
        if len(found) == count:
            break
    return found
