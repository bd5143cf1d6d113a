"""Under landlock nothing can be mounted. The sandbox's launcher shows and masks the folder instead, finds what each
path means, and passes on the calls that would change it. `src/sandbox/landlock/files/mounter.rs` is the other end."""

from __future__ import annotations

import json
import os
import socket
import sys
from typing import Any

from .broker import Broker
from .caller import CONTINUE, NOTICE, PATH_MAX, SANDBOX_USER, Caller, Declined
from .host import Host
from .linux import keep_only_capabilities, locate, use_files_as
from .paths import Entry, File, Tree, status_of
from .rules import Rules

SEARCH_CAPABILITY, SET_GROUP_CAPABILITY, SET_USER_CAPABILITY = 2, 6, 7
# A notice and two paths.
MESSAGE_SIZE = 3 * PATH_MAX


class Launcher:
    """Takes the place of `Mounts`."""

    def __init__(self, descriptor: int, setup: dict[str, Any]) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.answers = self.socket.makefile("rb")
        self.setup = setup
        self.folder = bytes.fromhex(setup["folder"])
        # The device and inode of each file and folder that is masked.
        self.masked: set[tuple[int, int]] = set()

    def carry_out(self, request: dict[str, Any]) -> list[str]:
        self.send(**request, folder=self.setup["folder"], throwaway_size=self.setup["throwaway_size"])
        if request["kind"] == "opened":
            return list(self.receive())
        self.masked = {(device, inode) for device, inode in self.receive()}
        return []

    def start_broker(self, host: Host, tree: Tree) -> Broker:
        self.send(kind="write")
        listener, changes = (socket.recv_fds(self.socket, 1, 1)[1][0] for _ in range(2))
        self.receive()
        return LauncherBroker(host, tree, self.setup, listener, socket.socket(fileno=changes))

    def send(self, **request: Any) -> None:
        self.socket.sendall(json.dumps(request).encode() + b"\n")

    def receive(self) -> Any:
        answer = json.loads(self.answers.readline() or sys.exit("the sandbox has stopped"))
        if "error" in answer:
            sys.exit(answer["error"])
        return answer["value"]


class LauncherBroker(Broker):
    def __init__(self, host: Host, tree: Tree, setup: dict[str, Any], listener: int, changes: socket.socket) -> None:
        self.listener = listener
        self.changes = changes
        super().__init__(host, tree, setup)

    def connect(self) -> None:
        if not os.geteuid():
            # Root's sandboxes run as nobody, and what they make belongs to the folder's owner.
            sandbox = os.stat(f"/proc/{self.setup['pid']}")
            SANDBOX_USER.ids = (sandbox.st_uid, sandbox.st_gid)
            owner = os.stat(self.tree.prefix)
            use_files_as(owner.st_uid, owner.st_gid)
            try:
                # Root may keep another user's folder in one of its own.
                keep_only_capabilities(SET_GROUP_CAPABILITY, SET_USER_CAPABILITY, SEARCH_CAPABILITY)
            except PermissionError:
                keep_only_capabilities(SET_GROUP_CAPABILITY, SET_USER_CAPABILITY)
            if not os.path.isdir(self.tree.prefix):
                raise OSError("the folder's owner cannot reach it. Move it, or make root its owner")
        self.watch(self.changes.fileno(), self.answer_passed_call)

    def answer_passed_call(self) -> None:
        message, (memory,), *_ = socket.recv_fds(self.changes, MESSAGE_SIZE, 1)
        self.answer(PassedCaller(self.listener, message, memory))


class PassedCaller(Caller):
    """Each argument that was the address of a path is now a key of `paths`. That of an open file's path is zero."""

    def __init__(self, listener: int, message: bytes, memory: int) -> None:
        super().__init__(listener, message[: NOTICE.size])
        self.passed_memory = self.hold(memory)
        self.refusal = message[NOTICE.size]
        self.paths = {int(part[:1]): part[1:] for part in message[NOTICE.size + 1 :].split(b"\0")[:-1]}
        for key in filter(None, self.paths):
            self.arguments[key - 1] = key

    def memory(self) -> int:
        return self.passed_memory

    def decline(self) -> None:
        """The kernel would look for another file, or give Landlock's vaguer error."""
        self.answer(error=self.refusal, flags=0 if self.refusal else CONTINUE)


class HostTree(Tree):
    """The launcher has followed the links. But cells may have moved things since, so masks are looked for again."""

    def __init__(self, launcher: Launcher, rules: Rules) -> None:
        super().__init__(locate(b"/"), rules)
        self.launcher = launcher

    def file(self, caller: Caller, start: int, address: int, flags: int = 0) -> File:
        try:
            if address in _paths_of(caller):
                return self.judged(self.writable(caller, self.find(caller, _paths_of(caller)[address])))
            # A write through a descriptor comes with no path.
            file = super().file(caller, start, address, flags)
            self.find(caller, self.prefix + file.path)
            return file
        except OSError:
            raise Declined from None

    def entry(self, caller: Caller, start: int, address: int, follows: bool = False) -> Entry:
        path = _paths_of(caller)[address]
        above, name = os.path.split(path.rstrip(b"/"))
        try:
            folder = self.find(caller, above)
            status = status_of(name, folder)
            if name == b"." or self.is_masked(status):
                raise Declined
            return self.writable_entry(caller, folder, name, status, path.endswith(b"/"))
        except OSError:
            raise Declined from None

    def find(self, caller: Caller, path: bytes) -> int:
        if not (path + b"/").startswith(self.prefix):
            raise Declined
        place = caller.hold(locate(self.prefix))
        for name in filter(None, path[len(self.prefix) :].split(b"/")):
            place = caller.hold(locate(name, place))
            if self.launcher.masked and self.is_masked(os.fstat(place)):
                raise Declined
        return place

    def is_masked(self, status: os.stat_result | None) -> bool:
        return status is not None and (status.st_dev, status.st_ino) in self.launcher.masked


def _paths_of(caller: Caller) -> dict[int, bytes]:
    return caller.paths if isinstance(caller, PassedCaller) else {}
