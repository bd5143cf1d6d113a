//! The system calls that name a file, each spelled as the newest of its kind.

use libc::*;

/// `renameat`, which `libc` does not name for every processor.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

#[rustfmt::skip]
pub const FILE_CALLS: &[c_long] = &[
    SYS_openat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_mkdirat,
    SYS_mknodat, SYS_unlinkat, RENAMEAT, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_truncate, SYS_fchmod,
    SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_getcwd,
    #[cfg(target_arch = "x86_64")] SYS_open,
    #[cfg(target_arch = "x86_64")] SYS_creat,
    #[cfg(target_arch = "x86_64")] SYS_stat,
    #[cfg(target_arch = "x86_64")] SYS_lstat,
    #[cfg(target_arch = "x86_64")] SYS_access,
    #[cfg(target_arch = "x86_64")] SYS_readlink,
    #[cfg(target_arch = "x86_64")] SYS_mkdir,
    #[cfg(target_arch = "x86_64")] SYS_mknod,
    #[cfg(target_arch = "x86_64")] SYS_unlink,
    #[cfg(target_arch = "x86_64")] SYS_rmdir,
    #[cfg(target_arch = "x86_64")] SYS_rename,
    #[cfg(target_arch = "x86_64")] SYS_link,
    #[cfg(target_arch = "x86_64")] SYS_symlink,
    #[cfg(target_arch = "x86_64")] SYS_chmod,
    #[cfg(target_arch = "x86_64")] SYS_chown,
    #[cfg(target_arch = "x86_64")] SYS_lchown,
];

#[derive(Clone, Copy)]
pub struct PathArgument {
    /// The open file at which a relative path begins, or `AT_FDCWD`.
    pub start: c_int,
    /// Which argument it is, and the address of its text. `None` if the call is about `start` itself.
    pub text: Option<(usize, u64)>,
    /// `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH` count.
    pub flags: c_int,
}

/// `output`, `target` and `times` are addresses.
#[derive(Clone, Copy)]
pub enum Action {
    Open { flags: c_int, mode: u32 },
    Stat { output: u64 },
    Statx { mask: u32, output: u64 },
    StatFileSystem { output: u64 },
    CheckAccess { mode: c_int },
    ReadLink { output: u64, size: c_int },
    MakeFolder { mode: u32 },
    MakeNode { mode: u32 },
    Symlink { target: u64 },
    Remove { is_folder: bool },
    Rename { to: PathArgument, flags: u32 },
    Link { to: PathArgument },
    Truncate { size: i64 },
    SetMode { mode: u32 },
    SetOwner { user: u32, group: u32 },
    SetTimes { times: u64 },
}

impl Action {
    /// Landlock does not judge these, so the kernel must never carry one out for the sandbox.
    pub fn sets_attribute(self) -> bool {
        matches!(self, Self::SetMode { .. } | Self::SetOwner { .. } | Self::SetTimes { .. })
    }

    /// Whether it fails where the path exists.
    pub fn needs_new_name(self) -> bool {
        match self {
            Self::Open { flags, .. } => flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL,
            _ => matches!(self, Self::MakeFolder { .. } | Self::MakeNode { .. } | Self::Symlink { .. }),
        }
    }

    pub fn may_create(self) -> bool {
        self.needs_new_name() || matches!(self, Self::Open { flags, .. } if flags & O_CREAT != 0)
    }

    pub fn is_change(self, exists: bool) -> bool {
        match self {
            Self::Open { flags, .. } => {
                opens_for_writing(flags) || self.needs_new_name() || (self.may_create() && !exists)
            }
            Self::CheckAccess { mode } => mode & W_OK != 0,
            Self::Stat { .. } | Self::Statx { .. } | Self::StatFileSystem { .. } | Self::ReadLink { .. } => false,
            _ => true,
        }
    }
}

pub fn opens_for_writing(flags: c_int) -> bool {
    flags & (O_WRONLY | O_RDWR | O_TRUNC) != 0
}

