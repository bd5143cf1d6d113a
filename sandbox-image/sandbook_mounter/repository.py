"""Keeps a repository whole while a sandbox changes it: objects are only added, and every commit stays reachable."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

from .caller import PROC, Declined, path_to
from .git_index import entries
from .linux import closing
from .paths import Entry, Tree
from .rules import GitRules

HASH = rb"(?:[0-9a-f]{64}|[0-9a-f]{40})"
LOG_LINES = re.compile(rb"(?:%s %s [^\n]*\n)+" % (HASH, HASH))
PARENTS = re.compile(rb"commit \d+\0tree %s\n((?:parent %s\n)*)" % (HASH, HASH))
# Commits that no branch would lead to any more get a ref in this folder of `refs`.
KEPT = b"sandbook"
MAX_ANCESTORS = 100
CHUNK_SIZE = 1 << 20
MAX_FILE_SIZE = 1 << 29


class TemporaryFile(NamedTuple):
    inode: int
    thread: int


class Repository:
    """Paths are below the folder that all worktrees share."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.own_folder = b""
        self.hash_size = 0
        # The name and the hash of each blanked copy.
        self.stand_ins: list[tuple[bytes, bytes]] = []
        # What the sandbox has made.
        self.temporary_files: dict[bytes, TemporaryFile] = {}
        self.new_refs: set[bytes] = set()
        self.open_logs: list[tuple[bytes, int]] = []

    def set_up(self, rules: GitRules, request: dict[str, Any]) -> None:
        self.tree.rules = rules
        self.own_folder = os.path.join(bytes.fromhex(request["own_folder"]), b"")
        self.hash_size = 32 if request["uses_sha256"] else 20
        self.stand_ins = [(bytes.fromhex(name), bytes.fromhex(blob)) for name, blob in request["stand_ins"]]

    def is_temporary(self, status: os.stat_result) -> bool:
        return any(file.inode == status.st_ino for file in self.temporary_files.values())

    def locks(self) -> dict[bytes, TemporaryFile]:
        return {path: file for path, file in self.temporary_files.items() if path.endswith(b".lock")}

    def remove_stale_locks(self) -> None:
        """One that a killed git has left would be in the person's way."""
        for path, file in self.locks().items():
            if _is_running(file.thread):
                continue
            del self.temporary_files[path]
            above, name = os.path.split(path)
            with suppress(OSError), self.tree.locate(above) as folder:
                if os.lstat(name, dir_fd=folder).st_ino == file.inode:
                    os.unlink(name, dir_fd=folder)

    def add_object(self, source: Entry, target: Entry) -> None:
        name = target.path.removeprefix(b"objects/").replace(b"/", b"").decode()
        with self._copy_of(source, target.folder) as (copy, copy_name):
            digest = hashlib.sha1() if len(name) == 40 else hashlib.sha256()
            tree = b""
            for place, part in enumerate(_inflated(copy)):
                digest.update(part)
                if self.stand_ins and (tree or (place == 0 and part.startswith(b"tree "))):
                    tree = tree[-4096:] + part
                    if not target.status and any(b" %s\0%s" % stand_in in tree for stand_in in self.stand_ins):
                        raise Declined
            if digest.hexdigest() != name:
                raise Declined
            if target.status:
                # As git does, so that the person's `git gc` does not take it for an old leftover.
                os.utime(target.name, dir_fd=target.folder, follow_symlinks=False)
            else:
                os.rename(copy_name, target.name, src_dir_fd=target.folder, dst_dir_fd=target.folder)

    def replace(self, source: Entry, target: Entry, check: Callable[[bytes], None]) -> int:
        """Returns the new file's inode."""
        with self._copy_of(source, target.folder) as (copy, copy_name):
            check(copy.read())
            os.rename(copy_name, target.name, src_dir_fd=target.folder, dst_dir_fd=target.folder)
            return os.fstat(copy.fileno()).st_ino

    @contextmanager
    def _copy_of(self, source: Entry, folder: int) -> Iterator[tuple[BinaryIO, bytes]]:
        # Git passes over a file with such a name, among objects and among refs.
        name = b"tmp_obj_%s.lock" % os.urandom(8).hex().encode()
        with open(os.open(source.name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=source.folder), "rb") as original:
            found = os.fstat(original.fileno())
            if found.st_size > MAX_FILE_SIZE:
                raise Declined
            try:
                with open(os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "r+b") as copy:
                    for _ in range(0, found.st_size, CHUNK_SIZE):
                        copy.write(original.read(CHUNK_SIZE))
                    copy.seek(0)
                    os.chmod(copy.fileno(), found.st_mode & 0o666)
                    os.utime(copy.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))
                    yield copy, name
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)

    def check_index(self, index: bytes) -> None:
        for path, blob in entries(index, self.hash_size):
            if self.stand_ins and (os.path.basename(path), blob) in self.stand_ins:
                raise Declined

    def before_moving_ref(self, ref: bytes, content: bytes) -> None:
        is_head = ref == self.own_folder + b"HEAD"
        form = rb"%s\n|ref: refs/heads/[^\s]+\n" % HASH if is_head else HASH + rb"\n"
        if not re.fullmatch(form, content) or ref in self._checked_out(only_elsewhere=True):
            raise Declined
        old = self._value_of(ref)
        if not old:
            self.new_refs.add(ref)
        elif re.fullmatch(HASH, old) and not self._descends_from(content.strip(), old):
            self._keep(old)

    def before_removing(self, path: bytes) -> None:
        """`path` is a ref or its log. The person's own branches, tags and stash stay."""
        ref = path.removeprefix(b"logs/")
        if ref not in self.new_refs or ref in self._checked_out(only_elsewhere=False):
            raise Declined
        # A branch's earlier values are its ancestors, or were kept when it moved.
        if path == ref or ref == b"refs/stash":
            self.keep_dropped(path, b"")

    def keep_dropped(self, path: bytes, new_content: bytes) -> None:
        """Keeps the commits that a ref or a log names now, and will not name with that content."""
        named = re.compile(rb"(?m)^(?:%s )?(%s)\b" % (HASH, HASH))
        dropped = set(named.findall(self._read(path))) - set(named.findall(new_content))
        for commit in dropped:
            if commit.strip(b"0"):
                self._keep(commit)

    def append_logs(self) -> None:
        for log in list(self.open_logs):
            path, written = log
            lines = os.pread(written, CHUNK_SIZE, 0)
            if LOG_LINES.fullmatch(lines):
                self.open_logs.remove(log)
                os.close(written)
                with open(self._open(path, os.O_WRONLY | os.O_APPEND), "ab") as file:
                    file.write(lines)

    def _keep(self, commit: bytes) -> None:
        with self.tree.locate(b"refs") as refs:
            with suppress(FileExistsError):
                os.mkdir(KEPT, dir_fd=refs)
            ref = KEPT + b"/" + commit
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
            with open(os.open(ref + b".lock", flags, 0o666, dir_fd=refs), "wb") as file:
                file.write(commit + b"\n")
            os.rename(ref + b".lock", ref, src_dir_fd=refs, dst_dir_fd=refs)

    def _value_of(self, ref: bytes) -> bytes:
        if loose := self._read(ref).strip():
            return loose
        packed = re.search(rb"(?m)^(%s) %s$" % (HASH, re.escape(ref)), self._read(b"packed-refs"))
        return packed[1] if packed else b""

    def _checked_out(self, only_elsewhere: bool) -> set[bytes]:
        folders = {b""}
        with suppress(FileNotFoundError), closing(self._open(b"worktrees", os.O_DIRECTORY)) as worktrees:
            folders.update(b"worktrees/%s/" % os.fsencode(name) for name in os.listdir(worktrees))
        if only_elsewhere:
            folders.discard(self.own_folder)
            if re.search(rb"(?m)^\s*bare\s*=\s*true", self._read(b"config")):
                folders.discard(b"")
        # A rebase detaches `HEAD`, and names its branch in another file.
        heads = (folder + name for folder in folders for name in (b"HEAD", b"rebase-merge/head-name"))
        return {self._read(head).removeprefix(b"ref: ").strip() for head in heads}

    def _descends_from(self, commit: bytes, ancestor: bytes) -> bool:
        """It looks only at loose commits, as new ones are. A wrong "no" costs a needless ref."""
        waiting = [commit]
        for _ in range(MAX_ANCESTORS):
            if ancestor in waiting or not waiting:
                break
            commit = waiting.pop(0)
            with (
                suppress(OSError, zlib.error),
                open(self._open(b"objects/%s/%s" % (commit[:2], commit[2:])), "rb") as file,
            ):
                if header := PARENTS.match(zlib.decompressobj().decompress(file.read(CHUNK_SIZE), CHUNK_SIZE)):
                    waiting += header[1].split()[1::2]
        return ancestor in waiting

    def _read(self, path: bytes) -> bytes:
        try:
            with open(self._open(path), "rb") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def _open(self, path: bytes, flags: int = os.O_RDONLY) -> int:
        with self.tree.locate(path) as place:
            return os.open(path_to(place), flags, dir_fd=PROC)


def _is_running(thread: int) -> bool:
    try:
        os.readlink(b"%d/cwd" % thread, dir_fd=PROC)
    except OSError as error:
        return not isinstance(error, (FileNotFoundError, ProcessLookupError))
    return True


def _inflated(file: BinaryIO) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    try:
        while not inflater.eof:
            packed = inflater.unconsumed_tail or file.read(CHUNK_SIZE)
            part = inflater.decompress(packed, CHUNK_SIZE)
            if not packed and not part:
                raise Declined
            if part:
                yield part
    except zlib.error:
        raise Declined from None
    if inflater.unused_data or file.read(1):
        raise Declined
