"""Finds what a caller's path means in the sandbox, and then the same place in the broker's writable mount.

The first step may be misled in any way. The second follows no link, and its path is the one that the rules judge.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from .caller import PROC, Caller, Declined, path_to
from .linux import closing, locate
from .rules import Rules, would_make_repository
from .syscalls import EMPTY_PATH, NO_FOLLOW

MAX_LINKS = 40
# To the broker these would name its own descriptors.
OWN_DESCRIPTOR = re.compile(rb"/(?:proc/self|proc/thread-self|dev)/fd/(\d{1,9})(?:/+(.*))?", re.DOTALL)


class File(NamedTuple):
    """Something that exists, and may be changed."""

    descriptor: int
    status: os.stat_result
    # Below the shared folder.
    path: bytes


class Entry(NamedTuple):
    """A name in a folder. The rules have yet to judge its path."""

    folder: int
    name: bytes
    # Below the shared folder.
    path: bytes
    status: os.stat_result | None
    ends_in_slash: bool

    def is_a(self, test: Callable[[int], bool]) -> bool:
        return self.status is not None and test(self.status.st_mode)


class Tree:
    def __init__(self, writable_root: int, rules: Rules) -> None:
        self.prefix = rules.folder + b"/"
        self.writable_root = writable_root
        self.rules = rules
        # Of the files that were opened for the sandbox.
        self.given_inodes: set[int] = set()

    def locate(self, path: bytes) -> AbstractContextManager[int]:
        """Names what is at a path below the shared folder."""
        return closing(locate(self.prefix + path, self.writable_root))

    def file(self, caller: Caller, start: int, address: int, flags: int = 0) -> File:
        """With no address it is the open file `start`."""
        try:
            path = caller.text(address) if address else b""
            if address and not path and not flags & EMPTY_PATH:
                raise Declined
            seen, path = _beginning(caller, start, path)
            if path:
                no_follow = os.O_NOFOLLOW if flags & NO_FOLLOW else 0
                seen = caller.hold(os.open(path, os.O_PATH | no_follow, dir_fd=seen))
            return self.judged(self.writable(caller, seen))
        except OSError:
            raise Declined from None

    def entry(self, caller: Caller, start: int, address: int, follows: bool = False) -> Entry:
        try:
            seen_folder, path = _beginning(caller, start, caller.text(address))
            for _ in range(MAX_LINKS):
                above, name = os.path.split(path.rstrip(b"/"))
                if name in (b"", b".", b".."):
                    break
                if above:
                    seen_folder = caller.hold(os.open(above, os.O_PATH | os.O_DIRECTORY, dir_fd=seen_folder))
                seen = status_of(name, seen_folder)
                if not (follows and seen and stat.S_ISLNK(seen.st_mode)):
                    return self.writable_entry(caller, seen_folder, name, seen, path.endswith(b"/"))
                path = os.readlink(name, dir_fd=seen_folder)
        except OSError:
            raise Declined from None
        raise Declined

    def writable(self, caller: Caller, seen: int) -> File:
        path = os.readlink(path_to(seen), dir_fd=PROC)
        if not (path + b"/").startswith(self.prefix):
            raise Declined
        relative = (path + b"/")[len(self.prefix) :]
        descriptor = caller.hold(locate(path, self.writable_root))
        status = os.fstat(descriptor)
        # They differ for what is masked, and in a throwaway layer.
        if not os.path.samestat(status, os.fstat(seen)):
            raise Declined
        return File(descriptor, status, relative[:-1])

    def judged(self, file: File) -> File:
        if self.rules.is_read_only(file.path, stat.S_ISDIR(file.status.st_mode)):
            raise Declined
        return file

    def writable_entry(
        self, caller: Caller, seen_folder: int, name: bytes, seen: os.stat_result | None, ends_in_slash: bool
    ) -> Entry:
        folder = self.writable(caller, seen_folder)
        status = status_of(name, folder.descriptor)
        is_masked = seen and status and not os.path.samestat(seen, status)
        if is_masked or bool(seen) != bool(status):
            raise Declined
        if not status and would_make_repository(folder.descriptor, name):
            raise Declined
        if status and ends_in_slash and not stat.S_ISDIR(status.st_mode):
            raise Declined
        return Entry(folder.descriptor, name, os.path.join(folder.path, name), status, ends_in_slash)


def _beginning(caller: Caller, start: int, path: bytes) -> tuple[int, bytes]:
    """Where a path starts from, and the rest of it."""
    if own := OWN_DESCRIPTOR.fullmatch(path):
        return caller.file(int(own[1])), own[2] or b""
    # An absolute path ignores its start.
    return PROC if path.startswith(b"/") else caller.file(start), path


def status_of(name: bytes, folder: int) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
