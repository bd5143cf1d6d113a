"""The calls that change a file through a descriptor that is already open.

A database opens its file for writing even to read it, so its content cannot be kept at the open. It gets a descriptor
among `WATCHED`, whose writes the filter sends here, and the host keeps only what they are about to replace.
"""

from __future__ import annotations

import os
import stat
from typing import NamedTuple, NoReturn

from sandbook_kernel.stopped_calls import F_SETFL, WATCHED

from .caller import PROC, SANDBOX_USER, Caller, Declined, as_int, path_to
from .host import END, Host
from .open_files import OpenFiles, position_and_flags

KEEP_SIZE = 0x1
LARGEST_WRITE = 8 << 20


class Target(NamedTuple):
    path: bytes
    status: os.stat_result
    position: int
    appends: bool


class Writes:
    """Each public method has the arguments of a system call. It declines the call to let the kernel make it."""

    def __init__(self, host: Host, open_files: OpenFiles, caller: Caller) -> None:
        self.host = host
        self.open_files = open_files
        self.caller = caller

    def write(self, descriptor: int, size: int) -> None:
        target = self._target(descriptor)
        start = target.status.st_size if target.appends else target.position
        self._announce_range(target, start, start + size)
        # Only the kernel can move the caller's position, so the host cannot know when this write is over.
        self.host.announce("open", target.path, END)
        raise Declined

    def write_at(self, descriptor: int, address: int, size: int, offset: int) -> int:
        """With the write made here, the host knows that any later change to the file is somebody else's."""
        target = self._target(descriptor)
        self._announce_range(target, offset, offset + size)
        if target.appends or size > LARGEST_WRITE:
            self._announce_unseen(descriptor, END)
        return os.pwrite(self._open_again(descriptor), self.caller.read(address, size), offset)

    def resize(self, descriptor: int, size: int) -> None:
        self._announce_range(self._target(descriptor), size, END)
        os.ftruncate(self._open_again(descriptor), size)

    def allocate(self, descriptor: int, mode: int) -> None:
        self._announce_unseen(descriptor, 0 if as_int(mode) & ~KEEP_SIZE else END)

    def duplicate(self, descriptor: int, new: int) -> None:
        if as_int(new) in WATCHED:
            raise Declined
        self._announce_unseen(descriptor, 0)

    def control(self, descriptor: int, command: int) -> None:
        """Makes a duplicate, or may end append mode."""
        if as_int(command) == F_SETFL and as_int(descriptor) in WATCHED:
            raise Declined
        self._announce_unseen(descriptor, 0)

    def stop_watching(self, descriptor: int) -> None:
        """For a mapping, a duplicate, and the rarer ways to write."""
        self._announce_unseen(descriptor, 0)

    def _announce_range(self, target: Target, start: int, end: int) -> None:
        if not 0 <= start <= end:
            raise Declined
        if self.host.announce("write", target.path, (start, min(end, END))):
            self.open_files.kept_whole.add(target.status.st_ino)
            raise Declined

    def _announce_unseen(self, descriptor: int, start: int) -> NoReturn:
        self.open_files.may_be_mapped = True
        target = self._target(descriptor)
        if self.host.announce("open", target.path, start):
            self.open_files.kept_whole.add(target.status.st_ino)
        raise Declined

    def _open_again(self, descriptor: int) -> int:
        """It is judged again, since the caller may have put another file at that number by now."""
        try:
            file = self.open_files.tree.file(self.caller, descriptor, 0)
            return self.caller.hold(os.open(path_to(file.descriptor), os.O_WRONLY | os.O_NONBLOCK, dir_fd=PROC))
        except (Declined, PermissionError):
            # It has lost its name, or has been made read-only since it was opened.
            self._announce_unseen(descriptor, END)

    def _target(self, descriptor: int) -> Target:
        """Declines unless it writes to a file of the shared folder, and the host needs to hear of that."""
        link = b"%d/fd/%d" % (self.caller.thread, as_int(descriptor))
        try:
            with SANDBOX_USER:
                status = os.stat(link, dir_fd=PROC)
                inode = status.st_ino
                if inode in self.open_files.kept_whole or inode not in self.open_files.tree.given_inodes:
                    raise Declined
                position, flags = position_and_flags(self.caller.thread, as_int(descriptor))
                seen = os.readlink(link, dir_fd=PROC)
            if not stat.S_ISREG(status.st_mode) or flags & os.O_ACCMODE == os.O_RDONLY:
                raise Declined
            path = self.open_files.path_of(seen, inode)
        except OSError:
            raise Declined from None
        if not path:
            raise Declined
        return Target(path, status, position, bool(flags & os.O_APPEND))
