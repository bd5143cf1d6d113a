"""The system calls that Python's library lacks."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

# The same on every processor.
OPEN_TREE, MOVE_MOUNT, OPENAT2, MOUNT_SETATTR = 428, 429, 437, 442
NEW_MOUNTS, NEW_USERS, NEW_NETWORK, OWN_ROOT = 0x20000, 0x10000000, 0x40000000, 0x200
READ_ONLY, PLAIN, MAPPED = 0x1, 0x2 | 0x4, 0x100000
CLONE, EMPTY_PATH, RECURSIVE = 0x1, 0x1000, 0x8000
BETWEEN_DESCRIPTORS = 0x4 | 0x40
NO_LINKS, IN_ROOT = 0x4, 0x10
MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}
CLOSE_ON_EXEC = 0x1
CAPABILITY_VERSION = 0x20080522

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(libc, function)(*words)
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def file_in_memory() -> int:
    """A Python that was built for an old C library, as conda's are, lacks `os.memfd_create`."""
    return call("syscall", MEMFD_CREATE[os.uname().machine], b"sandbook", CLOSE_ON_EXEC)


def clone(place: int) -> int:
    """A copy of the mounts at a place, which is attached nowhere."""
    return call("syscall", OPEN_TREE, place, b"", CLONE | EMPTY_PATH | RECURSIVE)


def change(tree: int, add: int = 0, remove: int = 0, users: int = 0, reach: int = RECURSIVE) -> None:
    attributes = struct.pack("4Q", add, remove, 0, users)
    call("syscall", MOUNT_SETATTR, tree, b"", EMPTY_PATH | reach, attributes, len(attributes))


def attach(tree: int, place: int) -> None:
    call("syscall", MOVE_MOUNT, tree, b"", place, b"", BETWEEN_DESCRIPTORS)


def locate(path: bytes, root: int = -100) -> int:
    """Names what is at a path without opening it. No link is followed, and the path cannot leave `root`."""
    how = struct.pack("3Q", os.O_PATH | os.O_NOFOLLOW, 0, NO_LINKS | (IN_ROOT if root >= 0 else 0))
    return call("syscall", OPENAT2, root, path or b".", how, len(how))


def keep_only_capabilities(*numbers: int) -> None:
    """For this thread, and those that it starts."""
    kept = sum(1 << number for number in numbers)
    call("capset", struct.pack("Ii", CAPABILITY_VERSION, 0), struct.pack("6I", kept, kept, 0, 0, 0, 0))


def use_files_as(user: int, group: int) -> tuple[int, int]:
    """For this thread. Returns whom it used them as before."""
    return libc.setfsuid(user), libc.setfsgid(group)


class FileUser:
    """A context in which this thread uses files as a user and a group. Without `ids` it changes nothing."""

    def __init__(self, ids: tuple[int, int] | None = None) -> None:
        self.ids = ids

    def __enter__(self) -> None:
        self.own_ids = self.ids and use_files_as(*self.ids)

    def __exit__(self, *_: object) -> None:
        if self.own_ids:
            use_files_as(*self.own_ids)
