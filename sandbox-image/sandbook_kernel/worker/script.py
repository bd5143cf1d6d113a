"""Makes a cell a script, for `sandbook run`: arguments, `__file__`, its own streams, and Python's steps at exit."""

from __future__ import annotations

import io
import os
import posix
import select
import sys
from binascii import a2b_base64
from types import ModuleType

from .. import script_files
from ..transport import descriptors, link, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .interpreter import Outcome

# While a script runs that is no file of cells. Like any program, it has no event loop until it starts one.
is_plain_python = False


class Script:
    def __init__(self, number: int, source: str, invocation: dict[str, Any], namespace: dict[str, Any]) -> None:
        self._has_cells = "# %%" in source
        self._number = number
        self._pid = os.getpid()
        self._invocation = invocation
        self._namespace = namespace
        self._usual_excepthook = sys.excepthook
        self.file = _decode(invocation["file"]) if invocation["file"] else None
        self._input, self._errors = _receive_pipes()
        self.is_last: bool = invocation["is_last"]

    def begin(self) -> None:
        global is_plain_python
        is_plain_python = not self._has_cells
        sys.argv[:] = map(_decode, self._invocation["arguments"])
        if self.file:
            self._namespace["__file__"] = self.file
            script_files.add(self.file)
            sys.path.insert(0, os.path.dirname(self.file))
        vars(os).update(execv=self._run_and_exit, execve=self._run_and_exit)
        if not self._invocation["merges_errors"]:
            os.dup2(self._errors, 2)
        raw: Any
        if self._invocation["input_is_terminal"]:
            raw = _Terminal(self._input, self._number)
        else:
            os.dup2(self._input, 0)
            raw = io.FileIO(0, closefd=False)
        raw.name = "<stdin>"
        stdin = io.TextIOWrapper(io.BufferedReader(raw), encoding="utf-8", errors="surrogateescape", newline="\n")
        vars(sys).update(stdin=stdin, __stdin__=stdin)
        # Bytes that are no text pass through, as in Python's UTF-8 mode.
        sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]

    def finish(self, outcome: Outcome) -> None:
        """While the script still has its streams, and can be interrupted."""
        if outcome.exit and not isinstance(outcome.exit.code, (int, type(None))):
            print(outcome.exit.code, file=sys.stderr)
        elif outcome.errors and not outcome.exit and sys.excepthook is not self._usual_excepthook:
            error = outcome.errors[0]
            sys.excepthook(type(error), error, error.__traceback__)
        if self.is_last:
            if "threading" in sys.modules:
                sys.modules["threading"]._shutdown()
            import atexit

            atexit._run_exitfuncs()

    def clean_up(self) -> None:
        global is_plain_python
        is_plain_python = False
        if self.is_last:
            return self._close_files()
        empty = os.open(os.devnull, os.O_RDONLY)
        os.dup2(empty, 0)
        for fd in {empty, self._input, self._errors} - {0}:
            try:
                os.close(fd)
            except OSError:
                continue  # The script has closed it.
        sys.argv[:] = [""]
        self._namespace.pop("__file__", None)
        if self.file and os.path.dirname(self.file) in sys.path:
            sys.path.remove(os.path.dirname(self.file))
        vars(os).update(execv=posix.execv, execve=posix.execve)
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    def _run_and_exit(self, path: Any, argv: Any, env: Any = None) -> None:
        """Stands in for `os.execv`, after which the supervisor would take the worker for dead and end it."""
        if os.getpid() != self._pid:
            posix.execve(path, argv, os.environ if env is None else env)
        child = os.posix_spawn(path, argv, os.environ if env is None else env)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(status if status >= 0 else 128 - status)

    def _close_files(self) -> None:
        """Many scripts leave that to Python's exit, which a sandbox that is stopped never reaches."""
        from ..recovery import instances

        for name in reversed(list(self._namespace)):
            if not isinstance(self._namespace.get(name), (ModuleType, type, type(_decode))):
                self._namespace.pop(name, None)
        # Text first, since it is flushed into the others.
        for stream in instances.of_class(io.TextIOWrapper) + instances.of_class(io.BufferedWriter):
            try:
                if stream.writable():
                    stream.flush()
            except (OSError, ValueError):
                continue  # It is closed.


class _Terminal(io.RawIOBase):
    """Reads the terminal only when the script does, since a pager or the shell may be reading it too."""

    def __init__(self, pipe: int, number: int) -> None:
        self._pipe = pipe
        self._number = number

    def readable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        if not select.select([self._pipe], [], [], 0)[0]:
            link.current().send(wire.INPUT_WANTED, self._number)
        return os.readv(self._pipe, [buffer])


def _receive_pipes() -> list[int]:
    """A worker that died may have left its own pair unread."""
    received = [descriptors.receive(link.door), descriptors.receive(link.door)]
    while select.select([link.door], [], [], 0)[0]:
        os.close(received.pop(0))
        received.append(descriptors.receive(link.door))
    return received


def _decode(encoded: str) -> str:
    return os.fsdecode(a2b_base64(encoded))
