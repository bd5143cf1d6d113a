"""A thread of the sandbox that waits in a system call for the broker's answer."""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import struct

from sandbook_kernel.stopped_calls import WATCHED

from .linux import FileUser, call
from .syscalls import CWD

RECEIVE, SEND, IS_VALID, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
NOTICE = struct.Struct("QIIiIQ6q")
CONTINUE = AT_THIS_NUMBER = 1
AS_THE_ANSWER = 2
PATH_MAX = 4096
TIMES_SIZE = 32
# Opened before the broker enters the sandbox, whose own /proc has other numbers.
PROC = os.open("/proc", os.O_PATH)
# For looking at the sandbox's processes there, where the broker is another user than they are.
SANDBOX_USER = FileUser()


class Declined(Exception):
    """The broker leaves the call to the kernel. That is safe whatever the caller does to its arguments meanwhile,
    since the sandbox itself cannot write to the folder."""


def receive_notice(listener: int) -> bytes:
    """Fails if a signal has ended the caller's wait."""
    notice = bytearray(NOTICE.size)
    fcntl.ioctl(listener, RECEIVE, notice)
    return bytes(notice)


class Caller:
    def __init__(self, listener: int, notice: bytes) -> None:
        self.listener = listener
        self.id, self.thread, _, self.number, _, _, *self.arguments = NOTICE.unpack(notice)
        self.held: list[int] = []
        self.has_answer = False

    def hold(self, descriptor: int) -> int:
        """It is closed before the answer. A file that the broker still had open for writing could not be run."""
        self.held.append(descriptor)
        return descriptor

    def close_held(self) -> None:
        while self.held:
            os.close(self.held.pop())

    def answer(self, value: int = 0, error: int = 0, flags: int = 0) -> None:
        self.close_held()
        if not self.has_answer:
            fcntl.ioctl(self.listener, SEND, bytearray(struct.pack("QqiI", self.id, value, -error, flags)))

    def decline(self) -> None:
        self.answer(flags=CONTINUE)

    def memory(self) -> int:
        return self.in_proc(b"mem", os.O_RDONLY)

    def read(self, address: int, size: int) -> bytes:
        """As far as there is memory."""
        data = os.pread(self.memory(), size, address)
        # Else the thread has ended, and its number may be a stranger's.
        fcntl.ioctl(self.listener, IS_VALID, struct.pack("Q", self.id))
        return data

    def text(self, address: int) -> bytes:
        text, end, _ = self.read(address, PATH_MAX).partition(b"\0")
        if not end:
            raise OSError(errno.ENAMETOOLONG, "no end")
        return text

    def file(self, descriptor: int) -> int:
        """Names one of its open files, or its working directory."""
        descriptor = as_int(descriptor)
        return self.in_proc(b"cwd" if descriptor == CWD else b"fd/%d" % descriptor, os.O_PATH)

    def copy_times(self, address: int, file: int) -> None:
        """Gives a file the times at that address, or without one the present time."""
        call("utimensat", PROC, path_to(file), self.read(address, TIMES_SIZE).ljust(TIMES_SIZE) if address else None, 0)

    def umask(self) -> int:
        status = os.read(self.in_proc(b"status", os.O_RDONLY), 256)
        return int(status.partition(b"\nUmask:")[2].split()[0], 8)

    def free_watched_number(self) -> int | None:
        """From the top, since the kernel gives the caller's other threads the lowest."""
        for number in reversed(WATCHED):
            try:
                with SANDBOX_USER:
                    os.lstat(b"%d/fd/%d" % (self.thread, number), dir_fd=PROC)
            except FileNotFoundError:
                return number
        return None

    def give(self, descriptor: int, flags: int, number: int = 0, how: int = 0) -> int:
        """Returns the number of the caller's copy."""
        gift = bytearray(struct.pack("Q4I", self.id, how, descriptor, number, flags & os.O_CLOEXEC))
        given: int = fcntl.ioctl(self.listener, ADD_DESCRIPTOR, gift)
        return given

    def pass_to(self, supervisor: socket.socket) -> None:
        """For it to answer. It knows the thread by its number inside the sandbox."""
        status = os.read(self.in_proc(b"status", os.O_RDONLY), 1 << 16)
        thread = int(status.partition(b"\nNSpid:")[2].partition(b"\n")[0].split()[-1])
        notice = NOTICE.pack(self.id, thread, 0, self.number, 0, 0, *self.arguments)
        listener = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", self.listener))
        supervisor.sendmsg([notice], [listener], socket.MSG_DONTWAIT)
        self.close_held()

    def give_and_answer(self, descriptor: int, flags: int) -> int:
        """It wakes the caller once, not twice. But the caller goes on while the broker still has the file open."""
        try:
            given = self.give(descriptor, flags, how=AS_THE_ANSWER)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return self.give(descriptor, flags)  # Before Linux 5.14.
        self.has_answer = True
        return given

    def in_proc(self, name: bytes, flags: int) -> int:
        with SANDBOX_USER:
            return self.hold(os.open(b"%d/%s" % (self.thread, name), flags, dir_fd=PROC))


def as_int(argument: int) -> int:
    """The kernel ignores the upper half of an argument of type `int`."""
    return (argument + 0x80000000 & 0xFFFFFFFF) - 0x80000000


def path_to(descriptor: int) -> bytes:
    """Below `PROC`, it leads to this very file, whatever has become of its name."""
    return b"self/fd/%d" % descriptor
