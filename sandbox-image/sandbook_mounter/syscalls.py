"""The system calls that change files, and the seccomp filter that sends them to the broker."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

CWD, NO_FOLLOW, REMOVE_FOLDER, FOLLOW, EMPTY_PATH = -100, 0x100, 0x200, 0x400, 0x1000
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The descriptors whose writes reach the broker. They are below 1024, where `select` and the usual limit end.
WATCHED = range(960, 1024)
F_DUPFD, F_SETFL, F_DUPFD_CLOEXEC = 0, 4, 1030
PROT_WRITE, MAP_SHARED = 0x2, 0x1
FICLONE, FICLONERANGE = 0x40049409, 0x4020940D
ALL_BITS = 0xFFFFFFFF


class Argument(NamedTuple):
    """One of a call's own arguments, where the table has no fixed value."""

    place: int


class Test(NamedTuple):
    """It holds if these bits of an argument have this value. Without a value, it holds if any of them is set."""

    argument: Argument
    bits: int
    value: int | None = None


def _watched(descriptor: Argument) -> Test:
    return Test(descriptor, ALL_BITS - (len(WATCHED) - 1), WATCHED.start)


class Syscall(NamedTuple):
    # On x86_64, and on aarch64 if it is there.
    numbers: tuple[int, int | None]
    # A method of `Operations` or `Writes`, and its arguments. Older calls are spelled as those that replaced them.
    operation: str
    arguments: tuple[Argument | int, ...]
    # It reaches the broker if all the tests of one of these cases hold.
    cases: Sequence[Sequence[Test]] = ((),)


A, B, C, D, E, F = map(Argument, range(6))
SYSCALLS = {
    "open": Syscall((2, None), "open", (CWD, A, B, C), [[Test(B, WRITING)]]),
    "openat": Syscall((257, 56), "open", (A, B, C, D), [[Test(C, WRITING)]]),
    "creat": Syscall((85, None), "open", (CWD, A, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, B)),
    "mkdir": Syscall((83, None), "make_folder", (CWD, A, B)),
    "mkdirat": Syscall((258, 34), "make_folder", (A, B, C)),
    "unlink": Syscall((87, None), "remove", (CWD, A, 0)),
    "rmdir": Syscall((84, None), "remove", (CWD, A, REMOVE_FOLDER)),
    "unlinkat": Syscall((263, 35), "remove", (A, B, C)),
    "rename": Syscall((82, None), "rename", (CWD, A, CWD, B, 0)),
    "renameat": Syscall((264, 38), "rename", (A, B, C, D, 0)),
    "renameat2": Syscall((316, 276), "rename", (A, B, C, D, E)),
    "link": Syscall((86, None), "link", (CWD, A, CWD, B, 0)),
    "linkat": Syscall((265, 37), "link", (A, B, C, D, E)),
    "symlink": Syscall((88, None), "symlink", (A, CWD, B)),
    "symlinkat": Syscall((266, 36), "symlink", (A, B, C)),
    "truncate": Syscall((76, 45), "truncate", (A, B)),
    "chmod": Syscall((90, None), "set_mode", (CWD, A, B)),
    "fchmod": Syscall((91, 52), "set_mode", (A, 0, B)),
    "fchmodat": Syscall((268, 53), "set_mode", (A, B, C)),
    "chown": Syscall((92, None), "set_owner", (CWD, A, 0)),
    "fchown": Syscall((93, 55), "set_owner", (A, 0, 0)),
    "lchown": Syscall((94, None), "set_owner", (CWD, A, NO_FOLLOW)),
    "fchownat": Syscall((260, 54), "set_owner", (A, B, E)),
    "utimensat": Syscall((280, 88), "set_times", (A, B, C, D)),
    "setxattr": Syscall((188, 5), "set_attribute", (CWD, A, 0)),
    "lsetxattr": Syscall((189, 6), "set_attribute", (CWD, A, NO_FOLLOW)),
    "fsetxattr": Syscall((190, 7), "set_attribute", (A, 0, 0)),
    "removexattr": Syscall((197, 14), "set_attribute", (CWD, A, 0)),
    "lremovexattr": Syscall((198, 15), "set_attribute", (CWD, A, NO_FOLLOW)),
    "fremovexattr": Syscall((199, 16), "set_attribute", (A, 0, 0)),
    "access": Syscall((21, None), "check_access", (CWD, A, B, 0), [[Test(B, os.W_OK)]]),
    "faccessat": Syscall((269, 48), "check_access", (A, B, C, 0), [[Test(C, os.W_OK)]]),
    "faccessat2": Syscall((439, 439), "check_access", (A, B, C, D), [[Test(C, os.W_OK)]]),
    "write": Syscall((1, 64), "write", (A, C), [[_watched(A)]]),
    "pwrite64": Syscall((18, 68), "write_at", (A, B, C, D), [[_watched(A)]]),
    "ftruncate": Syscall((77, 46), "resize", (A, B)),
    "fallocate": Syscall((285, 47), "allocate", (A, B)),
    "writev": Syscall((20, 66), "stop_watching", (A,), [[_watched(A)]]),
    "pwritev": Syscall((296, 70), "stop_watching", (A,), [[_watched(A)]]),
    # One of its flags overrides append mode.
    "pwritev2": Syscall((328, 287), "stop_watching", (A,), [[_watched(A)], [Test(F, ALL_BITS)]]),
    "sendfile": Syscall((40, 71), "stop_watching", (A,), [[_watched(A)]]),
    "splice": Syscall((275, 76), "stop_watching", (C,), [[_watched(C)]]),
    "copy_file_range": Syscall((326, 285), "stop_watching", (C,), [[_watched(C)]]),
    "mmap": Syscall((9, 222), "stop_watching", (E,), [[_watched(E), Test(C, PROT_WRITE), Test(D, MAP_SHARED)]]),
    "dup": Syscall((32, 23), "stop_watching", (A,), [[_watched(A)]]),
    "dup2": Syscall((33, None), "duplicate", (A, B), [[_watched(A)]]),
    "dup3": Syscall((292, 24), "duplicate", (A, B), [[_watched(A)]]),
    "fcntl": Syscall(
        (72, 25),
        "control",
        (A, B),
        [
            [_watched(A), Test(B, ALL_BITS, F_DUPFD)],
            [_watched(A), Test(B, ALL_BITS, F_DUPFD_CLOEXEC)],
            [Test(B, ALL_BITS, F_SETFL), Test(C, os.O_APPEND, 0)],
        ],
    ),
    "ioctl": Syscall(
        (16, 29),
        "stop_watching",
        (A,),
        [[_watched(A), Test(B, ALL_BITS, FICLONE)], [_watched(A), Test(B, ALL_BITS, FICLONERANGE)]],
    ),
}
# `openat2`, whose flags a filter cannot see, `fchmodat2`, and `io_setup`, whose writes it cannot see. Programs fall
# back to the calls above.
MISSING = ((437, 437), (452, 452), (206, 0))
# For each processor: its place in `Syscall.numbers`, and its name in a filter.
PROCESSORS = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

