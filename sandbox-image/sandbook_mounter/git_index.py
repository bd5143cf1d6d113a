"""Reads an index that the sandbox has written, as git will read it. The layout is in `gitformat-index(5)`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .caller import Declined

HEADER_SIZE, HASH_OFFSET = 12, 40
HAS_MORE_FLAGS, NAME_LENGTH = 0x4000, 0xFFF
# Git trusts the paths in an index, and `git checkout .` would write to these. A Mac passes over some characters.
OUTSIDE_WORK_TREE = re.compile(
    rb"(?i)^/|(?:^|/)(?:\.\.|[\x80-\xff]*\.[\x80-\xff]*g[\x80-\xff]*i[\x80-\xff]*t[\x80-\xff]*)(?:/|$)"
)
# The others lead git to entries in another file, or at other offsets.
HARMLESS_EXTENSIONS = (b"TREE", b"REUC", b"UNTR", b"FSMN", b"sdir")


def entries(index: bytes, hash_size: int) -> Iterator[tuple[bytes, bytes]]:
    """Each path with its hash. It declines an index that is malformed, or that names a path outside the work tree."""
    version = _number(index, 4, 4)
    if not index.startswith(b"DIRC") or version not in (2, 3, 4):
        raise Declined
    path = b""
    start = HEADER_SIZE
    for _ in range(_number(index, 8, 4)):
        hash_end = start + HASH_OFFSET + hash_size
        flags = _number(index, hash_end, 2)
        place = hash_end + (4 if flags & HAS_MORE_FLAGS else 2)
        dropped = len(path)
        if version == 4:
            dropped, place = _variable_number(index, place)
        end = index.find(b"\0", place)
        if end < 0 or dropped > len(path):
            raise Declined
        path = path[: len(path) - dropped] + index[place:end]
        if flags & NAME_LENGTH != min(len(path), NAME_LENGTH) or OUTSIDE_WORK_TREE.search(path):
            raise Declined
        yield path, index[hash_end - hash_size : hash_end]
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    while start + hash_size < len(index):
        if index[start : start + 4] not in HARMLESS_EXTENSIONS:
            raise Declined
        start += 8 + _number(index, start + 4, 4)
    # Git looks for the table of offsets at the very end, even inside another extension.
    if b"EOIE" in index[-2 * hash_size - 12 : -hash_size - 28]:
        raise Declined


def _number(index: bytes, place: int, size: int) -> int:
    return int.from_bytes(index[place : place + size], "big")


def _variable_number(index: bytes, place: int) -> tuple[int, int]:
    """With the place after it."""
    value = index[place] & 0x7F
    while index[place] & 0x80 and value < len(index):
        place += 1
        value = (value + 1) << 7 | index[place] & 0x7F
    return value, place + 1
