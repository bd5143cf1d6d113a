"""The mounter's standard input and output, which the broker shares once it runs.

The broker tells the host of each change, and makes it only when the host has kept what an undo needs.
`src/grants/files/recording.rs` is the other end.
"""

from __future__ import annotations

import json
import os
import threading
from queue import SimpleQueue

INPUT, OUTPUT = 0, 1
# As an offset: wherever the file ends.
END = 2**63 - 1
# Paths travel in hexadecimal.
JSON = json.JSONEncoder(default=bytes.hex)


class Host:
    def __init__(self) -> None:
        self.unread = b""
        self.output_lock = threading.Lock()
        # For the main thread, once the broker does the reading.
        self.requests: SimpleQueue[bytes] = SimpleQueue()
        self.wants_report = False

    def read_line(self) -> bytes:
        parts = [self.unread]
        while b"\n" not in parts[-1]:
            parts.append(os.read(INPUT, 1 << 16))
            if not parts[-1]:
                os._exit(0)
        line, _, self.unread = b"".join(parts).partition(b"\n")
        return line

    def has_line(self) -> bool:
        return b"\n" in self.unread

    def write_line(self, line: str) -> None:
        rest = line.encode() + b"\n"
        with self.output_lock:
            while rest:
                rest = rest[os.write(OUTPUT, rest) :]

    def take_line(self) -> bytes | None:
        """Gives the line if it answers the broker. Any other is set aside."""
        line = self.read_line()
        if line.startswith(b"{"):
            self.requests.put(line)
        elif line == b"report":
            self.wants_report = True
        else:
            return line
        return None

    def announce(self, change: str, *fields: object) -> bool:
        """Raises the host's refusal. True if the host needs to hear no more of writes to that file."""
        self.write_line(JSON.encode({"change": {change: fields if len(fields) > 1 else fields[0]}}))
        answer = None
        while answer is None:
            answer = self.take_line()
        if answer.isdigit():
            raise OSError(int(answer), "refused")
        return answer == b"whole"

    def report(self, files: dict[bytes, int | None], processes: list[int]) -> None:
        """Tells which files the sandbox has open for writing. See `open_files.py`."""
        self.wants_report = False
        self.write_line(JSON.encode({"report": {"files": list(files.items()), "processes": processes}}))
