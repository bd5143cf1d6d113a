"""The files of the shared folder that the sandbox has open for writing, which it can change with no new open."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from sandbook_kernel.stopped_calls import WATCHED

from .caller import PROC, SANDBOX_USER
from .host import END
from .linux import closing
from .paths import Tree


class OpenFiles:
    def __init__(self, tree: Tree, first_process: int) -> None:
        self.tree = tree
        self.first_process = first_process
        # Each of these three holds inodes. The first has those that may still be open.
        self.given: set[int] = set()
        # The host has all of their old content, so their writes need not be announced until the next report.
        self.kept_whole: set[int] = set()
        # They lost a name while they were open, and have another.
        self.renamed_by_link: set[int] = set()
        self.may_be_mapped = False

    def scan(self) -> tuple[dict[bytes, int | None], list[int]]:
        """By path, the offset from which a file can be changed unseen, if it can. Also gives the processes."""
        found: list[tuple[bytes, int, int | None]] = []
        processes: list[int] = []
        # Twice, because a descriptor may move to a number that has been looked at.
        for _ in range(2 if self.given else 0):
            with SANDBOX_USER:
                processes = self.scan_processes(found)
        self.given = {inode for _, inode, _ in found}
        self.may_be_mapped = self.may_be_mapped and bool(found)
        files: dict[bytes, int | None] = {}
        for seen, inode, start in found:
            if path := self.path_of(seen, inode):
                files[path] = min((offset for offset in (start, files.get(path)) if offset is not None), default=None)
        return files, processes

    def scan_processes(self, found: list[tuple[bytes, int, int | None]]) -> list[int]:
        """Parents come first, since one may hand a file to a child and close it."""
        scanned: list[int] = []
        waiting = [self.first_process]
        while waiting:
            process = waiting.pop()
            scanned.append(process)
            with suppress(OSError):
                self.scan_descriptors(process, found)
                if self.may_be_mapped:
                    self.scan_mappings(process, found)
            waiting += [child for child in _children(process) if child not in scanned]
            if not waiting:
                # It adopts orphans.
                waiting = [child for child in _children(self.first_process) if child not in scanned]
        return scanned

    def scan_descriptors(self, process: int, found: list[tuple[bytes, int, int | None]]) -> None:
        for number in _numbers_in(b"%d/fd" % process):
            link = b"%d/fd/%d" % (process, number)
            with suppress(OSError):
                seen = os.readlink(link, dir_fd=PROC)
                if seen.startswith(self.tree.prefix):
                    _, flags = position_and_flags(process, number)
                    inode = os.stat(link, dir_fd=PROC).st_ino
                    if flags & os.O_ACCMODE != os.O_RDONLY and inode in self.tree.given_inodes:
                        found.append((seen, inode, None if number in WATCHED else unseen_from(flags)))

    def scan_mappings(self, process: int, found: list[tuple[bytes, int, int | None]]) -> None:
        for line in _read(b"%d/maps" % process).split(b"\n"):
            if b"w-s " in line:
                *_, inode, seen = line.split(maxsplit=5)
                if int(inode) in self.tree.given_inodes:
                    found.append((seen.replace(rb"\012", b"\n"), int(inode), 0))

    def path_of(self, seen: bytes, inode: int) -> bytes | None:
        """Takes the path that Linux gives for an open file. Gives one below the shared folder, if the file has any."""
        path = seen.removeprefix(self.tree.prefix)
        with suppress(OSError), self.tree.locate(path) as file:
            if path != seen and os.fstat(file).st_ino == inode:
                return path
        if inode not in self.renamed_by_link:
            return None
        top = self.tree.prefix.lstrip(b"/")
        for above, _, names, folder in os.fwalk(top, dir_fd=self.tree.writable_root):
            for name in names:
                with suppress(OSError):
                    status = os.lstat(name, dir_fd=folder)
                    if status.st_ino == inode and stat.S_ISREG(status.st_mode):
                        return os.path.join(above, name)[len(top) :]
        self.renamed_by_link.discard(inode)
        return None


def unseen_from(flags: int) -> int:
    """The offset from which a descriptor that is not watched can change its file."""
    return END if flags & os.O_APPEND and flags & os.O_ACCMODE == os.O_WRONLY else 0


def position_and_flags(process: int, descriptor: int) -> tuple[int, int]:
    words = _read(b"%d/fdinfo/%d" % (process, descriptor)).split()
    return int(words[1]), int(words[3], 8)


def _children(process: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for thread in _numbers_in(b"%d/task" % process):
            with suppress(OSError):
                children += map(int, _read(b"%d/task/%d/children" % (process, thread)).split())
    return children


def _numbers_in(path: bytes) -> list[int]:
    with closing(os.open(path, os.O_RDONLY, dir_fd=PROC)) as folder:
        return [int(name) for name in os.listdir(folder)]


def _read(path: bytes) -> bytes:
    with open(os.open(path, os.O_RDONLY, dir_fd=PROC), "rb", buffering=0) as file:
        return file.readall()
