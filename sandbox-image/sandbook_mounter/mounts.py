"""Mounts the folder into the sandbox, and masks paths in it. The sandbox's files are hostile: no link is followed."""

from __future__ import annotations

import os
import stat
import struct
import sys
from contextlib import ExitStack, suppress
from errno import ELOOP, ENOENT, ENOTDIR
from functools import cache
from typing import Any

from .linux import (
    MAPPED,
    NEW_MOUNTS,
    NEW_USERS,
    PLAIN,
    READ_ONLY,
    FileUser,
    attach,
    call,
    change,
    clone,
    closing,
    libc,
    locate,
)

ALL_PRIVATE = 0x4000 | 0x40000
# Any folder that always exists. It is covered in this process's own namespace only.
STAGE = b"/dev"
IN_OPEN = 0x20
# In a container, the host's other folders are below this. `container/mounter.rs` puts them there.
HOST_ROOT = b"/sandbook-host"


class Sandbox:
    """Its namespaces and its user."""

    def __init__(self, pid: int) -> None:
        self.mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
        self.network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        if os.geteuid():
            call("setns", os.open(f"/proc/{pid}/ns/user", os.O_RDONLY), NEW_USERS)
        with open(f"/proc/{pid}/status", "rb") as status:
            self.user, self.group = (int(line.split()[1]) for line in status if line.startswith((b"Uid:", b"Gid:")))