LOAD, AND, IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
NUMBER_OFFSET, PROCESSOR_OFFSET, ARGUMENTS_OFFSET = 0, 4, 16
ALLOW, NOTIFY, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000


def number_of(name: str) -> int | None:
    return SYSCALLS[name].numbers[PROCESSORS[os.uname().machine][0]]


def by_number() -> dict[int, Syscall]:
    return {number: call for name, call in SYSCALLS.items() if (number := number_of(name)) is not None}


def filter_message() -> bytes:
    """The program that the worker's `filters.py` installs."""
    place, processor = PROCESSORS[os.uname().machine]
    allow = (RETURN, 0, 0, ALLOW)
    steps = [(LOAD, 0, 0, PROCESSOR_OFFSET), (IF_EQUAL, 1, 0, processor), allow, (LOAD, 0, 0, NUMBER_OFFSET)]
    for number, call in by_number().items():
        verdict = [step for case in call.cases for step in _notify_if(case)] + [allow]
        steps += [(IF_EQUAL, 0, len(verdict), number), *verdict]
    for numbers in MISSING:
        steps += [(IF_EQUAL, 0, 1, numbers[place]), (RETURN, 0, 0, FAIL | errno.ENOSYS)]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, allow])


def _notify_if(tests: Sequence[Test]) -> list[tuple[int, int, int, int]]:
    """A test that fails jumps past the end of these steps."""
    steps = [(RETURN, 0, 0, NOTIFY)]
    for argument, bits, value in reversed(tests):
        jump = (IF_EQUAL, len(steps), 0, 0) if value is None else (IF_EQUAL, 0, len(steps), value)
        steps = [(LOAD, 0, 0, ARGUMENTS_OFFSET + 8 * argument.place), (AND, 0, 0, bits), jump, *steps]
    return steps
