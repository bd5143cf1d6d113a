"""Carries out a sandbox's changes to the shared folder. Each is first judged, and announced to the host."""

from __future__ import annotations

import errno
import os
import stat

from sandbook_kernel.stopped_calls import number_of

from .caller import AT_THIS_NUMBER, PROC, Caller, Declined, as_int, path_to
from .host import END, Host
from .linux import call, failure
from .open_files import OpenFiles, unseen_from
from .paths import Entry, File
from .syscalls import CWD, FOLLOW, NO_FOLLOW, REMOVE_FOLDER

# Anyone who ran a set-id file would act as the user.
FILE_MODES, FOLDER_MODES = 0o1777, 0o3777
EXECUTABLE = 0o111
NO_REPLACE, EXCHANGE = 1, 2
EFFECTIVE_IDS = 0x200


class Operations:
    """Each method has the arguments of a system call, and returns its result if that is not zero."""

    def __init__(self, host: Host, open_files: OpenFiles, caller: Caller) -> None:
        self.host = host
        self.open_files = open_files
        self.tree = open_files.tree
        self.rules = self.tree.rules
        self.caller = caller

    def judge(self, entry: Entry, is_folder: bool, moves_or_links: bool = False) -> None:
        if self.rules.is_read_only(entry.path, is_folder) or (moves_or_links and self.rules.is_pinned(entry.path)):
            raise Declined

    def open(self, start: int, path: int, flags: int, mode: int) -> int:
        flags = as_int(flags)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            self.tree.file(self.caller, start, path)
            raise failure(errno.EOPNOTSUPP)
        # Through a folder of the writable mount, the caller could change anything.
        if flags & (os.O_PATH | os.O_DIRECTORY):
            raise Declined
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        entry = self.tree.entry(self.caller, start, path, follows=not (is_exclusive or flags & os.O_NOFOLLOW))
        self.judge(entry, is_folder=False)
        if entry.ends_in_slash or (entry.status and not entry.is_a(stat.S_ISREG)):
            raise Declined
        if entry.status and is_exclusive:
            raise failure(errno.EEXIST)
        if not entry.status and not flags & os.O_CREAT:
            raise failure(errno.ENOENT)
        if not entry.status:
            os.umask(self.caller.umask())
        replaces_all = not entry.status or flags & os.O_TRUNC
        only_writes = flags & os.O_ACCMODE == os.O_WRONLY
        is_plain = flags & os.O_ACCMODE == os.O_RDONLY or (only_writes and (replaces_all or flags & os.O_APPEND))
        watched_number = None if is_plain else self.caller.free_watched_number()
        is_kept_whole = False
        if replaces_all:
            is_kept_whole = self.host.announce("open", entry.path, 0)
        elif flags & os.O_ACCMODE != os.O_RDONLY and not watched_number:
            is_kept_whole = self.host.announce("open", entry.path, unseen_from(flags))
        # A lease on the file must not hold the broker up.
        own_flags = flags | os.O_NOFOLLOW | os.O_NONBLOCK
        file = self.caller.hold(os.open(entry.name, own_flags, mode & FILE_MODES, dir_fd=entry.folder))
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            raise Declined
        self.tree.given_inodes.add(status.st_ino)
        self.open_files.given.add(status.st_ino)
        self.open_files.kept_whole.discard(status.st_ino)
        if is_kept_whole:
            self.open_files.kept_whole.add(status.st_ino)
        os.set_blocking(file, not flags & os.O_NONBLOCK)
        if watched_number:
            try:
                return self.caller.give(file, flags, watched_number, AT_THIS_NUMBER)
            except OSError:
                # The caller has lowered its limit on descriptors.
                self.host.announce("open", entry.path, 0)
        if not is_plain:
            self.open_files.may_be_mapped = True
        # A program could not be run while the broker still had it open.
        if only_writes and flags & os.O_TRUNC and not status.st_mode & EXECUTABLE:
            return self.caller.give_and_answer(file, flags)
        return self.caller.give(file, flags)

    def make_folder(self, start: int, path: int, mode: int) -> None:
        entry = self.tree.entry(self.caller, start, path)
        self.judge(entry, is_folder=True)
        self.announce_new_name(entry)
        os.umask(self.caller.umask())
        os.mkdir(entry.name, mode & FOLDER_MODES, dir_fd=entry.folder)

    def remove(self, start: int, path: int, flags: int) -> None:
        entry = self.tree.entry(self.caller, start, path)
        if not self.rules.may_remove(entry.path, entry.is_a(stat.S_ISDIR)):
            raise Declined
        if entry.is_a(stat.S_ISLNK) and self.rules.is_pinned(entry.path):
            raise Declined
        if not entry.status:
            raise failure(errno.ENOENT)
        self.before_losing_name(entry)
        self.host.announce("name", entry.path)
        if flags & REMOVE_FOLDER:
            os.rmdir(entry.name, dir_fd=entry.folder)
        else:
            os.unlink(entry.name, dir_fd=entry.folder)

    def rename(self, old_start: int, old_path: int, new_start: int, new_path: int, flags: int) -> None:
        old = self.tree.entry(self.caller, old_start, old_path)
        new = self.tree.entry(self.caller, new_start, new_path)
        for source, target in ((old, new), (new, old)) if flags & EXCHANGE else ((old, new),):
            is_folder = source.is_a(stat.S_ISDIR)
            self.judge(source, is_folder, moves_or_links=True)
            self.judge(target, is_folder, moves_or_links=True)
            if is_folder and self.rules.denies_content(source.folder, source.name, target.path):
                raise Declined
        if new.ends_in_slash and old.status and not old.is_a(stat.S_ISDIR):
            raise failure(errno.ENOTDIR)
        if as_int(flags) not in (0, NO_REPLACE, EXCHANGE):
            raise failure(errno.EINVAL)
        self.before_losing_name(new)
        self.host.announce("rename", old.path, new.path, bool(flags & EXCHANGE))
        call("syscall", number_of("renameat2"), old.folder, old.name, new.folder, new.name, flags)

    def link(self, old_start: int, old_path: int, new_start: int, new_path: int, flags: int) -> None:
        new = self.place_for_link(new_start, new_path)
        try:
            old = self.tree.file(self.caller, old_start, old_path, flags if flags & FOLLOW else flags | NO_FOLLOW)
        except Declined:
            # What is guarded must not gain a name that is not. Programs copy the file on this error.
            raise failure(errno.EXDEV) from None
        self.host.announce("attributes", old.path)
        self.announce_new_name(new)
        os.link(path_to(old.descriptor), new.name, src_dir_fd=PROC, dst_dir_fd=new.folder)

    def symlink(self, target: int, start: int, path: int) -> None:
        new = self.place_for_link(start, path)
        self.announce_new_name(new)
        os.symlink(self.caller.text(target), new.name, dir_fd=new.folder)

    def place_for_link(self, start: int, path: int) -> Entry:
        entry = self.tree.entry(self.caller, start, path)
        self.judge(entry, is_folder=False, moves_or_links=True)
        if entry.ends_in_slash:
            raise Declined
        return entry

    def announce_new_name(self, entry: Entry) -> None:
        if entry.status:
            raise failure(errno.EEXIST)
        self.host.announce("name", entry.path)

    def before_losing_name(self, entry: Entry) -> None:
        """The host keeps a removed file by a link, which is not enough while the sandbox can still write to it."""
        if not entry.status or entry.status.st_ino not in self.open_files.given:
            return
        if entry.status.st_nlink > 1:
            self.open_files.renamed_by_link.add(entry.status.st_ino)
        if entry.status.st_ino not in self.open_files.kept_whole:
            self.open_files.scan()
            if entry.status.st_ino in self.open_files.given:
                self.host.announce("open", entry.path, 0)

    def truncate(self, path: int, size: int) -> None:
        file = self.tree.file(self.caller, CWD, path)
        writer = self.caller.hold(os.open(path_to(file.descriptor), os.O_WRONLY | os.O_NONBLOCK, dir_fd=PROC))
        self.host.announce("write", file.path, (max(size, 0), END))
        os.ftruncate(writer, size)

    def set_mode(self, start: int, path: int, mode: int) -> None:
        file = self.announce_attributes(start, path, 0)
        allowed = FOLDER_MODES if stat.S_ISDIR(file.status.st_mode) else FILE_MODES
        os.chmod(path_to(file.descriptor), mode & allowed, dir_fd=PROC)

    def set_owner(self, start: int, path: int, flags: int) -> None:
        """The sandbox has one user and one group, so there is nothing to change. `cp -p` and `tar` ask anyway."""
        self.tree.file(self.caller, start, path, flags)

    def set_times(self, start: int, path: int, times: int, flags: int) -> None:
        self.caller.copy_times(times, self.announce_attributes(start, path, flags).descriptor)

    def set_attribute(self, start: int, path: int, flags: int) -> None:
        """Programs that copy files go on after this error."""
        self.tree.file(self.caller, start, path, flags)
        raise failure(errno.EOPNOTSUPP)

    def check_access(self, start: int, path: int, mode: int, flags: int) -> None:
        file = path_to(self.tree.file(self.caller, start, path, flags).descriptor)
        call("syscall", number_of("faccessat2"), PROC, file, mode, EFFECTIVE_IDS)

    def announce_attributes(self, start: int, path: int, flags: int) -> File:
        file = self.tree.file(self.caller, start, path, flags)
        self.host.announce("attributes", file.path)
        return file
