"""What the broker does for each system call that changes files. The kernel's `stopped_calls.py` has the filter."""

from __future__ import annotations

import os
from typing import NamedTuple

from sandbook_kernel.stopped_calls import number_of

CWD, NO_FOLLOW, REMOVE_FOLDER, FOLLOW, EMPTY_PATH = -100, 0x100, 0x200, 0x400, 0x1000


class Argument(NamedTuple):
    """One of a call's own arguments, where the table has no fixed value."""

    place: int


class Syscall(NamedTuple):
    # A method of `Operations` or `Writes`, and its arguments. Older calls are spelled as those that replaced them.
    operation: str
    arguments: tuple[Argument | int, ...]


A, B, C, D, E = map(Argument, range(5))
SYSCALLS = {
    "open": Syscall("open", (CWD, A, B, C)),
    "openat": Syscall("open", (A, B, C, D)),
    "creat": Syscall("open", (CWD, A, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, B)),
    "mkdir": Syscall("make_folder", (CWD, A, B)),
    "mkdirat": Syscall("make_folder", (A, B, C)),
    "unlink": Syscall("remove", (CWD, A, 0)),
    "rmdir": Syscall("remove", (CWD, A, REMOVE_FOLDER)),
    "unlinkat": Syscall("remove", (A, B, C)),
    "rename": Syscall("rename", (CWD, A, CWD, B, 0)),
    "renameat": Syscall("rename", (A, B, C, D, 0)),
    "renameat2": Syscall("rename", (A, B, C, D, E)),
    "link": Syscall("link", (CWD, A, CWD, B, 0)),
    "linkat": Syscall("link", (A, B, C, D, E)),
    "symlink": Syscall("symlink", (A, CWD, B)),
    "symlinkat": Syscall("symlink", (A, B, C)),
    "truncate": Syscall("truncate", (A, B)),
    "chmod": Syscall("set_mode", (CWD, A, B)),
    "fchmod": Syscall("set_mode", (A, 0, B)),
    "fchmodat": Syscall("set_mode", (A, B, C)),
    "chown": Syscall("set_owner", (CWD, A, 0)),
    "fchown": Syscall("set_owner", (A, 0, 0)),
    "lchown": Syscall("set_owner", (CWD, A, NO_FOLLOW)),
    "fchownat": Syscall("set_owner", (A, B, E)),
    "utimensat": Syscall("set_times", (A, B, C, D)),
    "setxattr": Syscall("set_attribute", (CWD, A, 0)),
    "lsetxattr": Syscall("set_attribute", (CWD, A, NO_FOLLOW)),
    "fsetxattr": Syscall("set_attribute", (A, 0, 0)),
    "removexattr": Syscall("set_attribute", (CWD, A, 0)),
    "lremovexattr": Syscall("set_attribute", (CWD, A, NO_FOLLOW)),
    "fremovexattr": Syscall("set_attribute", (A, 0, 0)),
    "access": Syscall("check_access", (CWD, A, B, 0)),
    "faccessat": Syscall("check_access", (A, B, C, 0)),
    "faccessat2": Syscall("check_access", (A, B, C, D)),
    "write": Syscall("write", (A, C)),
    "pwrite64": Syscall("write_at", (A, B, C, D)),
    "ftruncate": Syscall("resize", (A, B)),
    "fallocate": Syscall("allocate", (A, B)),
    "writev": Syscall("stop_watching", (A,)),
    "pwritev": Syscall("stop_watching", (A,)),
    "pwritev2": Syscall("stop_watching", (A,)),
    "sendfile": Syscall("stop_watching", (A,)),
    "splice": Syscall("stop_watching", (C,)),
    "copy_file_range": Syscall("stop_watching", (C,)),
    "mmap": Syscall("stop_watching", (E,)),
    "dup": Syscall("stop_watching", (A,)),
    "dup2": Syscall("duplicate", (A, B)),
    "dup3": Syscall("duplicate", (A, B)),
    "fcntl": Syscall("control", (A, B)),
    "ioctl": Syscall("stop_watching", (A,)),
}


def by_number() -> dict[int, Syscall]:
    return {number: call for name, call in SYSCALLS.items() if (number := number_of(name)) is not None}
