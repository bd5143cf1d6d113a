"""The worker's open files across a checkpoint.

A fork would share their offsets and some of their locks with the worker, lose the other locks, and keep the files open
after a cell has closed them. So the copy closes them all, and opens them again if it takes over.
"""

from __future__ import annotations

import fcntl
import os
import sys
import time

from ..transport import descriptors
from . import file_locks, file_objects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .file_mappings import Mapping

# Tells a new file from a removed one whose inode it got.
FS_IOC_GETVERSION = 0x80087601
FLAGS_THAT_ONLY_CREATE = os.O_CREAT | os.O_EXCL | os.O_TRUNC
# How many alike descriptors are tried as the one that a descriptor duplicates.
MAX_TWINS = 8
MAX_TICK_MILLISECONDS = 10


class OpenFile:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.path = os.readlink(f"/proc/self/fd/{fd}")
        self.status = os.fstat(fd)
        self.flags = fcntl.fcntl(fd, fcntl.F_GETFL)
        self.offset = 0 if self.flags & os.O_PATH else os.lseek(fd, 0, os.SEEK_CUR)
        self.locks = file_locks.held_on(fd)
        self.mappings: list[Mapping] = []
        # An earlier file whose descriptor this one duplicates.
        self.original: OpenFile | None = None
        self._identity = _identity(fd)
        self._is_inheritable = os.get_inheritable(fd)

    @property
    def is_writable(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY

    def has_changed(self) -> bool:
        now = os.fstat(self.fd)
        return (now.st_size, now.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns)

    def reopen(self) -> str | None:
        """Gives the reason if it cannot be had as it was. Its descriptor then stays disabled."""
        try:
            reason = self._try_to_reopen()
        except FileNotFoundError:
            reason = "it has been removed"
        except OSError as error:
            reason = str(error.strerror).lower()
        if reason:
            descriptors.disable([self.fd])
        return reason

    def _try_to_reopen(self) -> str | None:
        if self.locks is None:
            return "it was locked, and this sandbox does not tell how"
        if self.original and not descriptors.is_disabled(self.original.fd):
            os.dup2(self.original.fd, self.fd, self._is_inheritable)
        else:
            # Closing any descriptor of a file ends the process's locks on it, so `lock_again` comes after all of these.
            opened = os.open(self.path, self.flags & ~FLAGS_THAT_ONLY_CREATE | os.O_NONBLOCK)
            os.dup2(opened, self.fd, self._is_inheritable)
            os.close(opened)
        if _identity(self.fd) != self._identity:
            return "another file has taken its place"
        if not self.flags & os.O_PATH:
            fcntl.fcntl(self.fd, fcntl.F_SETFL, self.flags)
            os.lseek(self.fd, self.offset, os.SEEK_SET)
        for mapping in self.mappings:
            mapping.restore(self.fd)
        return None

    def lock_again(self) -> str | None:
        """Gives the reason if it fails."""
        if not all(lock.take(self.fd) for lock in self.locks or ()):
            return "another process has taken its lock"
        # Whoever had the lock meanwhile may have removed the file.
        return "it has been removed" if os.fstat(self.fd).st_nlink == 0 else None


def flush_and_note(file_descriptors: list[int]) -> list[OpenFile]:
    """In the worker, before it forks."""
    flush(file_descriptors)
    files = [OpenFile(fd) for fd in file_descriptors]
    _find_duplicates(files)
    if "mmap" in sys.modules:
        _find_mappings(files)
    _let_the_clock_tick(files)
    return files


def release(files: list[OpenFile]) -> None:
    """In the fork."""
    for file in files:
        if file.locks is None and not file_locks.is_locked_by_anyone(file.path):
            file.locks = []
        for mapping in file.mappings:
            mapping.release()
    descriptors.disable([file.fd for file in files])


def _identity(fd: int) -> object:
    status = os.fstat(fd)
    try:
        generation = fcntl.ioctl(fd, FS_IOC_GETVERSION, bytes(8))
    except OSError:
        generation = b""
    return status.st_dev, status.st_ino, generation


def flush(file_descriptors: list[int]) -> None:
    writable = []
    for fd in file_descriptors:
        if fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
            status = os.fstat(fd)
            writable.append((fd, status.st_dev, status.st_ino))
    file_objects.flush(writable)
    # HDF5 keeps a file's index in memory, and without it nothing in the file can be read after a crash.
    if writable and (hdf5 := sys.modules.get("h5py.h5f")):
        for file in hdf5.get_obj_ids(types=hdf5.OBJ_FILE):
            hdf5.flush(file)


def _find_duplicates(files: list[OpenFile]) -> None:
    alike: dict[object, list[OpenFile]] = {}
    for file in files:
        twins = alike.setdefault((file.status.st_dev, file.status.st_ino, file.flags, file.offset), [])
        file.original = next((twin for twin in twins[-MAX_TWINS:] if _is_duplicate(file, twin)), None)
        if not file.original and not file.flags & os.O_PATH:
            twins.append(file)


def _is_duplicate(file: OpenFile, other: OpenFile) -> bool:
    """Duplicates share their flags, and this one means nothing to a file."""
    fcntl.fcntl(other.fd, fcntl.F_SETFL, other.flags ^ os.O_NONBLOCK)
    has_followed = fcntl.fcntl(file.fd, fcntl.F_GETFL) != file.flags
    fcntl.fcntl(other.fd, fcntl.F_SETFL, other.flags)
    return has_followed


def _find_mappings(files: list[OpenFile]) -> None:
    try:
        with open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:
            shared = [line for line in maps if "-s " in line]
    except OSError:
        return  # Where they cannot be listed they stay, which keeps their content right.
    for line in shared:
        path = line.rstrip("\n").split(maxsplit=5)[-1]
        # SQLite's index of its log is small, and holds no lock.
        candidates = [file for file in files if file.path == path and not path.endswith("-shm")]
        if candidates:
            from .file_mappings import Mapping

            max(candidates, key=lambda file: file.flags & os.O_ACCMODE == os.O_RDWR).mappings.append(Mapping(line))


def _let_the_clock_tick(files: list[OpenFile]) -> None:
    """A write in the same tick as the last one would leave the file's time as it is, and go unnoticed."""
    latest = max((file.status.st_mtime_ns for file in files if file.flags & os.O_ACCMODE == os.O_RDWR), default=0)
    for _ in range(MAX_TICK_MILLISECONDS):
        if descriptors.file_clock() > latest:
            return
        time.sleep(0.001)
