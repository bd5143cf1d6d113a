"""The changes that the git grant lets a sandbox make to git's own folder. `broker.py` asks here when all else declines.

Git writes a temporary file, and then renames it into place. The sandbox gets only the temporary file. What goes into
place is a copy, which is checked first, so a file that the sandbox holds open never becomes part of the repository.
"""

from __future__ import annotations

import errno
import os
import re
import stat

from .caller import PROC, Caller, Declined, as_int, path_to
from .linux import failure, file_in_memory
from .paths import Entry
from .repository import LOG_LINES, Repository, TemporaryFile
from .syscalls import REMOVE_FOLDER

# Below the folder that all worktrees share.
OBJECT = re.compile(rb"objects/[0-9a-f]{2}/(?:[0-9a-f]{38}|[0-9a-f]{62})")
REF = re.compile(rb"refs/(?:stash|(?:heads|tags)/.+)(?<!\.lock)", re.DOTALL)
FOLDER = re.compile(rb"objects/[0-9a-f]{2}|logs(?:/refs(?:/heads)?)?|(?:logs/)?refs/(?:heads|tags)/.+", re.DOTALL)
TEMPORARY = re.compile(rb"objects/(?:[0-9a-f]{2}/)?tmp_obj_\w+|packed-refs\.lock")
STASH_LOG = b"logs/refs/stash"
# Below the worktree's own folder. Git runs nothing that these say, unlike the list of steps of a rebase.
NOTE = re.compile(
    rb"(?:COMMIT|TAG)_EDITMSG|(?:MERGE|SQUASH)_MSG|MERGE_MODE|AUTO_MERGE|(?:ORIG|MERGE|CHERRY_PICK|REVERT)_HEAD"
)
TEMPORARY_INDEX = re.compile(rb"(?:index\.|next-index-)[^/]+")
MAX_OPEN_LOGS = 64


