"""Makes the sandbox's changes to the shared folder, which is read-only to the sandbox itself.

The kernel's worker installs a seccomp filter that stops each call that would change a file, and hands the broker the
descriptor on which those calls arrive. The filter guards nothing: a process without it simply cannot write.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import socket
import stat
import threading
from contextlib import ExitStack, suppress

from .caller import CONTINUE, PROC, Caller, Declined, path_to
from .git import GitOperations
from .linux import NEW_MOUNTS, NEW_NETWORK, OWN_ROOT, call, keep_only_capability, libc, locate
from .mounts import Sandbox
from .operations import FILE_MODES, Operations
from .paths import Tree
from .repository import Repository
from .rules import Rules
from .syscalls import Argument, by_number, filter_message

# For reading the callers' memory.
PTRACE_CAPABILITY = 19
SET_FLAGS, WAKE_ON_SAME_PROCESSOR = 0x40082104, 1
MAX_FILTERS = 64


class Broker:
    def __init__(self, sandbox: Sandbox, tree: Tree, address: str) -> None:
        """Returns once it listens at this address, which has no file and is known in the sandbox's network alone."""
        self.sandbox = sandbox
        self.tree = tree
        # Under the git grant.
        self.repository: Repository | None = None
        self.syscalls = by_number()
        self.filter = filter_message()
        # With one change at a time, no cell can alter a path between its check and its use.
        self.lock = threading.Lock()
        self.free_threads = threading.Semaphore(MAX_FILTERS)
        self.is_listening = threading.Event()
        threading.Thread(target=self.listen, args=(address,), daemon=True).start()
        self.is_listening.wait()

    def set_rules(self, rules: Rules) -> None:
        self.tree.rules = rules

    def clear_set_id(self, path: bytes) -> None:
        """The broker never sets these bits, but the kernel lets any process set them on a file that was opened here."""
        with suppress(OSError), ExitStack() as opened:
            file = locate(self.tree.prefix + path, self.tree.writable_root)
            opened.callback(os.close, file)
            status = os.fstat(file)
            if stat.S_ISREG(status.st_mode) and status.st_ino in self.tree.given_inodes:
                os.chmod(path_to(file), status.st_mode & FILE_MODES, dir_fd=PROC)

    def listen(self, address: str) -> None:
        try:
            self.act_as_sandbox()
            server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            server.bind("\0" + address)
            server.listen()
        except OSError as error:
            os.write(2, f"its broker cannot start ({error})\n".encode())
            os._exit(1)
        self.is_listening.set()
        while self.free_threads.acquire():
            threading.Thread(target=self.serve, args=(server.accept()[0],), daemon=True).start()

    def act_as_sandbox(self) -> None:
        """Only this thread does, and those that it starts."""
        call("unshare", OWN_ROOT)
        call("setns", self.sandbox.network, NEW_NETWORK)
        call("setns", self.sandbox.mounts, NEW_MOUNTS)
        libc.setfsgid(self.sandbox.group)
        libc.setfsuid(self.sandbox.user)
        keep_only_capability(PTRACE_CAPABILITY)

    def serve(self, connection: socket.socket) -> None:
        descriptors: list[int] = []
        with suppress(OSError), connection:
            connection.send(self.filter)
            descriptors = socket.recv_fds(connection, 1, 1)[1]
        for descriptor in descriptors:
            if os.readlink(path_to(descriptor), dir_fd=PROC) == b"anon_inode:seccomp notify":
                self.answer_calls(descriptor)
            os.close(descriptor)
        self.free_threads.release()

    def answer_calls(self, listener: int) -> None:
        """Returns when the last process with that filter has gone."""
        with suppress(OSError):
            fcntl.ioctl(listener, SET_FLAGS, WAKE_ON_SAME_PROCESSOR)  # From Linux 6.6.
        poller = select.poll()
        poller.register(listener, select.POLLIN)
        while not poller.poll()[0][1] & select.POLLHUP:
            # The caller may be interrupted or killed at any moment.
            with suppress(OSError):
                self.answer(Caller(listener))

    def answer(self, caller: Caller) -> None:
        try:
            syscall = self.syscalls[caller.number]
            arguments = [caller.arguments[it.place] if isinstance(it, Argument) else it for it in syscall.arguments]
            with self.lock:
                try:
                    result = getattr(Operations(self.tree, caller), syscall.operation)(*arguments)
                except Declined:
                    repository = self.repository
                    if not repository or not hasattr(GitOperations, syscall.operation):
                        raise
                    result = getattr(GitOperations(repository, caller), syscall.operation)(*arguments)
        except OSError as error:
            caller.answer(error=error.errno or errno.EIO)
        except (Declined, LookupError, OverflowError, RecursionError):
            caller.answer(flags=CONTINUE)
        else:
            caller.answer(result or 0)
