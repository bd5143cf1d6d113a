"""Frames between the host, the supervisor and the processes that run cells.

A frame is a header (payload length, kind, id) and a payload. `src/kernel/wire.rs` is the other end.
"""

import struct

HEADER = struct.Struct(">IBQ")
MAX_PAYLOAD = 96 << 20

# From the host.
SETUP, RUN, INTERRUPT, UNDO, REPLY, FAILURE, INSPECT = 1, 2, 3, 4, 5, 6, 7
# The start of a long answer, whose own frame has the rest.
PART = 8
# An answer that is one long string, in UTF-8 and not in JSON.
TEXT = 14
ANSWERS = (REPLY, TEXT, FAILURE)
# How the workspace is mounted.
WORKSPACE = 9
# A cell of a resume, the end of the resume, and a fresh Python in the same sandbox.
RERUN, END_RESUME, RESTART = 10, 11, 12
# A cell with arguments and streams of its own, and more of its standard input.
SCRIPT, INPUT = 90, 91
# These are answered with DONE.
RUNS = (RUN, RERUN, END_RESUME, SCRIPT)
# To the host.
READY, OUTPUT, REQUEST, CANCEL, DONE, DIED, UNDONE, INSPECTED = 20, 21, 22, 23, 24, 25, 26, 27
# To the host, for `sandbook run`.
ERROR_OUTPUT, INPUT_WANTED, EXITED = 92, 93, 94
# From the worker to the supervisor, and back.
CHECKPOINT, NUMBERED = 40, 42
# Both ways, on the shortcut: the answer goes through the supervisor.
DETOUR = 50
# From the host: the variables that are granted, and the authorities that HTTPS is to trust.
VARIABLES, CERTIFICATES = 58, 59
# Both ways, about one connection. `src/kernel/tunnel.rs` says what each means.
OPEN, DATA, ACKNOWLEDGE, END, CLOSE, CONNECT, CONNECTED, HANDED = 60, 61, 62, 63, 64, 65, 66, 67
# What else a descriptor can be that comes through the supervisor's door, besides a process's connection.
DOOR_LISTENER, DOOR_COMMANDS = b"L", b"C"


def frame(kind: int, number: int = 0, payload: bytes = b"") -> bytes:
    return HEADER.pack(len(payload), kind, number) + payload


class Decoder:
    """Cuts a byte stream into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def is_between_frames(self) -> bool:
        return not self._buffer

    def feed(self, data: bytes) -> "list[tuple[int, int, bytes]]":
        buffer = self._buffer
        frames = []
        if not buffer and len(data) >= HEADER.size:
            size, kind, number = HEADER.unpack_from(data)
            if len(data) == HEADER.size + size:  # One whole frame, as is usual.
                return [(kind, number, data[HEADER.size :])]
        buffer += data
        while len(buffer) >= HEADER.size:
            size, kind, number = HEADER.unpack_from(buffer)
            end = HEADER.size + size
            if len(buffer) < end:
                break
            frames.append((kind, number, bytes(memoryview(buffer)[HEADER.size : end])))
            del buffer[:end]
        return frames