class GitOperations:
    """Each public method has the arguments of a system call, as in `Operations`."""

    def __init__(self, repository: Repository, caller: Caller) -> None:
        self.repository = repository
        self.tree = repository.tree
        self.caller = caller
        repository.append_logs()

    def _entry(self, start: int, path: int, is_folder: bool = False) -> Entry:
        entry = self.tree.entry(self.caller, start, path)
        is_other_kind = entry.status and not entry.is_a(stat.S_ISDIR if is_folder else stat.S_ISREG)
        if is_other_kind or self.tree.rules.is_read_only(entry.path, is_folder):
            raise Declined
        return entry

    def _in_own_folder(self, path: bytes) -> bytes:
        own = self.repository.own_folder
        return path[len(own) :] if path.startswith(own) else b""

    def _is_note(self, path: bytes) -> bool:
        return bool(NOTE.fullmatch(self._in_own_folder(path)))

    def _is_ref(self, path: bytes) -> bool:
        return bool(REF.fullmatch(path)) or self._in_own_folder(path) == b"HEAD"

    def _is_log(self, path: bytes) -> bool:
        return bool(path.startswith(b"logs/") and REF.fullmatch(path[5:])) or self._in_own_folder(path) == b"logs/HEAD"

    def _is_temporary(self, path: bytes) -> bool:
        if TEMPORARY.fullmatch(path) or TEMPORARY_INDEX.fullmatch(self._in_own_folder(path)):
            return True
        locked = path.removesuffix(b".lock")
        return locked != path and (self._is_ref(locked) or self._is_note(locked) or locked == STASH_LOG)

    def _is_sandboxes(self, entry: Entry) -> bool:
        """Whether the sandbox made this temporary file, and not the person's git."""
        file = self.repository.temporary_files.get(entry.path)
        return bool(file and entry.status and file.inode == entry.status.st_ino)

    def _note_temporary(self, entry: Entry, inode: int) -> None:
        """A hook may write to the lock of the git that runs it, and the lock stays that git's."""
        thread = self.repository.temporary_files[entry.path].thread if entry.status else self.caller.thread
        self.repository.temporary_files[entry.path] = TemporaryFile(inode, thread)

    def open(self, start: int, path: int, flags: int, mode: int) -> int:
        flags = as_int(flags)
        if flags & (os.O_PATH | os.O_DIRECTORY):
            raise Declined
        entry = self._entry(start, path)
        os.umask(self.caller.umask())
        if self._is_log(entry.path) and flags & os.O_APPEND:
            return self._open_log(entry, flags)
        is_temporary = self._is_temporary(entry.path)
        if not is_temporary and not self._is_note(entry.path):
            raise Declined
        own_flags = flags | os.O_NOFOLLOW | os.O_NONBLOCK
        if is_temporary and not self._is_sandboxes(entry):
            own_flags |= os.O_CREAT | os.O_EXCL
        file = self.caller.hold(os.open(entry.name, own_flags, mode & 0o666, dir_fd=entry.folder))
        if is_temporary:
            self._note_temporary(entry, os.fstat(file).st_ino)
        os.set_blocking(file, True)
        return self.caller.give(file, flags)

    def _open_log(self, entry: Entry, flags: int) -> int:
        """The real file could be cut short. Git's next call, which releases its lock, appends what it wrote here."""
        os.close(os.open(entry.name, os.O_WRONLY | os.O_NOFOLLOW | flags & os.O_CREAT, 0o666, dir_fd=entry.folder))
        logs = self.repository.open_logs
        logs.append((entry.path, file_in_memory()))
        if len(logs) > MAX_OPEN_LOGS:
            os.close(logs.pop(0)[1])
        return self.caller.give(logs[-1][1], flags)

    def make_folder(self, start: int, path: int, mode: int) -> None:
        entry = self._entry(start, path, is_folder=True)
        if not FOLDER.fullmatch(entry.path) and self._in_own_folder(entry.path) != b"logs":
            raise Declined
        os.umask(self.caller.umask())
        os.mkdir(entry.name, mode & 0o777, dir_fd=entry.folder)

    def remove(self, start: int, path: int, flags: int) -> None:
        entry = self._entry(start, path, is_folder=bool(flags & REMOVE_FOLDER))
        if not entry.status:
            raise failure(errno.ENOENT)
        if flags & REMOVE_FOLDER:
            if not REF.fullmatch(entry.path.removeprefix(b"logs/")):
                raise Declined
            return os.rmdir(entry.name, dir_fd=entry.folder)
        if self._is_ref(entry.path) or self._is_log(entry.path):
            self.repository.before_removing(entry.path)
        elif not self._is_note(entry.path) and not self._is_sandboxes(entry):
            raise Declined
        os.unlink(entry.name, dir_fd=entry.folder)
        self.repository.temporary_files.pop(entry.path, None)
        return None

    def rename(self, old_start: int, old_path: int, new_start: int, new_path: int, flags: int) -> None:
        old = self._entry(old_start, old_path)
        new = self._entry(new_start, new_path)
        if flags or not self._is_sandboxes(old):
            raise Declined
        if OBJECT.fullmatch(new.path):
            self.repository.add_object(old, new)
        elif TEMPORARY_INDEX.fullmatch(self._in_own_folder(new.path)):
            if new.path == old.path or (new.status and not self._is_sandboxes(new)):
                raise Declined
            self._note_temporary(new, self.repository.replace(old, new, lambda _: None))
        elif old.path == new.path + b".lock":
            self.repository.replace(old, new, lambda content: self._before_replacing(new.path, content))
        else:
            raise Declined
        os.unlink(old.name, dir_fd=old.folder)
        del self.repository.temporary_files[old.path]

    def _before_replacing(self, path: bytes, content: bytes) -> None:
        if self._is_ref(path):
            self.repository.before_moving_ref(path, content)
        elif path == STASH_LOG and (not content or LOG_LINES.fullmatch(content)):
            self.repository.keep_dropped(path, content)
        elif self._in_own_folder(path) == b"index":
            self.repository.check_index(content)
        elif not self._is_note(path):
            raise Declined

    def link(self, old_start: int, old_path: int, new_start: int, new_path: int, flags: int) -> None:
        old = self._entry(old_start, old_path)
        new = self._entry(new_start, new_path)
        if not self._is_sandboxes(old) or not OBJECT.fullmatch(new.path):
            raise Declined
        self.repository.add_object(old, new)

    def set_mode(self, start: int, path: int, mode: int) -> None:
        """For a repository that a group shares. Left to the kernel, an open file could be given a set-id bit."""
        file = self.tree.file(self.caller, start, path)
        if not self.repository.is_temporary(file.status):
            raise failure(errno.EROFS)
        os.chmod(path_to(file.descriptor), mode & 0o666, dir_fd=PROC)

    def set_times(self, start: int, path: int, times: int, flags: int) -> None:
        """Only on a temporary file. Git also touches an object that it has already, but can write that again."""
        file = self.tree.file(self.caller, start, path, flags)
        if not self.repository.is_temporary(file.status):
            raise Declined
        self.caller.copy_times(times, file.descriptor)