class Mounts:
    def __init__(self, sandbox: Sandbox, setup: dict[str, Any]) -> None:
        self.sandbox = sandbox
        self.setup = setup
        self.folder = bytes.fromhex(setup["folder"])
        call("unshare", NEW_MOUNTS)
        call("mount", None, b"/", None, ALL_PRIVATE, None)
        self.own_namespace = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self.descriptors = os.open("/proc/self/fdinfo", os.O_PATH)
        self.source = self.find_source()
        call("mount", b"tmpfs", STAGE, b"tmpfs", 0, None)
        self.stage = locate(STAGE)
        os.mkdir("closed-folder", 0, dir_fd=self.stage)
        os.close(os.open("closed-file", os.O_CREAT, 0, dir_fd=self.stage))
        # Each mount of the folder. Code may hold an earlier one open, so every one gets every mask.
        self.views: list[int] = []
        # The mounts of the host's other paths.
        self.trees: dict[bytes, int] = {}
        # By inode, the name on the stage of each file that stands in for a real one.
        self.substitutes: dict[int, bytes] = {}
        self.names_used = 0
        self.opens: int = libc.inotify_init1(os.O_NONBLOCK)
        self.watched: dict[int, str] = {}
        self.opened: set[str] = set()

    def find_source(self) -> int:
        source = locate(bytes.fromhex(self.setup["source"]))
        found = os.fstat(source)
        # A virtual machine numbers the files anew, but keeps their times.
        if found.st_ino != self.setup["inode"] and int(found.st_mtime) != self.setup["modified"]:
            sys.exit(
                "the engine has another folder at that path, as when sandbook itself runs in a container. "
                "If the engine runs in a virtual machine, add the folder to those that the machine shares"
            )
        return source

    def carry_out(self, request: dict[str, Any]) -> list[str]:
        """If asked, it gives the paths whose substitutes were opened since the last time."""
        if request["kind"] == "mount":
            self.share(request["is_throwaway"], request["masks"])
        elif request["kind"] == "mask":
            self.mask(request["masks"])
        elif request["kind"] == "show":
            self.show(request["trees"], request["links"])
        else:
            opened = self.opened | self.read_opens()
            self.opened = set()
            return list(opened)
        return []

    def share(self, is_throwaway: bool, masks: list[Any]) -> None:
        """The sandbox gets the folder and its masks in one step. It can never write to the real files."""
        call("setns", self.own_namespace, NEW_MOUNTS)
        place = self.new_folder()
        attach(self.copy_of(self.source, is_writable=False), locate(place))
        if is_throwaway:
            self.lay_overlay(place)
        staged = locate(place)
        self.mask_view(staged, self.own_namespace, masks)
        view = clone(staged)
        call("setns", self.sandbox.mounts, NEW_MOUNTS)
        _make_folders(self.folder, _writable_copy_of_root())
        attach(view, locate(self.folder))
        self.views.append(view)

    def show(self, trees: list[Any], links: list[Any]) -> None:
        """What cannot be put in its place is left out: it is missing, or the sandbox has something else there."""
        for tree, masks in trees:
            path = bytes.fromhex(tree)
            if path in self.trees:
                call("setns", self.sandbox.mounts, NEW_MOUNTS)
                self.mask_view(self.trees[path], self.sandbox.mounts, masks)
                continue
            with suppress(OSError):
                self.trees[path] = self.show_tree(path, masks)
        call("setns", self.sandbox.mounts, NEW_MOUNTS)
        root = _writable_copy_of_root()
        for path, target in links:
            above, name = os.path.split(bytes.fromhex(path))
            with suppress(OSError), closing(_make_folders(above, root)) as folder, _as_owner_of(folder):
                os.symlink(bytes.fromhex(target) if target else sys.executable, name, dir_fd=folder)
        os.close(root)

    def show_tree(self, path: bytes, masks: list[Any]) -> int:
        with ExitStack() as opened:
            call("setns", self.own_namespace, NEW_MOUNTS)
            source = _closing(opened, self.locate_on_host(path))
            view = self.copy_of(source, is_writable=False)
            if masks:
                place = self.new_folder()
                attach(_closing(opened, view), _closing(opened, locate(place)))
                self.mask_view(view, self.own_namespace, masks)
                view = clone(view)
            call("setns", self.sandbox.mounts, NEW_MOUNTS)
            above, name = os.path.split(path)
            folder = _closing(opened, _make_folders(above, _closing(opened, _writable_copy_of_root())))
            with suppress(FileExistsError), _as_owner_of(folder):
                if stat.S_ISDIR(os.fstat(source).st_mode):
                    os.mkdir(name, 0o755, dir_fd=folder)
                else:
                    os.mknod(name, 0o444, dir_fd=folder)
            attach(view, _closing(opened, locate(path)))
            return view

    def locate_on_host(self, path: bytes) -> int:
        is_in_container = self.setup["source"] != self.setup["folder"]
        return locate(HOST_ROOT + path if is_in_container else path)

    def writable_root(self, folder: bytes) -> int:
        """For the broker alone. It holds the folder at its own path, so that open files tell their true names."""
        call("setns", self.own_namespace, NEW_MOUNTS)
        is_inside = (folder + b"/").startswith(self.folder + b"/")
        source = self.source if is_inside else self.locate_on_host(folder)
        root = locate(self.new_folder())
        attach(self.copy_of(source, is_writable=True), _make_folders(self.folder if is_inside else folder, root))
        return clone(root)

    def new_name(self) -> bytes:
        self.names_used += 1
        return b"%d" % self.names_used

    def new_folder(self) -> bytes:
        path = STAGE + b"/" + self.new_name()
        os.mkdir(path, 0o755)
        return path

    def copy_of(self, source: int, is_writable: bool) -> int:
        tree = clone(source)
        change(tree, PLAIN if is_writable else PLAIN | READ_ONLY)
        if self.setup["maps_owner"] and self.sandbox.user != 0:
            try:
                owner = os.fstat(source)
                change(tree, MAPPED, users=_id_mapping(owner.st_uid, owner.st_gid, self.sandbox))
            except OSError as error:
                if is_writable:
                    sys.exit(f"its file system cannot map owners ({error}). Run sandbook as a user who is not root")
        return tree

    def lay_overlay(self, place: bytes) -> None:
        layer = self.new_folder()
        call("mount", b"tmpfs", layer, b"tmpfs", 0, b"size=%d" % self.setup["throwaway_size"])
        os.chdir(layer)
        os.mkdir("changes", 0o755)
        os.mkdir("work", 0o755)
        os.chown("changes", self.sandbox.user, self.sandbox.group)
        layers = b"lowerdir=%s,upperdir=changes,workdir=work,userxattr" % place
        # Where the system has no overlay for this folder, it stays read-only, and writing fails aloud.
        with suppress(OSError):
            call("mount", b"overlay", place, b"overlay", PLAIN, layers)

    def mask(self, masks: list[Any]) -> None:
        call("setns", self.sandbox.mounts, NEW_MOUNTS)
        for view in self.views:
            self.mask_view(view, self.sandbox.mounts, masks)

    def mask_view(self, view: int, namespace: int, masks: list[Any]) -> None:
        for path, substitute in masks:
            try:
                self.mask_path(view, namespace, path, substitute)
                self.refuse_other_spellings(bytes.fromhex(path), view)
            except OSError as error:
                # With these it has moved on, and the host will name its new place.
                if error.errno not in (ENOENT, ENOTDIR, ELOOP):
                    raise

    def mask_path(self, view: int, namespace: int, path: str, substitute: dict[str, Any] | None) -> None:
        with ExitStack() as opened:
            place = _closing(opened, locate(bytes.fromhex(path), view))
            found = os.fstat(place)
            is_on_stage = found.st_dev == os.fstat(self.stage).st_dev
            earlier = self.substitutes.get(found.st_ino) if is_on_stage else None
            if substitute and earlier:
                return self.fill(earlier, path, substitute)
            if stat.S_ISDIR(found.st_mode) or not substitute:
                if is_on_stage and not earlier:
                    return
                # Nobody can open these. An empty file would pass for the real one.
                name = b"closed-folder" if stat.S_ISDIR(found.st_mode) else b"closed-file"
            else:
                name = self.new_substitute(view, path, substitute)
            call("setns", self.own_namespace, NEW_MOUNTS)
            tree = _closing(opened, clone(_closing(opened, locate(name, self.stage))))
            change(tree, PLAIN | READ_ONLY)
            call("setns", namespace, NEW_MOUNTS)
            attach(tree, place)

    def new_substitute(self, view: int, path: str, substitute: dict[str, Any]) -> bytes:
        # Git's files are replaced all day, and never moved, so the one that has lost its place is used again.
        name = self.new_name() if substitute["is_reported"] else b"%d-%x" % (view, hash(path))
        self.fill(name, path, substitute)
        self.substitutes[os.stat(name, dir_fd=self.stage).st_ino] = name
        return name

    def fill(self, name: bytes, path: str, substitute: dict[str, Any]) -> None:
        self.opened |= self.read_opens()
        file = os.open(
            name, os.O_WRONLY | os.O_CREAT, 0o555 if substitute["is_executable"] else 0o444, dir_fd=self.stage
        )
        with open(file, "wb") as writer:
            writer.write(substitute["content"].encode())
            writer.truncate()
        if substitute["is_reported"]:
            os.fchdir(self.stage)
            self.watched[libc.inotify_add_watch(self.opens, name, IN_OPEN)] = path
        self.read_opens()  # That was no cell.

    def refuse_other_spellings(self, path: bytes, view: int) -> None:
        """A mount hides one name. In a folder from a Mac, `.ENV` may lead past the mask on `.env`."""
        above, name = os.path.split(path)
        with ExitStack() as opened:
            parent = _closing(opened, locate(above, view))
            other, masked = (_closing(opened, locate(spelling, parent)) for spelling in (name.swapcase(), name))
            if self.mount_id(other) == self.mount_id(masked):
                return
            if os.fsdecode(name.swapcase()) not in os.listdir(_closing(opened, os.open(".", 0, dir_fd=parent))):
                sys.exit(
                    f"its file system ignores case, so {os.fsdecode(path)!a} cannot be guarded. "
                    "Move that out of the workspace, or the workspace to a case-sensitive volume"
                )

    def mount_id(self, place: int) -> bytes:
        with closing(os.open(str(place), os.O_RDONLY, dir_fd=self.descriptors)) as description:
            return os.read(description, 4096).split(b"mnt_id:")[1].split()[0]

    def read_opens(self) -> set[str]:
        try:
            events = os.read(self.opens, 1 << 18)
        except OSError:
            return set()
        return {self.watched[watch] for watch, *_ in struct.iter_unpack("i3I", events) if watch in self.watched}