pub fn decode(call: c_long, arguments: [u64; 6]) -> Option<(PathArgument, Action)> {
    use Action::*;
    const NO_FOLLOW: c_int = AT_SYMLINK_NOFOLLOW;
    let int = |place: usize| arguments[place] as c_int;
    let bits = |place: usize| arguments[place] as u32;
    let path = |place, flags| PathArgument { start: AT_FDCWD, text: Some((place, arguments[place])), flags };
    let at = |place, flags| PathArgument { start: int(place), ..path(place + 1, flags) };
    let descriptor = PathArgument { start: int(0), text: None, flags: 0 };
    let open = |path: PathArgument, flags: c_int, mode| {
        // With `O_PATH` the kernel ignores the other flags.
        let flags = if flags & O_PATH == 0 { flags } else { flags & (O_PATH | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW) };
        let action = Open { flags, mode };
        let follows = flags & O_NOFOLLOW == 0 && !action.needs_new_name();
        (PathArgument { flags: if follows { 0 } else { NO_FOLLOW }, ..path }, action)
    };
    Some(match call {
        libc::SYS_openat => open(at(0, 0), int(2), bits(3)),
        libc::SYS_newfstatat => (at(0, int(3)), Stat { output: arguments[2] }),
        libc::SYS_statx => (at(0, int(2)), Statx { mask: bits(3), output: arguments[4] }),
        libc::SYS_statfs => (path(0, 0), StatFileSystem { output: arguments[1] }),
        libc::SYS_faccessat => (at(0, 0), CheckAccess { mode: int(2) }),
        libc::SYS_faccessat2 => (at(0, int(3)), CheckAccess { mode: int(2) }),
        libc::SYS_readlinkat => (at(0, NO_FOLLOW), ReadLink { output: arguments[2], size: int(3) }),
        libc::SYS_mkdirat => (at(0, NO_FOLLOW), MakeFolder { mode: bits(2) }),
        libc::SYS_mknodat => (at(0, NO_FOLLOW), MakeNode { mode: bits(2) }),
        libc::SYS_symlinkat => (at(1, NO_FOLLOW), Symlink { target: arguments[0] }),
        libc::SYS_unlinkat => (at(0, NO_FOLLOW), Remove { is_folder: int(2) & AT_REMOVEDIR != 0 }),
        RENAMEAT => (at(0, NO_FOLLOW), Rename { to: at(2, NO_FOLLOW), flags: 0 }),
        libc::SYS_renameat2 => (at(0, NO_FOLLOW), Rename { to: at(2, NO_FOLLOW), flags: bits(4) }),
        libc::SYS_linkat if int(4) & AT_SYMLINK_FOLLOW != 0 => (at(0, int(4)), Link { to: at(2, NO_FOLLOW) }),
        libc::SYS_linkat => (at(0, int(4) | NO_FOLLOW), Link { to: at(2, NO_FOLLOW) }),
        libc::SYS_truncate => (path(0, 0), Truncate { size: arguments[1] as i64 }),
        libc::SYS_fchmod => (descriptor, SetMode { mode: bits(1) }),
        libc::SYS_fchmodat => (at(0, 0), SetMode { mode: bits(2) }),
        libc::SYS_fchown => (descriptor, SetOwner { user: bits(1), group: bits(2) }),
        libc::SYS_fchownat => (at(0, int(4)), SetOwner { user: bits(2), group: bits(3) }),
        libc::SYS_utimensat if arguments[1] == 0 => (descriptor, SetTimes { times: arguments[2] }),
        libc::SYS_utimensat => (at(0, int(3)), SetTimes { times: arguments[2] }),
        #[cfg(target_arch = "x86_64")]
        _ => match call {
            libc::SYS_open => open(path(0, 0), int(1), bits(2)),
            libc::SYS_creat => open(path(0, 0), O_WRONLY | O_CREAT | O_TRUNC, bits(1)),
            libc::SYS_stat => (path(0, 0), Stat { output: arguments[1] }),
            libc::SYS_lstat => (path(0, NO_FOLLOW), Stat { output: arguments[1] }),
            libc::SYS_access => (path(0, 0), CheckAccess { mode: int(1) }),
            libc::SYS_readlink => (path(0, NO_FOLLOW), ReadLink { output: arguments[1], size: int(2) }),
            libc::SYS_mkdir => (path(0, NO_FOLLOW), MakeFolder { mode: bits(1) }),
            libc::SYS_mknod => (path(0, NO_FOLLOW), MakeNode { mode: bits(1) }),
            libc::SYS_symlink => (path(1, NO_FOLLOW), Symlink { target: arguments[0] }),
            libc::SYS_unlink => (path(0, NO_FOLLOW), Remove { is_folder: false }),
            libc::SYS_rmdir => (path(0, NO_FOLLOW), Remove { is_folder: true }),
            libc::SYS_rename => (path(0, NO_FOLLOW), Rename { to: path(1, NO_FOLLOW), flags: 0 }),
            libc::SYS_link => (path(0, NO_FOLLOW), Link { to: path(1, NO_FOLLOW) }),
            libc::SYS_chmod => (path(0, 0), SetMode { mode: bits(1) }),
            libc::SYS_chown => (path(0, 0), SetOwner { user: bits(1), group: bits(2) }),
            libc::SYS_lchown => (path(0, NO_FOLLOW), SetOwner { user: bits(1), group: bits(2) }),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_sends_every_call_that_is_decoded_and_no_other() {
        for call in (0..512).filter(|call| *call != SYS_getcwd) {
            assert_eq!(decode(call, [0; 6]).is_some(), FILE_CALLS.contains(&call), "{call}");
        }
    }
}
