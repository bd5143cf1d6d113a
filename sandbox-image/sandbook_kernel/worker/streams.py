"""Puts the standard streams back, whatever a cell did to them."""

from __future__ import annotations

import builtins
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NAMES = ("stdin", "stdout", "stderr")
# Making their text runs no code that could print.
PLAIN_TYPES = frozenset((str, int, float, bool, type(None)))

_usual_print = print


class Streams:
    def __init__(self) -> None:
        self.output_fd = os.dup(1)
        self._streams = [_open(fd) for fd in range(3)]
        vars(builtins)["print"] = _Print(self._streams)

    def restore(self) -> None:
        for name in NAMES[1:]:
            _flush(getattr(sys, name, None))
        os.dup2(self.output_fd, 1)
        os.dup2(self.output_fd, 2)
        os.set_blocking(1, True)
        for fd, name in enumerate(NAMES):
            # Dropping a cell's own wrapper closes the stream under it, so look afterwards.
            setattr(sys, name, None)
            if not _is_open(self._streams[fd]):
                self._streams[fd] = _open(fd)
            setattr(sys, name, self._streams[fd])
            setattr(sys, f"__{name}__", self._streams[fd])


class _Print:
    """Writes a line with one system call, where `print` makes one for each value, space and line end."""

    def __init__(self, streams: list[io.TextIOWrapper]) -> None:
        self._streams = streams
        self.__wrapped__ = _usual_print
        self.__name__ = self.__qualname__ = "print"
        self.__module__ = "builtins"
        self.__doc__ = _usual_print.__doc__

    def __call__(self, /, *values: object, **options: Any) -> None:
        stdout = self._streams[1]
        if options or sys.stdout is not stdout:
            _usual_print(*values, **options)
        elif len(values) == 1:
            stdout.write("%s\n" % values)  # noqa: UP031, since an f-string would call a subclass's `__format__`
        elif PLAIN_TYPES.issuperset(map(type, values)):
            stdout.write(" ".join(map(str, values)) + "\n")
        else:
            _usual_print(*values)

    def __reduce__(self) -> str:
        return "print"

    def __repr__(self) -> str:
        return repr(_usual_print)


def _open(fd: int) -> io.TextIOWrapper:
    if fd == 0:
        return open(os.devnull, encoding="utf-8")
    # Unbuffered, so that output keeps its order among processes and survives a crash.
    raw = io.FileIO(fd, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", write_through=True)


def _is_open(stream: io.TextIOWrapper) -> bool:
    try:
        os.fstat(stream.fileno())
    except (ValueError, OSError):
        return False
    return True


def _flush(stream: Any) -> None:
    try:
        stream.flush()
    except Exception:
        return  # Closed, or replaced by something that is no stream.