def _closing(stack: ExitStack, descriptor: int) -> int:
    stack.callback(os.close, descriptor)
    return descriptor


def _writable_copy_of_root() -> int:
    with closing(locate(b"/")) as top:
        root = clone(top)
    change(root, remove=READ_ONLY, reach=0)
    return root


def _make_folders(path: bytes, root: int) -> int:
    """Returns the last."""
    with ExitStack() as opened:
        parent = root
        for name in filter(None, path.split(b"/")):
            with suppress(FileExistsError), _as_owner_of(parent):
                os.mkdir(name, 0o755, dir_fd=parent)
            parent = _closing(opened, locate(name, parent))
        return os.dup(parent)


def _as_owner_of(folder: int) -> FileUser:
    """Root may have no id in the sandbox's own file systems."""
    owner = os.fstat(folder)
    return FileUser((owner.st_uid, owner.st_gid))


@cache
def _id_mapping(user: int, group: int, sandbox: Sandbox) -> int:
    """A user namespace in which the files of this owner belong to the sandbox's user."""
    is_ready, say_ready = os.pipe()
    may_end, let_end = os.pipe()
    child = os.fork()
    if not child:
        os.close(let_end)
        libc.unshare(NEW_USERS)
        os.close(say_ready)
        os._exit(len(os.read(may_end, 1)))
    os.close(say_ready)
    os.read(is_ready, 1)
    try:
        for file, outside, inside in (
            ("uid_map", user, sandbox.user),
            ("gid_map", group, sandbox.group),
        ):
            os.write(os.open(f"/proc/{child}/{file}", os.O_WRONLY), b"%d %d 1" % (outside, inside))
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        os.close(let_end)
        os.waitpid(child, 0)
