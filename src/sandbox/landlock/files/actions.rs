//! Carries out a call for the sandbox, on what its path was found to mean. It changes only the sandbox's own files.

use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown, symlink};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::{Mode, SFlag, mknod};

use super::calls::Action;
use super::found::Found;
use crate::sandbox::landlock::caller::{Answer, Caller, DONE};
use crate::sandbox::landlock::handles::{open, path_to};

/// Anyone who ran a set-id file would act as the sandbox's user.
const PERMISSION_BITS: u32 = 0o1777;
/// The kernel's structures, none of which is larger than the last.
const STAT_SIZE: usize = size_of::<libc::stat>();
const STATFS_SIZE: usize = size_of::<libc::statfs>();
const STATX_SIZE: usize = 256;

pub fn carry_out(caller: &Caller, found: &Found, action: Action) -> io::Result<Answer> {
    let new_mode = |mode: u32| io::Result::Ok(mode & PERMISSION_BITS & !caller.thread().umask()?);
    let fd = || io::Result::Ok(found.handle()?.as_raw_fd());
    let file = || io::Result::Ok(path_to(found.handle()?));
    let mut result = [0_u8; STATX_SIZE];
    let place = result.as_mut_ptr();
    let empty = c"".as_ptr();
    match action {
        Action::Open { flags, mode } if found.file.is_none() && action.may_create() => {
            // A pipe may have taken the name meanwhile, and must not hold the launcher up.
            let file = open(&found.entry()?, flags | libc::O_NOFOLLOW | libc::O_NONBLOCK, new_mode(mode)?)?;
            // SAFETY: the call takes no pointers.
            unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, flags) };
            caller.answer_with(file.as_fd(), flags)
        }
        Action::Open { flags, mode } => {
            let mode = if flags & libc::O_TMPFILE == libc::O_TMPFILE { new_mode(mode)? } else { 0 };
            // A descriptor that only names a file cannot be given to another process.
            caller.answer_with(found.open(flags & !libc::O_PATH, mode)?.as_fd(), flags)
        }
        Action::Stat { output } => {
            // SAFETY: the result has room for the structure.
            Errno::result(unsafe { libc::syscall(libc::SYS_fstat, fd()?, place) })?;
            caller.write(output, &result[..STAT_SIZE]).and(DONE)
        }
        Action::Statx { mask, output } => {
            // SAFETY: the result has room for the structure.
            Errno::result(unsafe { libc::syscall(libc::SYS_statx, fd()?, empty, libc::AT_EMPTY_PATH, mask, place) })?;
            caller.write(output, &result).and(DONE)
        }
        Action::StatFileSystem { output } => {
            // SAFETY: the result has room for the structure.
            Errno::result(unsafe { libc::syscall(libc::SYS_fstatfs, fd()?, place) })?;
            caller.write(output, &result[..STATFS_SIZE]).and(DONE)
        }
        Action::CheckAccess { mode } => found.check_access(mode).and(DONE),
        Action::MakeFolder { mode } => DirBuilder::new().mode(new_mode(mode)?).create(found.entry()?).and(DONE),
        Action::MakeNode { mode } if matches!(mode & libc::S_IFMT, 0 | libc::S_IFREG | libc::S_IFIFO) => {
            let kind = SFlag::from_bits_retain(mode & libc::S_IFMT);
            mknod(&found.entry()?, kind, Mode::from_bits_retain(new_mode(mode)?), 0)?;
            DONE
        }
        Action::MakeNode { .. } => Err(Errno::EPERM.into()),
        Action::Symlink { target } => symlink(caller.thread().path(target)?, found.entry()?).and(DONE),
        Action::Remove { is_folder: true } => fs::remove_dir(found.entry()?).and(DONE),
        Action::Remove { is_folder: false } => fs::remove_file(found.entry()?).and(DONE),
        Action::Truncate { size } => Ok(nix::unistd::truncate(&file()?, size).map(|()| Answer::Done(0))?),
        Action::SetMode { .. } if found.status()?.is_symlink() => Err(Errno::EOPNOTSUPP.into()),
        Action::SetMode { mode } => {
            fs::set_permissions(file()?, Permissions::from_mode(mode & PERMISSION_BITS)).and(DONE)
        }
        Action::SetOwner { user, group } => chown(file()?, Some(user), Some(group)).and(DONE),
        Action::SetTimes { times } => {
            let read = || caller.thread().read::<{ size_of::<[libc::timespec; 2]>() }>(times);
            let times = (times != 0).then(read).transpose()?;
            let times = times.as_ref().map_or(std::ptr::null(), |times| times.as_ptr());
            // SAFETY: the path and the times outlive the call.
            Errno::result(unsafe { libc::syscall(libc::SYS_utimensat, fd()?, empty, times, libc::AT_EMPTY_PATH) })?;
            DONE
        }
        // These need more than this place.
        Action::ReadLink { .. } | Action::Rename { .. } | Action::Link { .. } => Err(Errno::EINVAL.into()),
    }
}

pub fn rename(from: &Found, to: &Found, flags: u32) -> io::Result<Answer> {
    if flags & !(libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) != 0 {
        return Err(Errno::EINVAL.into());
    }
    let from = CString::new(from.entry()?.into_os_string().into_encoded_bytes())?;
    let to = CString::new(to.entry()?.into_os_string().into_encoded_bytes())?;
    let start = libc::AT_FDCWD;
    // SAFETY: the paths outlive the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_renameat2, start, from.as_ptr(), start, to.as_ptr(), flags) })?;
    DONE
}

pub fn link(from: &Found, to: &Found) -> io::Result<Answer> {
    nix::unistd::linkat(AT_FDCWD, &path_to(from.handle()?), AT_FDCWD, &to.entry()?, AtFlags::AT_SYMLINK_FOLLOW)?;
    DONE
}
