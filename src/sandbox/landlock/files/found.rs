//! Where a path of the sandbox leads.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use nix::errno::Errno;

use crate::sandbox::landlock::handles::{self, path_to};

#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    /// Landlock's rules say what may be opened.
    Host,
    /// The sandbox's own folders.
    Private,
    /// What the user has shared. The launcher reads it for the sandbox, and the mounter changes it.
    Shared,
    /// What is shown in place of a secret.
    Masked,
    /// A changed part of the workspace, while changes are thrown away.
    Layer,
}

/// It holds what it names, so that a cell gains nothing by swapping paths after a check.
pub struct Found {
    /// As the sandbox names it. Neither path has a link before its end.
    pub path: PathBuf,
    pub real_path: PathBuf,
    pub zone: Zone,
    /// `None` if there is no such name in the folder.
    pub file: Option<(File, Metadata)>,
    /// `None` where the name cannot be made, moved or removed, as with `/tmp` and `..`.
    pub folder: Option<File>,
    pub ends_in_slash: bool,
    /// Whether the kernel finds the same by itself.
    pub is_direct: bool,
}

impl Found {
    /// `located` is the outcome of looking for it.
    pub fn new(path: PathBuf, real_path: PathBuf, zone: Zone, located: io::Result<File>) -> io::Result<Self> {
        let file = match located {
            Ok(file) => Some(file.metadata().map(|status| (file, status))?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        Ok(Self { is_direct: path == real_path, path, real_path, zone, file, folder: None, ends_in_slash: false })
    }

    pub fn handle(&self) -> io::Result<&File> {
        Ok(&self.file.as_ref().ok_or(Errno::ENOENT)?.0)
    }

    pub fn status(&self) -> io::Result<&Metadata> {
        Ok(&self.file.as_ref().ok_or(Errno::ENOENT)?.1)
    }

    pub fn is(&self, test: impl FnOnce(&Metadata) -> bool) -> bool {
        self.status().is_ok_and(test)
    }

    /// For calls that act on a name, and follow no link at the end of a path.
    pub fn entry(&self) -> io::Result<PathBuf> {
        let (folder, name) = self.folder.as_ref().zip(self.path.file_name()).ok_or(Errno::EBUSY)?;
        let entry = path_to(folder).join(name);
        Ok(if self.ends_in_slash { entry.join("") } else { entry })
    }

    /// Opens what exists.
    pub fn open(&self, flags: i32, mode: u32) -> io::Result<File> {
        let link = path_to(self.handle()?);
        self.with_its_rights(|| {
            handles::open(&link, flags & !(libc::O_CREAT | libc::O_NOFOLLOW) | libc::O_NOCTTY, mode)
        })
    }

    pub fn check_access(&self, mode: i32) -> io::Result<()> {
        let fd = self.handle()?.as_raw_fd();
        let flags = libc::AT_EMPTY_PATH | libc::AT_EACCESS;
        // SAFETY: the path outlives the call.
        let check = || Errno::result(unsafe { libc::syscall(libc::SYS_faccessat2, fd, c"".as_ptr(), mode, flags) });
        Ok(self.with_its_rights(check).map(drop)?)
    }

    fn with_its_rights<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.zone == Zone::Shared { with_users_rights(work) } else { work() }
    }
}

/// Root's launcher is nobody, but for the time in which it reads what root has shared. For any other user, who cannot
/// become root, this changes nothing.
pub fn with_users_rights<T>(work: impl FnOnce() -> T) -> T {
    let earlier = nix::unistd::setfsuid(nix::unistd::ROOT);
    let result = work();
    nix::unistd::setfsuid(earlier);
    result
}
