"""The system calls that a worker's seccomp filter stops: `connect`, and those that change files.

The mounter has this module too, so it imports nothing of the kernel's.
"""

from __future__ import annotations

import errno
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    # An argument's place, some of its bits, and the value that they must have. With `None`, any of them must be set.
    Test = tuple[int, int, int | None]
    Step = tuple[int, int, int, int]

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The descriptors whose writes reach the broker. They are below 1024, where `select` and the usual limit end.
WATCHED = range(960, 1024)
F_DUPFD, F_SETFL, F_DUPFD_CLOEXEC = 0, 4, 1030
PROT_WRITE, MAP_SHARED = 0x2, 0x1
FICLONE, FICLONERANGE = 0x40049409, 0x4020940D
ALL_BITS = 0xFFFFFFFF

# On x86_64, and on aarch64 if it is there.
NUMBERS = {
    "connect": (42, 203),
    "open": (2, None),
    "openat": (257, 56),
    "creat": (85, None),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "unlink": (87, None),
    "rmdir": (84, None),
    "unlinkat": (263, 35),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "access": (21, None),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "write": (1, 64),
    "pwrite64": (18, 68),
    "ftruncate": (77, 46),
    "fallocate": (285, 47),
    "writev": (20, 66),
    "pwritev": (296, 70),
    "pwritev2": (328, 287),
    "sendfile": (40, 71),
    "splice": (275, 76),
    "copy_file_range": (326, 285),
    "mmap": (9, 222),
    "dup": (32, 23),
    "dup2": (33, None),
    "dup3": (292, 24),
    "fcntl": (72, 25),
    "ioctl": (16, 29),
}
# `openat2`, whose flags a filter cannot see, `fchmodat2`, and `io_setup`, whose writes it cannot see. Programs fall
# back to the calls above.
MISSING = ((437, 437), (452, 452), (206, 0))
# For each processor: its place among a call's numbers, and its name in a filter.
PROCESSORS = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}


def _watched(place: int) -> Test:
    return place, ALL_BITS - (len(WATCHED) - 1), WATCHED.start


# These are stopped only if all the tests of one of their cases hold.
CASES: dict[str, list[list[Test]]] = {
    "open": [[(1, WRITING, None)]],
    "openat": [[(2, WRITING, None)]],
    "access": [[(1, os.W_OK, None)]],
    "faccessat": [[(2, os.W_OK, None)]],
    "faccessat2": [[(2, os.W_OK, None)]],
    **{name: [[_watched(0)]] for name in ("write", "pwrite64", "writev", "pwritev", "sendfile", "dup", "dup2", "dup3")},
    # One of its flags overrides append mode.
    "pwritev2": [[_watched(0)], [(5, ALL_BITS, None)]],
    "splice": [[_watched(2)]],
    "copy_file_range": [[_watched(2)]],
    "mmap": [[_watched(4), (2, PROT_WRITE, None), (3, MAP_SHARED, None)]],
    "fcntl": [
        [_watched(0), (1, ALL_BITS, F_DUPFD)],
        [_watched(0), (1, ALL_BITS, F_DUPFD_CLOEXEC)],
        [(1, ALL_BITS, F_SETFL), (2, os.O_APPEND, 0)],
    ],
    "ioctl": [[_watched(0), (1, ALL_BITS, FICLONE)], [_watched(0), (1, ALL_BITS, FICLONERANGE)]],
}

LOAD, AND, IF_EQUAL, RETURN = 0x20, 0x54, 0x15, 0x06
NUMBER_OFFSET, PROCESSOR_OFFSET, ARGUMENTS_OFFSET = 0, 4, 16
ALLOW, NOTIFY, FAIL = (RETURN, 0, 0, 0x7FFF0000), (RETURN, 0, 0, 0x7FC00000), (RETURN, 0, 0, 0x00050000 | errno.ENOSYS)


def number_of(name: str) -> int | None:
    return NUMBERS[name][PROCESSORS[os.uname().machine][0]]


def filter_program() -> bytes:
    place, processor = PROCESSORS[os.uname().machine]
    steps = [(LOAD, 0, 0, PROCESSOR_OFFSET), (IF_EQUAL, 1, 0, processor), ALLOW, (LOAD, 0, 0, NUMBER_OFFSET)]
    for name, numbers in NUMBERS.items():
        if (number := numbers[place]) is not None:
            verdict = _notify_in(CASES[name]) if name in CASES else [NOTIFY]
            steps += [(IF_EQUAL, 0, len(verdict), number), *verdict]
    for numbers in MISSING:
        steps += [(IF_EQUAL, 0, 1, numbers[place]), FAIL]
    return b"".join([struct.pack("HBBI", *step) for step in [*steps, ALLOW]])


def _notify_in(cases: list[list[Test]]) -> list[Step]:
    verdict = []
    for tests in cases:
        # A test that fails jumps past the end of these steps.
        steps = [NOTIFY]
        for place, bits, value in reversed(tests):
            jump = (IF_EQUAL, len(steps), 0, 0) if value is None else (IF_EQUAL, 0, len(steps), value)
            steps = [(LOAD, 0, 0, ARGUMENTS_OFFSET + 8 * place), (AND, 0, 0, bits), jump, *steps]
        verdict += steps
    return [*verdict, ALLOW]
