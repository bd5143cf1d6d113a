"""Makes the sandbox's changes to the shared folder, which is read-only to the sandbox itself.

The kernel's worker installs a seccomp filter that stops each call that would change a file, and the supervisor hands
the broker its listener. The filter guards nothing: a process without it simply cannot write.
"""

from __future__ import annotations

import errno
import os
import select
import socket
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .caller import PROC, Caller, Declined, path_to, receive_notice
from .git import GitOperations
from .host import INPUT, Host
from .linux import NEW_MOUNTS, NEW_NETWORK, OWN_ROOT, call, keep_only_capabilities, use_files_as
from .mounts import Sandbox
from .open_files import OpenFiles
from .operations import FILE_MODES, Operations
from .paths import Tree
from .repository import Repository
from .syscalls import Argument, by_number
from .writes import Writes

# For reading the callers' memory.
PTRACE_CAPABILITY = 19
MAX_FILTERS = 64
LOCK_CHECK_MILLISECONDS = 100
LISTENER = b"anon_inode:seccomp notify"


class Broker:
    def __init__(self, host: Host, tree: Tree, setup: dict[str, Any]) -> None:
        """Returns once it listens."""
        self.host = host
        self.setup = setup
        self.tree = tree
        # Under the git grant.
        self.repository: Repository | None = None
        self.syscalls = by_number()
        self.open_files = OpenFiles(tree, setup["pid"])
        self.poller = select.poll()
        # By descriptor, what to do when it can be read.
        self.handlers: dict[int, Callable[[], object]] = {}
        self.is_listening = threading.Event()
        threading.Thread(target=self.listen, daemon=True).start()
        self.is_listening.wait()

    def clear_set_id(self, path: bytes) -> None:
        """The broker never sets these bits, but the kernel lets any process set them on a file that was opened here."""
        with suppress(OSError), self.tree.locate(path) as file:
            status = os.fstat(file)
            if stat.S_ISREG(status.st_mode) and status.st_ino in self.tree.given_inodes:
                os.chmod(path_to(file), status.st_mode & FILE_MODES, dir_fd=PROC)

    def listen(self) -> None:
        try:
            self.connect()
            # `open_files.py` needs it.
            os.stat(b"thread-self/children", dir_fd=PROC)
        except OSError as error:
            os.write(2, f"its broker cannot start ({error})\n".encode())
            os._exit(1)
        self.is_listening.set()
        self.watch(INPUT, self.host.take_line)
        try:
            self.serve()
        except Exception as error:
            os.write(2, f"its broker failed ({error!r})\n".encode())
            os._exit(1)

    def connect(self) -> None:
        """On the broker's own thread. It takes the right identity, and watches where the calls will arrive."""
        raise NotImplementedError

    def watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        self.handlers[descriptor] = handler
        self.poller.register(descriptor, select.POLLIN)

    def forget(self, descriptor: int) -> None:
        del self.handlers[descriptor]
        self.poller.unregister(descriptor)

    def serve(self) -> None:
        """With one change at a time, no cell can alter a path between its check and its use."""
        while True:
            while self.host.has_line():
                self.host.take_line()
            if self.host.wants_report:
                self.open_files.kept_whole.clear()
                self.host.report(*self.open_files.scan())
            repository = self.repository
            ready = self.poller.poll(LOCK_CHECK_MILLISECONDS if repository and repository.locks() else None)
            # When all is quiet, and before the input, which may be about to end.
            if repository and (not ready or INPUT in dict(ready)):
                repository.remove_stale_locks()
            # The input comes first, because announcing a change reads from it.
            for descriptor, events in sorted(ready):
                if descriptor == INPUT or events & select.POLLIN:
                    # A caller may be interrupted or killed at any moment.
                    with suppress(OSError):
                        self.handlers[descriptor]()
                else:
                    # The last process with that filter has gone.
                    self.forget(descriptor)
                    os.close(descriptor)

    def answer(self, caller: Caller) -> None:
        try:
            syscall = self.syscalls[caller.number]
            arguments = [caller.arguments[it.place] if isinstance(it, Argument) else it for it in syscall.arguments]
            result = self.carry_out(caller, syscall.operation, arguments)
        except OSError as error:
            caller.answer(error=error.errno or errno.EIO)
        except (Declined, LookupError, OverflowError, RecursionError):
            caller.decline()
        else:
            caller.answer(result or 0)

    def carry_out(self, caller: Caller, operation: str, arguments: list[int]) -> Any:
        kind = Writes if hasattr(Writes, operation) else Operations
        try:
            return getattr(kind(self.host, self.open_files, caller), operation)(*arguments)
        except Declined:
            repository = self.repository
            if not repository or not hasattr(GitOperations, operation):
                raise
            return getattr(GitOperations(repository, caller), operation)(*arguments)


class NamespaceBroker(Broker):
    """It listens at an address that has no file, and is known in the sandbox's network alone."""

    def __init__(self, host: Host, tree: Tree, setup: dict[str, Any], sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        super().__init__(host, tree, setup)

    def connect(self) -> None:
        call("unshare", OWN_ROOT)
        call("setns", self.sandbox.network, NEW_NETWORK)
        call("setns", self.sandbox.mounts, NEW_MOUNTS)
        use_files_as(self.sandbox.user, self.sandbox.group)
        keep_only_capabilities(PTRACE_CAPABILITY)
        server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        server.bind("\0" + self.setup["broker"])
        server.listen()
        self.watch(server.fileno(), lambda: self.greet(server.accept()[0]))

    def greet(self, connection: socket.socket) -> None:
        if len(self.handlers) < MAX_FILTERS:
            descriptor = connection.detach()
            self.watch(descriptor, partial(self.take_listener, descriptor))

    def take_listener(self, connected: int) -> None:
        self.forget(connected)
        supervisor = socket.socket(fileno=connected)
        for descriptor in socket.recv_fds(supervisor, 1, 1)[1]:
            if os.readlink(path_to(descriptor), dir_fd=PROC) == LISTENER:
                self.watch(descriptor, partial(self.answer_next, descriptor, supervisor))
            else:
                os.close(descriptor)

    def answer_next(self, listener: int, supervisor: socket.socket) -> None:
        caller = Caller(listener, receive_notice(listener))
        if caller.number in self.syscalls:
            return self.answer(caller)
        # The worker's filter stops `connect` too.
        try:
            caller.pass_to(supervisor)
        except OSError:
            caller.answer(error=errno.ECONNREFUSED)
