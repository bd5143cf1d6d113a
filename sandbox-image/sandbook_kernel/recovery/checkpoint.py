"""Rollback: a sleeping fork of the worker, which takes over if the worker dies."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import stat
import sys
import warnings

from ..transport import descriptors, link, shortcut, wire
from . import threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .open_files import OpenFile

ALL_SIGNALS = _signal.valid_signals()


class Checkpoint:
    """What a fork does not copy, or shares with the worker. `takeover.py` makes it right again."""

    def __init__(self, own_descriptors: tuple[int, ...]) -> None:
        self.files: list[OpenFile] = []
        # Pipes, sockets and the like, which cannot be opened again.
        self.channels: list[int] = []
        # Why the copy cannot be trusted to go on, if it cannot.
        self.obstacle: str | None = None
        self.threads = threads.Threads()
        file_descriptors = []
        for fd in descriptors.all_open():
            try:
                mode = 0 if fd in own_descriptors else os.fstat(fd).st_mode
            except OSError:
                continue  # The listing's own descriptor.
            if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                file_descriptors.append(fd)
            elif fd not in own_descriptors and (not stat.S_ISCHR(mode) or os.isatty(fd)):
                self.channels.append(fd)
        if file_descriptors:
            self._note_files(file_descriptors)

    def _note_files(self, file_descriptors: list[int]) -> None:
        try:
            from .open_files import flush_and_note

            self.files = flush_and_note(file_descriptors)
        except Exception as error:
            self.channels += file_descriptors
            self.obstacle = f"its open files could not be examined ({error!r})"

    def let_go_of_files(self) -> None:
        """The worker waits for this, so its next cell finds no lock or space held by the copy."""
        self.obstacle = self.obstacle or self.threads.obstacle()
        if self.files:
            from .open_files import release

            release(self.files)


def flush_files() -> None:
    """At a cell's end the host notes how it has left the workspace's files, so none may have a write still to come."""
    file_descriptors = []
    for fd in descriptors.all_open():
        try:
            if stat.S_ISREG(os.fstat(fd).st_mode):
                file_descriptors.append(fd)
        except OSError:
            continue  # The listing's own descriptor.
    if file_descriptors:
        try:
            from .open_files import flush

            flush(file_descriptors)
        except Exception:
            return  # The checkpoint tries again, and reports it.


def take(output_fd: int, commands_fd: int) -> Checkpoint | None:
    """Returns None in the worker at once, and the checkpoint in the copy if it is ever woken."""
    random = sys.modules.get("random")
    random_state = random.getstate() if random and hasattr(random, "getstate") else None
    connection = link.current()
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ALL_SIGNALS)
    try:
        to_supervisor = (output_fd, commands_fd, connection.fd, link.door.fileno())
        checkpoint = Checkpoint((0, 1, 2, *to_supervisor, *shortcut.DESCRIPTORS))
        with connection.send_lock, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if not _fork_orphan(checkpoint, connection.fd):
                return None
        os.close(connection.fd)
        os.close(commands_fd)
        # A copy that held a cell's pipe open would keep its reader from ever seeing the end.
        descriptors.disable(checkpoint.channels)
        _signal.sigwait({_signal.SIGUSR1})
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    if random and random_state:
        random.setstate(random_state)
    return checkpoint


def _fork_orphan(checkpoint: Checkpoint, connection: int) -> bool:
    """Forks twice, so that the copy is the supervisor's child and `os.wait` in a cell never sees it."""
    try:
        middle = os.fork()
    except OSError:
        os.write(connection, wire.frame(wire.CHECKPOINT, 0))
        return False
    if middle:
        try:
            os.waitpid(middle, 0)
        except ChildProcessError:
            return False  # A cell ignores SIGCHLD, or reaps for itself.
        return False
    try:
        checkpoint.let_go_of_files()
        copy = os.fork()
    except Exception:
        copy = None
    if copy == 0:
        os.setpgid(0, 0)
        return True
    try:
        if copy:
            os.setpgid(copy, copy)
        os.write(connection, wire.frame(wire.CHECKPOINT, copy or 0))
    finally:
        os._exit(0)
